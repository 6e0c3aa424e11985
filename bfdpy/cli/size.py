"""Sizes: the totals of the platform's `size`, or by segment, section or symbol."""

import argparse
from functools import partial
from itertools import groupby

import bfdpy
from bfdpy.cli.inputs import Facts, add_inputs, each_described, number, print_json, show_each
from bfdpy.cli.output import Failures, print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--by", choices=["segment", "section", "symbol"], help="break them down")
    parser.add_argument("--top", type=number, metavar="N", help="with --by, only the N largest")
    parser.add_argument("-C", "--demangle", action="store_true", help="demangle names")


def run(options: argparse.Namespace, failures: Failures) -> None:
    if options.by:
        show_each(options, failures, partial(_breakdown, options), _render)
        return
    entries = each_described(options, failures, _totals)
    if options.json:
        print_json(entries)
        return
    for names, group in groupby(entries, lambda facts: tuple(facts["totals"])):
        same = list(group)
        columns = {name: [facts["totals"][name] for facts in same] for name in names}
        sums = [facts["total"] for facts in same]
        files = [facts["file"] for facts in same]
        print_table(columns | {"dec": sums, "hex": [f"{each:x}" for each in sums], "file": files})


def _totals(binary: bfdpy.Binary) -> Facts:
    totals = bfdpy.size_totals(binary)
    return {"totals": totals, "total": sum(totals.values())}


def _breakdown(options: argparse.Namespace, binary: bfdpy.Binary) -> Facts:
    found = bfdpy.sizes(binary, options.by)
    total = sum(each.size for each in found)
    if options.top is not None:
        found = sorted(found, key=lambda each: -each.size)[: options.top]
    if options.demangle:
        found = [each._replace(name=bfdpy.demangle(each.name)) for each in found]
    return {"sizes": [each._asdict() for each in found], "total": total}


def _render(facts: Facts) -> None:
    found, total = facts["sizes"], facts["total"] or 1
    columns = {key: [each[key] for each in found] for key in ("size", "file_size")}
    columns["share"] = [each["size"] / total for each in found]
    print_table(columns | {key: [each[key] for each in found] for key in ("section", "name")})
