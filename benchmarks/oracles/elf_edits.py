"""Make every edit that applies to an ELF image, and have independent tools look for harm."""

import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import lief

import bfdpy
from benchmarks.oracles.common import llvm_readobj
from benchmarks.oracles.elf import differences

Seen = Callable[[lief.ELF.Binary], object]
"""Tells from LIEF's view of the saved file whether an edit took effect."""

_TAG = lief.ELF.DynamicEntry.TAG
_TOLERATED = (
    # Only a visibility stops glibc from looking up a lazily bound symbol that has been hidden.
    "symbol in dynamic symbol table with non-default visibility",
    # It overlooks zero-filled sections, and says the same of any linker's segment of only bss.
    "loadable segment # is writable but contains no writable sections",
    # It has a list of the notes that it knows.
    "unknown object file note type # with owner name 'bfdpy'",
)


def long_name(word: str) -> str:
    return word.ljust(200, "x")


def _strings(binary: lief.ELF.Binary, *tags) -> list[str]:
    entries = (entry for entry in binary.dynamic_entries if entry.tag in tags)
    return [name for e in entries for name in (e.paths if hasattr(e, "paths") else [e.name])]


# Each edit gives None if it does not apply.


def add_library(binary) -> Seen | None:
    if not binary.libraries:
        return None
    binary.libraries.append(long_name("added"))
    return lambda saved: long_name("added") in saved.libraries


def replace_library(binary) -> Seen | None:
    if not binary.libraries:
        return None
    old = binary.libraries[0]
    binary.libraries.replace(old, long_name("replaced"))
    return lambda saved: _lacks(saved, old) and long_name("replaced") in saved.libraries


def remove_library(binary) -> Seen | None:
    if not (names := [name for name in binary.libraries if len(name) < 200]):
        return None
    binary.libraries.remove(names[-1])
    return lambda saved: _lacks(saved, names[-1])


def _lacks(saved: lief.ELF.Binary, library: str) -> bool:
    return library not in [*saved.libraries, *(n.name for n in saved.symbols_version_requirement)]


def set_soname(binary) -> Seen | None:
    if binary.kind != "library":
        return None
    binary.soname = long_name("soname")
    return lambda saved: _strings(saved, _TAG.SONAME) == [long_name("soname")]


def add_rpath(binary) -> Seen | None:
    if not binary.libraries:
        return None
    wanted = [*binary.rpaths, long_name("/rpath")]
    binary.rpaths.append(wanted[-1])
    return lambda saved: _strings(saved, _TAG.RPATH, _TAG.RUNPATH) == wanted


def set_interpreter(binary) -> Seen | None:
    if binary.interpreter is None:
        return None
    binary.interpreter = long_name("/interpreter")
    return lambda saved: saved.interpreter == long_name("/interpreter")


def set_flags(binary) -> Seen | None:
    if not binary.libraries:
        return None
    flags = binary.native.dynamic.get("DT_FLAGS_1", 0) | 1
    binary.native.dynamic["DT_FLAGS_1"] = flags
    return lambda saved: saved[_TAG.FLAGS_1].value == flags


def flip_stack(binary) -> Seen | None:
    wanted = binary.native.executable_stack = binary.native.executable_stack is False
    stack, execute = lief.ELF.Segment.TYPE.GNU_STACK, lief.ELF.Segment.FLAGS.X
    return lambda saved: saved[stack].has(execute) == wanted


def add_note(binary) -> Seen | None:
    data = b"n" * 200  # LIEF reverses each word of a big-endian note.
    binary.native.notes.add("bfdpy", 7, data)
    return lambda saved: data in [bytes(note.description) for note in saved.notes]


def add_sections(binary) -> Seen | None:
    kinds = ("code", "rodata", "data", "other")
    added = [binary.sections.add(long_name(f".{k}"), k.encode() * 99, k, 16) for k in kinds]

    def is_there(saved, section) -> bool:
        found = saved.get_section(section.name)
        if section.address:
            mapped = saved.get_content_from_virtual_address(section.address, section.size)
            if bytes(mapped) != section.data:
                return False
        return (found.virtual_address, bytes(found.content)) == (section.address, section.data)

    return lambda saved: all(is_there(saved, section) for section in added)


def rename_import(binary) -> Seen | None:
    if not binary.imports:
        return None
    binary.imports[0].name = long_name("import")
    return lambda saved: saved.get_dynamic_symbol(long_name("import")).shndx == 0


def clear_version(binary) -> Seen | None:
    if not (versions := [item.version for item in binary.imports if item.version]):
        return None
    binary.native.versions.replace(versions[-1], None)
    return lambda saved: all(
        version.name != versions[-1]
        for need in saved.symbols_version_requirement
        for version in need.get_auxiliary_symbols()
    )


