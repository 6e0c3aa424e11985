"""Compare what bfdpy reads from an ELF file with LIEF, and with llvm-readobj where LIEF cannot."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator

import lief

from benchmarks.oracles.common import as_text, in_order, llvm_readobj, number

lief.logging.disable()

_SHF_COMPRESSED = 0x800
_SHN_UNDEF, _STB_LOCAL, _STB_WEAK = 0, 0, 2
_VISIBLE = (0, 3)  # STV_DEFAULT and STV_PROTECTED.
_KINDS = {1: "data", 2: "function", 3: "section", 4: "file", 5: "data", 6: "tls", 10: "ifunc"}
_BINDINGS = {_STB_LOCAL: "local", _STB_WEAK: "weak"}
_VISIBILITIES = ("default", "internal", "hidden", "protected")
_LIEF_NUMBER = (1 << 27) - 1  # LIEF keeps the CPU in the bits above a relocation's number.


def differences(binary, data: bytes) -> list[str]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is not a valid ", RuntimeWarning)
        return _differences(binary, data)


def _differences(binary, data: bytes) -> list[str]:
    theirs = lief.ELF.parse(data)
    if theirs is None:
        return ["LIEF cannot parse it"]
    dynamic = list(theirs.dynamic_symbols)[1:]
    if binary.native.opened.dynamic_span is None:
        dynamic = []  # In a debug file, LIEF takes other bytes for the tables that were left out.
    pairs = {
        "sections": (_our_sections(binary), _their_sections(theirs)),
        "segments": (_our_segments(binary), _their_segments(theirs)),
        "symbols": (_our_symbols(binary.symbols), _their_symbols(list(theirs.symtab_symbols)[1:])),
        "dynamic symbols": (_our_symbols(binary.dynamic_symbols), _their_symbols(dynamic)),
        "imports": (_our_linkage(binary.imports), _their_linkage(filter(_is_import, dynamic))),
        "exports": (_our_linkage(binary.exports), _their_linkage(filter(_is_export, dynamic))),
        "libraries": (binary.libraries, map(as_text, theirs.libraries)),
    }
    found = [line for what, pair in pairs.items() for line in in_order(what, *pair)]
    return found + _relocation_differences(binary, theirs, data)


def _our_sections(binary) -> Iterator[tuple]:
    for section in binary.sections:
        native = section.native
        # LIEF gives the size and alignment of the compressed bytes; bfdpy, those of the data.
        is_packed = native.sh_flags & _SHF_COMPRESSED or section.name.startswith(".zdebug")
        extent = (section.size, section.alignment)
        if is_packed:
            extent = (native.sh_size, max(native.sh_addralign, 1))
        yield section.name, section.address, section.file_offset, native.sh_flags, *extent


def _their_sections(binary) -> Iterator[tuple]:
    for section in list(binary.sections)[1:]:
        place = (section.virtual_address, section.offset)
        yield as_text(section.name), *place, section.flags, section.size, max(section.alignment, 1)


def _our_segments(binary) -> Iterator[tuple]:
    return ((s.address, s.size, s.file_offset, s.file_size) for s in binary.segments)


def _their_segments(binary) -> Iterator[tuple]:
    loads = (s for s in binary.segments if s.type == lief.ELF.Segment.TYPE.LOAD)
    return ((s.virtual_address, s.virtual_size, s.file_offset, s.physical_size) for s in loads)


def _our_symbols(symbols) -> Iterator[tuple]:
    is_object = symbols.binary.kind == "object"
    for s in symbols:
        value = s.alignment if s.is_common else s.offset if is_object else s.address
        details = (s.binding, s.kind, s.visibility, s.is_defined)
        yield s.name, value, s.size, s.native.st_shndx, *details


def _their_symbols(symbols) -> Iterator[tuple]:
    for s in symbols:
        binding = _BINDINGS.get(s.information >> 4, "global")
        kind = _KINDS.get(s.information & 0xF, "none")
        details = (binding, kind, _VISIBILITIES[number(s.visibility) & 3], s.shndx != _SHN_UNDEF)
        yield as_text(s.name), s.value, s.size, s.shndx, *details


# LIEF's own `imported` leaves out functions whose address a program takes, and its `exported`
# anything without a type or a value. So both are put together here from its raw fields.


def _is_import(symbol) -> bool:
    return symbol.shndx == _SHN_UNDEF and symbol.information >> 4 != _STB_LOCAL


def _is_export(symbol) -> bool:
    is_global = symbol.information >> 4 != _STB_LOCAL
    return symbol.shndx != _SHN_UNDEF and is_global and number(symbol.visibility) & 3 in _VISIBLE


def _our_linkage(items) -> Iterator[tuple]:
    return ((item.name, item.version, item.weak) for item in items)


def _their_linkage(symbols) -> Iterator[tuple]:
    for symbol in symbols:
        version = symbol.symbol_version
        is_named = version is not None and version.has_auxiliary_version and version.value > 1
        name = as_text(version.symbol_version_auxiliary.name) if is_named else None
        yield as_text(symbol.name), name, symbol.information >> 4 == _STB_WEAK


# Relocations and fixups: (place, number, symbol name, addend), in any order.


def _relocation_differences(binary, theirs, data: bytes) -> list[str]:
    """LIEF has no relocations for many CPUs, nor all forms, so llvm-readobj has the last word."""
    found = _compare_relocations(binary, _lief_relocations(theirs))
    return found and _compare_relocations(binary, _llvm_relocations(binary, data))


def _compare_relocations(binary, theirs: list[tuple]) -> list[str]:
    # An oracle shows no addend where it is kept in the relocated bytes.
    in_place = {row[:2] for row in theirs if row[3] is None}
    mask = (1 << binary.arch.bits) - 1
    ours, others = (
        Counter((*row[:3], None if row[:2] in in_place else row[3] & mask) for row in rows)
        for rows in (_our_relocations(binary), theirs)
    )
    return [
        f"relocations: {rows.total()} only in {owner}, such as {next(iter(rows))}"
        for owner, rows in (("bfdpy", ours - others), ("the oracle", others - ours))
        if rows
    ]


def _our_relocations(binary) -> Iterator[tuple]:
    for row in (*binary.relocations, *binary.fixups):
        place = row.offset if binary.kind == "object" else row.address
        symbol = row.symbol
        # The oracles differ in what they call a section's symbol.
        name = symbol.name if symbol and symbol.kind != "section" else ""
        yield place, row.number, name, row.addend


def _lief_relocations(binary) -> list[tuple]:
    rows = []
    for row in binary.relocations:
        symbol = row.symbol
        is_named = symbol is not None and _KINDS.get(symbol.information & 0xF) != "section"
        type = number(row.type) & _LIEF_NUMBER
        name = as_text(symbol.name) if is_named else ""
        rows.append((row.address, type, name, row.addend if row.is_rela else None))
    return rows


_LLVM_RELOCATION = re.compile(
    r"Offset: (\w+)\n.*Type: .*\((\d+)\)\n.*Symbol: (.*) \((\d+)\)\n(?: *Addend: (\w+))?"
)


def _llvm_relocations(binary, data: bytes) -> list[tuple]:
    option = "--relocations" if binary.sections else "--dyn-relocations"
    text = as_text(llvm_readobj(data, option, "--expand-relocs").stdout)
    unnamed = {"-", "", *binary.sections.names()}
    mask = 0xFF if binary.arch.name in ("mips64", "sparc64") else -1  # Only the first type.
    rows = []
    for offset, type, name, _, addend in _LLVM_RELOCATION.findall(text):
        if binary.kind != "object":
            name = name.partition("@")[0]  # It appends the version.
        name = "" if name in unnamed else name
        rows.append((int(offset, 16), int(type) & mask, name, int(addend, 16) if addend else None))
    return rows
