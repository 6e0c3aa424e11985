"""Stripping, by the rules of Apple's strip: -S for debug data, and otherwise -x or its default."""

from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import references
from bfdpy.backends.macho.section_kinds import LITERAL_SIZES
from bfdpy.codec.arrays import Array
from bfdpy.model import removal
from bfdpy.model.kinds import NO_ID, SectionFlag, SectionKind

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile


def strip(file: "MachOFile", debug_only: bool) -> None:
    sections, symbols = file.section_table, file.symbol_table
    if debug := list(sections.where("kind", SectionKind.DEBUG)):
        removal.prepare_tables(file)
        removal.remove_sections(file, debug)
    ids, n_type = symbols.id_array(), symbols.array("n_type")
    is_kept = n_type & c.N_STAB == 0
    if not debug_only:
        is_kept &= _is_visible(file) | _is_used(file)
    nameless = np.zeros_like(is_kept)
    if file.is_object and not debug_only:
        nameless = _starts_atom(file) & ~is_kept & (n_type & c.N_STAB == 0)
    kept = ids[(is_kept | nameless)[ids]]
    if len(kept) < len(ids):
        symbols.reorder(kept.tolist())
    numbers = (number for number in count(1) if not symbols.find(f"l{number:03}"))
    for id in ids[nameless[ids]].tolist():
        if not symbols.name[id].startswith(symbols.label_prefixes):
            symbols.set_name(id, f"l{next(numbers):03}")


def _is_visible(file: "MachOFile") -> Array:
    """A program's exports stay in its trie, so of its definitions it keeps only the marked ones."""
    symbols = file.symbol_table
    is_visible: Array = symbols.array("n_type") & c.N_EXT != 0
    if file.header.filetype == c.MH_EXECUTE and file.trie_table:
        is_marked = symbols.array("n_desc") & (c.REFERENCED_DYNAMICALLY | c.N_WEAK_DEF) != 0
        is_visible &= is_marked | (symbols.array("section") < 0)
    return is_visible


def _is_used(file: "MachOFile") -> Array:
    is_used = np.zeros(file.symbol_table.count + 1, bool)
    table = file.relocation_table
    for column in ("symbol", "subtrahend", "label"):
        is_used[table.array(column)[table.id_array()].astype(np.int64)] = True
    for _, _, ids in references.symbol_users(file):
        is_used[list(ids)] = True
    return is_used[:NO_ID]


def _starts_atom(file: "MachOFile") -> Array:
    """The symbols that a linker needs although nothing names them. They lose only their names.

    Without its symbol, a function or variable joins the atom before it and shares that one's fate.
    """
    symbols, sections, table = file.symbol_table, file.section_table, file.relocation_table
    places = [(one.target, one.target_offset) for one in references.bare_pointers(file)]
    for section, stand_in in symbols.section_symbols.items():
        for row in (
            table.where("symbol", stand_in)
            if sections.section_type[section] not in LITERAL_SIZES
            else ()
        ):
            user = table.section[row]
            if (
                SectionFlag.ALLOC in sections.flags[user]
                or sections.kind[user] == SectionKind.UNWIND
            ):
                is_relative = table.kind[row] == "call" or table.kind[row].startswith("pcrel")
                places.append((section, table.addend[row] + 4 * is_relative))
    starts = {(section, symbols.symbol_before(section, offset)) for section, offset in places}
    homes, offsets, n_desc = symbols.section, symbols.offset, symbols.values("n_desc")
    needed = np.zeros(symbols.count, bool)
    for id in symbols.ids:
        is_label = symbols.name[id].startswith("ltmp")
        is_root = n_desc[id] & c.N_NO_DEAD_STRIP
        needed[id] = not is_label and bool(is_root or (homes[id], offsets[id]) in starts)
    return needed
