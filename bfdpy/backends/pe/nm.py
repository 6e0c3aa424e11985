"""The symbols as llvm-nm classes them."""

from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.schemas import AUX_WEAK
from bfdpy.codec.arrays import Array
from bfdpy.codec.source import Source
from bfdpy.model.inspector import NmTable, capitalised, first_fitting
from bfdpy.model.kinds import ABSOLUTE, COMMON, ELSEWHERE, NO_ID, UNDEFINED

if TYPE_CHECKING:
    from bfdpy.backends.pe.file import CoffFile
    from bfdpy.backends.pe.symbols import CoffSymbols

_DEBUG_NAMES = (".debug", ".sxdata")


def nm_table(file: "CoffFile") -> NmTable:
    symbols = file.symbol_table
    ids = symbols.id_array()
    names = symbols.array("name")[ids].tolist()
    classes, homes = symbols.array("StorageClass")[ids], symbols.array("section")[ids]
    is_weak = symbols.array("default")[ids] != NO_ID
    is_external = classes == c.CLASS_EXTERNAL
    is_global = is_external | (classes == c.CLASS_WEAK_EXTERNAL)
    is_undefined = is_external & (homes == UNDEFINED)
    is_undefined[is_weak] = [not _is_alias(symbols, id) for id in ids[is_weak].tolist()]
    # Microsoft's import libraries put a section's flags where a common symbol has its size.
    stored = symbols.array("Value")[ids]
    is_flags = (classes == c.CLASS_SECTION) & (homes == UNDEFINED) & (stored != 0)
    has_aux = np.fromiter(map(bool, symbols.aux), bool)[ids]
    is_section = has_aux & ((classes == c.CLASS_STATIC) | is_external & (homes == ABSOLUTE))
    by_section = _section_letters(file)[np.maximum(homes, -1)]
    rules = [
        (is_weak, np.where(is_undefined, "w", "W")),
        (is_undefined, "U"),
        (is_flags | (homes == COMMON), "C"),
        (homes == ABSOLUTE, "a"),
        (np.array([name.startswith(_DEBUG_NAMES) for name in names], bool), "N"),
        (homes == ELSEWHERE, "n"),
        (is_section & (by_section == "?"), "s"),
    ]
    letters = first_fitting(rules, by_section)
    unusual_values = [
        (is_weak, np.uint64(0)),
        (is_flags, stored),
        (homes == COMMON, symbols.array("size")[ids]),
        (homes == ELSEWHERE, symbols.array("offset")[ids]),
    ]
    values = first_fitting(unusual_values, symbols.array("address")[ids])
    letters, sizes = capitalised(letters, is_global & ~is_weak), np.zeros(len(ids), np.uint64)
    is_special = is_section | (classes == c.CLASS_FILE)
    return NmTable(names, values, sizes, letters, is_global, is_undefined, is_special)


def _is_alias(symbols: "CoffSymbols", id: int) -> bool:
    record = Source(symbols.aux[id]).record(AUX_WEAK, 0, "auxiliary record")
    return bool(record.Characteristics == c.WEAK_SEARCH_ALIAS)


def _section_letters(file: "CoffFile") -> Array:
    """The last is for a symbol in no section."""
    sections = file.section_table
    return np.array([*map(_section_letter, sections.name, sections.values("Characteristics")), "?"])


def _section_letter(name: str, bits: int) -> str:
    if name.startswith(".idata"):
        return "i"
    if bits & c.SCN_CNT_CODE:
        return "t"
    if bits & c.SCN_CNT_INITIALIZED_DATA:
        return "d" if bits & c.SCN_MEM_WRITE else "r"
    if bits & c.SCN_CNT_UNINITIALIZED_DATA:
        return "b"
    return "i" if bits & c.SCN_LNK_INFO else "?"
