"""Images without a C runtime, for both CPUs, beside lld-link's."""

import random
import struct

import pefile
import pytest

import bfdpy
from bfdpy.cli import ld
from tests.pe.inputs import build, clang, dlltool, emulate, reopened
from tests.pe.inputs import link as lld_link
from tests.toolchain import compile_object

both_cpus = pytest.mark.parametrize("arch", ["x86_64", "aarch64"])

LIBRARY = """
#pragma section(".common", read, write, shared)
__declspec(allocate(".common")) int visits = 1;
__declspec(dllimport) int beep(int), numbered(void), level;
int plain(int), unused(void);
static int numbers[3] = {1, 2, 3};
__declspec(dllexport) int *pointers[] = {numbers, numbers + 2, &visits};
__attribute__((section(".text$z"))) int late(int n) { return beep(n) + numbered(); }
__attribute__((section(".text$a"))) int early(int n) { return plain(n) + level; }
__declspec(dllexport) int both(int n) { return late(n) * early(n); }
"""
SYSTEM = "LIBRARY system.dll\nEXPORTS\nbeep\nplain\nunused\nnumbered @9 NONAME\nlevel DATA\n"
DEFINITIONS = """LIBRARY parts BASE=2130706432\r
VERSION 3.14\r
STACKSIZE 196608,8192\r
EXPORTS\r
  renamed = late @5\r
  early @3 NONAME\r
  ring = system.beep\r
  visits DATA PRIVATE\r
"""
ORDERED = """
#define IN(name) __attribute__((section(name), used))
IN(".list$m") int middle = 2;
IN(".list$z") int last = 3;
IN(".list$a") int first = 1;
__declspec(dllimport) int local(void);
int optional(void) __attribute__((weak)), aliased(void);
__attribute__((weak)) int chosen(void) { return 0; }
int start(void) {
    int *volatile list = &first;
    return list[0] * 100 + list[1] * 10 + list[2] + local() + chosen() + aliased()
        + (optional ? optional() : 0);
}
"""
OTHERS = r"""
__asm__(".section .drectve\n.ascii \" /alternatename:aliased=fallback\"\n.text");
int local(void) { return 1000; }
int chosen(void) { return 20000; }
int fallback(void) { return 300000; }
"""
START = "int start(void) { return 0; }"
CALLER = "int f(void); int start(void) { return f(); }"
CALLEE = "int f(void) { return 7; }"


def directives(*words):
    return "".join(f'#pragma comment(linker, "{word}")\n' for word in words)


def parsed(image):
    return pefile.PE(data=image if isinstance(image, bytes) else image.to_bytes())


def section_at(image, rva):
    return image.get_section_by_rva(rva).Name.rstrip(b"\0")


def exports(image):
    """Each with its forward or its section."""
    return {
        (each.name, each.ordinal): each.forwarder or section_at(image, each.address)
        for each in image.DIRECTORY_ENTRY_EXPORT.symbols
    }


def imports(image):
    entries = image.DIRECTORY_ENTRY_IMPORT
    return {(entry.dll, each.name or each.ordinal) for entry in entries for each in entry.imports}


def pointers(image):
    """Where each base relocation is, and what it points at."""
    base, blocks = image.OPTIONAL_HEADER.ImageBase, image.DIRECTORY_ENTRY_BASERELOC
    rvas = [each.rva for block in blocks for each in block.entries if each.type]
    targets = (image.get_qword_at_rva(rva) - base for rva in rvas)
    return [
        (section_at(image, rva), image.get_dword_at_rva(to))
        for rva, to in zip(rvas, targets, strict=True)
    ]


def functions(image):
    """The first bytes of each function in the exception table."""
    table = image.OPTIONAL_HEADER.DATA_DIRECTORY[3]
    layout = "<3I" if image.FILE_HEADER.Machine == 0x8664 else "<2I"
    starts = [
        row[0]
        for row in struct.iter_unpack(layout, image.get_data(table.VirtualAddress, table.Size))
    ]
    assert starts == sorted(starts)
    return [image.get_data(start, 4) for start in starts]


def library_inputs(arch):
    return [clang(LIBRARY, arch, abi="msvc"), dlltool(SYSTEM, arch)]