def _functions(binary) -> list:
    """The exported functions that have their name to themselves."""
    symbols = binary.dynamic_symbols
    named = ((export, symbols.all(export.name)) for export in binary.exports)
    return [export for export, found in named if [s.kind for s in found] == ["function"]]


def rename_export(binary) -> Seen | None:
    if not (functions := _functions(binary)):
        return None
    functions[0].name, address = long_name("renamed"), functions[0].address
    return lambda saved: saved.get_dynamic_symbol(long_name("renamed")).value == address


def add_export(binary) -> Seen | None:
    if not (functions := _functions(binary)):
        return None
    address = binary.exports.add(long_name("new"), functions[0].address).address
    return lambda saved: saved.get_dynamic_symbol(long_name("new")).value == address


def hide_export(binary) -> Seen | None:
    if not (names := [export.name for export in _functions(binary) if len(export.name) < 200]):
        return None
    binary.exports.remove(names[-1])
    return lambda saved: not any(s.name == names[-1] and s.exported for s in saved.dynamic_symbols)


def set_entry(binary) -> Seen | None:
    if binary.entry is None:
        return None
    binary.entry = address = binary.entry + 4
    return lambda saved: saved.entrypoint == address


def strip_debug(binary) -> Seen | None:
    binary.strip(debug_only=True)
    return lambda saved: not saved.has_section(".debug_info")


def strip(binary) -> Seen | None:
    binary.strip()
    return lambda saved: not saved.has_section(".symtab")


# fmt: off
EDITS = (
    add_library, replace_library, remove_library, set_soname, add_rpath, set_interpreter,
    set_flags, flip_stack, add_note, add_sections, rename_import, clear_version, rename_export,
    add_export, hide_export, set_entry, strip_debug, strip,
)
# fmt: on


def complaints(path: Path) -> set[str]:
    """What eu-elflint and llvm-readobj object to, without the numbers that an edit may change."""
    lint = subprocess.run(["eu-elflint", "--gnu-ld", "-q", path], capture_output=True, check=False)
    tables = ("-h", "-l", "-S", "-d", "-n", "-V", "--dyn-syms", "--hash-table", "--gnu-hash-table")
    text = lint.stdout + lint.stderr + llvm_readobj(path.read_bytes(), *tables).stderr
    lines = text.decode(errors="replace").splitlines()
    plain = (re.sub(r"\[ *\d+\]|\(.*?\)|\b(0x[0-9a-f]+|\d+)\b", "#", line) for line in lines)
    return {line for line in plain if not any(words in line for words in _TOLERATED)}


def _loaded(binary: lief.ELF.Binary, ours) -> dict:
    """Code and data, by address, and the fixups. Only LIEF's numbers are used."""
    kept = [s for s in ours.sections if "alloc" in s.flags and s.kind not in ("metadata", "note")]
    found = {
        s.name: bytes(binary.get_content_from_virtual_address(s.address, s.file_size))
        for s in kept
        if s.file_size
    }
    found["fixups"] = sorted(
        (row.address, str(row.type), row.addend, row.symbol.value if row.has_symbol else 0)
        for row in (*binary.dynamic_relocations, *binary.pltgot_relocations)
    )
    return found


class Original:
    def __init__(self, path: Path) -> None:
        self.binary = bfdpy.open_binary(path)
        self.complaints = complaints(path)
        self.loaded = _loaded(lief.ELF.parse(path), self.binary)

    def harm(self, path: Path, checks: dict[str, Seen]) -> Iterator[str]:
        saved = lief.ELF.parse(path)
        yield from (f"LIEF does not see {name}" for name, seen in checks.items() if not seen(saved))
        yield from sorted(complaints(path) - self.complaints)
        loaded = _loaded(saved, self.binary)
        yield from (f"{name} changed" for name in loaded if loaded[name] != self.loaded[name])
        yield from differences(bfdpy.open_binary(path), path.read_bytes())


def edit_faults(path: Path) -> list[str]:
    """Each edit by itself, then all of them at once."""
    if bfdpy.open_binary(path).kind not in ("executable", "library"):
        return []
    original, faults = Original(path), []
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "saved")
        for edits in (*([edit] for edit in EDITS), EDITS):
            binary, label = bfdpy.open_binary(path), edits[0].__name__ if len(edits) == 1 else "all"
            try:
                checks = {edit.__name__: seen for edit in edits if (seen := edit(binary))}
                if binary.edited:
                    binary.save(saved)
                    faults += [f"{label}: {harm}" for harm in original.harm(saved, checks)]
            except bfdpy.Error as error:
                faults.append(f"{label}: refused: {error}")
    return faults
