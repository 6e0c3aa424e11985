"""Compare what bfdpy reads from a Mach-O file with what LIEF does."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator

import lief

lief.logging.disable()

_N_STAB, _N_TYPE, _N_EXT, _N_SECT, _N_INDR = 0xE0, 0x0E, 0x01, 0x0E, 0x0A
_MH_TWOLEVEL = 0x80
_REEXPORT, _KIND, _ABSOLUTE, _WEAK_DEFINITION = 0x08, 0x03, 0x02, 0x04
_WEAK = 0xC0
# By CPU: the types whose record only completes its neighbour, and the one that leads a difference.
_HALVES = {"x86_64": {5}, "aarch64": {1, 10}}
_SUBTRACTOR = {"x86_64": 5, "aarch64": 1}
_PAIR = 1
_ZDEBUG_HEADER_SIZE = 12


def differences(binary, data: bytes) -> list[str]:
    slices = lief.MachO.parse(data)
    if slices is None:
        return ["LIEF cannot parse it"]
    theirs = slices.at(0)
    # LIEF appends made-up symbols for the names that only the trie or the binds have.
    symbols = [one for one in theirs.symbols if one.origin == lief.MachO.Symbol.ORIGIN.SYMTAB]
    pairs = {
        "sections": (_our_sections(binary), _their_sections(theirs)),
        "symbols": (_our_symbols(binary), map(_their_symbol, symbols)),
        "relocations": (_our_relocations(binary), _their_relocations(theirs, binary.arch.name)),
    }
    if binary.kind != "object":
        pairs |= {
            "segments": (_our_segments(binary), _their_segments(theirs)),
            "libraries": (binary.libraries, _their_libraries(theirs)),
            "rpaths": (binary.rpaths, (_text(one.path) for one in theirs.rpaths)),
            "imports": (_our_imports(binary), _their_imports(theirs, symbols)),
            "exports": (_our_exports(binary), _their_exports(theirs, symbols)),
        }
        # LIEF does not read the relocations and pointer sections of images without dyld's tables.
        if theirs.has_dyld_info or theirs.has_dyld_chained_fixups:
            pairs["rebases"] = (_our_rebases(binary), _their_rebases(theirs))
            pairs["binds"] = (_our_binds(binary), _their_binds(theirs))
    return [line for what, pair in pairs.items() for line in _compare(what, *pair)]


def _compare(what: str, ours: Iterable, theirs: Iterable) -> Iterator[str]:
    ours, theirs = list(ours), list(theirs)
    if what in ("sections", "segments", "symbols", "rpaths", "relocations"):
        ours, theirs = list(enumerate(ours)), list(enumerate(theirs))
    extra, missing = Counter(ours) - Counter(theirs), Counter(theirs) - Counter(ours)
    if extra or missing:
        yield (
            f"{what}: {len(extra)} that LIEF lacks, as {next(iter(extra), None)!r:.300};"
            f" {len(missing)} that only it has, as {next(iter(missing), None)!r:.300}"
        )


def _text(name: str | bytes) -> str:
    return name.decode("utf-8", "surrogateescape") if isinstance(name, bytes) else name


def _our_sections(binary):
    for one in binary.sections:
        yield one.name, one.address, one.size, one.alignment, one.file_offset, hash(one.data)


def _their_sections(theirs):
    for one in theirs.sections:
        # For a section that the file holds no bytes of, LIEF gives whatever lies at its offset.
        is_stored = one.offset and "ZEROFILL" not in one.type.name
        contents = bytes(one.content) if is_stored else b""
        if _text(one.name).startswith("__zdebug_") and contents.startswith(b"ZLIB"):
            contents = zlib.decompress(contents[_ZDEBUG_HEADER_SIZE:])
        yield (
            _text(one.name),
            one.virtual_address,
            one.size,
            1 << one.alignment,
            one.offset,
            hash(contents),
        )


def _our_segments(binary):
    return [(s.name, s.address, s.size, s.file_offset, s.file_size) for s in binary.segments]


def _their_segments(theirs):
    return [
        (_text(s.name), s.virtual_address, s.virtual_size, s.file_offset, s.file_size)
        for s in theirs.segments
    ]


def _their_libraries(theirs):
    is_own = lief.MachO.LoadCommand.TYPE.ID_DYLIB
    return [_text(one.name) for one in theirs.libraries if one.command != is_own]


def _our_symbols(binary):
    columns = binary.symbols.columns()
    names = ("name", "address", "size", "section", "binding", "kind")
    for name, address, size, section, binding, kind in zip(
        *(columns[name].tolist() for name in names), strict=True
    ):
        yield name, address + size, None if kind == "debug" else (section + 1, str(binding))


def _their_symbol(symbol):
    name, n_type = _text(symbol.name), symbol.raw_type
    if n_type & _N_STAB:
        return name, symbol.value, None
    is_undefined = not n_type & _N_TYPE and not symbol.value
    is_weak = symbol.description & _WEAK & (0x40 if is_undefined else 0x80)
    binding = ("weak" if is_weak else "global") if n_type & _N_EXT else "local"
    section = symbol.numberof_sections if n_type & _N_TYPE == _N_SECT else 0
    return name, 0 if n_type & _N_TYPE == _N_INDR else symbol.value, (section, binding)


def _our_relocations(binary):
    """LIEF gives no symbol for index 0, nor for a scattered record, which has only an address."""
    positions = binary.relocations.columns()["symbol"].tolist()
    anchors = binary.native.relocation_table.values("anchor")
    for one, position, anchor in zip(binary.relocations, positions, anchors, strict=True):
        is_named = position > 0 and anchor < 0
        yield one.section.name, one.offset, one.number, one.symbol.name if is_named else None


def _their_relocations(theirs, cpu):
    for section in theirs.sections:
        leading = None
        for one in section.relocations:
            if one.origin != lief.MachO.Relocation.ORIGIN.RELOC_TABLE:
                continue
            number = getattr(one.type, "value", one.type)
            if number in _HALVES.get(cpu, {_PAIR}):
                leading = number if number == _SUBTRACTOR.get(cpu) else None
                continue
            # LIEF adds a file offset to r_address: that of the target, if it is a section.
            offset, name = one.address - one.section.offset, one.symbol and _text(one.symbol.name)
            yield _text(section.name), offset, leading or number, name
            leading = None


def _our_imports(binary):
    return [(one.name, one.library, one.weak) for one in binary.imports]


def _their_imports(theirs, symbols):
    """LIEF's own list counts N_GSYM stabs as imports, so this goes by its symbols."""
    is_two_level = theirs.header.flags & _MH_TWOLEVEL
    libraries = dict(enumerate(_their_libraries(theirs), 1))
    bound = {
        one.symbol.name: one.library_ordinal for one in theirs.bindings if one.library_ordinal > 0
    }

    def library(symbol):
        return libraries.get((is_two_level and symbol.description >> 8) or bound.get(symbol.name))

    undefined = [
        (_text(one.name), library(one), bool(one.description & 0x40))
        for one in symbols
        if one.raw_type & (_N_STAB | _N_EXT) == _N_EXT and one.raw_type & _N_TYPE in (0, 0xC)
    ]
    return undefined or {
        (_text(one.symbol.name), libraries.get(one.library_ordinal), one.weak_import)
        for one in theirs.bindings
        if one.library_ordinal not in (0, -3)
    }


