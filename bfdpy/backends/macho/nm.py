"""The symbols as llvm-nm classes them."""

from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.codec.arrays import Array
from bfdpy.model.inspector import NmTable, capitalised, first_fitting
from bfdpy.model.kinds import COMMON

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile
    from bfdpy.backends.macho.symbols import MachOSymbols

_LETTERS = {("__TEXT", "__text"): "t", ("__DATA", "__data"): "d", ("__DATA", "__bss"): "b"}
_KEXT_LETTERS = _LETTERS | {("__TEXT_EXEC", "__text"): "t"}

# fmt: off
_STABS = {  # <mach-o/stab.h>, cut to nm's five letters.
    0x20: "GSYM", 0x22: "FNAME", 0x24: "FUN", 0x26: "STSYM", 0x28: "LCSYM", 0x2E: "BNSYM",
    0x30: "PC", 0x32: "AST", 0x3C: "OPT", 0x40: "RSYM", 0x44: "SLINE", 0x4E: "ENSYM",
    0x60: "SSYM", 0x64: "SO", 0x66: "OSO", 0x68: "LIB", 0x80: "LSYM", 0x82: "BINCL", 0x84: "SOL",
    0x86: "PARAM", 0x88: "VERS", 0x8A: "OLEV", 0xA0: "PSYM", 0xA2: "EINCL", 0xA4: "ENTRY",
    0xC0: "LBRAC", 0xC2: "EXCL", 0xE0: "RBRAC", 0xE2: "BCOMM", 0xE4: "ECOMM", 0xE8: "ECOML",
    0xFE: "LENG",
}
# fmt: on


def nm_table(file: "MachOFile") -> NmTable:
    symbols = file.symbol_table
    ids = symbols.id_array()
    n_type, homes = symbols.array("n_type")[ids], symbols.array("section")[ids]
    place, is_global, is_stab = n_type & c.N_TYPE, n_type & c.N_EXT != 0, n_type & c.N_STAB != 0
    is_common = homes == COMMON
    is_undefined = is_global & (place == c.N_UNDF) & ~is_common
    rules = [
        (is_undefined, "U"),
        (is_common, "C"),
        (place == c.N_ABS, "a"),
        (is_stab, "-"),
        (place == c.N_INDR, "i"),
        (place != c.N_SECT, "?"),
    ]
    by_section = _section_letters(file)[np.maximum(homes, -1)]
    letters = capitalised(first_fitting(rules, by_section), is_global)
    values = np.where(is_common, symbols.array("size")[ids], symbols.array("address")[ids])
    is_alias = (place == c.N_INDR) & ~is_stab  # It sorts by where its target's name is stored.
    values[is_alias] = symbols.array("n_value")[ids[is_alias]]
    aliases = np.flatnonzero(letters == "I").tolist()
    return NmTable(
        symbols.array("name")[ids].tolist(),
        values,
        np.zeros(len(ids), np.uint64),
        letters,
        is_global,
        is_undefined,
        is_stab,
        details=lambda rows: _stab_details(symbols, ids[rows]),
        aliases={row: symbols.alias[ids[row]] for row in aliases},
    )


def _stab_details(symbols: "MachOSymbols", ids: Array) -> list[str]:
    columns = (symbols.array(field)[ids].tolist() for field in ("n_sect", "n_desc", "n_type"))
    return [
        f"{n_sect:02x} {n_desc:04x} {_STABS.get(n_type) or f'{n_type:02x}':>5}"
        for n_sect, n_desc, n_type in zip(*columns, strict=True)
    ]


def _section_letters(file: "MachOFile") -> Array:
    """The last is for a symbol in no section."""
    sections = file.section_table
    known = _KEXT_LETTERS if file.header.filetype == c.MH_KEXT_BUNDLE else _LETTERS
    names = zip(sections.segment_name, sections.name, strict=True)
    return np.array([*(known.get(name, "s") for name in names), "s"])
