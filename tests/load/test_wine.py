"""Modules and import slots equal those of a process under Wine."""

import re

import bfdpy
from tests.load.images import library, word
from tests.toolchain import need, run

PROGRAM = r"""
#include <stdio.h>
#include <windows.h>
#include <psapi.h>
__declspec(dllimport) int named(void), numbered(void), passed(void), passed_number(void);
extern IMAGE_DOS_HEADER __ImageBase;

int main(void) {
    HMODULE modules[50];
    DWORD size;
    char name[MAX_PATH], *base = (char *)&__ImageBase;
    K32EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &size);
    for (int i = 0; i < size / sizeof *modules; i++) {
        K32GetModuleBaseNameA(GetCurrentProcess(), modules[i], name, sizeof name);
        printf("module %s %p\n", name, modules[i]);
    }
    IMAGE_NT_HEADERS *headers = (void *)(base + __ImageBase.e_lfanew);
    IMAGE_DATA_DIRECTORY table = headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IAT];
    void **slot = (void **)(base + table.VirtualAddress), **end = slot + table.Size / sizeof *slot;
    for (; slot < end; slot++)
        printf("slot %p %p\n", slot, *slot);
    return named() + numbered() + passed() + passed_number() != 10;
}
"""


def test_names_ordinals_forwarders_and_api_sets(tmp_path):
    system = need("/usr/lib/x86_64-linux-gnu/wine/x86_64-windows")
    far = "int far(void) { return 3; } int hidden(void) { return 4; }"
    library(tmp_path, "pe", "Far", far, options=["-export:far", "-export:hidden,@9,NONAME"])
    near = "EXPORT int named(void) { return 1; } int numbered(void) { return 2; }"
    exports = ["numbered,@7,NONAME", "passed=FAR.far", "passed_number=far.#9"]
    library(tmp_path, "pe", "near", near, options=[f"-export:{each}" for each in exports])
    (tmp_path / "near.dll").rename(tmp_path / "NEAR.dll")
    (tmp_path / "main.c").write_text(PROGRAM)
    run("x86_64-w64-mingw32-gcc", "main.c", "near.lib", "-o", "main.exe", cwd=tmp_path)
    with bfdpy.open_binary(tmp_path / "main.exe") as binary:
        binary.imports.add("malloc", "api-ms-win-crt-heap-l1-1-0.dll")
        binary.save(tmp_path / "main.exe")
    output = run("wine", tmp_path / "main.exe")

    live = {name.lower(): int(base, 16) for name, base in re.findall(r"module (\S+) (\w+)", output)}
    libraries = bfdpy.dependencies(tmp_path / "main.exe", library_paths=[system])
    assert {name.lower() for name in libraries.names()} == live.keys() - {"main.exe"}
    assert libraries["api-ms-win-crt-heap-l1-1-0.dll"].name == "ucrtbase.dll"
    bases = {name: live[name.lower()] for name in libraries.names()}
    space = bfdpy.load(tmp_path / "main.exe", live["main.exe"], library_paths=[system], bases=bases)
    slots = {int(at, 16): int(value, 16) for at, value in re.findall(r"slot (\w+) (\w+)", output)}
    assert len(slots) > 20
    assert {at: word(space, at) for at in slots} == slots
    assert not space.unresolved
    assert space.origin("passed").bindings[0].definition.module.name == "FAR.dll"
