"""Flat images, embedded files and EFI applications."""

import lief
import pefile
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bfdpy
from tests.convert.programs import FEATURES, features_result
from tests.convert.targets import DRIVER, PRELUDE, call, compile_with, link_and_run
from tests.convert.test_objects import QUICK
from tests.toolchain import run

TEXT_FORMATS = ["ihex", "srec"]
HEX = b":020000040800F2\n:0400100001020304E2\n:02000000AABB99\n:0400000508000011DE\n:00000001FF\n"
SREC = b"S0030000FC\nS3090800001001020304D4\nS30708000000AABB8B\nS5030002FA\nS70508000011E1\n"
SCRIPT = """SECTIONS {
    .text 0x0800fff0 : { *(.text) }
    .data 0x20000000 : %s { *(.data) }
    .bss : { *(.bss) }
}"""


def firmware(folder, placement="AT(0x08020000)"):
    text = ".globl _start\n_start: .fill 100, 1, 0x90\n.data\n.long 1, _start\n.bss\n.zero 64"
    (folder / "a.s").write_text(text + "\n")
    (folder / "a.ld").write_text(SCRIPT % placement)
    run("as", "--32", "a.s", "-o", "a.o", cwd=folder)
    run("ld", "-melf_i386", "-T", "a.ld", "a.o", "-o", "a.elf", cwd=folder)
    return folder / "a.elf"


def runs(binary):
    return [(section.address, section.data) for section in binary.sections]


@pytest.mark.parametrize(
    ("format", "name"), [("raw", "binary"), ("ihex", "ihex"), ("srec", "srec")]
)
def test_flat_images_agree_with_objcopy(format, name, tmp_path):
    image = firmware(tmp_path)
    bfdpy.convert(image, format).save(tmp_path / "ours")
    run("objcopy", "-O", "binary", image, tmp_path / "expected")
    run("objcopy", "-I", name, "-O", "binary", tmp_path / "ours", tmp_path / "found")
    assert (tmp_path / "found").read_bytes() == (tmp_path / "expected").read_bytes()
    if format != "raw":
        run("objcopy", "-O", name, image, tmp_path / "theirs")
        ours, theirs = bfdpy.open(tmp_path / "ours"), bfdpy.open(tmp_path / "theirs")
        assert (runs(ours), ours.entry) == (runs(theirs), theirs.entry)
        assert [address for address, _ in runs(ours)] == [0x0800FFF0, 0x08020000]


def test_a_huge_gap_meets_a_limit(tmp_path):
    image = firmware(tmp_path, placement="")
    with pytest.raises(bfdpy.LimitError, match="gap_bytes"):
        bfdpy.convert(image, "raw")
    assert len(bfdpy.convert(image, "ihex").to_bytes()) < 1000


@pytest.mark.parametrize("format", TEXT_FORMATS)
@given(st.binary(min_size=1, max_size=80), st.integers(0, 0xFFFF), st.integers(0xFFB0, 0xFFFF))
def test_any_bytes_come_back(format, data, bank, offset):
    address = min(bank << 16 | offset, (1 << 32) - len(data))
    text = bfdpy.convert(bfdpy.open_raw(data, address), format).to_bytes()
    assert runs(bfdpy.open(text)) == [(address, data)]
    assert bfdpy.convert(text, "raw").to_bytes() == data


@pytest.mark.parametrize("text", [HEX, SREC])
@pytest.mark.parametrize(
    "respell",
    [
        bytes,
        bytes.lower,
        bytes.rstrip,
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: b"\n" + text.replace(b"\n", b" \n\n") + b"\x1a",
    ],
)
def test_text_as_people_save_it(text, respell):
    image = bfdpy.open(respell(text))
    assert runs(image) == [(0x08000000, b"\xaa\xbb"), (0x08000010, b"\1\2\3\4")]
    assert image.entry == 0x08000011
    assert image.to_bytes() == image.to_bytes(rebuild=True) == respell(text)


@pytest.mark.parametrize("text", [HEX, SREC])
def test_editing(text):
    image = bfdpy.open(text)
    image.write(0x08000011, b"\xff")
    image.entry = 0x08000000
    saved = bfdpy.open(image.to_bytes())
    assert (saved.read(0x08000010, 4), saved.entry) == (b"\1\xff\3\4", 0x08000000)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (HEX.replace(b"0304E2", b"0304E3"), "line 2.*checksum"),
        (HEX.replace(b"AABB", b"AAXB"), "line 3.*not a record"),
        (HEX.replace(b":00000001FF\n", b""), "cut short"),
        (HEX + HEX, "line 6.*follows"),
        (HEX.replace(b":02000000AABB99", b":02001200AABB87"), "line 3.*second time"),
        (SREC.replace(b"S30708000000AABB8B\n", b""), "miscounts"),
        (SREC.replace(b"S30708000000AABB8B", b"S30808000000AABB8A"), "line 3.*not as long"),
    ],
)
def test_damaged_text(text, problem):
    with pytest.raises(bfdpy.FormatError, match=problem):
        bfdpy.open(text)


