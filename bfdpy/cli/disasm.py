"""Annotated disassembly."""

import argparse
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import bfdpy
from bfdpy.cli.inputs import Facts, Streamed, add_inputs, each_described, number, print_json
from bfdpy.cli.output import Failures, escaped, in_colour, shortened, styled
from bfdpy.disasm.instruction import Instruction
from bfdpy.disasm.names import with_offset

_LINES_PER_WRITE = 1024
_BYTES_WIDTH, _TEXT_WIDTH, _STRING_WIDTH = 20, 40, 80
_SUFFIX = re.compile(r"([+-]0x[0-9a-f]+|@[a-z]+)$")
_Subject = bfdpy.Symbol | bfdpy.Export | bfdpy.Section | bfdpy.Binary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    many = partial(parser.add_argument, action="append", default=[], metavar="NAME")
    many("--symbol", help="only this symbol or export")
    many("-s", "--section", help="only this section")
    address = partial(parser.add_argument, type=number, metavar="ADDRESS")
    address("--start", help="only from this address")
    address("--stop", help="only up to this address")
    parser.add_argument("-C", "--demangle", action="store_true", help="demangle names")


def run(options: argparse.Namespace, failures: Failures) -> None:
    missing = dict.fromkeys([*options.symbol, *options.section])
    describe = partial(_describe, options, missing)
    described = (x for x in each_described(options, failures, describe) if x["sections"])
    if options.json:
        print_json(_as_json(facts, failures) for facts in described)
    else:
        for position, facts in enumerate(described):
            print(end="\n" * (position > 0))
            with failures.caught(facts["file"]):
                _print(options, facts)
    for name in () if failures.status else missing:
        failures.report(", ".join(options.files), f"nothing named {name!r} is defined")


def _describe(options: argparse.Namespace, missing: dict[str, None], binary: bfdpy.Binary) -> Facts:
    subjects: list[_Subject] = [] if options.symbol or options.section else [binary]
    for names, find in ((options.symbol, _definitions), (options.section, _sections)):
        for name in names:
            if found := find(binary, name):
                missing.pop(name, None)
                subjects += found
    listings = [bfdpy.disassemble(each, options.start, options.stop) for each in subjects]
    return {"sections": [part for listing in listings for part in listing.by_section()]}


def _as_json(facts: Facts, failures: Failures) -> Streamed:
    def decoded(lines: Iterator[Instruction]) -> Iterator[Facts]:
        with failures.caught(facts["file"]):  # The arrays still close after a failure.
            yield from map(_facts, lines)

    sections = (Streamed(name=name, instructions=decoded(x)) for name, x in facts["sections"])
    return Streamed(facts, sections=sections)


def _sections(binary: bfdpy.Binary, name: str) -> list[_Subject]:
    return [*binary.sections.all(name)]


def _definitions(binary: bfdpy.Binary, name: str) -> list[_Subject]:
    """By the name as stored or, failing that, as C spells it."""
    for spelling in dict.fromkeys((name, binary.symbols.table.name_prefix + name)):
        symbols = [x for x in binary.symbols.all(spelling) if x.section and x.kind != "debug"]
        if found := symbols or binary.exports.all(spelling):
            return [*found]
    return []


def _facts(line: Instruction) -> Facts:
    relocations = [
        {"address": x.address, "type": x.type, "symbol": _symbol_name(x), "addend": x.addend}
        for x in line.relocations
    ]
    return line._asdict() | {"relocations": relocations}


def _symbol_name(relocation: bfdpy.Relocation) -> str:
    symbol = relocation.symbol
    if symbol is None:
        return ""
    return symbol.name or (symbol.section.name if symbol.section else "")


def _print(options: argparse.Namespace, facts: Facts) -> None:
    file = "" if options.files == [facts["file"]] else facts["file"] + ": "
    for position, (name, instructions) in enumerate(facts["sections"]):
        print("\n" * (position > 0) + styled(escaped(f"{file}section {name}"), "bold"))
        lines = _Printer(options.demangle).lines(instructions)
        while block := list(islice(lines, _LINES_PER_WRITE)):
            print("\n".join(block))


class _Printer:
    def __init__(self, demangle: bool) -> None:
        self._demangle = demangle
        self._styled = styled if in_colour() else lambda text, style: text

    def lines(self, instructions: Iterable[Instruction]) -> Iterator[str]:
        styled = self._styled
        for line in instructions:
            if line.labels:
                yield ""
                yield from (styled(f"{self._name(label)}:", "bold") for label in line.labels)
            place = styled(f"{line.address:8x}  {line.bytes.hex():{_BYTES_WIDTH}}", "dim")
            text = f"{line.mnemonic:7} {line.operands}"
            has_notes = line.target is not None or line.target_name or line.relocations
            if has_notes and (notes := "  ".join(self._notes(line))):
                text = f"{text:{_TEXT_WIDTH}} ; {notes}"
            yield f"{place}  {text}".rstrip()

    def _notes(self, line: Instruction) -> Iterator[str]:
        if line.target is not None and f"{line.target:#x}" not in line.operands:
            yield f"{line.target:#x}"
        if line.target_name:
            yield self._styled(f"<{self._name(line.target_name)}>", "cyan")
        if line.string:
            quoted = json.dumps(shortened(line.string, _STRING_WIDTH), ensure_ascii=False)
            yield self._styled(escaped(quoted), "green")
        for each in line.relocations:
            target = with_offset(self._name(_symbol_name(each)), each.addend)
            yield self._styled(f"{each.type} {target}".rstrip(), "yellow")

    def _name(self, name: str) -> str:
        if self._demangle:  # An offset or a suffix such as "@plt" is no part of the name.
            stem = _SUFFIX.sub("", name)
            name = bfdpy.demangle(stem) + name[len(stem) :]
        return escaped(name)
