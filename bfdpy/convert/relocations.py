"""Restating relocations in the kinds, symbols and addends that the target has."""

import numpy as np

from bfdpy.arch.i386 import follows_branch
from bfdpy.codec.arrays import Array
from bfdpy.convert.draft import Draft
from bfdpy.errors import RelocationError, UnsupportedError
from bfdpy.model.kinds import ABSOLUTE, NO_ID, UNDEFINED, Binding, SectionKind, SymbolKind
from bfdpy.reloc.expression import A, L, P, S
from bfdpy.reloc.howto import Howto

_PIC = "compile with -fPIC or -fPIE"
_DISTANCES = (str(S + A - P), str(L + A - P))
_WIDTHS = (8, 16, 32, 64)


def is_supported(draft: Draft, kind: str) -> bool:
    try:
        draft.result.native.relocation_table.type_for(kind)
    except UnsupportedError:
        return False
    return True


def store_constants(draft: Draft, rows: Array, values: Array) -> None:
    """Put the values in the fields of these rows, which then need no relocation."""
    if len(rows):
        draft.write_fields(rows, values)
        draft.drop_relocations(rows)


def simplify_differences(draft: Draft) -> None:
    """Sections are never cut apart, so a distance within one is a constant."""
    symbols = draft.symbols
    for bits in _WIDTHS:
        relocations, rows = draft.relocations, draft.rows_of(f"difference{bits}")
        if not len(rows):
            continue
        plus, minus = relocations.symbol[rows], relocations.subtrahend[rows]
        in_debug = draft.of_kind(SectionKind.DEBUG)[relocations.section[rows]]
        is_fixed = (symbols.binding[plus] != Binding.WEAK) | in_debug
        homes = symbols.section[minus]
        is_constant = is_fixed & (symbols.section[plus] == homes) & (homes >= 0)
        addends = relocations.addend[rows] - symbols.offset[minus]

        is_relative = ~is_constant & (homes == relocations.section[rows])
        relative = rows[is_relative]
        relocations.addend[relative] = addends[is_relative] + relocations.offset[relative]
        relocations.subtrahend[relative] = NO_ID
        draft.set_kind(relative, f"pcrel{bits}")
        store_constants(draft, rows[is_constant], (addends + symbols.offset[plus])[is_constant])


def choose_kinds(draft: Draft) -> None:
    _check_addresses(draft)
    _find_calls(draft)
    for kind, preferred in draft.target.preferred_kinds.items():
        draft.set_kind(draft.rows_of(kind), preferred)
    for howto in draft.arch.howtos:
        if (kind := howto.kind) in draft.kinds and not is_supported(draft, kind):
            _resolve_within_sections(draft, howto)
            problem = f"{draft.result.format} has no such relocation"
            draft.refuse_rows(draft.rows_of(kind), problem, f"{_PIC}, and -mcmodel=small")


def _resolve_within_sections(draft: Draft, howto: Howto) -> None:
    """A short branch or load to a global symbol nearby needs no linker."""
    if not (howto.field and howto.range and str(howto.expression) in _DISTANCES):
        return
    rows, symbols = draft.rows_of(howto.kind), draft.symbols
    found = draft.relocations.select(rows)
    values = symbols.offset[found.symbol] + found.addend - found.offset
    is_known = symbols.section[found.symbol] == found.section
    is_known &= symbols.binding[found.symbol] != Binding.WEAK
    fits = (howto.range.low <= values) & (values <= howto.range.high)
    fits &= values % howto.field.alignment == 0
    store_constants(draft, rows[is_known & fits], values[is_known & fits])


def _check_addresses(draft: Draft) -> None:
    if draft.arch.bits == 64 and not draft.target.has_low_addresses:
        rows = draft.rows_of("abs32", "abs32_signed", within=~draft.of_kind(SectionKind.DEBUG))
        is_address = draft.symbols.section[draft.relocations.symbol[rows]] != ABSOLUTE
        problem = f"a 32-bit absolute address cannot reach a 64-bit {draft.result.format} image"
        draft.refuse_rows(rows[is_address], problem, _PIC)
    if not draft.target.has_text_relocations:
        rows = draft.rows_of(f"abs{draft.arch.bits}", within=draft.of_kind(SectionKind.CODE))
        problem = "the loader does not patch absolute addresses in code"
        draft.refuse_rows(rows, problem, f"{_PIC}, and -mcmodel=small")


def _find_calls(draft: Draft) -> None:
    """Older x86 assemblers do not mark calls, but only a marked one can reach a library."""
    if draft.arch.name in ("x86_64", "i386"):
        relocations = draft.relocations
        rows = draft.rows_of("pcrel32", within=draft.of_kind(SectionKind.CODE))
        rows = rows[draft.symbols.section[relocations.symbol[rows]] == UNDEFINED]
        rows = rows[relocations.offset[rows] > 0]
        draft.set_kind(rows[follows_branch(draft.data, draft.positions(rows))], "call")


