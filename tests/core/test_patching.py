import pytest

import bfdpy


@pytest.mark.parametrize("format", ["elf", "coff", "macho"])
def test_a_write_that_a_relocation_would_undo_is_refused(format):
    binary = bfdpy.new(format, "aarch64")
    call = bytes.fromhex("00000094")
    text = binary.sections.add("text", call, kind="code", alignment=4)
    text.relocations.add(0, binary.symbols.add("f"), "call")
    with pytest.raises(bfdpy.InUseError, match="addend"):
        binary.write(0, b"\x01")
    assert text.data == call
    binary.write(3, b"\x14")  # BL becomes B: the opcode is not the relocation's.
    assert bfdpy.open(binary.to_bytes()).sections["text"].data == bytes.fromhex("00000014")
