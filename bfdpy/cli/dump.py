"""A format's own headers, or a section's bytes."""

import argparse
import sys
from functools import partial
from itertools import groupby

import bfdpy
from bfdpy.cli.inputs import Facts, add_inputs, show_each
from bfdpy.cli.output import Failures, escaped, print_table, styled

_ROW, _HALF = 16, 8
_ROWS_PER_WRITE = 4096
_VISIBLE = bytes(byte if ord(" ") <= byte <= ord("~") else ord(".") for byte in range(256))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "-s",
        "--section",
        action="append",
        metavar="NAME",
        help="its bytes, in place of the headers",
    )


def run(options: argparse.Namespace, failures: Failures) -> None:
    if options.section:
        show_each(options, failures, partial(_sections, options), _print_sections)
    else:
        show_each(options, failures, partial(_headers, failures), _print_headers)


def _headers(failures: Failures, binary: bfdpy.Binary) -> Facts:
    """Those before any damage are still shown."""
    found = {}
    with failures.caught(binary.name):
        for title, records in binary.native.inspector().headers():
            if records:
                found[title] = records
    return {"headers": found}


def _print_headers(facts: Facts) -> None:
    for position, (title, records) in enumerate(facts["headers"].items()):
        print("\n" * (position > 0) + styled(title, "bold"))
        for number, (fields, group) in enumerate(groupby(records, tuple)):
            same = list(group)
            print(end="\n" * (number > 0))
            if len(same) > 1:
                print_table({field: [_shown(each[field]) for each in same] for field in fields})
            else:
                _print_record(same[0])


def _print_record(record: Facts) -> None:
    width = max(map(len, record)) + 2
    for field, value in record.items():
        label = styled(field.ljust(width), "dim") if sys.stdout.isatty() else f"{field}\t"
        print(label + escaped(_shown(value)))


def _shown(value: object) -> str:
    if isinstance(value, bytes):
        return value.hex()
    return hex(value) if isinstance(value, int) else str(value or "")


def _sections(options: argparse.Namespace, binary: bfdpy.Binary) -> Facts:
    """A member of an archive need not have the section, but a file must."""
    found = []
    for name in options.section:
        sections = binary.sections.all(name)
        found += sections or ([] if binary.source.depth else [binary.sections[name]])
    return {"sections": [{"name": x.name, "address": x.address, "data": x.data} for x in found]}


def _print_sections(facts: Facts) -> None:
    for section in facts["sections"]:
        data, address = section["data"], section["address"]
        print(styled(f"{escaped(section['name'])}: {len(data)} bytes", "bold"))
        width = max(len(f"{address + len(data):x}"), 8)
        for start in range(0, len(data), _ROW * _ROWS_PER_WRITE):
            rows = range(start, min(start + _ROW * _ROWS_PER_WRITE, len(data)), _ROW)
            print(
                "\n".join(f"{address + at:0{width}x}  {_row(data[at : at + _ROW])}" for at in rows)
            )


def _row(data: bytes) -> str:
    digits = f"{data[:_HALF].hex(' ')}  {data[_HALF:].hex(' ')}"
    return f"{digits:{3 * _ROW}}  {data.translate(_VISIBLE).decode()}"
