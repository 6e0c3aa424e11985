"""What dyld patches, from whichever of the three encodings the image has."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import opcodes
from bfdpy.backends.macho.chain_formats import (
    DYLD_CHAINED_PTR_ARM64E,
    POINTER_FORMATS,
    decode_pointers,
    walk,
)
from bfdpy.backends.macho.chains import Chains, decode_chains
from bfdpy.backends.macho.opcodes import Binds, TargetKey
from bfdpy.backends.macho.relocation_records import decode_records, is_pcrel, type_id
from bfdpy.codec.arrays import Array, words
from bfdpy.codec.leb128 import Cursor
from bfdpy.model.kinds import NO_ID
from bfdpy.model.relocation_table import FixupTable
from bfdpy.model.table import stored
from bfdpy.reloc.howto import NativeType

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

BIND_STREAMS = ("bind", "lazy_bind", "weak_bind")

# A type_id is one of these origins, plus the opcodes' type or the chain's pointer format.
REBASE, BIND, LAZY_BIND, WEAK_BIND, CHAINED_REBASE, CHAINED_BIND = range(0, 0x600, 0x100)
LOCAL_RELOCATION, EXTERNAL_RELOCATION, INDIRECT_POINTER, LAZY_POINTER = range(0x600, 0xA00, 0x100)
LOCAL_POINTER = INDIRECT_POINTER + 1
NUMBER = 0xFF


@cache
def _types(bits: int) -> dict[int, NativeType]:
    absolute = f"abs{bits}"
    types = {}
    for origin, prefix, kinds in (
        (REBASE, "REBASE", ("relative", "relative32", "unknown")),
        (BIND, "BIND", (absolute, "abs32", "pcrel32")),
        (LAZY_BIND, "LAZY_BIND", ("jump_slot", "abs32", "pcrel32")),
        (WEAK_BIND, "WEAK_BIND", (absolute, "abs32", "pcrel32")),
    ):
        names = ("POINTER", "TEXT_ABSOLUTE32", "TEXT_PCREL32")
        for number, (name, kind) in enumerate(zip(names, kinds, strict=True), c.TYPE_POINTER):
            types[origin + number] = NativeType(f"{prefix}_TYPE_{name}", kind)
    for number, format in POINTER_FORMATS.items():
        name = f"DYLD_CHAINED_PTR_{format.name}"
        types[CHAINED_REBASE + number] = NativeType(name, "relative")
        types[CHAINED_BIND + number] = NativeType(name, absolute)
    pointer = type_id(0, bits // 8)
    return types | {
        LOCAL_RELOCATION + pointer: NativeType("LOCAL_RELOCATION", "relative"),
        EXTERNAL_RELOCATION + pointer: NativeType("EXTERNAL_RELOCATION", absolute),
        EXTERNAL_RELOCATION + type_id(0, 4, True): NativeType("EXTERNAL_RELOCATION", "pcrel32"),
        EXTERNAL_RELOCATION + type_id(2, 4, True): NativeType("EXTERNAL_RELOCATION", "pcrel32"),
        INDIRECT_POINTER: NativeType("S_NON_LAZY_SYMBOL_POINTERS", absolute),
        LOCAL_POINTER: NativeType("INDIRECT_SYMBOL_LOCAL", "relative"),
        LAZY_POINTER: NativeType("S_LAZY_SYMBOL_POINTERS", "jump_slot"),
    }


class BindData(NamedTuple):
    """What the file as opened says about its binds. Targets are distinct."""

    targets: list[TargetKey]
    streams: dict[str, Binds]
    chains: Chains | None = None
    chain_targets: tuple[int, ...] = ()
    """The target of each import of `chains`."""
    symbol_targets: Array | None = None
    """In an image from before dyld's own tables, the target of each symbol, or -1."""


class Rows(NamedTuple):
    address: Array
    type_id: Array
    symbol: Array
    addend: Array


def cursor_for(file: "MachOFile", table: str) -> Cursor:
    return Cursor(file.source, *file.table_span(table), f"{table} opcodes")


def read_bind_data(file: "MachOFile") -> BindData:
    targets: dict[TargetKey, int] = {}
    offset, size = file.table_span("chained_fixups")
    if size:
        data = file.source.window(offset, size, "LC_DYLD_CHAINED_FIXUPS")
        chains = decode_chains(data, len(file.segment_commands))
        indexes = tuple(targets.setdefault(target, len(targets)) for target in chains.imports)
        return BindData(list(targets), {}, chains, indexes)
    if not file.is_classic:
        streams = {
            name: opcodes.decode_binds(cursor, file.schemas.pointer_size, targets, name)
            for name in BIND_STREAMS
            if (cursor := cursor_for(file, name))
        }
        total = sum([len(name) for name, _, _ in targets])
        file.source.check_limit("name_bytes", total, 0, "bind opcodes")
        return BindData(list(targets), streams)
    return _classic_bind_data(file)


