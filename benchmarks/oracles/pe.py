"""Compare what bfdpy reads from PE and COFF with LIEF, and with llvm-readobj where LIEF cannot."""

import io
import re
import warnings
import zlib
from collections.abc import Iterator

import lief

from benchmarks.oracles.common import as_text, in_order, llvm_readobj, number

lief.logging.disable()

_BINDINGS = {2: "global", 105: "weak"}
_UNINITIALIZED = 0x80
_LIEF_NUMBER = 0xFFFF  # LIEF keeps the CPU in the bits above a relocation's number.
_ABSOLUTE = 0
_ZDEBUG_HEADER_SIZE = 12


def differences(binary, data: bytes) -> list[str]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is not a valid ", RuntimeWarning)
        if binary.kind == "import":
            return list(_short_import_differences(binary, data))
        theirs = (lief.PE if binary.format == "pe" else lief.COFF).parse(io.BytesIO(data))
        if theirs is None:
            return ["LIEF cannot parse it"]
        is_image = binary.format == "pe"
        pairs = _image_pairs(binary, theirs) if is_image else _object_pairs(binary, theirs, data)
        pairs["symbols"] = _our_symbols(binary), _their_symbols(theirs, data)
        return [line for what, pair in pairs.items() for line in in_order(what, *pair)]


def readobj(data: bytes, *options: str) -> str:
    result = llvm_readobj(data, *options)
    return as_text(result.stdout + result.stderr)


def _short_import_differences(binary, data: bytes) -> Iterator[str]:
    """LIEF does not read these."""
    report = readobj(data)
    symbols = re.findall(r"^Symbol: (.*)", report, re.M)
    yield from in_order("symbols", binary.symbols.names(), symbols)
    names = re.findall(r"^Export name: (.*)", report, re.M) or [None]
    yield from in_order("imports", binary.imports.names(), names)


def _section_name(section) -> str:
    return as_text(section.coff_string.string if section.coff_string else section.name)


def _our_symbols(binary) -> Iterator[tuple]:
    numbers = {section: number for number, section in enumerate(binary.sections, 1)}
    for symbol in binary.symbols:
        # LIEF does not follow a weak external to its default.
        is_placed = symbol.section and symbol.native.SectionNumber
        place = (numbers[symbol.section], symbol.offset) if is_placed else None
        yield symbol.name, str(symbol.binding), place, symbol.is_common and symbol.size


def _their_symbols(theirs, data: bytes) -> Iterator[tuple]:
    count, names = len(theirs.sections), [as_text(symbol.name) for symbol in theirs.symbols]
    if not all(names):  # LIEF does not find a name that is the tail of another.
        names = re.findall(r"^    Name: (.*)", readobj(data, "--symbols"), re.M)
    for symbol, name in zip(theirs.symbols, names, strict=True):
        binding = _BINDINGS.get(number(symbol.storage_class), "local")
        place = (symbol.section_idx, symbol.value) if 0 < symbol.section_idx <= count else None
        is_common = binding == "global" and not symbol.section_idx
        yield name, binding, place, is_common and symbol.value


def _their_relocations(theirs, data: bytes) -> list[tuple]:
    """LIEF misreads a section with 65,535 or more, and lacks some symbols' names."""
    is_named = all(symbol.name for symbol in theirs.symbols)
    if not is_named or any(section.has_extended_relocations for section in theirs.sections):
        pattern = r"Offset: (\w+)\s+Type: .*\((\d+)\)\s+Symbol: (.*)"
        found = re.findall(pattern, readobj(data, "--relocations", "--expand-relocs"))
        return [(int(offset, 16), int(type), name) for offset, type, name in found]
    return [
        (each.address, number(each.type) & _LIEF_NUMBER, as_text(each.symbol.name))
        for section in theirs.sections
        for each in section.relocations
    ]


def _object_pairs(binary, theirs, data: bytes) -> dict:
    def contents(section) -> bytes:
        return b"" if section.characteristics & _UNINITIALIZED else bytes(section.content)

    return {
        "sections": (
            ((section.name, section.size, section.data) for section in binary.sections),
            (
                (_section_name(each), each.sizeof_raw_data, contents(each))
                for each in theirs.sections
            ),
        ),
        "relocations": (
            (
                (relocation.address, relocation.number, relocation.symbol.name)
                for relocation in binary.relocations
            ),
            _their_relocations(theirs, data),
        ),
    }


def _image_pairs(binary, theirs) -> dict:
    base, fixups = theirs.optional_header.imagebase, binary.fixups
    libraries = [*theirs.imports, *theirs.delay_imports]
    entry = theirs.optional_header.addressof_entrypoint
    return {
        "entry": ([binary.entry], [base + entry if entry else None]),
        "sections": (
            ((each.name, each.address, each.size, _trimmed(each.data)) for each in binary.sections),
            (_their_section(section, base) for section in theirs.sections),
        ),
        "fixups": (
            ((fixup.address, fixup.number) for fixup in fixups),
            (
                (base + block.virtual_address + entry.position, entry.data >> 12)
                for block in theirs.relocations
                for entry in block.entries
                if entry.data >> 12 != _ABSOLUTE
            ),
        ),
        "libraries": (binary.libraries, (as_text(library.name) for library in libraries)),
        "imports": (
            ((each.library, each.name, each.ordinal, each.address) for each in binary.imports),
            _their_imports(theirs, base, binary.arch.bits // 8),
        ),
        "exports": (_our_exports(binary), _their_exports(theirs, base)),
    }


def _trimmed(data: bytes) -> int:
    """LIEF does not extend contents with zeros."""
    return hash(data.rstrip(b"\0"))


def _their_section(section, base: int) -> tuple:
    size = section.virtual_size or section.sizeof_raw_data
    name, contents = _section_name(section), bytes(section.content)[:size]
    if name.startswith(".zdebug_") and contents.startswith(b"ZLIB"):
        contents = zlib.decompress(contents[_ZDEBUG_HEADER_SIZE:])
    return name, base + section.virtual_address, size, _trimmed(contents)


def _their_imports(theirs, base: int, step: int) -> Iterator[tuple]:
    tables = [(library, library.import_address_table_rva) for library in theirs.imports]
    for library, slots in tables + [(library, library.iat) for library in theirs.delay_imports]:
        for index, entry in enumerate(library.entries):
            what = (None, entry.ordinal) if entry.is_ordinal else (as_text(entry.name), None)
            yield as_text(library.name), *what, base + slots + index * step


def _our_exports(binary) -> Iterator[tuple]:
    """LIEF lists an ordinal once, under the last of its names."""
    by_ordinal = {export.ordinal: export for export in binary.exports}
    for export in by_ordinal.values():
        yield export.ordinal, export.name, export.forward or export.address


def _their_exports(theirs, base: int) -> Iterator[tuple]:
    for entry in theirs.get_export().entries if theirs.has_exports else ():
        target = base + entry.address
        if entry.is_forwarded:
            forward = entry.forward_information
            target = f"{as_text(forward.library)}.{as_text(forward.function)}"
        name, directory = as_text(entry.name) or None, theirs.export_dir
        if not entry.is_forwarded and 0 <= entry.function_rva - directory.rva < directory.size:
            name, target = None, name  # LIEF takes the text of a nameless forward for its name.
        yield entry.ordinal, name, target
