"""Which group and which symbol each name means."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.link import diagnostics
from bfdpy.link.job import Group, Job, Winners
from bfdpy.link.outputs import Output
from bfdpy.link.tables import IMPORTED
from bfdpy.model import checks
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import (
    ABSOLUTE,
    COMMON,
    NO_ID,
    UNDEFINED,
    USUAL_FLAGS,
    Binding,
    SectionKind,
    Selection,
    SymbolKind,
    Visibility,
)

Supplied = dict[str, tuple[int, SymbolKind]]

_WEAK_REFERENCE, _REFERENCE, _WEAK, _COMMON, _STRONG = range(5)
_LEAST_STRICT_FIRST = (Visibility.PROTECTED, Visibility.HIDDEN, Visibility.INTERNAL)
_ADDRESSED_KINDS = (SymbolKind.NONE, SymbolKind.FUNCTION, SymbolKind.DATA)
_LARGEST_COMMON = 1 << 48


def supplied_symbols(given: Mapping[str, int] | Binary, output: Output) -> Supplied:
    """An image also offers each local name that it has only once."""
    if isinstance(given, Mapping):
        return {name: (checks.unsigned(value), SymbolKind.NONE) for name, value in given.items()}
    found: Supplied = {
        export.name: (export.address, SymbolKind.NONE)
        for export in (() if len(given.dynamic_symbols) else given.exports)
        if export.name and export.address
    }
    for table in (given.native.dynamic_symbol_table, given.native.symbol_table):
        ids = [id for id in table.ids if table.is_defined[id] and table.is_default_version[id]]
        uses = Counter(table.name[id] for id in ids)
        for id in ids:
            is_clear = table.binding[id] != Binding.LOCAL or uses[table.name[id]] == 1
            if is_clear and table.kind[id] in _ADDRESSED_KINDS:
                found[table.name[id]] = (table.address[id], table.kind[id])
    return dict(zip(output.spell(given, list(found)), found.values(), strict=True))


def choose_groups(job: Job) -> None:
    """Of the groups with one name, all but one are left out."""
    sections, winners = job.sections, dict[str, int]()
    is_kept = np.ones(len(job.groups) + 1, np.bool_)
    for id, (name, selection, _) in enumerate(job.groups):
        # Two UNIQUE groups both stay, and are reported by their symbols.
        if selection in (Selection.ALL, Selection.UNIQUE) or winners.setdefault(name, id) == id:
            continue
        loser = id if selection == Selection.ANY else _loser(job, winners[name], id)
        is_kept[loser] = False
        if loser != id:
            winners[name] = id
    sections.live &= is_kept[sections.group]


def _loser(job: Job, earlier: int, later: int) -> int:
    ids = [job.symbols.section[job.groups[group].symbol] for group in (earlier, later)]
    name, selection, _ = job.groups[later]
    first, second = job.sections.size[ids]
    if selection == Selection.LARGEST:
        return earlier if second > first else later
    if selection == Selection.SAME_CONTENTS:
        first, second = job.sections.contents(ids)
    if first != second:
        places = "".join(f"\n  defined at {job.describe(id)}" for id in ids)
        job.errors.append(f"the definitions of {name} must be alike ({selection}){places}")
    return later


def resolve(job: Job, wanted: Iterable[str]) -> None:
    """Fill `job.globals`, and point every relocation at the symbol that wins."""
    symbols = job.symbols
    names = list(wanted)
    symbols.append(len(names), name=names, binding=Binding.WEAK)
    ids = (symbols.binding != Binding.LOCAL).nonzero()[0]
    is_discarded = ~job.by_symbol(job.sections.live, True)[ids]
    symbols.section[ids[is_discarded]], symbols.offset[ids[is_discarded]] = UNDEFINED, 0
    symbols.binding[ids[is_discarded]] = Binding.GLOBAL

    firsts: dict[str, int] = {}
    keys = np.array(list(map(firsts.setdefault, symbols.name[ids].tolist(), range(len(ids)))), int)
    strengths = _strengths(job, ids)
    sizes = np.where(strengths == _COMMON, symbols.size[ids], 0)
    order = np.lexsort((-sizes, -strengths, keys))
    best = order[np.diff(keys[order], prepend=-1) != 0]
    job.globals = Winners(zip(firsts, ids[best].tolist(), strict=True))
    by_key = np.zeros(len(ids), np.int64)
    by_key[keys[best]] = ids[best]
    winners = by_key[keys]

    if not job.options.allow_duplicates:
        is_rival = (strengths == _STRONG) & (ids != winners)
        diagnostics.report_duplicates(job, winners[is_rival], ids[is_rival])
    np.maximum.at(symbols.alignment, winners, symbols.alignment[ids])
    rows = (symbols.visibility[ids] != Visibility.DEFAULT).nonzero()[0]
    visibilities = symbols.visibility[ids[rows]]
    for visibility in _LEAST_STRICT_FIRST:
        symbols.visibility[winners[rows[visibilities == visibility]]] = visibility
    _redirect(job, ids, winners)


def _strengths(job: Job, ids: Array) -> Array:
    places, is_weak = job.symbols.section[ids], job.symbols.binding[ids] == Binding.WEAK
    return np.select(
        [places == UNDEFINED, places == COMMON],
        [np.where(is_weak, _WEAK_REFERENCE, _REFERENCE), _COMMON],
        np.where(is_weak, _WEAK, _STRONG),
    )


def _redirect(job: Job, ids: Array, winners: Array) -> None:
    meaning = np.arange(job.symbols.count)
    meaning[ids] = winners
    job.redirect(meaning)
    job.groups = [Group(name, selection, meaning.item(id)) for name, selection, id in job.groups]


def bind_outside(job: Job, supplied: Supplied) -> None:
    """What no object defines may come from the caller, or else from a library."""
    symbols = job.symbols
    for name in job.undefined_names():
        id = job.globals[name]
        if name in supplied:
            symbols.section[id], symbols.binding[id] = ABSOLUTE, Binding.GLOBAL
            address, symbols.kind[id] = supplied[name]
            job.set_address(id, address)
        elif name in job.imports:
            symbols.section[id] = IMPORTED


def allocate_commons(job: Job) -> None:
    """Each becomes a section named COMMON, which is how scripts know them."""
    symbols, ids = job.symbols, job.global_ids()
    ids = ids[symbols.section[ids] == COMMON]
    extents = np.stack([symbols.size[ids], symbols.alignment[ids]]).view(np.uint64)
    for id in ids[(extents > _LARGEST_COMMON).any(axis=0)]:
        file = job.file_name(symbols.file[id])
        job.errors.append(f"{file}: the common symbol {symbols.name[id]} is too large to place")
    kinds = [
        SectionKind.TLS_BSS if kind == SymbolKind.TLS else SectionKind.BSS
        for kind in symbols.kind[ids]
    ]
    symbols.section[ids] = job.sections.append(
        len(ids),
        name="COMMON",
        file=symbols.file[ids],
        native_id=NO_ID,
        kind=kinds,
        flags=[USUAL_FLAGS[kind] for kind in kinds],
        size=symbols.size[ids],
        alignment=np.maximum(symbols.alignment[ids], 1),
    )
