"""The names and bindings of symbols, and the groups that they name."""

import re
from collections import Counter
from itertools import compress, count

import numpy as np

from bfdpy.codec.arrays import Array, ascending, starting
from bfdpy.convert.draft import Draft
from bfdpy.model.kinds import (
    COMMON,
    ELSEWHERE,
    NO_ID,
    UNDEFINED,
    Binding,
    SectionKind,
    Selection,
    SymbolKind,
    Visibility,
)
from bfdpy.model.platform import NOTHING

_NOT_THINGS = (SymbolKind.SECTION, SymbolKind.FILE, SymbolKind.DEBUG)
_LTO_DEBUG_DATA = ".gnu.debuglto_"  # Its symbols serve only code made at link time.
_PORTABLE_KINDS = (SymbolKind.FUNCTION, SymbolKind.DATA, SymbolKind.SECTION)


def _rows_matching(names: Array, pattern: str) -> list[int]:
    return list(compress(count(), map(re.compile(pattern).fullmatch, names.tolist())))


def choose_symbols(draft: Draft) -> None:
    """Settle which stay for their own sake, in terms that every format has."""
    symbols, table = draft.symbols, draft.source.native.symbol_table
    is_private = np.zeros(len(symbols), np.bool_)
    ids = np.flatnonzero(symbols.kind != SymbolKind.SECTION)
    is_private[ids[_rows_matching(symbols.name[ids], draft.origin.private_symbols)]] = True
    symbols.binding[is_private & (symbols.section != UNDEFINED)] = Binding.LOCAL
    is_local = symbols.binding == Binding.LOCAL
    is_label = np.zeros(len(symbols), np.bool_)
    is_label[is_local] = starting(symbols.name[is_local], table.label_prefixes)
    symbols.is_kept &= ~(is_private | is_label | symbols.kind.among(*_NOT_THINGS))
    symbols.is_kept &= symbols.name.astype(np.bool_)

    is_hidden = symbols.visibility.among(Visibility.HIDDEN, Visibility.INTERNAL)
    symbols.visibility[:] = Visibility.DEFAULT
    symbols.visibility[is_hidden & ~is_local & (symbols.section != UNDEFINED)] = Visibility.HIDDEN
    is_common = symbols.section == COMMON  # Without a size, one may read as undefined.
    symbols.size[is_common & (symbols.size == 0)] = 1
    symbols.kind[~symbols.kind.among(*_PORTABLE_KINDS)] = SymbolKind.NONE
    if not symbols.size[symbols.section >= 0].any():
        _guess_sizes(draft)


def _guess_sizes(draft: Draft) -> None:
    """Each reaches to the next. Linkers need a variable's size to copy it out of a library."""
    symbols = draft.symbols
    ids = np.flatnonzero(symbols.is_kept & (symbols.section >= 0))
    sizes = draft.column("size")
    ends = sizes.cumsum()
    places = (ends - sizes)[symbols.section[ids]] + symbols.offset[ids]
    bounds = np.sort(np.concatenate([places, ends]))
    following = bounds[bounds.searchsorted(places, "right").clip(max=len(bounds) - 1)]
    symbols.size[ids] = (np.minimum(following, ends[symbols.section[ids]]) - places).clip(min=0)


def rename_symbols(draft: Draft) -> None:
    """Give each the name that the target's C compiler would."""
    symbols = draft.symbols
    old, new = (each.native.symbol_table.name_prefix for each in (draft.source, draft.result))
    ids = np.flatnonzero(symbols.kind != SymbolKind.SECTION)
    names = before = symbols.name[ids].tolist()
    if draft.origin.decorated_symbols != NOTHING:
        decorated = re.compile(draft.origin.decorated_symbols).fullmatch
        names = [old + found[1] if (found := decorated(name)) else name for name in names]
    if old and old != new:
        names = [name.removeprefix(old) or name for name in names]
    if new and old != new:
        names = [new + name for name in names]
    for character, other in draft.target.respelling.items():
        names = [name.replace(character, other) for name in names]
    if names == before:
        return
    visible = (symbols.is_kept | (symbols.section == UNDEFINED)) & (
        symbols.binding != Binding.LOCAL
    )
    before = symbols.name[visible].tolist()
    symbols.name[ids] = names
    _check_clashes(draft, before, symbols.name[visible].tolist())


