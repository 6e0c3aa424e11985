"""Go's linker keeps compressed debug data in the image, in a segment that takes no memory."""

import pytest

import bfdpy
from benchmarks.oracles.macho_edits import add_sections, complaints, rename_imports, sign
from bfdpy.backends.macho.commands import encode_commands
from tests.macho import images
from tests.macho.tools import call, saved

INFO = b"debug data " * 500


def as_cgo_leaves_it(variant):
    """After an external link, Go adds __DWARF's command last and its bytes before __LINKEDIT."""
    binary = images.opened(variant)
    binary.sections.add("__DWARF,__zdebug_info", bytes(200), "debug").data = INFO
    binary = saved(binary)
    commands = list(binary.native.commands)
    *_, dwarf, linkedit = binary.native.segment_commands
    commands[commands.index(linkedit)] = linkedit.replace(vmaddr=dwarf.vmaddr)
    commands.remove(dwarf)
    head = encode_commands(binary.native.header, [*commands, dwarf.replace(vmaddr=0, vmsize=0)])
    return head + binary.to_bytes()[len(head) :]


def test_debug_sections_are_decompressed():
    binary = bfdpy.open_binary(as_cgo_leaves_it("x86_64-opcodes"))
    section = binary.sections["__zdebug_info"]
    assert section.data == INFO and "compressed" in section.flags and section.size < 200
    damaged = bytearray(binary.to_bytes())
    damaged[section.file_offset + 20] ^= 0xFF
    with pytest.raises(bfdpy.FormatError):
        bfdpy.open_binary(damaged).sections["__zdebug_info"].data  # noqa: B018


@pytest.mark.parametrize("variant", ["x86_64-opcodes", "arm64-chains"])
def test_edits_with_a_segment_after_linkedit(variant):
    data = as_cgo_leaves_it(variant)
    known, binary = set(complaints(data)), bfdpy.open_binary(data)
    checks = [edit(binary) for edit in (add_sections, sign)]
    binary = saved(binary)
    assert all(holds(binary) for holds in checks) and binary.sections["__zdebug_info"].data == INFO
    assert set(complaints(binary.to_bytes())) <= known
    binary.strip()
    assert "__DWARF" not in [segment.name for segment in saved(binary).segments]
    assert call("_answer", binary.to_bytes(), images.library(variant)) == images.ANSWER
    assert rename_imports(binary)(saved(binary)) and set(complaints(binary.to_bytes())) <= known
