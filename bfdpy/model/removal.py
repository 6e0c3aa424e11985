"""Removing sections and symbols without leaving anything that points at them."""

from collections.abc import Iterable, Sequence, Set
from itertools import compress
from typing import TYPE_CHECKING

from bfdpy.errors import InUseError
from bfdpy.model.kinds import NO_ID, Binding, SectionKind, SymbolKind
from bfdpy.model.tables import SymbolTable

if TYPE_CHECKING:
    from bfdpy.model.native import NativeFile

_NOTHING: frozenset[int] = frozenset()


def remove_symbols(file: "NativeFile", symbols: SymbolTable, ids: Sequence[int]) -> None:
    for id in ids:
        if user := symbol_user(file, symbols, id):
            raise InUseError(f"cannot remove symbol {symbols.name[id]!r}: {user} refers to it")
    symbols.remove(ids)


def remove_sections(file: "NativeFile", ids: Iterable[int], with_all_symbols: bool = False) -> None:
    """`with_all_symbols` says that the symbol table goes too, so its symbols stop nothing."""
    sections, symbols = file.section_table, file.symbol_table
    relocations, groups = file.relocation_table, file.group_table
    leaving = _with_companions(file, ids)
    for id in sorted(leaving):
        user = None if with_all_symbols else _use_of_symbols(file, id, leaving)
        if native_user := sections.user_of(id, leaving):
            user = user or f"{native_user} refers to it"
        if user:
            raise InUseError(f"cannot remove section {sections.name[id]!r}: {user}")
    their_symbols = [symbol for id in leaving for symbol in symbols.where("section", id)]
    their_relocations = [row for id in leaving for row in relocations.where("section", id)]
    their_groups = {sections.group[id] for id in leaving} - {NO_ID}
    affected = (their_symbols, their_relocations, their_groups)
    for table in compress((symbols, relocations, groups), affected):
        table.prepare_columns()  # Damage must show before anything has changed.
    sections.remove(sorted(leaving))
    emptied = [group for group in their_groups if not sections.where("group", group)]
    for table, rows in (
        (symbols, their_symbols),
        (relocations, their_relocations),
        (groups, emptied),
    ):
        if rows:
            table.drop(rows)


def prepare_tables(file: "NativeFile") -> None:
    """Before an edit of several steps, so that damage shows before the first."""
    for table in (file.section_table, file.symbol_table, file.relocation_table, file.group_table):
        table.prepare_columns()


def strip(file: "NativeFile", debug_only: bool) -> None:
    """Remove debug data, and then every local symbol that nothing needs."""
    sections, symbols = file.section_table, file.symbol_table
    if debug := list(sections.where("kind", SectionKind.DEBUG)):
        prepare_tables(file)
        remove_sections(file, debug)

    def is_wanted(id: int) -> bool:
        if debug_only and symbols.kind[id] not in (SymbolKind.DEBUG, SymbolKind.FILE):
            return True
        return symbols.binding[id] != Binding.LOCAL or symbols.is_needed(id)

    if ids := [id for id in symbols.ids if not (is_wanted(id) or symbol_user(file, symbols, id))]:
        symbols.remove(ids)


def check_shrinking(file: "NativeFile", section: int, size: int) -> None:
    sections, symbols, relocations = file.section_table, file.symbol_table, file.relocation_table
    if size >= sections.size[section]:
        return
    problem = f"cannot cut section {sections.name[section]!r} to {size:#x} bytes"
    for id in relocations.where("section", section):
        if relocations.end_of(id) > size:
            raise InUseError(f"{problem}: {_describe(file, id)} would lie beyond its end")
    for id in symbols.where("section", section):
        if symbols.offset[id] > size:
            raise InUseError(f"{problem}: symbol {symbols.name[id]!r} would lie beyond its end")


def symbol_user(
    file: "NativeFile", symbols: SymbolTable, id: int, leaving: Set[int] = _NOTHING
) -> str | None:
    """Describe something that refers to the symbol once the `leaving` sections are gone."""
    if symbols is file.symbol_table:
        relocations, groups = file.relocation_table, file.group_table
        for column in ("symbol", "subtrahend"):
            for row in relocations.where(column, id):
                if relocations.section[row] not in leaving:
                    return _describe(file, row)
        for group in groups.where("symbol", id):
            if any(part not in leaving for part in file.section_table.where("group", group)):
                return f"group {groups.name[group]!r}"
    return symbols.user_of(id, leaving)


def _use_of_symbols(file: "NativeFile", id: int, leaving: Set[int]) -> str | None:
    symbols = file.symbol_table
    defined = symbols.where("section", id)
    for symbol in (*defined, *symbols.stand_ins(id)):
        if user := symbol_user(file, symbols, symbol, leaving):
            return f"{user} refers to its symbol {symbols.name[symbol]!r}"
    for symbol in defined:
        if symbols.binding[symbol] != Binding.LOCAL:
            return f"it defines the {symbols.binding[symbol]} symbol {symbols.name[symbol]!r}"
    return None


def _with_companions(file: "NativeFile", ids: Iterable[int]) -> set[int]:
    found, pending = set(), list(ids)
    while pending:
        if (id := pending.pop()) not in found:
            found.add(id)
            pending += file.section_table.companions(id)
    return found


def _describe(file: "NativeFile", relocation: int) -> str:
    table = file.relocation_table
    section = file.section_table.name[table.section[relocation]]
    return f"the {table.type[relocation]} relocation at {section!r}+{table.offset[relocation]:#x}"
