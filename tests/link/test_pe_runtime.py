"""Programs and DLLs with MinGW's C and C++ runtimes, linked by compilers and run under wine."""

import os
from pathlib import Path

import pefile

from tests.link.test_command import LINKER
from tests.toolchain import run

MINGW = "x86_64-w64-mingw32"
LIBRARY = r"""
#include <stdio.h>
#include <windows.h>
extern IMAGE_DOS_HEADER __ImageBase;
int table[4] = {10, 20, 30, 40};
static int *third = &table[2], order;
static _Thread_local _Alignas(64) int own = 5;
__attribute__((section(".common"))) int visits = 1;
__attribute__((constructor(200))) static void second(void) { order = order * 10 + 2; }
__attribute__((constructor(101))) static void first(void) { order = order * 10 + 1; }
__attribute__((constructor)) static void last(void) { order = order * 10 + 3; }
static DWORD WINAPI bump(void *by) { return own += (int)(INT_PTR)by; }
__declspec(dllexport) void report(void) {
    DWORD theirs;
    HANDLE thread = CreateThread(0, 0, bump, (void *)100, 0, 0);
    WaitForSingleObject(thread, INFINITE);
    GetExitCodeThread(thread, &theirs);
    printf("moved %d, third %d, order %d, tls %lu %d\n",
           (INT_PTR)&__ImageBase != 0x140000000, *third++, order, theirs, own);
}
int hidden_answer(void) { return 42; }
"""
DEFINITIONS = """
EXPORTS
    table DATA
    visits DATA
    answer = hidden_answer @7 NONAME
    length = kernel32.lstrlenA
SECTIONS
    .common READ WRITE SHARED
"""
PROGRAM = r"""
#include <process.h>
#include <stdio.h>
#include <windows.h>
extern int table[], visits;
int *inner = &table[1];
void report(void), absent(void) __attribute__((weak));
__declspec(dllimport) int answer(void), length(const char *);
__attribute__((destructor)) static void leave(void) { puts("left"); }
static char *text(int id) { return LoadResource(0, FindResource(0, (char *)0 + id, RT_RCDATA)); }
int main(int count, char **words) {
    if (count > 1) _exit(++visits);
    if (absent) absent();
    report();
    printf("%d %d %d %d %s %s\n", table[3], *inner, answer(), length("four"), text(1), text(2));
    _spawnl(_P_WAIT, words[0], "child", "child", NULL);
    printf("visits %d\n", visits);
}
"""
SWITCH = """
__attribute__((noinline)) inline int pick(int n, int m) {
    switch (n) {
        case 0: return m + 1; case 1: return m * 3; case 2: return m - 9;
        case 3: return m << 4; case 4: return m / 7; case 5: return ~m;
    }
    return 0;
}
"""
THROWER = """
#include <stdexcept>
#include <string>
void fail(int number) { throw std::range_error(std::to_string(number)); }
int triple(int n, int m) { return pick(n, m); }
"""
CATCHER = """
#include <iostream>
#include <vector>
void fail(int);
int triple(int, int);
int main() {
    try { fail(triple(1, 7)); } catch (std::exception &e) { std::cout << e.what() << std::endl; }
    try { std::vector<int>().at(1); } catch (std::out_of_range &) { std::cout << "range"; }
}
"""


def gcc(folder, *arguments, driver="gcc"):
    prefix = run(LINKER, "--print-gcc-folder").strip()
    path = {"PATH": f"{LINKER.parent}{os.pathsep}{os.environ['PATH']}"}
    printed = run(f"{MINGW}-{driver}", "-B", prefix, "-Wl,-v", *arguments, cwd=folder, env=path)
    assert printed.startswith("ld.bfdpy")


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


def test_a_program_and_a_dll_that_has_to_move(tmp_path):
    write(tmp_path, {"parts.c": LIBRARY, "parts.def": DEFINITIONS, "main.c": PROGRAM})
    for number, word in ((1, "one"), (2, "two")):
        write(tmp_path, {f"{word}.rc": f'{number} RCDATA {{ "{word}\\0" }}'})
        run(f"{MINGW}-windres", f"{word}.rc", f"{word}.o", cwd=tmp_path)
    driver = (f"--target={MINGW}", f"--ld-path={LINKER}", "-shared")
    flags = "-Wl,--out-implib,libparts.dll.a,--image-base,0x140000000,--gc-sections"
    run("clang", *driver, flags, "parts.c", "parts.def", "-o", "parts.dll", cwd=tmp_path)
    gcc(tmp_path, "-g", "main.c", "two.o", "one.o", "-L.", "-lparts", "-o", "main.exe")
    assert run("wine", tmp_path / "main.exe").splitlines() == [
        "moved 1, third 30, order 123, tls 105 5",
        "40 20 42 4 one two",
        "visits 2",
        "left",
    ]
    for name in ("main.exe", "parts.dll"):
        image = pefile.PE(tmp_path / name)
        assert image.verify_checksum()
        assert image.OPTIONAL_HEADER.ImageBase == 0x140000000
    symbols = run("llvm-nm", "main.exe", cwd=tmp_path).splitlines()
    (address,) = (line.split()[0] for line in symbols if line.endswith(" T main"))
    assert "main.c:11" in run("llvm-symbolizer", "-e", "main.exe", f"0x{address}", cwd=tmp_path)


def test_an_exception_crosses_from_a_dll(tmp_path):
    """The DLL exports everything unasked, and the program imports straight from it."""
    twin = SWITCH + "int twin(int n, int m) { return pick(n, m); }"
    write(tmp_path, {"fail.cpp": SWITCH + THROWER, "twin.cpp": twin, "main.cpp": CATCHER})
    gcc(tmp_path, "-O2", "-shared", "twin.cpp", "fail.cpp", "-o", "fail.dll", driver="g++")
    flags = ("-O1", "-ffunction-sections", "-Wl,--gc-sections")
    gcc(tmp_path, *flags, "main.cpp", "fail.dll", "-o", "main.exe", driver="g++")
    runtime = Path(run(f"{MINGW}-g++", "-print-file-name=libstdc++-6.dll").strip()).parent
    printed = run("wine", tmp_path / "main.exe", env={"WINEPATH": str(runtime)})
    assert printed.splitlines() == ["21", "range"]
    names = {each.name for each in pefile.PE(tmp_path / "fail.dll").DIRECTORY_ENTRY_EXPORT.symbols}
    assert b"_Z4faili" in names
    assert all(name.startswith(b"_Z") for name in names)
