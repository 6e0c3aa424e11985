"""The GOT, and stubs. Both are ordinary sections whose contents come from relocations.

A relocation that needs a slot is given the slot as its symbol, so that every term from G to
G_TLV is then simply that symbol's address.
"""

import numpy as np

from bfdpy.arch.linking import Stub
from bfdpy.codec.arrays import Array
from bfdpy.link.job import Job
from bfdpy.link.tables import NO_SYMBOL
from bfdpy.model.kinds import SectionKind, SymbolKind

SLOT_TERMS = {
    "G": ("got_slot",),
    "G_TLV": ("got_slot",),
    "G_TP": ("tpoff",),
    "G_GD": ("tls_module", "dtpoff"),
    "G_LD": ("tls_module", "none"),
    "G_DESC": ("tls_descriptor", "none"),
}
"""The kind of relocation that fills each word of a slot."""


def distinct(job: Job, symbols: Array) -> tuple[Array, Array]:
    """Each symbol once, and where in that list each of the given ones is."""
    is_used = job.symbols.mask(symbols)
    return is_used.nonzero()[0], (is_used.cumsum() - 1)[symbols]


def add_slots(job: Job, section: int, targets: Array, kinds: tuple[str, ...]) -> Array:
    """Grow a section by a slot for each target, and give a symbol for each slot."""
    sections, word = job.sections, job.arch.bits // 8
    offsets = sections.size[section] + np.arange(len(targets)) * word * len(kinds)
    sections.size[section] += len(targets) * word * len(kinds)
    for index, kind in enumerate(kinds):
        job.relocations.append(
            len(targets),
            section=section,
            offset=offsets + index * word,
            symbol=targets,
            howto=job.arch.howto_index[kind],
        )
    return job.symbols.append(len(targets), section=section, offset=offsets)


def make_got(job: Job, name: str, reserved: int = 0) -> int:
    """The slots follow `reserved` bytes."""
    got = job.add_section(name, SectionKind.DATA, reserved, alignment=job.arch.bits // 8)
    for term, kinds in SLOT_TERMS.items():
        if len(rows := job.is_kind(job.kinds_using(term)).nonzero()[0]):
            users = job.relocations.symbol[rows]
            targets, which = distinct(
                job, np.full_like(users, NO_SYMBOL) if term == "G_LD" else users
            )
            slots = add_slots(job, got, targets, kinds)
            job.relocations.symbol[rows] = slots[which]
    return got


def add_stubs(
    job: Job, section: int, stub: Stub, targets: Array, names: list[str], addends: Array | int = 0
) -> Array:
    """Fill an empty section with a copy of `stub` for each target, and give a symbol for each."""
    count, offsets = len(targets), np.arange(len(targets)) * len(stub.code)
    job.sections.set_contents(section, stub.code * count)
    job.sections.alignment[section] = stub.alignment
    for offset, kind, addend in stub.relocations:
        job.relocations.append(
            count,
            section=section,
            offset=offsets + offset,
            symbol=targets,
            addend=addends + addend,
            howto=job.arch.howto_index[kind],
        )
    for offset, label in stub.labels:
        job.symbols.append(count, name=label, section=section, offset=offsets + offset)
    return job.symbols.append(
        count,
        name=names,
        section=section,
        offset=offsets + stub.tag,
        size=len(stub.code),
        kind=SymbolKind.FUNCTION,
    )
