import json
import sys
from pathlib import Path

import pytest

import bfdpy
from bfdpy.cli.main import main
from bfdpy.disasm.sweep import Sweep
from tests.toolchain import run


@pytest.fixture
def path(tmp_path):
    binary = bfdpy.new("macho", "x86_64")
    text = binary.sections.add("__text", bytes.fromhex("488d3d00000000 e900000000 c3"), "code")
    strings = binary.sections.add("__cstring", b"hi\x1b[2J\n\0", "rodata")
    binary.symbols.add("_say", text)
    binary.symbols.add("__Z3foov", text, 12)
    text.relocations.add(3, binary.symbols.add("_\x1b[1m", strings), "pcrel32", addend=-4)
    text.relocations.add(8, binary.symbols.add("_puts"), "call", addend=-4)
    binary.save(tmp_path / "say.o")
    return str(tmp_path / "say.o")


def test_a_symbol_by_its_c_name(path, capsys):
    assert main(["disasm", "--symbol", "say", path]) == 0
    heading, _, label, load, jump = capsys.readouterr().out.splitlines()
    assert (heading, label) == ("section __text", "_say:")
    assert r'<_\x1b[1m>  "hi\u001b[2J\n"  X86_64_RELOC_SIGNED' in load
    assert " ".join(jump.split()) == "7 e900000000 jmp 0xc ; <_puts> X86_64_RELOC_BRANCH _puts-0x4"


def test_a_range_demangled(path, capsys):
    assert main(["disasm", "-C", "--start", "0xc", path]) == 0
    assert capsys.readouterr().out.split() == ["section", "__text", "foo():", "c", "c3", "ret"]


def test_json(path, capsys):
    assert main(["disasm", "--json", "-s", "__text", path]) == 0
    ((section,),) = (entry["sections"] for entry in json.loads(capsys.readouterr().out))
    load, jump, _ = section["instructions"]
    assert (load["bytes"], load["labels"], load["target"]) == ("488d3d00000000", ["_say"], 13)
    assert jump["relocations"] == [
        {"address": 8, "type": "X86_64_RELOC_BRANCH", "symbol": "_puts", "addend": -4}
    ]


def test_json_is_printed_as_it_is_decoded_and_closes_after_a_failure(path, capsys, monkeypatch):
    whole = Sweep.instructions

    def failing(*arguments):
        yield next(whole(*arguments))
        raise bfdpy.UnsupportedError("no more")

    monkeypatch.setattr(Sweep, "instructions", failing)
    assert main(["disasm", "--json", path]) == 1
    (entry,) = json.loads(capsys.readouterr().out)
    assert [each["mnemonic"] for each in entry["sections"][0]["instructions"]] == ["lea"]


def test_only_some_member_need_define_the_symbol(path, tmp_path, capsys):
    archive = bfdpy.Archive.new()
    archive.add("empty.o", bfdpy.new("macho", "x86_64"))
    archive.add("say.o", Path(path).read_bytes())
    archive.save(library := str(tmp_path / "lib.a"))
    assert main(["disasm", "--symbol", "_say", library]) == 0
    output = capsys.readouterr().out
    assert "_say:" in output
    assert "empty.o" not in output
    assert main(["disasm", "--symbol", "_puts", library]) == 1
    assert capsys.readouterr().err == f"bfdpy: {library}: nothing named '_puts' is defined\n"


def test_capstone_is_imported_only_when_needed():
    program = "import sys, bfdpy; print('capstone' in sys.modules)"
    assert run(Path(sys.executable), "-c", program) == "False\n"