@both_cpus
def test_a_dll_matches_lld_link(tmp_path, arch):
    (tmp_path / "parts.def").write_text("\ufeff" + DEFINITIONS)
    code, system = library_inputs(arch)
    inputs = [code, system, tmp_path / "parts.def"]
    linked = bfdpy.link(inputs, kind="library", import_library=tmp_path / "parts.lib")
    ours = parsed(reopened(linked))
    command = ("lld-link", "-dll", "-noentry", "-def:in.def", "-out:parts.dll", "a.obj", "b.lib")
    files = {"a.obj": code, "b.lib": system, "in.def": DEFINITIONS}
    theirs = parsed(build(command, files, "parts.dll"))
    for view in (exports, imports, pointers, functions):
        assert view(ours) == view(theirs)
        assert len(view(ours)) >= 3
    for field in ("ImageBase", "SizeOfStackReserve", "SizeOfStackCommit", "MinorImageVersion"):
        assert getattr(ours.OPTIONAL_HEADER, field) == getattr(theirs.OPTIONAL_HEADER, field)
    bits = [{s.Name: s.Characteristics for s in each.sections} for each in (ours, theirs)]
    bits[1].pop(b".rdata\0\0")  # lld-link gathers the loader's tables there.
    assert bits[1].items() <= bits[0].items()
    assert ours.DIRECTORY_ENTRY_EXPORT.name == b"parts.dll"
    assert bfdpy.link(inputs, kind="library").to_bytes() == linked.to_bytes()

    user = clang(
        "int early(), ring(), renamed(); int start() { return early() + ring() + renamed(); }", arch
    )
    library = (tmp_path / "parts.lib").read_bytes()
    expected = {(b"parts.dll", name) for name in (3, b"ring", b"renamed")}
    assert imports(parsed(lld_link(user, library))) == expected
    assert imports(parsed(bfdpy.link([user, library], entry="start"))) == expected


@both_cpus
def test_stubs_jump_through_their_own_slots(arch):
    sources = {name: f"int {name}(void) {{ return 1; }}" for name in ("left", "right")}
    dlls = [
        bfdpy.link([clang(s, arch)], kind="library", soname=f"{n}.dll") for n, s in sources.items()
    ]
    source = """int left(void), right(void);
    __attribute__((section(".one"))) int one(void) { return 1; }
    __attribute__((section(".two"))) int two(void) { return 2; }
    int start(void) { return left() * 10 + right(); }"""
    program = bfdpy.link([clang(source, arch), *dlls], entry="start")
    image, bound = parsed(program), {b"left": "one", b"right": "two"}
    assert imports(image) == {(b"left.dll", b"left"), (b"right.dll", b"right")}
    data = bytearray(program.to_bytes())
    for entry in image.DIRECTORY_ENTRY_IMPORT:
        (each,) = entry.imports
        offset = image.get_offset_from_rva(each.address - image.OPTIONAL_HEADER.ImageBase)
        struct.pack_into("<Q", data, offset, program.symbols[bound[each.name]].address)
    assert emulate(bytes(data)) == 12


@both_cpus
@pytest.mark.parametrize("gc", [False, True])
def test_order_weak_symbols_and_alternates(arch, gc):
    objects = [clang(ORDERED, arch), clang(OTHERS, arch)]
    kept = {"undefined": ["middle", "last"]}
    assert emulate(bfdpy.link(objects, entry="start", gc=gc, **kept).to_bytes()) == 321123


@both_cpus
def test_elf_objects_link_too(arch):
    source = "int value = 42, *pointer = &value; int start(void) { return *pointer; }"
    code = compile_object(source, f"{arch}-linux-gnu", "-fPIC")
    image = bfdpy.link([code], format="pe", entry="start")
    assert emulate(image.to_bytes()) == 42
    assert sorted(pointers(parsed(image)))[0] == (b".data", 42)
    assert len(pointers(parsed(image))) == 2


@both_cpus
def test_thread_locals_get_a_directory_without_a_runtime(arch):
    source = "_Thread_local _Alignas(32) int own = 77; int start(void) { return own; }"
    linked = bfdpy.link([clang(source, arch)], entry="start", gc=True)
    image = parsed(linked)
    tls = image.DIRECTORY_ENTRY_TLS.struct
    size = tls.EndAddressOfRawData - tls.StartAddressOfRawData
    assert linked.read(tls.StartAddressOfRawData, size) == struct.pack("<I", 77)
    assert tls.AddressOfIndex == linked.symbols["_tls_index"].address
    assert tls.Characteristics == pefile.SECTION_CHARACTERISTICS["IMAGE_SCN_ALIGN_32BYTES"]
    assert len(pointers(image)) == 3


def test_a_far_call_gets_a_thunk():
    source = """.globl start
    start: b far
    .section .bss$gap,"bw"
    .zero 140000000
    .section .far,"xr"
    .globl far
    far: mov w0, 9
    ret"""
    assert (
        emulate(bfdpy.link([clang(source, "aarch64", suffix=".s")], entry="start").to_bytes()) == 9
    )


def resource_object(script):
    return build(
        ("rc", "/:output-format", "coff", "/fo", "out.obj", "in.rc"), {"in.rc": script}, "out.obj"
    )


def test_resources_are_merged():
    first, second = resource_object('2 RCDATA {"two"}'), resource_object('NAMED RCDATA {"one"}')
    image = parsed(bfdpy.link([clang(START), first, second], entry="start", gc=True))
    (type,) = image.DIRECTORY_ENTRY_RESOURCE.entries
    leaves = [entry.directory.entries[0].data.struct for entry in type.directory.entries]
    assert [image.get_data(leaf.OffsetToData, leaf.Size) for leaf in leaves] == [b"one", b"two"]
    with pytest.raises(bfdpy.LinkError, match="duplicate resource: type 10, name 2"):
        bfdpy.link([clang(START), first, first], entry="start")


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, {"one", "two", "three"}),
        ({"exports": ["t*", "secret"], "unexported": ["two"]}, {"three", "secret"}),
        ({"auto_export": False}, set()),
    ],
)
def test_which_symbols_are_exported(options, names):
    source = """int one, two = 2; int three() { return 3; }
    __attribute__((visibility("hidden"))) int secret;"""
    linked = bfdpy.link([clang(source)], kind="library", **options)
    assert {export.name for export in linked.exports} == names


