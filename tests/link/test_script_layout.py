"""Each script must give what GNU ld gives: addresses, load addresses, bytes and symbols."""

import lief
import pytest

import bfdpy
from tests.toolchain import compile_object, run

FIRST = """
.text; .globl _start; _start: ret; .byte 1, 2
.section .text.z,"ax"; .balign 16; z: .byte 3
.section .text.b,"ax"; .balign 4; b: .byte 4, 5
.section .rodata,"a"; .balign 8; .globl table; table: .quad counter, wanted
.data; .balign 4; .globl counter; counter: .long 7; .byte 8
.bss; .balign 32; zeros: .zero 40
.section .order.20,"a"; .byte 20
.section .order.100,"a"; .byte 100
.weak wanted
"""
SECOND = """
.text; .globl other; other: .byte 9
.section .text.a,"ax"; .balign 8; .byte 10
.section .special,"aw"; .balign 2; .short 11
.section .order.3,"a"; .byte 3
.section .scratch,"aw",@nobits; .zero 6
.comm shared, 12, 4
"""
MEMBER = '.text; .globl member; member: .byte 12\n.section .rodata,"a"; .byte 13'
REST = "/DISCARD/ : { *(*) }"
MEMORY = "MEMORY { ROM (rx) : ORIGIN = 0x10000, LENGTH = 4K\n RAM (w!x) : org = 0x80000, len = 1M }"

