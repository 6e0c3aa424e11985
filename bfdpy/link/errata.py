"""Cortex-A53 erratum 843419: Arm's Software Developers Errata Notice, ARM-EPM-048406.

An ADRP in the last two words of a page, then a load or store, then perhaps one more instruction,
then a load or store from the ADRP's register: that last one may use a wrong address. It is moved
out of line. The notice exempts a few such sequences, but moving those too does no harm.
"""

from bfdpy.arch.linking import Stub, instructions
from bfdpy.codec.arrays import words
from bfdpy.link.job import Job
from bfdpy.link.slots import add_stubs
from bfdpy.link.thunks import add_island

_SIZE, _PAGE = 4, 0x1000
_REGISTER, _BASE_SHIFT = 0x1F, 5
_B = 0x14000000
# Classes of instruction, each as a mask and a value: the Arm ARM, "A64 instruction set encoding".
_ADRP = 0x9F000000, 0x90000000
_LOAD_OR_STORE = 0x0A000000, 0x08000000
_WITH_UNSIGNED_OFFSET = 0x3B000000, 0x39000000
_BRANCH_TO_LABEL = 0x7C000000, _B
_BRANCH_TO_REGISTER = 0xFE000000, 0xD6000000


def avoid_erratum_843419(job: Job) -> bool:
    """Tells whether any code has moved, in which case everything has to be placed again."""
    if not job.options.fix_cortex_a53_843419:
        return False
    sections, table, count = job.sections, job.relocations, job.sections.count
    addresses = sections.address[table.section] + table.offset
    rows = (addresses % _PAGE >= _PAGE - 2 * _SIZE) & job.is_kind(_page_kinds(job))
    for section, offset in zip(table.section[rows], table.offset[rows].tolist(), strict=True):
        data = sections.contents([section])[0][offset : offset + 4 * _SIZE]
        code = words(data, _SIZE, "little")[::_SIZE].tolist()
        if index := _at_risk(code):
            _move_out(job, section, offset + index * _SIZE, code[index])
    return sections.count > count


def _page_kinds(job: Job) -> list[str]:
    """Every ADRP has a relocation of one of these, which tells it from data."""
    return [row.kind for row in job.arch.howtos if "page21" in row.kind]


def _is(instruction: int, pattern: tuple[int, int]) -> bool:
    return instruction & pattern[0] == pattern[1]


def _at_risk(code: list[int]) -> int | None:
    if len(code) < 3 or not (_is(code[0], _ADRP) and _is(code[1], _LOAD_OR_STORE)):
        return None
    for index, instruction in enumerate(code[2:], 2):
        base = instruction >> _BASE_SHIFT & _REGISTER
        if _is(instruction, _WITH_UNSIGNED_OFFSET) and base == code[0] & _REGISTER:
            return index
        if _is(instruction, _BRANCH_TO_LABEL) or _is(instruction, _BRANCH_TO_REGISTER):
            break  # Data may follow.
    return None


def _move_out(job: Job, section: int, offset: int, instruction: int) -> None:
    table, island = job.relocations, add_island(job, section, offset, "jump")
    rows = (table.section == section) & (table.offset == offset)
    table.section[rows], table.offset[rows] = island, 0
    stub = Stub(instructions(instruction, _B), ((_SIZE, "jump", _SIZE),), labels=((0, "$x"),))
    origin = job.symbols.append(section=section, offset=offset)
    moved = add_stubs(job, island, stub, origin, ["__erratum_843419"])
    table.append(section=section, offset=offset, symbol=moved, howto=job.arch.howto_index["jump"])
    code = bytearray(job.sections.contents([section])[0])
    code[offset : offset + _SIZE] = instructions(_B)
    job.sections.set_contents(section, code)
