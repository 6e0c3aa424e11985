"""Make every edit that applies to a PE image, and have independent tools look for harm."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import lief

import bfdpy
from benchmarks.oracles.pe import differences, readobj

Seen = Callable[[lief.PE.Binary], object]
"""Tells from LIEF's view of the saved file whether an edit took effect."""

_TABLES = (
    *("--sections", "--coff-imports", "--coff-exports", "--coff-resources"),
    *("--coff-debug-directory", "--coff-load-config", "--coff-tls-directory"),
)
_MANIFEST = '<assembly xmlns="urn:schemas-microsoft-com:asm.v1" manifestVersion="1.0"/>'
_NEW_BASE = 0x2345_0000
_EXPORT_HEADER_SIZE = 40
_REWRITTEN = (".rsrc", ".reloc", ".symtab", ".bfdpy", ".bfdiat", ".bfdlib", ".hole")


def long_name(word: str) -> str:
    return word.ljust(200, "x")


def _libraries(saved) -> list[str]:
    return [library.name for library in (*saved.imports, *saved.delay_imports)]


def _imported(saved) -> list[str]:
    return [entry.name for each in (*saved.imports, *saved.delay_imports) for entry in each.entries]


def _exported(saved) -> list[str]:
    return [entry.name for entry in saved.get_export().entries]


def _sections(saved) -> dict:
    return {s.coff_string.string if s.coff_string else s.name: s for s in saved.sections}


def _code(binary):
    return next((section for section in binary.sections if section.kind == "code"), None)


def _sole_exports(binary) -> list:
    """LIEF shows only one name for an ordinal."""
    uses = Counter(export.ordinal for export in binary.exports)
    return [export for export in binary.exports if export.name and uses[export.ordinal] == 1]


# Each edit gives None if it does not apply.


def add_library(binary) -> Seen:
    binary.libraries.append(long_name("added"))
    return lambda saved: len(saved.get_import(long_name("added")).entries)


def remove_library(binary) -> Seen:
    binary.libraries.append(long_name("removed"))
    binary.libraries.remove(long_name("removed").upper())
    return lambda saved: long_name("removed") not in _libraries(saved)


def replace_libraries(binary) -> Seen | None:
    names = {name.lower(): long_name(f"replaced{n}") for n, name in enumerate(binary.libraries)}
    names = {old: new for old, new in names.items() if len(old) < 200}
    for old, new in names.items():
        binary.libraries.replace(old.upper(), new)
    return (lambda saved: {*names.values()} <= {*_libraries(saved)}) if names else None


def set_soname(binary) -> Seen:
    binary.soname = long_name("soname")
    return lambda saved: saved.get_export().name == long_name("soname")


def add_sections(binary) -> Seen:
    binary.sections.add(long_name(".loaded"), b"loaded" * 999, kind="rodata")
    binary.sections.add(long_name(".unloaded"), b"unloaded", kind="other")
    return lambda saved: (
        bytes(_sections(saved)[long_name(".loaded")].content).startswith(b"loaded" * 999)
        and long_name(".unloaded") in _sections(saved)
    )


def replace_and_remove_sections(binary) -> Seen:
    first = binary.sections.add(".first", b"first")
    binary.sections.add(".second", b"second").data = b"longer" * 999
    binary.sections.remove(first)
    return lambda saved: (
        bytes(_sections(saved)[".second"].content).startswith(b"longer" * 999)
        and ".first" not in _sections(saved)
    )


def patch_bytes(binary) -> Seen:
    address = binary.sections.add(".patched", bytes(8)).address
    binary.write(address + 2, b"new")
    return lambda saved: bytes(_sections(saved)[".patched"].content).startswith(b"\0\0new\0")


def set_entry(binary) -> Seen | None:
    if _code(binary) is None:
        return None
    binary.entry = _code(binary).address + 4
    rva = binary.entry - binary.base_address
    return lambda saved: saved.optional_header.addressof_entrypoint == rva


def rename_export(binary) -> Seen | None:
    if not (exports := _sole_exports(binary)):
        return None
    old, exports[0].name = exports[0].name, long_name("renamed")
    return lambda saved: long_name("renamed") in _exported(saved) and old not in _exported(saved)


def hide_export(binary) -> Seen | None:
    if len(exports := _sole_exports(binary)) < 2:
        return None
    old = exports[-1].name
    binary.exports.remove(exports[-1])
    return lambda saved: old not in _exported(saved)


