"""The symbols as llvm-nm classes them."""

from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf.symbols import ElfSymbols
from bfdpy.codec.arrays import Array
from bfdpy.model.inspector import NmTable, capitalised, first_fitting
from bfdpy.model.kinds import ABSOLUTE, UNDEFINED

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_STB_GNU_UNIQUE = 10
_MAPPING_SYMBOLS = {
    "arm": ("$a", "$d", "$t"),
    "aarch64": ("$d", "$x"),
    **dict.fromkeys(("riscv32", "riscv64"), ("$d", "$x", ".L0 ")),
}
_WITH_MODE_BIT = ("arm", "mips", "mips64")


def nm_table(file: "ElfFile", dynamic: bool) -> NmTable:
    symbols = file.dynamic_symbol_table if dynamic else file.symbol_table
    ids = symbols.id_array()
    info, homes, sizes = (symbols.array(each)[ids] for each in ("st_info", "section", "size"))
    binding, type = info >> 4, info & 0xF
    is_common = (symbols.array("st_shndx")[ids] == elf.SHN_COMMON) | (type == elf.STT_COMMON)
    is_undefined, is_weak = homes == UNDEFINED, binding == elf.STB_WEAK
    is_object = (type == elf.STT_OBJECT) | (type == elf.STT_COMMON)
    is_global = binding != elf.STB_LOCAL
    rules = [
        (is_undefined & is_weak, np.where(is_object, "v", "w")),
        (is_undefined, "U"),
        (type == elf.STT_GNU_IFUNC, "i"),
        (is_weak, np.where(is_object, "V", "W")),
        (is_common, "C"),
        (homes == ABSOLUTE, np.where(is_global, "A", "a")),
        (binding == _STB_GNU_UNIQUE, "u"),
        (binding > elf.STB_WEAK, "?"),
    ]
    by_section = capitalised(_section_letters(file)[np.maximum(homes, -1)], is_global)
    letters = first_fitting(rules, by_section)
    values = np.where(is_common, sizes, symbols.array("address")[ids])
    if file.arch.name in _WITH_MODE_BIT:
        values[(type == elf.STT_FUNC) & (homes != ABSOLUTE)] &= ~np.uint64(1)
    names = _names(file, symbols, ids, dynamic)
    is_special = (type == elf.STT_SECTION) | (type == elf.STT_FILE) | _are_mapping(file, names)
    return NmTable(names, values, sizes, letters, is_global, is_undefined, is_special)


def _section_letters(file: "ElfFile") -> Array:
    """The last is for a symbol in no section."""
    sections = file.section_table
    rows = zip(sections.values("sh_type"), sections.values("sh_flags"), sections.name, strict=True)
    return np.array([*(_section_letter(*row) for row in rows), "?"])


def _section_letter(sh_type: int, sh_flags: int, name: str) -> str:
    if sh_flags & elf.SHF_EXECINSTR:
        return "t"
    if sh_type == elf.SHT_NOBITS:
        return "b"
    if sh_flags & elf.SHF_ALLOC:
        return "d" if sh_flags & elf.SHF_WRITE else "r"
    if name.startswith(".debug"):
        return "N"
    return "?" if sh_flags & elf.SHF_WRITE else "n"


def _names(file: "ElfFile", symbols: ElfSymbols, ids: Array, dynamic: bool) -> list[str]:
    names: list[str] = symbols.array("name")[ids].tolist()
    homes = symbols.array("section")[ids]
    is_section = (symbols.array("st_info")[ids] & 0xF == elf.STT_SECTION) & (homes >= 0)
    for row in is_section.nonzero()[0].tolist():
        names[row] = names[row] or file.section_table.name[homes[row]]
    if not dynamic:
        return names
    # A definition that stands in for another library's, as a copy does, has no default version.
    is_default = symbols.array("is_default_version") & symbols.array("is_defined")
    is_default &= ~symbols.array("library").astype(bool)
    rows = zip(names, symbols.array("version")[ids].tolist(), is_default[ids].tolist(), strict=True)
    return [
        f"{name}{'@@' if default else '@'}{version}" if version else name
        for name, version, default in rows
    ]


def _are_mapping(file: "ElfFile", names: list[str]) -> Array:
    prefixes = _MAPPING_SYMBOLS.get(file.arch.name)
    if not prefixes:
        return np.zeros(len(names), bool)
    hides_unnamed = file.arch.name == "arm"
    return np.array([name.startswith(prefixes) if name else hides_unnamed for name in names], bool)
