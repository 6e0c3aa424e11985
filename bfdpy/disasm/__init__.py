"""Annotated disassembly."""

from typing import TYPE_CHECKING

from bfdpy.model.binary import Binary
from bfdpy.model.linkage import Export
from bfdpy.model.sections import Section
from bfdpy.model.symbols import Symbol

if TYPE_CHECKING:
    from bfdpy.disasm.listing import Listing


def disassemble(
    what: Symbol | Export | Section | Binary, start: int | None = None, stop: int | None = None
) -> "Listing":
    """The instructions of a symbol, an export, a section, or all of a binary's code.

    `start` and `stop` narrow it to a range of addresses.
    """
    from bfdpy.disasm.listing import Listing

    return Listing(what, start, stop)
