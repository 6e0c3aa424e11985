"""The tables of LC_DYLD_INFO_ONLY: rebases, the three kinds of bind, and the export trie."""

from itertools import accumulate

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import opcodes
from bfdpy.backends.macho.opcodes import Binds, Rebases, Target
from bfdpy.backends.macho.trie import Trie, encode_trie
from bfdpy.codec.arrays import Array
from bfdpy.link.job import Job
from bfdpy.link.outputs.macho.linkage import Linkage
from bfdpy.link.outputs.macho.pointers import WORD, Pointers
from bfdpy.link.tables import IMPORTED
from bfdpy.model.kinds import ABSOLUTE, Binding


def fixup_tables(job: Job, linkage: Linkage, pointers: Pointers, starts: Array) -> dict[str, bytes]:
    """`starts` has the address of each segment."""
    symbols, fixups = job.symbols, pointers.fixups
    addresses = job.sections.address[fixups.section] + fixups.offset
    order = addresses.argsort()
    fixups, (segments, offsets) = fixups.take(order), _within(starts, addresses[order])
    types = np.full(fixups.count, c.TYPE_POINTER)
    is_import = symbols.section[fixups.symbol] == IMPORTED
    rebases = Rebases(segments[~is_import], offsets[~is_import], types[~is_import])

    def binds(is_wanted: Array) -> tuple[Binds, list[int]]:
        rows = is_wanted.nonzero()[0]
        rows = rows[fixups.symbol[rows].argsort(kind="stable")]
        ids, which = np.unique(fixups.symbol[rows], return_inverse=True)
        places = segments[rows], offsets[rows], types[rows]
        return Binds(*places, which, fixups.addend[rows], rows * 0), ids.tolist()

    plain, imports = binds(is_import)
    weak, shared = binds(linkage.are_coalesced()[fixups.symbol])
    weak_targets = [Target(symbols.name[id], 0) for id in shared]
    strong = c.BIND_SYMBOL_FLAGS_NON_WEAK_DEFINITION
    weak_targets += [Target(name, 0, strong) for name in linkage.overriding]
    return {
        "rebase": opcodes.encode_rebases(rebases, WORD),
        "bind": opcodes.encode_binds(plain, [_target(linkage, id) for id in imports], WORD),
        "weak_bind": opcodes.encode_weak_binds(weak, weak_targets, WORD),
        "lazy_bind": _lazy_binds(job, linkage, pointers, starts),
    }


def _within(starts: Array, addresses: Array) -> tuple[Array, Array]:
    segments = starts.searchsorted(addresses, "right") - 1
    return segments, addresses - starts[segments]


def _target(linkage: Linkage, id: int) -> Target:
    symbols = linkage.job.symbols
    flags = c.BIND_SYMBOL_FLAGS_WEAK_IMPORT * (symbols.binding[id] == Binding.WEAK)
    return Target(symbols.name[id], linkage.ordinal_of(symbols.name[id]), flags)


def _lazy_binds(job: Job, linkage: Linkage, pointers: Pointers, starts: Array) -> bytes:
    segments, offsets = _within(starts, job.symbol_addresses()[pointers.lazy_slots])
    targets = [_target(linkage, id) for id in pointers.lazy_symbols.tolist()]
    records = list(map(opcodes.lazy_record, segments.tolist(), offsets.tolist(), targets))
    pointers.number_helpers([0, *accumulate(map(len, records))][:-1])
    return b"".join(records)


def export_trie(job: Job, linkage: Linkage, base: int, is_descriptor: Array) -> bytes:
    symbols, ids = job.symbols, linkage.live_exports()
    is_absolute = symbols.section[ids] == ABSOLUTE
    flags = is_absolute * c.EXPORT_SYMBOL_FLAGS_KIND_ABSOLUTE
    flags |= is_descriptor[ids] * c.EXPORT_SYMBOL_FLAGS_KIND_THREAD_LOCAL
    flags |= (symbols.binding[ids] == Binding.WEAK) * c.EXPORT_SYMBOL_FLAGS_WEAK_DEFINITION
    values = (job.symbol_addresses()[ids] - base * ~is_absolute).view(np.uint64)
    trie = Trie(symbols.name[ids].tolist(), flags.tolist(), values.tolist(), {})
    for name, theirs in linkage.forwards.items():
        trie.extras[len(trie.names)] = "" if name == theirs else theirs
        trie.names.append(name)
        trie.flags.append(c.EXPORT_SYMBOL_FLAGS_REEXPORT)
        trie.values.append(linkage.ordinal_of(theirs))
    return encode_trie(trie)