def _check_clashes(draft: Draft, old: list[str], new: list[str]) -> None:
    """An undefined symbol counts too, since it would bind to the other."""
    if len(set(new)) < len(new):
        counts = Counter(dict(zip(old, new, strict=True)).values())
        clashes = (name for name, times in counts.items() if times > 1)
        draft.refuse_names(clashes, "several symbols would get one name", "rename all but one")


def carry_groups(draft: Draft) -> None:
    """Keep the groups that stand for a visible symbol, and weaken symbols where that is how."""
    symbols, table, target = draft.symbols, draft.source.native.group_table, draft.target
    group_of = draft.by_section([piece.group + 1 for piece in draft.sections], np.int64) - 1
    owners = np.where(symbols.binding != Binding.LOCAL, group_of[symbols.section], NO_ID)
    is_shared = [each not in (Selection.UNIQUE, Selection.ALL) for each in table.selection]
    ids = np.flatnonzero(np.array([*is_shared, False])[owners])
    shared = ascending(owners[ids]).tolist()
    largest = [id for id in shared if table.selection[id] == Selection.LARGEST]
    problem = "only the source's linkers keep the largest of several definitions"
    draft.refuse_names(
        (table.name[id] for id in largest), problem, "compile with /GR- or -fno-rtti"
    )
    symbols.binding[ids] = Binding.WEAK
    if target.has_groups and len(ids):
        ids = ids[~_pinned_groups(draft, group_of)[owners[ids]]]
        symbols.binding[ids] = Binding.WEAK if target.has_weak_groups else Binding.GLOBAL
        # A group's own symbol names it if it is among these, and otherwise the first does.
        ids = np.concatenate([ids[::-1], ids[table.array("symbol")[owners[ids]] == ids]])
        draft.signatures |= zip(owners[ids].tolist(), ids.tolist(), strict=True)
    for piece in draft.sections:
        piece.group = piece.group if piece.group in draft.signatures else NO_ID


def _pinned_groups(draft: Draft, group_of: Array) -> Array:
    """Those that cannot be discarded, as MinGW's when their jump tables lie outside them."""
    relocations, symbols = draft.relocations, draft.symbols
    is_plain = ~draft.of_kind(SectionKind.DEBUG, SectionKind.UNWIND)
    owners = np.where(symbols.binding == Binding.LOCAL, group_of[symbols.section], NO_ID)
    rows = np.flatnonzero(is_plain[relocations.section])
    needed = owners[relocations.symbol[rows]]
    is_pinned = np.zeros(draft.source.native.group_table.count + 1, np.bool_)
    is_pinned[needed[needed != group_of[relocations.section[rows]]]] = True
    return is_pinned


def check_references(draft: Draft) -> None:
    """Nothing may need what was left out."""
    symbols, sections = draft.symbols, draft.sections
    is_gone = draft.left_out_sections()[symbols.section]
    is_gone |= symbols.section == ELSEWHERE
    is_lto = draft.by_section(piece.name.startswith(_LTO_DEBUG_DATA) for piece in sections)
    is_needed = symbols.is_kept & (symbols.binding != Binding.LOCAL) & ~is_lto[symbols.section]
    remedy = "define it in a loaded section"
    draft.refuse_names(
        symbols.name[is_gone & is_needed],
        "a symbol is an alias, or in a section that is left out",
        remedy,
    )
    symbols.is_kept &= ~is_gone
    relocations = draft.relocations
    dangling, subtracts = is_gone[relocations.symbol], relocations.subtrahend != NO_ID
    dangling[subtracts] |= is_gone[relocations.subtrahend[subtracts]]
    if dangling.any():
        in_debug = dangling & draft.of_kind(SectionKind.DEBUG)[relocations.section]
        draft.drop_relocations(in_debug)  # Linkers too leave zero for what they discard.
        draft.refuse_rows(dangling[~in_debug], "the target of a relocation is left out", remedy)