def add_export(binary) -> Seen | None:
    if _code(binary) is None:
        return None
    binary.exports.add(long_name("exported"), _code(binary).address + 8)
    return lambda saved: long_name("exported") in _exported(saved)


def rename_imports(binary) -> Seen | None:
    if not binary.imports:
        return None
    # Where the views of an ARM64X image import different things from a library, bfdpy refuses.
    split = binary.native.import_directory.patches
    imports = [each for each in binary.imports if each.library not in {one.name for one in split}]
    imports[0].name, imports[-1].name = long_name("first"), long_name("last")
    return lambda saved: long_name("last") in _imported(saved)


def add_import(binary) -> Seen:
    binary.imports.add(long_name("imported"), long_name("provider"))
    return lambda saved: long_name("imported") in _imported(saved)


def set_resources(binary) -> Seen:
    resources = binary.native.resources
    version = resources.version or bfdpy.VersionInfo()
    version.strings["Comments"] = long_name("comment")
    resources.version = version
    resources.manifest = _MANIFEST
    resources.set(bfdpy.ResourceType.RCDATA, long_name("raw"), bytes(range(256)) * 40)

    def is_seen(saved) -> bool:
        manager = saved.resources_manager
        versions = manager.version  # LIEF crashes if a part outlives what it came from.
        strings = versions[0].string_file_info
        comment = strings.children[0].get("Comments")
        return manager.manifest == _MANIFEST and comment == long_name("comment")

    return is_seen


def set_flags(binary) -> Seen:
    binary.native.subsystem = bfdpy.Subsystem.WINDOWS_GUI
    flags = binary.native.dll_flags = binary.native.dll_flags ^ bfdpy.DllFlag.NO_BIND
    return lambda saved: (
        saved.optional_header.subsystem.value == 2
        and saved.optional_header.dll_characteristics == flags
    )


def strip_debug(binary) -> Seen:
    binary.strip(debug_only=True)
    return lambda saved: not any(re.match(r"\.z?debug", name) for name in _sections(saved))


def strip(binary) -> Seen:
    binary.strip()
    return lambda saved: not saved.header.numberof_symbols


def rebase(binary) -> Seen | None:
    if not binary.native.is_movable:
        return None
    binary.native.rebase(_NEW_BASE)
    return lambda saved: saved.optional_header.imagebase == _NEW_BASE


EDITS = (
    *(replace_libraries, add_library, remove_library, set_soname, set_entry),
    *(rename_export, hide_export, add_export, rename_imports, add_import),
    *(add_sections, replace_and_remove_sections, patch_bytes),
    *(set_resources, set_flags, strip_debug, strip, rebase),
)


def edit_faults(path: Path) -> list[str]:
    """Each edit alone, and then all of them, each made to the file that the one before saved."""
    data = Path(path).read_bytes()
    if bfdpy.open_binary(data).format != "pe":
        return []
    original, faults, chained = _View(data), [], data
    for edit in EDITS:
        faults += _try(edit, data, original)[1]
        chained, found = _try(edit, chained, original)
        faults += [f"after others, {fault}" for fault in found]
    return faults


def _try(edit, data: bytes, original: "_View") -> tuple[bytes, list[str]]:
    binary = bfdpy.open_binary(data)
    try:
        if (seen := edit(binary)) is None:
            return data, []
        saved = binary.to_bytes(discard_certificate=True)
    except bfdpy.Error as error:
        return data, [f"{edit.__name__}: refused: {error}"]
    view = _View(saved)
    faults = [] if seen(view.parsed) else ["LIEF does not see the edit"]
    if binary.edited:
        faults += [*_harm(original, view), *differences(bfdpy.open_binary(saved), saved)]
    return saved, [f"{edit.__name__}: {fault}" for fault in faults]


