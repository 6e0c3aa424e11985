"""dyld's tables, after an edit to imports, exports, libraries or segments."""

from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import opcodes
from bfdpy.backends.macho.chains import Chains, encode_chains
from bfdpy.backends.macho.fixups import cursor_for
from bfdpy.backends.macho.linkedit import padded
from bfdpy.backends.macho.opcodes import Binds, Target
from bfdpy.backends.macho.trie import encode_trie
from bfdpy.codec.arrays import Array

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile


def encode_linkage(file: "MachOFile") -> dict[str, bytes]:
    """The tables that have changed, by their names in `linkedit.PLACES`."""
    tables, size = {}, file.schemas.pointer_size
    if file.trie_table and file.is_edited("export_table"):
        tables[file.trie_table] = encode_trie(file.export_table.trie())  # type: ignore[attr-defined]
    segments, has_new_targets = file.segment_table, file.is_edited("dynamic_symbol_table")
    opened = range(segments.linkedit)
    positions = segments.positions()
    are_renumbered = any(positions[id] not in (id, -1) for id in opened)
    if file.table_span("chained_fixups")[1]:
        if has_new_targets or segments.before_linkedit != list(opened):
            tables["chained_fixups"] = encode_chains(_chains(file))
    elif not file.is_classic and (has_new_targets or are_renumbered):
        tables |= _bind_streams(file, positions)
        if are_renumbered:
            rebases = opcodes.decode_rebases(cursor_for(file, "rebase"), size)
            rebases = rebases._replace(segment=positions[rebases.segment])
            tables["rebase"] = opcodes.encode_rebases(rebases, size)
    return {name: padded(data, size) for name, data in tables.items()}


def _targets(file: "MachOFile") -> list[Target]:
    table = file.dynamic_symbol_table
    return list(
        map(Target, table.name, table.values("library_ordinal"), table.values("bind_flags"))
    )


def _chains(file: "MachOFile") -> Chains:
    data, table, targets = file.bind_data, file.dynamic_symbol_table, _targets(file)
    assert data.chains
    # Links hold the positions of imports, so one that is no longer used leaves a harmless filler.
    optional = Target("_", c.BIND_SPECIAL_DYLIB_FLAT_LOOKUP, c.BIND_SYMBOL_FLAGS_WEAK_IMPORT)
    filler = targets[table.ids[0]] if len(table) else optional
    imports = [targets[id] if table.is_listed(id) else filler for id in data.chain_targets]
    old = dict(enumerate(data.chains.starts))
    # dyld wants an entry for each segment up to __LINKEDIT, and no more.
    starts = [*map(old.get, file.segment_table.before_linkedit), None]
    return Chains(starts, imports, data.chains.addends)


def _bind_streams(file: "MachOFile", segment_positions: Array) -> dict[str, bytes]:
    table, targets, size = file.dynamic_symbol_table, _targets(file), file.schemas.pointer_size
    is_kept = table.positions() >= 0
    streams = {
        name: binds._replace(segment=segment_positions.take(binds.segment, mode="clip")).take(
            is_kept[binds.target]
        )
        for name, binds in file.bind_data.streams.items()
    }
    tables, eager = {}, [streams["bind"]] if "bind" in streams else []
    if "lazy_bind" in streams:
        tables["lazy_bind"], outgrown = _lazy_stream(file, streams["lazy_bind"], targets)
        eager.append(outgrown)
    if eager:
        binds = Binds(*map(np.concatenate, zip(*eager, strict=True)))
        tables["bind"] = opcodes.encode_binds(binds, targets, size)
    if "weak_bind" in streams:
        kept = [one if is_kept[id] else one._replace(flags=0) for id, one in enumerate(targets)]
        tables["weak_bind"] = opcodes.encode_weak_binds(streams["weak_bind"], kept, size)
    return tables


def _lazy_stream(file: "MachOFile", binds: Binds, targets: list[Target]) -> tuple[bytes, Binds]:
    """The stream, and the binds that no longer fit in it.

    Code holds the position of each record, so none can move. One that outgrows its place is bound
    at load time instead, and the code that would have asked for it then never runs.
    """
    stream = bytearray(file.table_span("lazy_bind")[1])
    ends = [*binds.position[1:].tolist(), len(stream)]
    rows = zip(*(column.tolist() for column in binds), ends, strict=False)
    outgrown = []
    for row, (segment, offset, _, target, addend, start, end) in enumerate(rows):
        record = opcodes.lazy_record(segment, offset, targets[target], addend)
        if len(record) <= end - start:
            stream[start : start + len(record)] = record
        else:
            outgrown.append(row)
    return bytes(stream), binds.take(np.array(outgrown, np.int64))
