"""Mach-O images match those of Apple's ld64, pass its tools, and run."""

import hashlib
import re
import sys
from pathlib import Path

import pytest

import bfdpy
from tests.link.dyld import Process, dump
from tests.link.ld64 import CPUS, Folder, described, symbols, unwinding
from tests.macho.tools import clang
from tests.toolchain import APPLE, run

LIBRARY = """
int counter = 5, table[4] = {1, 2, 3, 4};
__thread int shared_tls = 100;
static __thread int zeroed;
__attribute__((weak)) int which(void) { return 1; }
__attribute__((visibility("hidden"), noinline)) int secret(int x) { return x + counter; }
__attribute__((constructor)) static void start(void) { counter += 2; }
int ask(void) { return which() * 1000; }
int bump(int by) { return zeroed += secret(by); }
"""
PROGRAM = """
extern int counter, table[], ask(void), bump(int), absent(void) __attribute__((weak_import));
extern __thread int shared_tls;
__thread int own = 20;
int tentative, *third = &table[2], (*pointer)(int) = bump;
const char *const words[] = {"one", "three"};
static volatile char flag;
static volatile int index = 1, small;
__attribute__((used)) int which(void) { return 2; }
const char *unused(void) { return "text that nothing needs"; }
int main(void) {
    flag = 1, small = 3, tentative += 4;
    bump(1);
    if (absent) return -1;
    return ask() + pointer(2) + *third + shared_tls + own++ + words[index][4] + flag + small
        + tentative + counter;
}
"""
ANSWER = 2000 + 17 + 3 + 100 + 20 + ord("e") + 1 + 3 + 4 + 7
CXX = """
extern "C" int puts(const char *);
inline __attribute__((noinline)) int count() {
    static int n; try { puts("x"); } catch (int) {} return ++n; }
template <class T> __attribute__((noinline, weak)) T twice(T x) { return x + x; }
struct Guard { ~Guard() { puts("done"); } };
int NAME() { Guard g; return twice(count()) + *new int(1) + (long)&count; }
"""
ODD_FRAMES = """
.globl _odd, _bare, _after
.p2align 2
_odd: .cfi_startproc
    nop
    .cfi_escape 0x2e, 0x10
    ret
    .cfi_endproc
_bare: ret
.p2align 2
_after: .cfi_startproc
    .cfi_escape 0x2e, 0x20
    ret
    .cfi_endproc
.subsections_via_symbols
"""


