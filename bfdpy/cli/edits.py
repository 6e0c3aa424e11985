"""Each flag of `bfdpy edit`, and the call that it stands for."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import bfdpy
from bfdpy import Binary
from bfdpy.cli.saving import native


class Edit(NamedTuple):
    usage: str
    """The flag, and the names of its values. `edit.py` reads a value according to its name."""
    help: str
    apply: Callable[..., object]


def _assign(attribute: str) -> Callable[[Binary, Any], None]:
    return lambda binary, value: setattr(binary, attribute, value)


def _assign_native(attribute: str) -> Callable[[Binary, Any], None]:
    return lambda binary, value: setattr(native(binary, attribute), attribute, value)


def _call_native(method: str) -> Callable[..., object]:
    return lambda binary, *values: getattr(native(binary, method), method)(*values)


def _named(binary: Binary, collection: str, name: str) -> list[Any]:
    """Every item of that name, of which there must be one."""
    items = getattr(binary, collection)
    return items.all(name) or [items[name]]


def _assign_each(collection: str, attribute: str, *fixed: object) -> Callable[..., None]:
    def assign(binary: Binary, name: str, *given: object) -> None:
        for item in _named(binary, collection, name):
            setattr(item, attribute, *fixed, *given)

    return assign


def _remove_each(collection: str) -> Callable[[Binary, str], None]:
    return lambda binary, name: getattr(binary, collection).remove(
        *_named(binary, collection, name)
    )


def _localize(binary: Binary, name: str) -> None:
    """Other members of an archive may only refer to it, and a reference cannot be local."""
    definitions = [each for each in binary.symbols.all(name) if each.is_defined]
    if not definitions:
        raise bfdpy.NotFoundError(f"no symbol named {name!r} is defined")
    for symbol in definitions:
        symbol.binding = bfdpy.Binding.LOCAL


def _symbol(binary: Binary, name: str) -> bfdpy.Symbol | None:
    candidates = (binary.symbols.get(name), binary.dynamic_symbols.get(name))
    return next((each for each in candidates if each and each.is_defined), None)


def _address(binary: Binary, place: str) -> int:
    try:
        return int(place, 0)
    except ValueError:
        found = _symbol(binary, place) or binary.exports.get(place)
    if found is None or found.address is None:
        raise bfdpy.NotFoundError(f"{place!r} is neither an address nor a defined symbol")
    if getattr(found, "kind", None) == bfdpy.SymbolKind.TLS:
        raise bfdpy.InvalidValueError(f"{place!r} is thread-local, and so has no address")
    return found.address


def _write(binary: Binary, place: str, data: bytes) -> None:
    address = _address(binary, place)
    if binary.arch.name == "arm" and _names_a_function(binary, place, address):
        address &= ~1  # That bit only selects Thumb mode.
    binary.write(address, data)


def _names_a_function(binary: Binary, place: str, address: int) -> bool:
    if symbol := _symbol(binary, place):
        return symbol.kind == bfdpy.SymbolKind.FUNCTION
    code = (each for each in binary.sections if each.kind == bfdpy.SectionKind.CODE)
    return place in binary.exports and any(0 <= address - x.address < x.size for x in code)


def _number_like(current: Any, name: str) -> int:
    """A number, or the name of a member of the enumeration that `current` belongs to."""
    members = {
        key.lower(): value for key, value in getattr(type(current), "__members__", {}).items()
    }
    try:
        return int(members[name.lower()]) if name.lower() in members else int(name, 0)
    except ValueError:
        raise bfdpy.InvalidValueError(f"{name!r} is none of {', '.join(members)}") from None


def _set_subsystem(binary: Binary, name: str) -> None:
    file = native(binary, "subsystem")
    file.subsystem = _number_like(file.subsystem, name)


def _set_dll_flag(binary: Binary, name: str, is_on: bool) -> None:
    file = native(binary, "dll_flags")
    bit = _number_like(file.dll_flags, name)
    file.dll_flags = int(file.dll_flags) & ~bit | bit * is_on


def _set_resource(attribute: str) -> Callable[[Binary, str], None]:
    def assign(binary: Binary, path: str) -> None:
        setattr(native(binary, "resources").resources, attribute, Path(path).read_bytes())

    return assign


def _replace_section(binary: Binary, name: str, path: str) -> None:
    binary.sections[name].data = Path(path).read_bytes()


# fmt: off
EDITS = {
    "libraries": [
        Edit("--add-library NAME", "need a library", lambda b, name: b.libraries.append(name)),
        Edit("--remove-library NAME", "stop needing it", lambda b, name: b.libraries.remove(name)),
        Edit("--replace-library OLD NEW", "need NEW wherever OLD was needed",
             lambda b, old, new: b.libraries.replace(old, new)),
        Edit("--set-soname NAME", "the soname, install name or DLL name", _assign("soname")),
        Edit("--set-interpreter PATH", "the program's loader", _assign("interpreter")),
        Edit("--add-rpath PATH", "search there last", lambda b, path: b.rpaths.append(path)),
        Edit("--remove-rpath PATH", "stop searching there", lambda b, path: b.rpaths.remove(path)),
        Edit("--replace-rpath OLD NEW", "search NEW instead",
             lambda b, old, new: b.rpaths.replace(old, new)),
        Edit("--clear-rpaths", "remove them all", lambda b: b.rpaths.clear()),
        Edit("--inherit-rpaths YES|NO", "whether they also serve the libraries' own libraries",
             lambda b, value: setattr(b.rpaths, "inherited", value)),
    ],
    "contents (a PLACE is an address or a symbol)": [
        Edit("--add-section NAME KIND FILE", "KIND is rodata, data, code, other (not loaded), ...",
             lambda b, name, kind, path: b.sections.add(name, Path(path).read_bytes(), kind)),
        Edit("--replace-section NAME FILE", "give it these contents", _replace_section),
        Edit("--rename-section OLD NEW", "rename it", _assign_each("sections", "name")),
        Edit("--remove-section NAME", "remove it", _remove_each("sections")),
        Edit("--write PLACE HEX", "overwrite bytes", _write),
        Edit("--set-entry PLACE", "start there",
             lambda b, place: setattr(b, "entry", _address(b, place))),
        Edit("--strip", "as bfdpy strip", lambda b: b.strip()),
        Edit("--strip-debug", "as bfdpy strip --debug-only", lambda b: b.strip(debug_only=True)),
    ],
    "symbols": [
        Edit("--add-symbol NAME SECTION NUMBER", "define one at that offset",
             lambda b, name, section, offset: b.symbols.add(name, section, offset)),
        Edit("--rename-symbol OLD NEW", "with its references", _assign_each("symbols", "name")),
        Edit("--remove-symbol NAME", "if nothing refers to it", _remove_each("symbols")),
        Edit("--localize-symbol NAME", "hide it from other objects", _localize),
        Edit("--globalize-symbol NAME", "show it", _assign_each("symbols", "binding", "global")),
        Edit("--weaken-symbol NAME", "make it weak", _assign_each("symbols", "binding", "weak")),
        Edit("--hide-symbol NAME", "keep it out of the exports of what it is linked into",
             _assign_each("symbols", "visibility", "hidden")),
    ],
    "imports and exports": [
        Edit("--add-export NAME PLACE", "export an address",
             lambda b, name, place: b.exports.add(name, _address(b, place))),
        Edit("--rename-export OLD NEW", "rename it", _assign_each("exports", "name")),
        Edit("--hide-export NAME", "stop exporting it", _remove_each("exports")),
        Edit("--add-import NAME LIBRARY", "import it",
             lambda b, name, library: b.imports.add(name, library)),
        Edit("--rename-import OLD NEW", "bind to NEW instead", _assign_each("imports", "name")),
        Edit("--clear-version NAME", "take any version of an import",
             _assign_each("imports", "version", None)),
    ],
    "where the format has them": [
        Edit("--executable-stack YES|NO", "ELF", _assign_native("executable_stack")),
        Edit("--replace-version OLD NEW", "ELF: as GLIBC_2.34 GLIBC_2.17",
             lambda b, old, new: native(b, "versions").versions.replace(old, new)),
        Edit("--set-minimum-os VERSION", "Mach-O: as 11.0", _assign_native("minimum_os")),
        Edit("--link-library NAME HOW", "Mach-O: load, weak, reexport or upward",
             _call_native("link_library")),
        Edit("--set-subsystem NAME", "PE: as windows_gui", _set_subsystem),
        Edit("--set-dll-flag NAME YES|NO", "PE: as nx_compat", _set_dll_flag),
        Edit("--rebase NUMBER", "PE: link it for another address", _call_native("rebase")),
        Edit("--set-manifest FILE", "PE: from an XML file", _set_resource("manifest")),
        Edit("--set-icon FILE", "PE: from an .ico file", _set_resource("icon")),
        Edit("--update-checksum", "PE: any other edit does too", _call_native("update_checksum")),
    ],
}
# fmt: on