SCRIPTS = {
    "orphans": "SECTIONS { . = 0x10000; .text : { *(.text) } etext = .; . = ALIGN(0x1000);"
    " .data : { *(.data) } edata = .; .bss : { *(.bss) } end = .; }",
    "orphans by flags": "SECTIONS { . = 0x10000; code : { *(.text*) } . = 0x20000;"
    " vars : { *(.data) } last = .; }",
    "orphans in regions": MEMORY + "SECTIONS { .text : { *(.text) } >ROM"
    " .data : { *(.data) } >RAM AT>ROM .bss : { *(.bss) } >RAM }",
    "regions by attributes": MEMORY + "SECTIONS { .text : { *(.text*) } .data : { *(.data) } }",
    "aliases": MEMORY + 'REGION_ALIAS("CODE", ROM); top = ORIGIN(RAM) + LENGTH(CODE);'
    " SECTIONS { .text : ALIGN(64) { *(.text*) } > CODE }",
    "load addresses": MEMORY + "SECTIONS { .text : { *(.text* .rodata .order.*) } >ROM"
    " .data : AT(ADDR(.text) + SIZEOF(.text)) { *(.data) } >RAM .special : { *(.special) } >RAM"
    " from = LOADADDR(.special); }",
    "load regions": MEMORY + "SECTIONS { .text : { *(.text*) } >ROM .special : { BYTE(1)"
    " *(.special) BYTE(2) } >RAM AT>ROM .data : ALIGN_WITH_INPUT { *(.data) } >RAM AT>ROM"
    " .rodata : ALIGN(32) { *(.rodata) } >RAM AT>ROM .bss (NOLOAD) : { *(.bss .order.*) } >RAM }",
    "sorting": "SECTIONS { .a 0x10000 : { *(SORT(.text.*)) *(SORT_BY_INIT_PRIORITY(.order.*)) }"
    " .b : { *(SORT_BY_ALIGNMENT(.special) SORT_BY_ALIGNMENT(.data)) SORT(*)(.text) } }",
    "nested sorting": "SECTIONS { .a 0x10000 : { *(SORT_BY_ALIGNMENT(SORT_BY_NAME(.text*)))"
    " *(SORT_BY_NAME(.order.?*)) } }",
    "files": "SECTIONS { .a 0x10000 : { *lib.a:(.text) second.o(.text*) *(EXCLUDE_FILE(*lib.a)"
    " .rodata) } .b : { EXCLUDE_FILE(first.o) *(.order.*) lib.a:m*.o(.rodata) :first.o } }",
    "flags": "SECTIONS { .a 0x10000 : { INPUT_SECTION_FLAGS(SHF_ALLOC & !SHF_WRITE) *(*) } }",
    "data and fills": "SECTIONS { .a 0x10000 : { BYTE(1) *(.text*) SHORT(-2) . += 5; FILL(0xabcdef)"
    " . = ALIGN(16); LONG(table) FILL(1 + 1) *(.rodata) QUAD(SIZEOF(.a)) . = 0x80; } =0x1122 }",
    "subalign": "SECTIONS { .a 0x10001 : SUBALIGN(2) { *(.text*) } =0"
    " .b : ALIGN(256) { *(.data) } }",
    "room": "SECTIONS { . = 0x10000; .text : { *(.text*) }"
    " .marks : ALIGN(64) { mark = .; } .stack : { . += 0x100; top = .; } .bss : { *(.bss) }"
    " .none 0x20000 : { *(.none) } a = .; }",
    "unallocated": MEMORY + "SECTIONS { .text : { *(.text*) } >ROM .data : { *(.data) } >RAM"
    " .heap (COPY) : { heap = .; . += 16; heap_end = .; } >RAM .bss : { *(.bss) } >RAM }",
    "constraints": "SECTIONS { . = 0x10000; .x : ONLY_IF_RO { *(.special) } .y : ONLY_IF_RO"
    " { *(.rodata) } . += 0x1000; .x : ONLY_IF_RW { *(.special) } .y : ONLY_IF_RW { *(.rodata) } }",
    "relative values": "base = 0x100; SECTIONS { . = 0x10010; .text : { *(.text) a = 8; b1 = base;"
    " c = ABSOLUTE(.) & 0xff; d = . & 0xf; e = other - _start;"
    " f = ALIGN(., 0x100); g = ALIGN(0x100); h = MAX(., 4); i = ADDR(.data) + 1; j = counter - .; }"
    " k = other & 0xff; m = e + 1; .data : { *(.data) } }",
    "arithmetic": "a = -7 / 2; b1 = -7 % 2; c = 1 << 4 + 1 | 3 & 2; d = 010 + 10h + 1M + 101b + 9d;"
    " e = !0 + ~0; f = 1 < 2 == 1 ? 5 : 6; g = LOG2CEIL(9); h = MIN(3, 2) * 4/2; h += 3; h <<= 1;"
    ' i = 0 || 2 && 3; "j k" = $ff; m = CONSTANT(MAXPAGESIZE); SECTIONS { . = 0x10000; }',
    "forward references": "SECTIONS { a = later + SIZEOF(.data); . = 0x10000; .text : { *(.text*)"
    " LONG(later) } .data : { *(.data) later = .; } c = ALIGNOF(.data); }",
    "provide": "PROVIDE(wanted = second + 1); PROVIDE(second = 0x30); PROVIDE(unused = missing);"
    " PROVIDE(table = 1); a = DEFINED(other) ? other : 2; c = DEFINED(c) ? c : 3; alias = counter;"
    " d = DEFINED(e); e = 1; HIDDEN(f = 4); SECTIONS { . = 0x10000; .text : { *(.text*) } }",
    "overlay": "SECTIONS { .text 0x10000 : { *(.text*) } OVERLAY 0x20000 : AT(0x30000) {"
    " .one { *(.rodata) } .two { *(.order.*) } } a = .; c = __load_start_two; d = __load_stop_two;"
    " .data 0x40000 : AT(0x40000) { *(.data) } }",
    "discard": "SECTIONS { /DISCARD/ : { *(.order.* .text.a) } .text 0x10000 : { *(.text*) } }",
    "data segment": "SECTIONS { . = 0x10000; .text : { *(.text* .rodata .order.*) }"
    " . = DATA_SEGMENT_ALIGN(0x1000, 0x1000); .special : { *(.special) }"
    " . = DATA_SEGMENT_RELRO_END(0, .); .data : { *(.data) } . = DATA_SEGMENT_END(.); }",
}
HEADERS = """
PHDRS { head PT_PHDR PHDRS; code PT_LOAD FILEHDR PHDRS; vars PT_LOAD AT(0x50000) FLAGS(7);
        stack 0x6474e551 FLAGS(6); }
SECTIONS { . = 0x10000 + SIZEOF_HEADERS; .text : { *(.text*) } :code .rodata : { *(.rodata) }
           . = 0x20000; .data : { *(.data .special .bss .scratch COMMON) } :vars }
"""


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "first.o").write_bytes(compile_object(FIRST, "x86_64-linux", suffix=".s"))
    (tmp_path / "second.o").write_bytes(compile_object(SECOND, "x86_64-linux", suffix=".s"))
    archive = bfdpy.Archive.new("gnu")
    archive.add("member.o", compile_object(MEMBER, "x86_64-linux", suffix=".s"))
    archive.save("lib.a")
    return ["first.o", "second.o", "lib.a"]


def both_ways(inputs, script, *flags, **options):
    with open("a.ld", "w") as file:
        file.write("EXTERN(member) ENTRY(other) " + script)
    run("ld.bfd", "-T", "a.ld", *flags, *inputs, "-o", "theirs")
    bfdpy.link(inputs, script="a.ld", **options).save("ours")
    return lief.ELF.parse("ours"), lief.ELF.parse("theirs")


def placed(image):
    """Each loaded section's address, size and, if it has bytes, load address."""
    found = {}
    for section in image.sections:
        if section.has(section.FLAGS.ALLOC) and section.size:
            loads = (each for each in image.segments if each.type == each.TYPE.LOAD)
            stored = [
                each.physical_address + section.offset - each.file_offset
                for each in loads
                if 0 <= section.offset - each.file_offset < each.physical_size
                and section.type != section.TYPE.NOBITS
            ]
            found[section.name] = (hex(section.virtual_address), section.size, *map(hex, stored))
    return found


def symbols(image):
    return {
        each.name: hex(each.value)
        for each in image.symtab_symbols
        if each.name[:1] not in "$" and each.shndx and each.type != each.TYPE.FILE
    }


