"""Edits to imports and exports. Each is in up to three places: symbols, binds and the trie."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import fixups
from bfdpy.backends.macho.chain_formats import POINTER_FORMATS, as_rebase
from bfdpy.backends.macho.imports import OWN_DEFINITION
from bfdpy.errors import InUseError, InvalidValueError
from bfdpy.model.addresses import file_spans
from bfdpy.model.kinds import NO_ID, UNDEFINED, Binding, SymbolKind, Visibility
from bfdpy.model.tables import NewSymbol

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

_MAY_FIND_ITSELF = (*OWN_DEFINITION, c.BIND_SPECIAL_DYLIB_FLAT_LOOKUP)
_DESC_LOW_BYTE = (1 << c.DESC_HIGH_SHIFT) - 1


def check_binds(file: "MachOFile") -> None:
    """Refuse unless the symbols and the bind data can be written afresh."""
    file.symbol_table.check_editable()
    if any(map(fixups.is_threaded, file.bind_data.streams.values())):
        raise file.refusal("rewrite threaded binds")
    # If a table is damaged, find out before another has changed.
    file.symbol_table.values("name")
    for table in (file.import_table, file.export_table, file.fixup_table):
        len(table)


def _check_name(name: str) -> None:
    if not name:
        raise InvalidValueError("an import or export needs a name")


# Imports


def _import_rows(file: "MachOFile", name: str, library: str | None) -> tuple[list[int], ...]:
    """The import's rows among the imports, the symbols and the targets of binds."""
    imports, symbols, targets = file.import_table, file.symbol_table, file.dynamic_symbol_table
    ordinals = targets.values("library_ordinal")
    return (
        [id for id in imports.find(name) if imports.library[id] == library],
        [
            id
            for id in symbols.find(name)
            if symbols.section[id] == UNDEFINED and symbols.library[id] in (library, None)
        ],
        [
            id
            for id in targets.find(name)
            if targets.library[id] == library or ordinals[id] == c.BIND_SPECIAL_DYLIB_WEAK_LOOKUP
        ],
    )


def rename_import(file: "MachOFile", old: str, library: str | None, new: str) -> None:
    _check_name(new)
    check_binds(file)
    tables = (file.import_table, file.symbol_table, file.dynamic_symbol_table)
    for table, ids in zip(tables, _import_rows(file, old, library), strict=True):
        for id in ids:
            table.put(id, name=new)
    exports, symbols = file.export_table, file.symbol_table
    for id in list(exports.where("forward", f"{library}.{old}")):
        exports.put(id, extra=new, forward=f"{library}.{new}")
        for alias in _definitions(file, exports.name[id]):
            symbols.put(alias, alias=new)


def weaken_imports(
    file: "MachOFile", names: Iterable[str], library: str | None, weak: bool
) -> None:
    symbols, targets = file.symbol_table, file.dynamic_symbol_table
    for name in names:
        check_binds(file)
        import_ids, symbol_ids, target_ids = _import_rows(file, name, library)
        for id in import_ids:
            file.import_table.put(id, weak=weak)
        for id in symbol_ids:
            symbols.restate(id, binding=Binding.WEAK if weak else Binding.GLOBAL)
        for id in target_ids:
            if targets.library[id] == library:
                flags = targets.values("bind_flags")[id] & ~c.BIND_SYMBOL_FLAGS_WEAK_IMPORT
                targets.put(id, bind_flags=flags | c.BIND_SYMBOL_FLAGS_WEAK_IMPORT * weak)


def rename_target(file: "MachOFile", id: int, name: str) -> None:
    targets = file.dynamic_symbol_table
    old, imports = targets.name[id], file.import_table
    if targets.library[id] is None and (exports := file.export_table.find(old)):
        rename_export(file, exports[0], name)
    else:
        libraries = [targets.library[id], *(imports.library[row] for row in imports.find(old))]
        rename_import(file, old, next(filter(None, libraries), None), name)


