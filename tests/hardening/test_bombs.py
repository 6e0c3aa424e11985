"""Each hostile file meets a limit. `python -m fuzz.crafted` times every use of each."""

import pytest

import bfdpy
from bfdpy.backends.elf import constants as elf
from bfdpy.codec.schema import pack
from bfdpy.codec.source import Source
from tests.hardening import bombs
from tests.hardening.bombs import BOMBS


def column(collection, name):
    return lambda binary: getattr(binary, collection).columns()[name]


def contents(binary):
    return binary.sections[-1].data


def converted(format):
    return lambda binary: bfdpy.convert(binary, format)


def nested(archive):
    return list(archive.binaries())


FIXUPS, EXPORTS = column("fixups", "address"), column("exports", "name")
RELOCATIONS = column("relocations", "offset")


@pytest.mark.parametrize(
    ("name", "use", "complaint"),
    [
        ("elf_compressed", contents, "limits.expanded_bytes"),
        ("elf_compressed_many_times", contents, "limits.shared_bytes"),
        ("elf_sections_overlap", contents, "limits.shared_bytes"),
        ("elf_strings_overlap", lambda binary: bfdpy.link([binary], "library"), "shared_bytes"),
        ("elf_notes_overlap", lambda binary: list(binary.native.notes), "limits.shared_bytes"),
        ("elf_relocations_overlap", RELOCATIONS, "larger than the file"),
        ("elf_segments_overlap", converted("raw"), "limits.shared_bytes"),
        ("elf_every_section_in_every_segment", bfdpy.layout, "limits.items"),
        ("elf_alignments", lambda binary: bfdpy.link([binary], "object"), "expanded_bytes"),
        ("elf_bss", lambda binary: binary.rebased(0), "limits.memory_bytes"),
        ("elf_needed_names", lambda binary: list(binary.libraries), "limits.name_bytes"),
        ("elf_searches", bfdpy.dependencies, "limits.searches"),
        ("elf_version_lists_overlap", lambda binary: binary.native.versions.needed, "too many"),
        ("elf_relr", FIXUPS, "limits.items"),
        ("elf_android_repeats", FIXUPS, "limits.items"),
        ("macho_rebase_repeats", FIXUPS, "limits.items"),
        ("macho_trie_cycle", EXPORTS, "reached twice"),
        ("macho_trie_names", EXPORTS, "limits.name_bytes"),
        ("macho_bind_names", FIXUPS, "limits.name_bytes"),
        ("macho_chains_overlap", FIXUPS, "limits.shared_bytes"),
        ("macho_sections_overlap", contents, "limits.shared_bytes"),
        ("pe_resource_cycle", lambda binary: list(binary.native.resources), "reached twice"),
        ("pe_imports_overlap", column("imports", "name"), "more imports than"),
        ("pe_names_in_every_section", EXPORTS, "limits.name_bytes"),
        ("pe_zero_fill", contents, "limits.expanded_bytes"),
        ("pe_zero_fill_as_text", converted("ihex"), "limits.expanded_bytes"),
        ("coff_directives_overlap", column("symbols", "visibility"), "limits.shared_bytes"),
        ("archives_within_archives", nested, "limits.depth"),
    ],
)
def test_it_is_refused_and_still_copies(name, use, complaint):
    data = BOMBS[name]()
    opened = bfdpy.open(data)
    with pytest.raises(bfdpy.Error, match=complaint):
        use(opened)
    assert opened.to_bytes() == data


def test_a_limit_grows_with_the_file_and_can_be_raised(monkeypatch):
    count = bfdpy.limits.items + 10_000
    data = bombs.android_relocations(count)
    with pytest.raises(bfdpy.LimitError):
        len(bfdpy.open(data).fixups)
    assert len(bfdpy.open(data + bytes(10_000)).fixups) == count
    monkeypatch.setattr(bfdpy.limits, "items", count)
    assert len(bfdpy.open(data).fixups) == count


def test_an_image_with_a_section_past_its_end_is_not_rearranged():
    binary = bfdpy.open(bombs.pe_file(b"a", {}, 2))
    data = bytearray(binary.to_bytes())
    at = data.rindex(b".text")
    header = Source(bytes(data)).record(bombs.pe.SECTION_HEADER, at, "section")
    data[at : at + len(bytes(header))] = header.encode(PointerToRawData=1 << 20)
    binary = bfdpy.open(data)
    with pytest.raises(bfdpy.Error):
        binary.sections.remove(binary.sections[1])
        binary.to_bytes()


def test_a_section_that_claims_terabytes_is_not_cleared():
    section = {"sh_type": elf.SHT_PROGBITS, "sh_flags": elf.SHF_ALLOC, "sh_size": 1 << 40}
    binary = bfdpy.open(bombs.elf_file(b"", [section], tags=[]))
    with pytest.raises(bfdpy.FormatError, match="sh_size"):
        binary.sections[-1].data = b"short"


def test_removing_a_section_with_damaged_relocations_changes_nothing():
    body = pack(bombs.pe.RELOCATION, VirtualAddress=1 << 20, Type=1)
    data = bombs.coff_sections(body, 2, Name=b".data", NumberOfRelocations=1)
    binary = bfdpy.open(data)
    with pytest.raises(bfdpy.FormatError):
        binary.sections.remove(binary.sections[1])
    assert (len(binary.sections), binary.edited) == (2, False)