@pytest.mark.parametrize("name", SCRIPTS)
def test_layout_is_that_of_gnu_ld(inputs, name):
    ours, theirs = both_ways(inputs, SCRIPTS[name], "-z", "relro")
    assert placed(ours) == placed(theirs)
    assert symbols(ours) == symbols(theirs)
    assert ours.entrypoint == theirs.entrypoint
    for section in placed(theirs):
        mine, other = ours.get_section(section), theirs.get_section(section)
        has_nops = other.has(other.FLAGS.EXECINSTR) and "} =" not in SCRIPTS[name]
        if other.type != other.TYPE.NOBITS and not has_nops:
            assert bytes(mine.content) == bytes(other.content), section


def test_segments_are_those_listed(inputs):
    def listed(image):
        fields = (
            "type",
            "flags",
            "virtual_address",
            "physical_address",
            "physical_size",
            "virtual_size",
        )
        return [[getattr(each, field) for field in fields] for each in image.segments]

    ours, theirs = both_ways(inputs, HEADERS)
    assert listed(ours) == listed(theirs)
    assert placed(ours) == placed(theirs)


def test_keep_and_used_symbols_survive_collection(inputs):
    script = "SECTIONS { .a 0x10000 : { KEEP(*(.text.z)) *(.text* .order.*) } }"
    ours, theirs = both_ways(inputs, script, "--gc-sections", gc=True)
    assert placed(ours) == placed(theirs)
    assert ".rodata" not in placed(ours)
    assert ".rodata" in bfdpy.link(inputs, script="a = table + 1;" + script, gc=True).sections


def test_insert_moves_sections_within_the_script(inputs):
    script = "SECTIONS { .a 0x10000 : { *(.text*) } .c : { *(.data) } }"
    image = bfdpy.link(inputs, script=script + "SECTIONS { .b : { *(.special) } } INSERT AFTER .a")
    assert sorted([".c", ".b", ".a"], key=lambda name: image.sections[name].address) == [
        ".a",
        ".b",
        ".c",
    ]


def test_a_defined_symbol_is_not_taken_from_an_archive(inputs):
    script = "EXTERN(member) member = 5; SECTIONS { .a : { *(.text) } }"
    image = bfdpy.link(inputs, script=script, address=0x4000)
    assert image.symbols["member"].address == 5
    assert (image.sections[".a"].address, image.sections[".rodata"].size) == (0x4000, 16)


def test_without_sections_the_usual_layout_applies(inputs):
    image = bfdpy.link(inputs, script="wanted = ADDR(.data) + 2; last = _end;")
    assert image.read(image.symbols["table"].address + 8, 8) == (
        image.sections[".data"].address + 2
    ).to_bytes(8, "little")
    assert image.symbols["last"].address == max(each.address + each.size for each in image.segments)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("MEMORY {\nR (rwx) : o = 0x1000, l = 16 } SECTIONS { .a : { . += 21; } >R " + REST + "}",
         r":2: section .a does not fit in region R, which overflows by 5 bytes"),
        ("MEMORY { R : o = 0x1000, l = 1M } SECTIONS { .text : { *(.text) } }",
         r"no memory region is named for section .text"),
        ("MEMORY { R : o = 0x1000, l = 1M } SECTIONS { .a 16 : { *(*) } >R }", r"below region R"),
        ("SECTIONS { .a : { *(*) } >R }", r"there is no memory region R"),
        ("SECTIONS { .a : { *(*)\n. = 1; } }", r":2: cannot move the location counter back"),
        ('\n\nASSERT(other < _start, "out of order")', r":3: out of order"),
        ("a = missing; b = 1 / 0;", r"undefined symbol missing.*\n.*division by zero"),
        ("a = a + 1;", r"undefined symbol a"),
        ("a = SIZEOF(.nothing);", r"no output section .nothing"),
        ("SECTIONS { .a : { . += SIZEOF(.a) + 1; } }", r"never settle"),
        ("SECTIONS { .a : { BYTE(1) . += 1 << 40; } }", r"limits.expanded_bytes"),
        ("SECTIONS { .a -2 : { *(*) } }", r"beyond the address space"),
        ("SECTIONS { .a 16 : { *(.text*) } .b 20 : { *(.rodata) } }", r"overlap"),
        ("SECTIONS { .a : { third.o(.text) } }", r"third.o is not among the inputs"),
        ("a = other; SECTIONS { /DISCARD/ : { *(.data) } }", r"counter"),
        ("PHDRS { a PT_LOAD; } SECTIONS { .a : { *(*) } :b }", r"PHDRS has no segment b"),
        ("a = " + "1 + " * 5000 + "1;", r"nested too deeply"),
        ("OUTPUT_FORMAT(tekhex)", r"cannot write tekhex"),
        ("missing.ld", r"cannot find linker script missing.ld"),
    ],
    ids=lambda text: text[:24].strip(),
)  # fmt: skip
def test_faults_name_their_cause(inputs, script, message):
    with pytest.raises(bfdpy.LinkError, match=message):
        bfdpy.link(inputs, script=script)