def _classic_bind_data(file: "MachOFile") -> BindData:
    symbols = file.symbol_table
    records = symbols.records[: symbols.opened_count]
    external = decode_records(
        file, file.table_rows("external_relocations", file.schemas.relocation)
    )
    used = np.concatenate([external.value[external.is_extern], file.opened_indirect_symbols])
    used = np.unique(used[used < len(records)])
    indexes = np.full(len(records) + 1, NO_ID)
    targets: dict[TargetKey, int] = {}
    names = symbols.strings.many(records["n_strx"][used], "n_strx")
    for id, name, n_type, n_desc in zip(
        used.tolist(),
        names,
        *(records[f][used].tolist() for f in ("n_type", "n_desc")),
        strict=True,
    ):
        ordinal = n_desc >> c.DESC_HIGH_SHIFT
        if not file.is_two_level or n_type & c.N_TYPE not in (c.N_UNDF, c.N_PBUD):
            ordinal = c.BIND_SPECIAL_DYLIB_FLAT_LOOKUP
        elif ordinal > c.MAX_LIBRARY_ORDINAL:
            ordinal -= 0x100
        target = name, ordinal, bool(n_desc & c.N_WEAK_REF)
        indexes[id] = targets.setdefault(target, len(targets))
    return BindData(list(targets), {}, symbol_targets=indexes)


class MachOFixups(FixupTable):
    """In the order that dyld applies them. A lazy or weak pointer also has a rebase."""

    def __init__(self, file: "MachOFile") -> None:
        data = file.bind_data
        if data.chains:
            parts = list(_chained_rows(file, data.chains, np.array(data.chain_targets, np.int64)))
        elif data.symbol_targets is not None:
            parts = [*_classic_rows(file, data.symbol_targets)]
        else:
            parts = list(_opcode_rows(file, data.streams))
        parts = parts or [Rows(np.zeros(0, np.uint64), *[np.zeros(0, np.int64)] * 3)]
        self._opened = rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
        super().__init__(
            file, len(rows.address), address=rows.address, type_id=rows.type_id, symbol=rows.symbol
        )

    @stored
    def addend(self) -> Array:
        """Outside chains, a rebase finds its target in place."""
        addresses, type_ids, _, addends = self._opened
        origins = type_ids & ~NUMBER
        in_place = (origins == REBASE) | (origins == LOCAL_RELOCATION) | (type_ids == LOCAL_POINTER)
        targets = self.file.segment_table.words_at(
            addresses[in_place], self.file.schemas.pointer_size
        )
        targets[type_ids[in_place] == REBASE + c.TYPE_TEXT_ABSOLUTE32] &= np.uint64(0xFFFFFFFF)
        addends = addends.copy()
        addends[in_place] = targets.view(np.int64)
        return addends

    @property
    def types(self) -> Mapping[int, NativeType]:
        return _types(self.file.arch.bits)

    def number_of(self, type_id: int) -> int:
        return type_id & NUMBER


def _rebase_rows(addresses: Array, type_ids: Array) -> Rows:
    zeros = np.zeros(len(addresses), np.int64)
    return Rows(addresses, type_ids, zeros + NO_ID, zeros)


def _opcode_rows(file: "MachOFile", streams: dict[str, Binds]) -> Iterator[Rows]:
    segments = file.segment_table
    rebases = opcodes.decode_rebases(cursor_for(file, "rebase"), file.schemas.pointer_size)
    addresses = segments.addresses_of(rebases.segment, rebases.offset, "rebase opcodes")
    yield _rebase_rows(addresses, REBASE + rebases.type)
    for name, origin in zip(BIND_STREAMS, (BIND, LAZY_BIND, WEAK_BIND), strict=True):
        if (binds := streams.get(name)) is None:
            continue
        if is_threaded(binds):
            yield from _threaded_rows(file, binds)
            continue
        addresses = segments.addresses_of(binds.segment, binds.offset, f"{name} opcodes")
        addends = binds.addend - 4 * (binds.type == c.TYPE_TEXT_PCREL32)
        yield Rows(addresses, origin + binds.type, binds.target, addends)


def is_threaded(binds: Binds) -> bool:
    return bool(np.count_nonzero(binds.type >= opcodes.THREADED_TABLE))


def _threaded_rows(file: "MachOFile", binds: Binds) -> Iterator[Rows]:
    table = binds.take(binds.type == opcodes.THREADED_TABLE)
    starts = binds.take(binds.type == opcodes.THREADED_START)
    file.segment_table.addresses_of(starts.segment, starts.offset, "bind opcodes")
    for segment in np.unique(starts.segment).tolist():
        offsets = starts.offset[starts.segment == segment].view(np.int64)
        yield _chain_rows(
            file, segment, offsets, DYLD_CHAINED_PTR_ARM64E, 0, table.target, table.addend
        )