@pytest.fixture(params=CPUS)
def folder(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = Folder(request.param)
    made.compile("lib.c", LIBRARY)
    made.compile("main.c", PROGRAM, "-fcommon")
    return made


@pytest.mark.parametrize("flags", ["", "-dead_strip"])
def test_a_program_and_its_library_match_ld64_and_run(folder, flags):
    library = folder.both("liba.dylib", f"-dylib lib.o -current_version 2.3 {flags}")
    program = folder.both("program", f"main.o -la {flags}")
    process = Process(program, library)
    assert process.main() == ANSWER
    assert process.bound_lazily == ["_bump", "_ask"]
    assert (
        (b"nothing needs" in program.read_bytes()) == ("_unused" in symbols(program)) == (not flags)
    )
    assert Process(folder.apples("theirs", "main.o -la"), library).main() == ANSWER


def test_the_function_needs_no_options_and_signs_every_page(folder):
    library = bfdpy.link(["lib.o", "libSystem.tbd"], kind="library", soname="@rpath/liba.dylib")
    inputs = ["libSystem.tbd", "main.o", library]
    data = bfdpy.link(inputs, rpaths=["@loader_path"]).to_bytes()
    assert data == bfdpy.link(inputs, rpaths=["@loader_path"]).to_bytes()
    program = bfdpy.open_binary(data)
    assert program.libraries == ["/usr/lib/libSystem.B.dylib", "@rpath/liba.dylib"]
    assert (program.rpaths, program.native.minimum_os) == (["@loader_path"], "11.0")
    end = program.native.table_span("signature")[0]
    pages = (data[at : min(at + 4096, end)] for at in range(0, end, 4096))
    assert b"".join(hashlib.sha256(page).digest() for page in pages) in data[end:]


def test_a_freestanding_object_links_by_its_entry(folder):
    folder.compile("bare.c", "int x = 6, *p = &x; int go(void) { return *p * 7; }")
    bfdpy.link(["bare.o"], entry="_go").save("bare")
    assert Process(Path("bare")).main() == 42


@pytest.mark.parametrize("flags", ["", "-dead_strip -exported_symbol __Z3twov -u _odd"])
def test_weak_definitions_and_unwinding_match_ld64(folder, flags):
    folder.compile(
        "one.cpp", CXX.replace("NAME", "one") + "void operator delete(void *) noexcept {}"
    )
    Path("two.o").write_bytes(clang(CXX.replace("NAME", "two"), folder.cpu, "-O1", language="c++"))
    folder.compile("odd.s", ODD_FRAMES)
    line = f"-dylib one.o odd.o two.o {flags}"
    found = unwinding(folder.both("ours", line))
    assert found == unwinding(folder.apples("theirs", line))
    assert found["_odd"][:2] == ("FDE", 0)
    assert found["__Z3twov"][1] == "___gxx_personality_v0"
    assert dump("ours", "-d").count("\tret") == dump("theirs", "-d").count("\tret")


def test_exceptions_reach_their_tables_through_dwarf(folder):
    escape = 'Guard g; asm(".cfi_escape 0x2e, 0");'
    folder.compile("one.cpp", CXX.replace("NAME", "one").replace("Guard g;", escape))
    image = folder.both("ours", "-dylib one.o")
    assert unwinding(image)["__Z3onev"][:2] == ("FDE", 0)
    frames = dump(image, "--dwarf=frames")
    tables = {at for name, at in symbols(image).items() if name.startswith("GCC_except_table")}
    assert int(re.search(r"LSDA Address: (\w+)", frames)[1], 16) in tables
    slot = re.search(r"Personality Address: (\w+)", frames)[1]
    assert re.search(f"{slot} +\\d+ ___gxx_personality_v0", dump(image, "--indirect-symbols"))


def test_many_functions_take_several_unwind_pages(folder):
    pair = "int a{0}(int x) {{ return x + {0}; }} int b{0}(void) {{ return puts(0) + {0}; }}\n"
    source = "int puts(const char *);" + "".join(map(pair.format, range(300)))
    folder.compile("many.c", source, "-fomit-frame-pointer", "-funwind-tables")
    ours = folder.ours("ours", "-dylib many.o")
    assert "Second level index[1]" in dump(ours, "--unwind-info")
    assert unwinding(ours) == unwinding(folder.apples("theirs", "-dylib many.o"))


@pytest.mark.parametrize(
    "flags",
    [
        "-exported_symbols_list list",
        "-unexported_symbols_list list -dead_strip",
        "-alias _ask _query -alias _puts _say",
        "-reexported_symbols_list imports",
    ],
)
def test_export_controls_match_ld64(folder, flags):
    Path("list").write_text("# Comment\n_ask\n  _b*\n_which\n")
    Path("imports").write_text("_puts\n")
    folder.both("liba.dylib", f"-dylib lib.o {flags}")


def test_lists_may_have_crlf_and_a_byte_order_mark(folder):
    Path("list").write_bytes(b"\xef\xbb\xbf_ask\r\n_b*\r\n")
    image = folder.ours("liba.dylib", "-dylib lib.o -exported_symbols_list list")
    assert described(image)["exports"] == [["_ask"], ["_bump"]]


@pytest.mark.parametrize(
    "flags", ["-undefined dynamic_lookup", "-U _ask -U _bump", "-bundle_loader host", "-weak-la"]
)
def test_bundles_find_their_symbols_as_ld64_has_them(folder, flags):
    folder.compile("plug.c", "int ask(void), bump(int); int main(void) { return ask() + bump(1); }")
    folder.ours("host", "lib.o -e _ask")
    folder.ours("liba.dylib", "-dylib lib.o")
    process = Process(folder.both("plug", f"-bundle plug.o {flags}"), Path("host"))
    assert process.call(process.find("_main")) == 1008


def test_reexported_libraries_are_followed(folder):
    folder.compile("empty.c", "int umbrella;")
    folder.ours("liba.dylib", "-dylib lib.o -install_name @loader_path/liba.dylib")
    folder.both("libu.dylib", "-dylib empty.o -reexport-la")
    assert "(from libu)" in run("llvm-nm", "-m", folder.both("program", "main.o -lu"))


def test_section_bounds_and_kept_symbols(folder):
    source = """
    __attribute__((used, section("__DATA,__list"))) static int item = VALUE;
    extern int first __asm("section$start$__DATA$__list"), end __asm("section$end$__DATA$__list");
    __attribute__((weak)) int main(void) {
        int sum = 0;
        for (int *volatile p = &first; p != &end; p++) sum += *p;
        return sum;
    }"""
    folder.compile("a.c", source.replace("VALUE", "40"))
    folder.compile("b.c", source.replace("VALUE", "2"))
    assert Process(folder.ours("program", "a.o b.o -dead_strip")).main() == 42


def test_clang_drives_the_linker(folder):
    linker = Path(sys.executable).with_name("ld.bfdpy")
    clang = ("clang", f"--target={folder.cpu}-apple-macos11", f"--ld-path={linker}", "-L.")
    run(*clang, "-dynamiclib", "lib.o", "-o", "liba.dylib", "-mlinker-version=900")
    run(*clang, "main.o", "-la", "-Wl,-dead_strip,-bind_at_load", "-o", "program")
    process = Process(Path("program"), Path("liba.dylib"))
    assert (process.main(), process.bound_lazily) == (ANSWER, [])


def test_objects_from_ld64_link_again(folder):
    folder.compile("one.cpp", CXX.replace("NAME", "one"))
    folder.compile("odd.s", ODD_FRAMES)
    run(f"{APPLE}ld", "-r", "-arch", folder.cpu, "one.o", "odd.o", "lib.o", "-o", "all.o")
    line = "-dylib all.o -dead_strip"
    assert unwinding(folder.both("ours", line)) == unwinding(folder.apples("theirs", line))
