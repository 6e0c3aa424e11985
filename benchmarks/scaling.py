"""Time and memory at ten times the count of sections, symbols, relocations, members and edits."""

import argparse
import gc
import sys
import time
import tracemalloc
from functools import partial

import bfdpy

FORMATS = ("elf", "coff", "macho")
MOST_GROWTH = 20
"""Linear work grows about 10 times, and quadratic work 100 times."""
_MACHO_SECTIONS = 250
_COLLECTIONS = ("sections", "symbols", "relocations")


def _object(format, size=16):
    binary = bfdpy.new(format, "x86_64")
    name = "__data" if format == "macho" else ".data"
    return binary, binary.sections.add(name, bytes(size), kind="data", alignment=8)


def with_sections(format, count):
    binary, _ = _object(format)
    for index in range(count):
        section = binary.sections.add(f"s{index}", bytes(8), kind="data")
        section.relocations.add(0, binary.symbols.add(f"s{index}_", section=section), "abs64")
    return binary.to_bytes()


def with_symbols(format, count):
    binary, section = _object(format, count)
    for index in range(count):
        binary.symbols.add(f"symbol_{index}", section=section, offset=index)
    return binary.to_bytes()


def with_relocations(format, count):
    binary, section = _object(format, 8 * count)
    target = binary.symbols.add("target", section=section)
    for index in range(count):
        section.relocations.add(8 * index, target, "abs64")
    return binary.to_bytes()


def with_members(format, count):
    binary, section = _object(format)
    binary.symbols.add("s_000000", section=section)
    archive, data = bfdpy.Archive.new(), binary.to_bytes()
    for index in range(count):
        archive.add(f"{index}.o", data.replace(b"s_000000", b"s_%06d" % index))
    return archive.to_bytes()


def read(data):
    for binary in bfdpy.open(data).binaries():
        for name in _COLLECTIONS:
            dict(getattr(binary, name).columns())


def _each(collection, change, data):
    document = bfdpy.open(data)
    items = getattr(document, collection)
    for item in list(items):
        change(items, item)
    document.to_bytes()


def _rename(items, item):
    item.name += "x"


def _remove(items, item):
    items.remove(item)


def _remove_section(data):
    binary = bfdpy.open(data)
    for symbol in binary.symbols:
        if symbol.name.endswith("_"):
            symbol.binding = "local"
            binary.sections.remove(symbol.section)
    binary.to_bytes()


def _change_addend(items, item):
    item.addend += 1


def convert(data):
    other = "coff" if next(bfdpy.open(data).binaries()).format == "elf" else "elf"
    bfdpy.convert(data, other, allow_foreign_abi=True).to_bytes()


def _edits(collection, **changes):
    return {name: partial(_each, collection, change) for name, change in changes.items()}


JOBS = {
    "sections": (
        with_sections,
        1000,
        _edits("sections", rename=_rename) | {"remove": _remove_section},
    ),
    "symbols": (with_symbols, 10_000, _edits("symbols", rename=_rename, remove=_remove)),
    "relocations": (
        with_relocations,
        10_000,
        _edits("relocations", change=_change_addend, remove=_remove),
    ),
    "members": (with_members, 200, _edits("members", rename=_rename, remove=_remove)),
}
"""By what is counted: how to make a file one addition at a time, the usual count, and edits."""


def seconds(work):
    gc.collect()
    started = time.process_time()
    work()
    return time.process_time() - started


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growths(format, counted, measure):
    make, count, edits = JOBS[counted]
    if (format, counted) == ("macho", "sections"):  # A symbol has one byte for its section.
        count = _MACHO_SECTIONS // 10
    counts = (count, 10 * count)
    files = [make(format, each) for each in counts]
    steps = {"add": [partial(make, format, each) for each in counts]}
    for name, step in {"read": read, **edits, "convert": convert}.items():
        steps[name] = [partial(step, data) for data in files]
    for name, (small, large) in steps.items():
        usual = min(measure(small), measure(small))  # The first also pays for imports.
        yield name, 10 * count, usual, measure(large)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true", help="measure peak bytes, not CPU time")
    parser.add_argument("--format", choices=FORMATS, action="append")
    arguments = parser.parse_args()
    measure, worst = peak_bytes if arguments.memory else seconds, 0
    for format in arguments.format or FORMATS:
        for counted in JOBS:
            for step, count, usual, large in growths(format, counted, measure):
                worst = max(worst, large / usual)
                job = f"{format}: {step} {count} {counted}"
                print(f"{job:36} {large:12.3f} {large / usual:6.1f}x", flush=True)
    print(f"the worst grew {worst:.1f} times")
    return worst > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
