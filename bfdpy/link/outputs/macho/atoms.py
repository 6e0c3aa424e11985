"""Atoms: with MH_SUBSECTIONS_VIA_SYMBOLS, each symbol starts a piece that may be left out."""

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.codec.arrays import Array, are_among, ascending
from bfdpy.link import pieces
from bfdpy.link.job import Job
from bfdpy.link.outputs.macho.objects import Objects, grown
from bfdpy.model.kinds import Binding, SectionFlag, SectionKind, SymbolKind

Places = tuple[Array, Array]


def split_atoms(job: Job, objects: Objects) -> None:
    """Without `gc`, only the sections with a weak definition that has lost are worth cutting."""
    sections, symbols = job.sections, job.symbols
    is_winner = symbols.mask(job.global_ids())
    is_divisible = grown(objects.is_divisible, sections.count) & sections.live
    is_divisible &= (sections.kind != SectionKind.UNWIND) & (sections.size > 0)
    is_literal = sections.having(SectionFlag.MERGE)
    is_inside = job.by_symbol(is_divisible & ~is_literal, False)
    losers = (is_inside & ~is_winner & (symbols.file >= 0)).nonzero()[0]
    losers = losers[symbols.binding[losers] == Binding.WEAK]
    if not job.options.gc:
        is_inside &= are_among(symbols.section, symbols.section[losers])
    places = [_symbol_starts(job, objects, is_inside)]
    if job.options.gc:
        places += [_entries(job, id) for id in (is_divisible & is_literal).nonzero()[0].tolist()]
    parents, offsets = (np.concatenate(column) for column in zip(*places, strict=True))
    if not len(parents):
        return
    bases = sections.size.cumsum() - sections.size
    is_within = (offsets >= 0) & (offsets < sections.size[parents])
    parents, offsets = parents[is_within], offsets[is_within]
    firsts = np.unique(bases[parents] + offsets, return_index=True)[1]
    pieces.split(job, parents[firsts], offsets[firsts]).move_symbols(job)
    _drop_losers(job, losers, is_winner.nonzero()[0])


def _symbol_starts(job: Job, objects: Objects, is_inside: Array) -> Places:
    symbols = job.symbols
    is_alternative = grown(objects.n_desc, symbols.count) & c.N_ALT_ENTRY != 0
    ids = (is_inside & ~is_alternative & (symbols.file >= 0)).nonzero()[0]
    ids = ids[symbols.kind[ids] != SymbolKind.DEBUG]
    homes = ascending(symbols.section[ids])
    return np.append(homes, symbols.section[ids]), np.append(homes * 0, symbols.offset[ids])


def _entries(job: Job, id: int) -> Places:
    """Each string or constant is an atom, with or without a symbol."""
    sections = job.sections
    if SectionFlag.STRINGS in sections.flags[id]:
        ends = (np.frombuffer(sections.contents([id])[0], np.uint8) == 0).nonzero()[0]
        offsets = np.append(0, ends + 1)
    else:
        offsets = np.arange(0, sections.size[id], sections.entry_size[id])
    return np.full(len(offsets), id), offsets


def _drop_losers(job: Job, losers: Array, winners: Array) -> None:
    """An atom stays if another name or label in it is still of use."""
    sections, table, homes = job.sections, job.relocations, job.symbols.section
    is_user = (sections.kind != SectionKind.UNWIND)[table.section]
    used = [homes[winners]]
    for targets in (homes[table.symbol], homes[table.subtrahend]):
        used.append(targets[is_user & (targets != table.section)])
    sections.live[homes[losers][~are_among(homes[losers], np.concatenate(used))]] = False
