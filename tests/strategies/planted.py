"""Plants faults in a copy of the package, one at a time, and expects the properties to fail.

python -m tests.strategies.planted
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import Phase, settings

ROOT = Path(__file__).parents[2]


class Fault(NamedTuple):
    name: str
    file: str
    right: str
    wrong: str
    tests: str
    """The properties that should notice, as for pytest's -k."""


FAULTS = [
    Fault(
        "a wrong addend from every writer that stores it in place",
        *("reloc/addends.py", "byteorder, addends + native.bias)", "byteorder, addends)"),
        "read_back and coff",
    ),
    Fault(
        "a wrong addend on which Mach-O's reader and writer agree",
        *("backends/macho/relocation_types.py", "FIELD_END = 4", "FIELD_END = 0"),
        "linking and macho",
    ),
    Fault(
        "a wrong addend from the converter",
        *("convert/relocations.py", "-= relocations.offset[rows] - origins", "-= origins"),
        "converting and elf",
    ),
    Fault(
        "an addend that the engine forgets",
        *("reloc/engine.py", "values = self.job.term(name, rows)"),
        *('values = self.job.term(name, rows) * (name != "A")', "linking and elf"),
    ),
    Fault(
        "a page that the engine does not round",
        *("arch/aarch64.py", "page(address) - page(P)", "page(address) - P"),
        "linking",
    ),
    Fault(
        "a stale symbol index in ELF relocations",
        *("backends/elf/section_tables.py", "indices[self._symbol_order] ="),
        *("indices[np.sort(self._symbol_order)] =", "order and elf"),
    ),
    Fault(
        "a stale symbol index in an ELF group",
        *("backends/elf/section_tables.py", "self._symbol_index[groups.symbol[id]]"),
        *("groups.symbol[id]", "order and elf"),
    ),
    Fault(
        "a stale symbol index in COFF relocations",
        *("backends/pe/write_object.py", "self._symbol_indices[symbols]", "symbols.copy()"),
        "order and coff",
    ),
    Fault(
        "a stale section number in Mach-O symbols",
        "backends/macho/write_symbols.py",
        *("file.section_table.positions()[np.maximum(section, -1)]", "np.maximum(section, -1)"),
        "order and macho",
    ),
    Fault(
        "a dropped flag in ELF sections",
        *("backends/elf/section_kinds.py", "for flag in flags)", 'for flag in flags - {"retain"})'),
        "read_back and elf",
    ),
    Fault(
        "a dropped flag in COFF sections",
        *("backends/pe/characteristics.py", "if flag in flags)", 'if flag in flags - {"exclude"})'),
        "read_back and coff",
    ),
    Fault(
        "a dropped flag in Mach-O symbols",
        *("backends/macho/write_symbols.py", 'symbols.array("n_desc"),'),
        *('symbols.array("n_desc") & 0xFF7F,', "read_back and macho"),
    ),
]


@pytest.hookimpl(trylast=True)
def pytest_sessionstart():
    """As a plug-in of the runs below. Shrinking a failure would only take time."""
    settings.register_profile("planted", settings.default, phases=[Phase.generate])
    settings.load_profile("planted")


def status_of(copy, tests):
    plugin = ("-p", "tests.strategies.planted")
    command = [sys.executable, "-m", "pytest", "-x", *plugin, "tests/test_properties.py"]
    environment = os.environ | {"BFDPY_NO_SKIPS": "1"}
    done = subprocess.run([*command, "-k", tests], cwd=copy, env=environment, capture_output=True)
    return done.returncode


def is_caught(copy, fault):
    path = Path(copy, "bfdpy", fault.file)
    text = path.read_text()
    if text.count(fault.right) != 1:
        sys.exit(f"{fault.file} does not hold {fault.right!r} exactly once")
    path.write_text(text.replace(fault.right, fault.wrong))
    status = status_of(copy, fault.tests)
    path.write_text(text)
    return status == pytest.ExitCode.TESTS_FAILED


def main():
    with tempfile.TemporaryDirectory() as copy:
        for folder in ("bfdpy", "tests", "benchmarks"):
            shutil.copytree(ROOT / folder, Path(copy, folder))
        if status_of(copy, " or ".join(f"({fault.tests})" for fault in FAULTS)):
            sys.exit("the properties fail with no fault planted")
        results = []
        for fault in FAULTS:
            results.append(is_caught(copy, fault))
            print("caught" if results[-1] else "MISSED", fault.name, flush=True)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
