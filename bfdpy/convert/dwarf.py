"""DWARF's references from one of its sections to another.

A linker that joins these sections needs a relocation for each. One that leaves them in the objects
takes plain numbers.
"""

import numpy as np

from bfdpy.codec.arrays import words
from bfdpy.codec.source import Source
from bfdpy.convert.draft import Draft
from bfdpy.convert.relocations import store_constants
from bfdpy.errors import FormatError
from bfdpy.model.kinds import SectionKind

_STRIP = "remove it with strip(debug_only=True)"
_CUT_SHORT = {
    "str_offs": "str_offsets",
    "gnu_pubn": "gnu_pubnames",
    "gnu_pubt": "gnu_pubtypes",
}


def recover_references(draft: Draft) -> None:
    """Give relocations to the offsets that the source has as plain numbers."""
    pieces = {id: piece for id, piece in draft.kept() if piece.dwarf}
    if draft.origin.dwarf_reference or not pieces:
        return
    from bfdpy.convert import dwarf_offsets, dwarf_values

    for piece in pieces.values():
        piece.dwarf = _CUT_SHORT.get(str(piece.dwarf), piece.dwarf)
        if piece.dwarf not in dwarf_offsets.UNDERSTOOD:
            draft.leave_out(piece)
    draft.drop_relocations(draft.left_out_sections()[draft.relocations.section])
    ids = {str(piece.dwarf): id for id, piece in pieces.items() if piece.is_kept}
    sources = {
        name: Source(_marked(draft, id), f"{draft.source.name}({pieces[id].name})")
        for name, id in ids.items()
    }
    try:
        found = dwarf_offsets.find(sources, draft.arch.byteorder)
    except FormatError as error:
        draft.refuse(f"its DWARF cannot be followed: {error}", _STRIP)
        return
    for (name, target), places in found.items():
        if target in ids:
            offsets = np.array(places)
            fields = words(draft.data, dwarf_values.OFFSET_SIZE, draft.arch.byteorder)
            at = pieces[ids[name]].start + offsets
            draft.add_relocations(
                ids[name], offsets, "abs32", pieces[ids[target]].symbol, fields[at]
            )
            fields[at] = 0


def _marked(draft: Draft, id: int) -> bytes:
    """The contents, with no address left zero, since two zeros end a location list."""
    contents = np.frombuffer(draft.contents(draft.sections[id]), np.uint8).copy()
    rows = draft.rows_of(f"abs{draft.arch.bits}")
    contents[draft.relocations.offset[rows[draft.relocations.section[rows] == id]]] = 1
    return contents.tobytes()


def simplify_units(draft: Draft) -> None:
    """Spare such linkers two things that GCC writes, on which they fail or crash."""
    ids = dict(reversed([(piece.dwarf, id) for id, piece in draft.kept() if piece.dwarf]))
    if not draft.target.skims_dwarf or not ids.keys() >= {"abbrev", "info"}:
        return
    from bfdpy.convert.dwarf_offsets import simplified_abbreviations

    table = draft.sections[ids["abbrev"]]
    try:
        simple = simplified_abbreviations(Source(draft.contents(table), table.name))
    except FormatError as error:
        draft.refuse(f"its DWARF cannot be followed: {error}", _STRIP)
        return
    draft.view(table)[:] = simple
    if "line_str" in ids:
        _copy_line_strings(draft, ids["abbrev"], ids["line_str"])


def _copy_line_strings(draft: Draft, abbreviations: int, strings: int) -> None:
    """The units that use the first table now take those from a copy among the other strings."""
    relocations, symbols = draft.relocations, draft.symbols
    is_unit = draft.by_section(piece.dwarf in ("info", "types") for piece in draft.sections)
    is_target = (symbols.section == abbreviations) | (symbols.section == strings)
    rows = np.flatnonzero(is_target[relocations.symbol])
    rows = rows[is_unit[relocations.section[rows]]]
    rows = rows[np.argsort(draft.positions(rows))]
    draft.count_from_sections(rows)
    is_header = symbols.section[relocations.symbol[rows]] == abbreviations
    headers = rows[np.maximum.accumulate(np.where(is_header, np.arange(len(rows)), 0))]
    contents = draft.contents(draft.sections[strings])
    copy = draft.add_section(f"{draft.target.dwarf_prefix}str", SectionKind.DEBUG, contents, 1)
    relocations.symbol[rows[~is_header & (relocations.addend[headers] == 0)]] = draft.sections[
        copy
    ].symbol


def restate_references(draft: Draft) -> None:
    relocations, symbols = draft.relocations, draft.symbols
    is_debug = draft.of_kind(SectionKind.DEBUG)
    kind = draft.target.dwarf_reference
    # The low half serves 64-bit DWARF too, where it comes first.
    wide = () if kind == "abs32" else ("abs64",)
    is_offset = draft.mask_of("abs32", "section_relative32", *wide) & is_debug[relocations.section]
    rows = np.flatnonzero(is_offset & is_debug[symbols.section][relocations.symbol])
    if kind is None:
        values = symbols.offset[relocations.symbol[rows]]
        values += relocations.addend[rows]
        store_constants(draft, rows, values)
    else:
        draft.set_kind(rows, kind)