def choose_targets(draft: Draft) -> None:
    """After sections are joined: refer to each part in the way that the target's linkers take."""
    relocations, symbols = draft.relocations, draft.symbols
    is_section = symbols.kind == SymbolKind.SECTION
    # These describe this object's own code, even where another's takes the place of a weak symbol.
    describes = draft.of_kind(SectionKind.DEBUG, SectionKind.UNWIND)
    is_inside = symbols.section >= 0
    is_start = draft.section_symbols()[symbols.section] == np.arange(len(symbols))
    rows = np.flatnonzero((is_inside & ~(is_start & (symbols.offset == 0)))[relocations.symbol])
    moves = describes[relocations.section[rows]]
    if not draft.target.splits_sections:
        draft.count_from_sections(rows[moves | is_section[relocations.symbol[rows]]])
        return
    draft.count_from_sections(rows[moves])
    rows = np.flatnonzero(is_section[relocations.symbol] & ~describes[relocations.section])
    parts = relocations.symbol[rows]
    relocations.symbol[rows] = draft.labels_at(symbols.section[parts], symbols.offset[parts])
    rows = np.flatnonzero(draft.of_kind(SectionKind.UNWIND)[relocations.section])
    _refer_to_labels(draft, rows[is_inside[relocations.symbol[rows]]])
    _subtract_labels(draft)


def _subtract_labels(draft: Draft) -> None:
    """In data, such linkers know a distance only as that between two symbols."""
    relocations = draft.relocations
    is_weak, is_data = draft.column("is_weak", np.bool_), ~draft.of_kind(SectionKind.CODE)
    for bits in _WIDTHS:
        rows = draft.rows_of(f"pcrel{bits}", within=is_data)
        if len(rows) and is_supported(draft, f"difference{bits}"):
            homes = relocations.section[rows]
            origins = relocations.offset[rows] * is_weak[homes]
            relocations.subtrahend[rows] = draft.labels_at(homes, origins)
            relocations.addend[rows] -= relocations.offset[rows] - origins
            draft.set_kind(rows, f"difference{bits}")


def _refer_to_labels(draft: Draft, rows: Array) -> None:
    """Put a label as near to each target as its section allows."""
    relocations, symbols = draft.relocations, draft.symbols
    homes = symbols.section[relocations.symbol[rows]]
    targets = symbols.offset[relocations.symbol[rows]] + relocations.addend[rows]
    nearest = targets.clip(0, draft.column("size")[homes])
    relocations.symbol[rows] = draft.labels_at(homes, nearest)
    relocations.addend[rows] = targets - nearest


def fit_addends(draft: Draft) -> None:
    """Formats that keep an addend in an instruction have little room for it."""
    relocations, misfits = draft.relocations, []
    for howto in draft.arch.howtos:
        rows = draft.rows_of(howto.kind)
        if not len(rows) or _fit(draft, howto, relocations.addend[rows]):
            continue
        if howto.field and howto.range is None:  # Only the low bits of the sum are used.
            relocations.addend[rows] %= 1 << howto.field.bits
        rows = _misfits(draft, howto, rows)
        targets = relocations.symbol[rows]
        is_fixed = (draft.symbols.section[targets] >= 0) & (
            draft.symbols.binding[targets] != Binding.WEAK
        )
        if howto.expression and howto.expression.terms & {"S", "L"}:
            _refer_to_labels(draft, rows[is_fixed])
        misfits.append(_misfits(draft, howto, rows))
    if misfits:
        problem = f"the addend is too large for {draft.result.format}"
        remedy = "define the symbol in this object, or add the offset with a further instruction"
        draft.refuse_rows(np.concatenate(misfits), problem, remedy)


def _fit(draft: Draft, howto: Howto, addends: Array) -> bool:
    table = draft.result.native.relocation_table
    try:
        table.check_addends(NO_ID, table.type_for(howto.kind), howto, addends)
    except RelocationError:
        return False
    return True


def _misfits(draft: Draft, howto: Howto, rows: Array) -> Array:
    """A table only says whether all fit, so the distinct addends are halved until they do."""

    def search(addends: Array) -> list[int]:
        if not len(addends) or _fit(draft, howto, addends):
            return []
        half = len(addends) // 2
        return search(addends[:half]) + search(addends[half:]) if half else addends.tolist()

    addends = draft.relocations.addend[rows]
    found: Array = rows[np.isin(addends, search(np.unique(addends)))]
    return found