def _chained_rows(file: "MachOFile", chains: Chains, targets: Array) -> Iterator[Rows]:
    file.segment_table.check_totals()
    addends = np.array(chains.addends, np.int64)
    for segment, starts in enumerate(chains.starts):
        if starts and len(offsets := starts.offsets()):
            format, highest = starts.header.pointer_format, starts.header.max_valid_pointer
            yield _chain_rows(file, segment, offsets, format, highest, targets, addends)


def _chain_rows(
    file: "MachOFile",
    segment: int,
    starts: Array,
    number: int,
    highest: int,
    targets: Array,
    addends: Array,
) -> Rows:
    command = file.segment_commands[segment]
    if number not in POINTER_FORMATS:
        raise command.error("is unknown", "pointer_format", number)
    format = POINTER_FORMATS[number]
    data = file.source.view(command.fileoff, command.filesize, "fileoff")
    offsets = walk(data, starts, format)
    if offsets is None:
        raise command.error("a chain of fixups leaves its segment or joins another", "next", None)
    raw = words(data, format.size, "little")[offsets].astype(np.uint64)
    ordinal, value = decode_pointers(
        raw, format, file.base_address, file.segment_table.records["vmaddr"]
    )
    if ordinal.max() >= len(targets):
        raise command.error("a bind names no import", "ordinal", int(ordinal.max()))
    rows = Rows(
        offsets.view(np.uint64) + np.uint64(command.vmaddr),
        np.where(ordinal < 0, CHAINED_REBASE, CHAINED_BIND) + number,
        np.append(targets, NO_ID)[ordinal],
        np.append(addends, 0)[ordinal] + value,
    )
    if format.size == 4 and highest:  # Larger "targets" are plain numbers that carry the chain on.
        return Rows(*(column[(ordinal >= 0) | (value <= highest)] for column in rows))
    return rows


def _classic_rows(file: "MachOFile", targets: Array) -> Iterator[Rows]:
    size, base = file.schemas.pointer_size, np.uint64(_relocation_base(file))
    wrap = np.uint64((1 << file.arch.bits) - 1)
    for table in ("local_relocations", "external_relocations"):
        records = decode_records(file, file.table_rows(table, file.schemas.relocation))
        addresses = base + records.address.astype(np.int32).astype(np.uint64) & wrap
        if table == "local_relocations":
            yield _rebase_rows(addresses, LOCAL_RELOCATION + records.type_id)
            continue
        held = file.segment_table.words_at(addresses, size).astype(f"i{size}").astype(np.int64)
        # On i386 a displacement is stored as if the symbol were at 0.
        place = addresses.view(np.int64) if size == 4 else -4
        addends = np.where(is_pcrel(records.type_id), held.astype(np.int32) + place, held)
        symbols = targets[np.minimum(records.value, len(targets) - 1)]
        yield Rows(addresses, EXTERNAL_RELOCATION + records.type_id, symbols, addends)
    yield from _pointer_rows(file, targets)


def _pointer_rows(file: "MachOFile", targets: Array) -> Iterator[Rows]:
    sections, size = file.section_table, file.schemas.pointer_size
    origins = {
        c.S_NON_LAZY_SYMBOL_POINTERS: INDIRECT_POINTER,
        c.S_LAZY_SYMBOL_POINTERS: LAZY_POINTER,
    }
    for id, part in sections.indirect_ranges():
        if origin := origins.get(sections.section_type[id]):
            entries = file.opened_indirect_symbols[part]
            addresses = np.arange(len(entries), dtype=np.uint64) * size + sections.address[id]
            local = addresses[entries == c.INDIRECT_SYMBOL_LOCAL]
            yield _rebase_rows(local, np.full(len(local), LOCAL_POINTER))
            bound = entries < len(targets) - 1
            zeros = np.zeros(int(bound.sum()), np.int64)
            yield Rows(addresses[bound], zeros + origin, targets[entries[bound]], zeros)


def _relocation_base(file: "MachOFile") -> int:
    """What r_address counts from: the first segment, or on some CPUs the first writable one."""
    header = file.header
    from_writable = header.flags & c.MH_SPLIT_SEGS or (
        header.cputype in (c.CPU_TYPE_X86_64, c.CPU_TYPE_ARM64)
        and header.filetype != c.MH_KEXT_BUNDLE
    )
    for segment in file.segment_commands:
        if not from_writable or segment.initprot & c.VM_PROT_WRITE:
            return int(segment.vmaddr)
    return 0