def _our_exports(binary):
    return [(one.name, one.address, one.weak) for one in binary.exports]


def _their_exports(theirs, symbols):
    trie = theirs.dyld_exports_trie or theirs.dyld_info
    if trie is None:
        visible = (one for one in symbols if one.raw_type in (_N_SECT | _N_EXT, 0x2 | _N_EXT))
        return [(_text(one.name), one.value, bool(one.description & 0x80)) for one in visible]
    rows = []
    for one in trie.exports:
        address = one.address + (theirs.imagebase if one.flags & _KIND != _ABSOLUTE else 0)
        address = None if one.flags & _REEXPORT else address
        rows.append((_text(one.symbol.name), address, bool(one.flags & _WEAK_DEFINITION)))
    return rows


def _our_rebases(binary):
    columns = binary.fixups.columns()
    rows = columns["symbol"] < 0
    if binary.native.table_span("chained_fixups")[1]:
        targets = columns["addend"][rows].astype("u8").tolist()
        return zip(columns["address"][rows].tolist(), targets, strict=True)
    return columns["address"][rows].tolist()


def _their_rebases(theirs):
    if theirs.has_dyld_chained_fixups:
        return [(one.address, one.target) for one in theirs.relocations]
    return [one.address for one in theirs.relocations]


def _our_binds(binary):
    bound = (one for one in binary.fixups if one.symbol)
    return [(one.address, one.symbol.name, one.symbol.library, one.addend) for one in bound]


def _their_binds(theirs):
    libraries = dict(enumerate(_their_libraries(theirs), 1))
    return [
        (one.address, _text(one.symbol.name), libraries.get(one.library_ordinal), _addend(one))
        for one in theirs.bindings
    ]


def _addend(binding):
    return getattr(binding, "sign_extended_addend", 0) or binding.addend