def renumber_libraries(file: "MachOFile", changed: Mapping[int, int]) -> None:
    """Give the users of libraries new ordinals. 0 is for a library that is being removed."""
    imports, targets, exports = file.import_table, file.dynamic_symbol_table, file.export_table
    users: list[tuple[Any, str, int]] = [
        (table, "library_ordinal", id) for table in (imports, targets) for id in table.ids
    ]
    users += [(exports, "value", id) for id in exports.ids if exports.forward[id] is not None]
    moves = [(table, column, id, table.values(column)[id]) for table, column, id in users]
    moves = [move for move in moves if move[-1] in changed]
    for table, _, id, ordinal in moves:
        if not changed[ordinal]:
            library = file.libraries_by_ordinal[ordinal]
            raise InUseError(f"cannot remove library {library!r}: {table.name[id]!r} comes from it")
    if not moves:
        return
    check_binds(file)
    for table, column, id, ordinal in moves:
        table.put(id, **{column: changed[ordinal]})
    symbols = file.symbol_table
    for id in symbols.where("section", UNDEFINED) if file.is_two_level else ():
        n_desc = symbols.values("n_desc")[id]
        if ordinal := changed.get(n_desc >> c.DESC_HIGH_SHIFT, 0):
            symbols.put(id, n_desc=n_desc & _DESC_LOW_BYTE | ordinal << c.DESC_HIGH_SHIFT)


# Exports


def _definitions(file: "MachOFile", name: str) -> list[int]:
    symbols = file.symbol_table
    found = (id for id in symbols.find(name) if symbols.binding[id] != Binding.LOCAL)
    return [id for id in found if symbols.section[id] != UNDEFINED]


def _own_targets(file: "MachOFile", name: str) -> list[int]:
    """The binds through which the image uses its own export."""
    targets = file.dynamic_symbol_table
    ordinals = targets.values("library_ordinal")
    return [id for id in targets.find(name) if ordinals[id] in _MAY_FIND_ITSELF]


def rename_export(file: "MachOFile", id: int, name: str) -> None:
    exports = file.export_table
    _check_name(name)
    if exports.find(name):
        raise InvalidValueError(f"{name!r} is exported already")
    check_binds(file)
    old = exports.name[id]
    for symbol in _definitions(file, old):
        file.symbol_table.put(symbol, name=name)
    for target in _own_targets(file, old):
        file.dynamic_symbol_table.put(target, name=name)
    extra = exports.values("extra")[id]
    exports.put(id, name=name, extra=old if extra == "" else extra)


def hide_exports(file: "MachOFile", ids: Sequence[int]) -> None:
    """The image's own binds to them become plain pointers, since dyld could no longer find them."""
    exports, symbols = file.export_table, file.symbol_table
    check_binds(file)
    targets = {target: id for id in ids for target in _own_targets(file, exports.name[id])}
    unbound = [
        (row, _unbinding(file, row, export))
        for target, export in targets.items()
        for row in file.fixup_table.where("symbol", target)
    ]
    defined = [symbol for id in ids for symbol in _definitions(file, exports.name[id])]
    if defined:
        symbols.prepare_columns()  # Damage must show before anything has changed.
    for symbol in defined:
        if symbols.alias[symbol] is None:
            symbols.check_plain(symbol)
    for row, patch in unbound:
        _unbind(file, row, patch)
    if targets:
        file.dynamic_symbol_table.drop(targets)
    for symbol in defined:
        if symbols.alias[symbol] is None:
            symbols.restate(symbol, binding=Binding.LOCAL, visibility=Visibility.HIDDEN)
        else:
            symbols.drop([symbol])
    exports.drop(ids)


