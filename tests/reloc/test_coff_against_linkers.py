"""Every COFF type with an expression gives the bytes that lld-link does."""

import json
import random

import numpy as np
import pefile
import pytest

import bfdpy
from bfdpy.arch import named_arch
from bfdpy.arch.aarch64 import LO12_SUFFIXES
from bfdpy.reloc import addends
from tests.reloc.edges import SLOT, differences, probes, refused_slots, solve, summary
from tests.toolchain import run

MACHINES = {"x86_64": "AMD64", "i386": "I386", "aarch64": "ARM64", "arm": "ARMNT"}
BASE = 0x8000_0000  # Absolute symbols have 32 bits, and from here they reach both ways.
SECTIONS = {".text": BASE + 0x1000, ".data": BASE + 0x1_0000}
SLOTS = 0xE80  # So many that .data follows .text at the address above.
READ = "IMAGE_SCN_MEM_READ"
ABSOLUTE, DATA = -1, 2  # Section numbers.
ADD, LOADS = 0x91000083, (0x39400083, 0x79400083, 0xB9400083, 0xF9400083, 0x3DC00083)


def rows_of(cpu):
    """Each type, its kind and an instruction. One type serves loads of every size."""
    empty = bfdpy.new("coff", cpu)
    for native in empty.native.relocation_table.types.values():
        if native.name.endswith("12L"):
            prefix = native.kind[: native.kind.index("lo12")]
            for suffix, load in zip(LO12_SUFFIXES, LOADS, strict=True):
                yield native, empty.arch.howto(prefix + suffix), load
        elif (howto := empty.arch.howto(native.kind)).expression:
            yield native, howto, ADD if "lo12" in howto.kind else 0


def make_case(native, howto, instruction, value, slot, rng):
    """A type, the slot's bytes and a symbol; or None if no symbol can give the value."""
    content, addend = bytearray(rng.randbytes(SLOT)), 0
    content[4:12] = instruction.to_bytes(8, "little")
    if "branch" not in howto.kind and howto.field.bits != 28:  # lld ORs into a branch's field.
        addend = 0x40000 if value > 0 and howto.field.size * 8 == howto.field.bits > 16 else 0x30
        addend = -0x40000 if value < 0 and "pcrel32" in howto.kind else addend
        addend = 0x3000 if "hi12" in howto.kind else addend
        addends.write_addends(native, howto, content, np.array([4]), "little", np.array([addend]))
    terms = {"P": SECTIONS[".text"] + slot * SLOT + 4, "A": addend, "IMAGE": BASE}
    if howto.kind == "section_index16":
        return native.name, content, (DATA, 0)
    target = solve(howto, value, "S", **terms, SECTION=SECTIONS[".data"]) % 2**64
    if "SECTION" not in howto.expression.terms:
        target %= 1 << (32 if howto.range is None else 64)
        if target < 1 << 32:
            return native.name, content, (ABSOLUTE, target)
    if 0 <= target - SECTIONS[".data"] < (1 << 32) - (SECTIONS[".data"] - BASE):
        return native.name, content, (DATA, target - SECTIONS[".data"])
    return None


def build(path, cpu, cases):
    content = b"".join(cases[slot][1] if slot in cases else bytes(SLOT) for slot in range(SLOTS))
    text = {
        "Name": ".text",
        "Characteristics": ["IMAGE_SCN_CNT_CODE", "IMAGE_SCN_MEM_EXECUTE", READ],
    }
    text["Relocations"] = [
        {"VirtualAddress": slot * SLOT + 4, "SymbolName": f"s{slot}", "Type": type}
        for slot, (type, _, _) in cases.items()
    ]
    data = {
        "Name": ".data",
        "Characteristics": ["IMAGE_SCN_CNT_INITIALIZED_DATA", "IMAGE_SCN_MEM_WRITE", READ],
    }
    plain = {"SimpleType": "IMAGE_SYM_TYPE_NULL", "ComplexType": "IMAGE_SYM_DTYPE_NULL"}
    plain["StorageClass"] = "IMAGE_SYM_CLASS_EXTERNAL"
    description = {
        "header": {"Machine": f"IMAGE_FILE_MACHINE_{MACHINES[cpu]}", "Characteristics": []},
        "sections": [text | {"SectionData": content.hex()}, data | {"SectionData": "aa"}],
        "symbols": [
            {"Name": f"s{slot}", "SectionNumber": section, "Value": value} | plain
            for slot, (_, _, (section, value)) in cases.items()
        ],
    }
    run("yaml2obj", "-o", path, input="--- !COFF\n" + json.dumps(description))
    return bfdpy.open_binary(path.read_bytes()).sections[".text"]


def link(path):
    options = ("/dll", "/noentry", "/safeseh:no", f"/base:{BASE:#x}")
    run("lld-link", *options, f"/out:{path}.dll", path)
    image = pefile.PE(data=path.with_suffix(".obj.dll").read_bytes(), fast_load=True)
    assert [BASE + section.VirtualAddress for section in image.sections[:2]] == [*SECTIONS.values()]
    return image.sections[0].get_data()


@pytest.mark.parametrize("cpu", MACHINES)
def test_same_bytes_up_to_the_edges_and_a_refusal_past_them(cpu, tmp_path):
    rng, path, bits = random.Random(0), tmp_path / "a.obj", named_arch(cpu).bits
    cases, misfits = {}, set()
    for native, howto, instruction in rows_of(cpu):
        before = len(cases)
        for value, fits in probes(howto, rng, bits):
            if case := make_case(native, howto, instruction, value, len(cases), rng):
                misfits |= {len(cases)} if not fits and howto.kind != "section_index16" else set()
                cases[len(cases)] = case
        assert len(cases) > before, native.name

    arguments = (SECTIONS, {}, {"IMAGE": BASE})
    assert refused_slots(build(path, cpu, cases), *arguments) == misfits
    cases = {slot: case for slot, case in cases.items() if slot not in misfits}
    relocated = build(path, cpu, cases).relocated(*arguments)
    described = {slot: (type, symbol) for slot, (type, _, symbol) in cases.items()}
    assert not (wrong := differences(described, relocated, link(path))), summary(wrong)