ABSOLUTE = ".globl start\nstart: movl $start, %eax\nret"


def test_a_fixed_image_takes_narrow_addresses():
    linked = bfdpy.link([clang(ABSOLUTE, suffix=".s")], entry="start", pie=False, address=0x400000)
    assert emulate(linked.to_bytes()) == linked.entry == 0x401000
    assert parsed(linked).FILE_HEADER.IMAGE_FILE_RELOCS_STRIPPED
    with pytest.raises(bfdpy.LinkError, match=r"address of start does not fit.*-fPIC"):
        bfdpy.link([clang(ABSOLUTE, suffix=".s")], entry="start", address=0x400000)


@pytest.mark.parametrize(
    ("source", "definitions", "options", "message"),
    [
        (START, "", {"entry": None}, "undefined entry symbol: mainCRTStartup"),
        (START, "", {"entry": 5}, "outside the image"),
        (START, "", {"address": 0x1000}, "multiple of 0x10000"),
        (START, "", {"rpaths": ["x"]}, "rpaths does not apply"),
        (START, "", {"hash_style": "sysv"}, "hash_style does not apply"),
        (START, "", {"subsystem": "dos"}, "subsystem is a number or"),
        (START, "", {"header_fields": {"Magic": 1}}, "not Magic"),
        (START, "", {"import_library": "a.lib"}, "pass soname="),
        (START, "EXPORTS stary", {}, "cannot export stary.*\n.*did you mean: start"),
        (START, "EXPORTS start @2\nb = c.d @2", {}, "share the ordinal 2"),
        (START, "EXPORTS start @65535\nb = c.d", {}, "65536 ordinals"),
        (CALLER, "", {"symbols": {"f": 1 << 32}, "pie": True}, "fixed address"),
        (
            START + '\n__attribute__((section(".edata"))) int e = 1;',
            "EXPORTS start",
            {},
            "no other",
        ),
        (START, "IMPORTS a.b", {}, "IMPORTS is not supported"),
        (START, "STACKSIZE much", {}, "STACKSIZE takes"),
        (START + '\n#pragma comment(linker, "/odd")', "", {}, "directive 'odd'"),
        (START + '\n#pragma comment(linker, "/include:x")', "", {}, "included symbol: x"),
        (f"{CALLER}\n{directives('/alternatename:f=g')}", "", {}, "undefined symbol: g"),
        (directives("/failifmismatch:a=1", "/failifmismatch:a=2"), "", {}, "'2', after '1'"),
        (directives("/merge:.text=.pdata") + START, "", {}, "cannot merge"),
        (directives("/merge:.text=.a", "/merge:.a=.text") + START, "", {}, "cannot merge"),
        ("extern int level; int start() { return level; }", "", {}, "level is a variable in a DLL"),
    ],
)
def test_refusals(tmp_path, source, definitions, options, message):
    (tmp_path / "a.def").write_text(definitions)
    inputs = [clang(source, abi="msvc"), dlltool(SYSTEM), tmp_path / "a.def"]
    with pytest.raises(bfdpy.Error, match=message):
        bfdpy.link(inputs, **{"entry": "start"} | options)


def test_damaged_inputs_give_only_our_errors():
    generator = random.Random(7)
    inputs = [*library_inputs("x86_64"), resource_object('2 RCDATA {"two"}')]
    refused = 0
    for _ in range(150):
        damaged = list(map(bytearray, inputs))
        data = generator.choice(damaged)
        data[generator.randrange(len(data))] = generator.choice([0, 1, 0x7F, 0xFF])
        try:
            bfdpy.link(list(map(bytes, damaged)), kind="library", gc=True)
        except bfdpy.Error:
            refused += 1
    assert 0 < refused < 150


def test_flags_reach_the_headers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.o").write_bytes(clang(START, "aarch64"))
    flags = "-m arm64pe -e start --subsystem windows:6.2 --stack 0x5000,0x2000 --tsaware -s a.o"
    more = "--disable-dynamicbase --major-image-version 4 --image-base=0x20000000"
    assert ld.run([*flags.split(), *more.split()]) == 0
    image = pefile.PE("a.exe")
    header = image.OPTIONAL_HEADER
    assert (header.Subsystem, header.MinorSubsystemVersion, header.MajorImageVersion) == (2, 2, 4)
    assert (header.SizeOfStackReserve, header.SizeOfStackCommit) == (0x5000, 0x2000)
    assert (header.ImageBase, header.DllCharacteristics) == (0x20000000, 0x8100)
    assert image.FILE_HEADER.NumberOfSymbols == 0
    assert ld.run(["-mi386pep", "-z", "now", "a.o"]) == 1
    assert "unknown flag -z" in capsys.readouterr().err