def _unbinding(file: "MachOFile", row: int, export: int) -> tuple[bytes, int] | None:
    """A chain's new link and its target, or None for a weak bind, which has a rebase as well."""
    table, exports = file.fixup_table, file.export_table
    origin, number = table.type_id[row] & ~fixups.NUMBER, table.number[row]
    is_plain = not exports.values("export_flags")[export] & ~c.EXPORT_SYMBOL_FLAGS_WEAK_DEFINITION
    if origin == fixups.WEAK_BIND:
        return None
    if origin == fixups.CHAINED_BIND and (is_plain or _is_thread_local(exports, export)):
        format, target = POINTER_FORMATS[number], exports.address[export] + table.addend[row]
        stored = file.read_span(_file_offset(file, table.address[row]), format.size, "fixup")
        word = as_rebase(int.from_bytes(stored, "little"), format, target, file.base_address)
        if word is not None:
            return word.to_bytes(format.size, "little"), target
    raise InUseError(
        f"cannot hide {exports.name[export]!r}: the bind at {table.address[row]:#x} looks it up"
    )


def _is_thread_local(exports: Any, id: int) -> bool:
    kind = exports.values("export_flags")[id] & c.EXPORT_SYMBOL_FLAGS_KIND_MASK
    return bool(kind == c.EXPORT_SYMBOL_FLAGS_KIND_THREAD_LOCAL)


def _file_offset(file: "MachOFile", address: int) -> int:
    return next(file_spans(file.segment_table, address, 1))[0] or 0


def _unbind(file: "MachOFile", row: int, patch: tuple[bytes, int] | None) -> None:
    table = file.fixup_table
    if patch is None:
        table.drop([row])
        return
    file.patch(_file_offset(file, table.address[row]), patch[0])
    type_id, howto = fixups.CHAINED_REBASE + table.number[row], file.arch.howto_index["relative"]
    table.put(row, type_id=type_id, howto=howto, symbol=NO_ID, addend=patch[1])


def add_export(file: "MachOFile", name: str, address: int | None, forward: str | None) -> int:
    exports = file.export_table
    _check_name(name)
    if exports.find(name):
        raise InvalidValueError(f"{name!r} is exported already")
    check_binds(file)
    if address is None:
        ordinal, other = _split_forward(file, forward or "")
        extra = "" if other == name else other
        flags = c.EXPORT_SYMBOL_FLAGS_REEXPORT
        return exports.append(
            name=name, export_flags=flags, value=ordinal, extra=extra, forward=forward
        )
    if file.segment_table.holding(address) is None or address < file.base_address:
        raise InvalidValueError(f"nothing is mapped at {address:#x}")
    is_thread_local = _define(file, name, address)
    flags, value = (
        c.EXPORT_SYMBOL_FLAGS_KIND_THREAD_LOCAL * is_thread_local,
        address - file.base_address,
    )
    return exports.append(name=name, export_flags=flags, value=value, address=address, forward=None)


def _split_forward(file: "MachOFile", forward: str) -> tuple[int, str]:
    if not file.trie_table:
        raise file.refusal("re-export a symbol without an export trie")
    libraries = file.libraries_by_ordinal
    for ordinal in sorted(libraries, key=lambda ordinal: -len(libraries[ordinal])):
        library, dot, name = forward.partition(libraries[ordinal] + ".")
        if dot and name and not library:
            return ordinal, name
    raise InvalidValueError(f'{forward!r} is not "install-name.symbol" for any of {file.libraries}')


def _define(file: "MachOFile", name: str, address: int) -> bool:
    """Give an export its external symbol. Returns whether it is a thread-local variable."""
    symbols, sections = file.symbol_table, file.section_table
    section = next(
        (id for id in sections.ids if 0 <= address - sections.address[id] < sections.size[id]), None
    )
    if section is None:
        if not file.trie_table:
            raise InvalidValueError(f"no section holds {address:#x}")
        return False
    same = [id for id in symbols.find(name) if symbols.section[id] == section]
    same = [
        id for id in same if symbols.address[id] == address and symbols.kind[id] != SymbolKind.DEBUG
    ]
    if same:
        symbols.restate(same[0], binding=Binding.GLOBAL, visibility=Visibility.DEFAULT)
    else:
        new = NewSymbol(name, section, address - sections.address[section])
        symbols.append_rows([symbols.new_cells(new)])
    return bool(sections.section_type[section] == c.S_THREAD_LOCAL_VARIABLES)
