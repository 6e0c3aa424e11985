"""The names and bindings of symbols, and the groups that they name."""

import re
from collections import Counter

import numpy as np

from bfdpy.codec.arrays import Array, groups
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


def _among(cells: Array, values: tuple[object, ...]) -> Array:
    return np.fromiter(map(frozenset(values).__contains__, cells.tolist()), np.bool_, len(cells))


def _matching(names: Array, pattern: str) -> Array:
    return np.fromiter(map(bool, map(re.compile(pattern).fullmatch, names.tolist())), np.bool_)


def choose_symbols(draft: Draft) -> None:
    """Settle which stay for their own sake, in terms that every format has."""
    symbols, table = draft.symbols, draft.source.native.symbol_table
    is_private = _matching(symbols.name, draft.origin.private_symbols)
    symbols.binding[is_private & (symbols.section != UNDEFINED)] = Binding.LOCAL
    is_local = symbols.binding == Binding.LOCAL
    is_label = np.zeros(len(symbols), np.bool_)
    is_label[is_local] = [name.startswith(table.label_prefixes) for name in symbols.name[is_local]]
    symbols.is_kept &= ~(is_private | is_label | _among(symbols.kind, _NOT_THINGS))
    symbols.is_kept &= symbols.name != ""

    is_hidden = _among(symbols.visibility, (Visibility.HIDDEN, Visibility.INTERNAL))
    symbols.visibility.fill(Visibility.DEFAULT)
    symbols.visibility[is_hidden & ~is_local & (symbols.section != UNDEFINED)] = Visibility.HIDDEN
    is_common = symbols.section == COMMON  # Without a size, one may read as undefined.
    symbols.size[is_common & (symbols.size == 0)] = 1
    symbols.kind[~_among(symbols.kind, _PORTABLE_KINDS)] = SymbolKind.NONE
    if not symbols.size[symbols.section >= 0].any():
        _guess_sizes(draft)


def _guess_sizes(draft: Draft) -> None:
    """Each reaches to the next. Linkers need a variable's size to copy it out of a library."""
    symbols = draft.symbols
    ids = np.flatnonzero(symbols.is_kept & (symbols.section >= 0))
    sizes = draft.by_section((piece.size for piece in draft.sections), np.int64)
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
    if old != new:
        names = [new + (name.removeprefix(old) or name) for name in names]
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
        clashes = (name for name, count in counts.items() if count > 1)
        draft.refuse_names(clashes, "several symbols would get one name", "rename all but one")


def carry_groups(draft: Draft) -> None:
    """Keep the groups that stand for a visible symbol, and weaken symbols where that is how."""
    symbols, table, target = draft.symbols, draft.source.native.group_table, draft.target
    group_of = draft.by_section((piece.group + 1 for piece in draft.sections), np.int64) - 1
    owners = np.where(symbols.binding != Binding.LOCAL, group_of[symbols.section], NO_ID)
    pinned, largest = _pinned_groups(draft, group_of) if len(table) else set(), []
    for group, ids in groups(owners):
        if group == NO_ID or table.selection[group] in (Selection.UNIQUE, Selection.ALL):
            continue
        if table.selection[group] == Selection.LARGEST:
            largest.append(table.name[group])
        stays = target.has_groups and group not in pinned
        symbols.binding[ids] = (
            Binding.GLOBAL if stays and not target.has_weak_groups else Binding.WEAK
        )
        if stays:
            draft.signatures[group] = table.symbol[group] if table.symbol[group] in ids else ids[0]
    problem = "only the source's linkers keep the largest of several definitions"
    draft.refuse_names(largest, problem, "compile with /GR- or -fno-rtti")
    for piece in draft.sections:
        piece.group = piece.group if piece.group in draft.signatures else NO_ID


def _pinned_groups(draft: Draft, group_of: Array) -> set[int]:
    """Those that cannot be discarded, as MinGW's when their jump tables lie outside them."""
    relocations, symbols = draft.relocations, draft.symbols
    is_plain = ~(draft.of_kind(SectionKind.DEBUG) | draft.of_kind(SectionKind.UNWIND))
    owners = np.where(symbols.binding == Binding.LOCAL, group_of[symbols.section], NO_ID)
    rows = np.flatnonzero(is_plain[relocations.section])
    needed = owners[relocations.symbol[rows]]
    return set(needed[needed != group_of[relocations.section[rows]]].tolist())


def check_references(draft: Draft) -> None:
    """Nothing may need what was left out."""
    symbols, sections = draft.symbols, draft.sections
    is_gone = draft.by_section(not piece.is_kept for piece in sections)[symbols.section]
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
    is_gone = np.append(is_gone, False)
    dangling = is_gone[draft.relocations.symbol] | is_gone[draft.relocations.subtrahend]
    in_debug = draft.of_kind(SectionKind.DEBUG)[draft.relocations.section]
    if (dangling & in_debug).any():  # Linkers too leave zero for what they discard.
        draft.drop_relocations(dangling & in_debug)
        dangling = dangling[~(dangling & in_debug)]
    draft.refuse_rows(dangling, "the target of a relocation is left out", remedy)