@pytest.mark.parametrize("format", TEXT_FORMATS)
def test_addresses_past_32_bits(format):
    with pytest.raises(bfdpy.LayoutError, match="32 bits"):
        bfdpy.convert(bfdpy.open_raw(b"ab", (1 << 32) - 1), format)


_READS_BLOB = """
extern const char _binary_a_b_txt_start[], _binary_a_b_txt_end[];
extern const __SIZE_TYPE__ _binary_a_b_txt_size;
API unsigned check(void) {
    unsigned length = _binary_a_b_txt_end - _binary_a_b_txt_start;
    return length * 10000 + _binary_a_b_txt_size * 1000 + _binary_a_b_txt_start[1];
}
"""


@pytest.mark.parametrize(
    ("format", "arch"),
    [("elf", "x86_64"), ("coff", "i386"), ("coff", "aarch64"), ("macho", "aarch64")],
)
def test_an_embedded_file(format, arch, tmp_path):
    (tmp_path / "a-b.txt").write_bytes(b"hello")
    user = compile_with("zig", format, arch, PRELUDE + _READS_BLOB, ["-O1", "-fPIC"], tmp_path)
    objects = [bfdpy.open(user), bfdpy.embed(tmp_path / "a-b.txt", format, arch)]
    assert link_and_run(QUICK[format], objects, tmp_path) == [55000 + ord("e")]


def linked(arch, folder, *options):
    text = FEATURES + DRIVER.removeprefix(PRELUDE)
    flags = ["-O1", "-fPIC", "-ffreestanding"]
    (folder / "a.o").write_bytes(compile_with("zig", "elf", arch, text, flags, folder))
    run("ld.lld", *options, "-e", "start", "a.o", "-o", "a.elf", cwd=folder)
    return folder / "a.elf"


@pytest.mark.parametrize(
    ("arch", "options"),
    [
        ("x86_64", "-shared"),
        ("aarch64", "-pie"),
        ("i386", "-pie -N"),
        ("x86_64", "-pie -z pack-relative-relocs"),
    ],
)
def test_an_efi_application_runs_at_two_bases(arch, options, tmp_path):
    bfdpy.convert(linked(arch, tmp_path, *options.split()), "pe").save(tmp_path / "a.efi")
    assert "IMAGE_SUBSYSTEM_EFI_APPLICATION" in run("llvm-readobj", "-h", tmp_path / "a.efi")
    image = lief.parse(tmp_path / "a.efi")
    header = image.optional_header
    assert header.checksum == image.compute_checksum()
    for base in (0x20_0000, 0x4567_8000):
        memory = bytearray(header.sizeof_image)
        for section in image.sections:
            data, start = bytes(section.content), section.virtual_address
            memory[start : start + len(data)] = data
        for entry in (entry for block in image.relocations for entry in block.entries):
            field = slice(entry.address, entry.address + entry.size // 8)
            if entry.size:
                value = int.from_bytes(memory[field], "little") + base - header.imagebase
                memory[field] = value.to_bytes(entry.size // 8, "little")
        assert call(arch, base, memory, base + header.addressof_entrypoint) == features_result()


@pytest.mark.parametrize("arch", ["riscv64", "loongarch64"])
def test_efi_on_other_cpus(arch, tmp_path):
    text = "static int x = 42, *volatile p = &x; int start(void) { return *p; }"
    (tmp_path / "a.c").write_text(text)
    run("clang", f"--target={arch}", "-O1", "-fPIE", "-c", "a.c", cwd=tmp_path)
    run("ld.lld", "-pie", "-e", "start", "a.o", "-o", "a.elf", cwd=tmp_path)
    bfdpy.convert(tmp_path / "a.elf", "pe").save(tmp_path / "a.efi")
    image = pefile.PE(data=(tmp_path / "a.efi").read_bytes())
    assert pefile.MACHINE_TYPE[image.FILE_HEADER.Machine] == f"IMAGE_FILE_MACHINE_{arch.upper()}"
    (entry,) = (each for each in image.DIRECTORY_ENTRY_BASERELOC[0].entries if each.type)
    pointer = image.get_qword_at_rva(entry.rva) - image.OPTIONAL_HEADER.ImageBase
    assert image.get_dword_at_rva(pointer) == 42
    source = lief.parse(tmp_path / "a.elf")
    code = bytes(source.get_content_from_virtual_address(source.entrypoint, 12))
    assert image.get_data(image.OPTIONAL_HEADER.AddressOfEntryPoint, 12) == code


def test_an_image_at_a_fixed_address_is_no_efi_application(tmp_path):
    with pytest.raises(bfdpy.ConversionError, match="position-independent"):
        bfdpy.convert(linked("x86_64", tmp_path), "pe")
