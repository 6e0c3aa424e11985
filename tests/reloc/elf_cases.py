"""ELF objects with one relocation in each slot, written by yaml2obj and linked by real linkers."""

import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

import bfdpy
from bfdpy.backends.elf.relocation_types import types_for
from tests.reloc.edges import SLOT
from tests.toolchain import run

TLS_SIZE = 16


class Target(NamedTuple):
    machine: str
    thread_pointer: int
    """Its distance from the start of the TLS template, by the ABI."""
    has_addends: bool = True
    flags: tuple = ()


@dataclass
class Case:
    type: str
    content: bytes = field(repr=False)
    symbol: dict
    addend: int = 0
    fits: bool = True
    anchor: str | None = None
    """The type of a second relocation, 4 bytes before, that the first takes its value from."""


def build(path, arch, target, cases):
    """`cases` maps slot numbers to cases."""
    content, relocations = bytearray(SLOT * (max(cases) + 1)), []
    symbols, numbers = {}, {native.name: number for number, native in types_for(arch).items()}
    for slot, case in cases.items():
        at, name = slot * SLOT + 4, case.symbol.get("Name", f"s{slot}")
        content[at - 4 : at - 4 + SLOT] = case.content
        symbols[name] = {"Name": name, "Binding": "STB_GLOBAL"} | case.symbol
        record = {"Offset": at, "Type": numbers[case.type], "Symbol": name}
        addend = {"Addend": case.addend} if target.has_addends else {}
        if case.anchor:
            label = {"Name": f"label{slot}", "Section": ".text", "Value": at - 4}
            symbols = {label["Name"]: label} | symbols
            relocations.append(record | addend | {"Offset": at - 4, "Type": numbers[case.anchor]})
            record, addend = record | {"Symbol": label["Name"]}, {}
        relocations.append(record | addend)
    table = "rela" if target.has_addends else "rel"
    sections = [
        _section(".text", ["SHF_ALLOC", "SHF_EXECINSTR"], Content=content.hex()),
        _section(".tdata", ["SHF_ALLOC", "SHF_WRITE", "SHF_TLS"], Size=TLS_SIZE),
        {"Name": f".{table}.text", "Type": f"SHT_{table.upper()}", "Info": ".text"}
        | {"Relocations": relocations},
    ]
    if arch.name == "arm":
        attributes = {
            "Type": "SHT_ARM_ATTRIBUTES",
            "Content": _armv7_attributes(arch.byteorder).hex(),
        }
        sections.append({"Name": ".ARM.attributes"} | attributes)
    header = {
        "Class": f"ELFCLASS{arch.bits}",
        "Data": "ELFDATA2LSB" if arch.byteorder == "little" else "ELFDATA2MSB",
        "Type": "ET_REL",
        "Machine": target.machine,
    } | ({"Flags": target.flags} if target.flags else {})
    description = {"FileHeader": header, "Sections": sections, "Symbols": list(symbols.values())}
    run("yaml2obj", "-o", path, input="--- !ELF\n" + json.dumps(description))
    return bfdpy.open_binary(path)


def _armv7_attributes(order):
    """Tag_CPU_arch = v7, for the whole file, which allows BLX and Thumb-2."""
    tags = b"\x01" + (7).to_bytes(4, order) + b"\x06\x0a"
    return b"A" + (17).to_bytes(4, order) + b"aeabi\0" + tags


def _section(name, flags, **rest):
    return {"Name": name, "Type": "SHT_PROGBITS", "Flags": flags, "AddressAlign": 16} | rest


class Linked(NamedTuple):
    text: bytes
    sections: dict
    terms: dict
    refused: set
    """The slots that the linker complained of, or sent through a stub."""


_SLOT_TERMS = {"tls_module": "G_GD", "tls_descriptor": "G_DESC", "tpoff32": "G_TP"}
_SLOT_TERMS |= {"tpoff64": "G_TP", "got_slot": "G", "abs32": "G", "abs64": "G"}


def link(linker, path, arch, target, shared):
    output = path.with_suffix(".out")
    output.unlink(missing_ok=True)
    options = ["-shared", "-z", "notext", "-z", "norelro"] if shared else ["-static"]
    # Either way, every overflow is listed.
    options += ["--error-limit=0", "--threads=1"] if linker == "ld.lld" else ["--verbose"]
    linker, *emulation = linker.split()
    text = 0x4000_0000 if arch.bits == 32 else 0x2_4000_0000  # Room to branch backwards.
    starts = {".text": text, ".tdata": text + 0x4_0000, ".got": text + 0x8_0000}
    options += [f"--section-start={name}={address:#x}" for name, address in starts.items()]
    options += [*emulation, "--no-relax", "--noinhibit-exec", "-e", text]
    log = run(linker, *options, path, "-o", output, status=None)
    log = log.rpartition("=====")[2]  # What follows the script that GNU ld prints.
    assert not re.search(
        "unknown relocation|cannot be used|unrecognized|unsupported|cannot read", log
    ), log
    assert output.exists(), log
    log = re.sub(".*interworking not performed.*", "", log)  # Only a warning.
    refused = {int(at, 16) // SLOT for at in re.findall(r"\(\.text\+(0x\w+)\)", log)}
    refused |= set(map(int, re.findall(r"__\w+_s(\d+)\b", run("llvm-nm", output))))
    with output.open("rb") as stream:
        elf = ELFFile(stream)
        found = {section.name: section for section in elf.iter_sections()}
        sections = {name: found[name]["sh_addr"] for name in (".text", ".tdata")}
        terms = {"TP": sections[".tdata"] + target.thread_pointer}
        for name in (".got", *[".got.plt"] * (arch.name in ("x86_64", "i386"))):
            if name in found:
                terms["GOT"] = found[name]["sh_addr"]
        for table in (*elf.iter_sections("SHT_REL"), *elf.iter_sections("SHT_RELA")):
            for record in table.iter_relocations():
                if name := _SLOT_TERMS.get(types_for(arch)[record["r_info_type"]].kind):
                    terms[name if record["r_info_sym"] else "G_LD"] = record["r_offset"]
        return Linked(found[".text"].data(), sections, terms, refused)