class _View:
    def __init__(self, data: bytes) -> None:
        self.parsed = parsed = lief.PE.parse(io.BytesIO(data))
        self.data = data
        self.complaints = set(re.findall(r"(?:warning|error): .*", readobj(data, *_TABLES)))
        self.is_well_laid_out, self.layout_fault = lief.PE.check_layout(parsed)
        self.base = parsed.optional_header.imagebase
        self.fixups = [
            (block.virtual_address + entry.position, entry.size // 8)
            for block in parsed.relocations
            for entry in block.entries
            if entry.data >> 12
        ]
        self.slots = {
            library.import_address_table_rva for library in parsed.imports if len(library.entries)
        }
        self.hybrid_slots = _hybrid_slots(data) if parsed.is_arm64x else set()
        self.debug = [bytes(entry.payload) for entry in parsed.debug]

    def memory(self, base: int) -> bytearray:
        """As loaded at `base`, less the tables that edits point elsewhere."""
        parsed = self.parsed
        memory = bytearray(parsed.optional_header.sizeof_image)
        for section in parsed.sections:
            data = bytes(section.content)[: section.virtual_size or None]
            memory[section.virtual_address : section.virtual_address + len(data)] = data
        for rva, size in self.fixups if base != self.base else ():
            value = int.from_bytes(memory[rva : rva + size], "little") + base - self.base
            memory[rva : rva + size] = (value % 256**size).to_bytes(size, "little")
        return memory

    def tables(self) -> Iterator[tuple[int, int]]:
        """Where an edit may put an RVA or a file offset."""
        parsed, kinds = self.parsed, lief.PE.DataDirectory.TYPES
        for kind in (kinds.DEBUG_DIR, kinds.DELAY_IMPORT_DESCRIPTOR):
            yield parsed.data_directory(kind).rva, parsed.data_directory(kind).size
        yield parsed.export_dir.rva, min(parsed.export_dir.size, _EXPORT_HEADER_SIZE)
        if parsed.has_configuration:  # On i386 the directory gives less than its real size.
            yield parsed.load_config_dir.rva, parsed.load_configuration.size
        if parsed.is_arm64x:
            yield parsed.import_dir.rva, parsed.import_dir.size
        step = 8 if parsed.optional_header.magic == lief.PE.PE_TYPE.PE32_PLUS else 4
        for library in parsed.imports:
            yield library.import_address_table_rva, step * len(library.entries)


def _hybrid_slots(data: bytes) -> set[tuple[int, int]]:
    parsed = lief.PE.parse(io.BytesIO(data), lief.PE.ParserConfig.all)
    view = parsed.nested_pe_binary
    return {(each.import_address_table_rva, len(each.entries)) for each in view.imports}


def _harm(before: _View, after: _View) -> Iterator[str]:
    yield from (f"llvm-readobj: {line}" for line in after.complaints - before.complaints)
    if before.is_well_laid_out and not after.is_well_laid_out:
        yield f"LIEF: {after.layout_fault}"
    parsed = after.parsed
    checks = {
        "the checksum is wrong": parsed.optional_header.checksum == parsed.compute_checksum(),
        "a certificate is left": not parsed.cert_dir.size,
        "the fixups changed": before.fixups == after.fixups,
        "import slots moved": before.slots <= after.slots,
        "debug data changed": before.debug == after.debug,
        "the overlay changed": (
            after.data.endswith(bfdpy.open_binary(before.data).native.overlay)
            if before.parsed.header.pointerto_symbol_table or before.parsed.cert_dir.size
            else bytes(before.parsed.overlay) == bytes(parsed.overlay) or not before.parsed.overlay
        ),
        "the sections leave a gap": _is_contiguous(parsed) or not _is_contiguous(before.parsed),
    }
    yield from (fault for fault, holds in checks.items() if not holds)
    yield from _moved(before, after)
    if not before.hybrid_slots <= after.hybrid_slots:
        yield "the imports of the ARM64EC view changed"


def _is_contiguous(parsed) -> bool:
    step, sections = parsed.optional_header.section_alignment, list(parsed.sections)
    sizes = [section.virtual_size or section.sizeof_raw_data for section in sections]
    ends = [
        s.virtual_address + -(-size // step) * step for s, size in zip(sections, sizes, strict=True)
    ]
    return ends == [*(s.virtual_address for s in sections[1:]), parsed.optional_header.sizeof_image]


def _moved(before: _View, after: _View) -> Iterator[str]:
    old, new = before.memory(before.base), after.memory(before.base)
    for rva, size in before.tables():
        old[rva : rva + size] = new[rva : rva + size] = bytes(size)
    for name, section in _sections(before.parsed).items():
        span = slice(section.virtual_address, section.virtual_address + section.virtual_size)
        is_kept = name not in _REWRITTEN and not re.match(r"\.z?debug", name)
        if is_kept and old[span] != new[span]:
            yield f"{name} changed"
