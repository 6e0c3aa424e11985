"""The relocations that are left to the loader."""

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import relocation_records
from bfdpy.backends.elf.headers import Headers
from bfdpy.backends.elf.new import new_header
from bfdpy.backends.elf.relocation_types import types_for
from bfdpy.codec.arrays import Array
from bfdpy.codec.source import Source
from bfdpy.link.job import Job
from bfdpy.link.outputs.elf.references import References
from bfdpy.link.tables import Relocations
from bfdpy.model.kinds import SectionFlag

_TYPE_KINDS = {"tpoff": "tpoff64", "dtpoff": "dtpoff64"}


class LoaderRelocations:
    """Takes over the pointers and GOT slots whose value is not known before the image is loaded."""

    def __init__(self, job: Job, references: References, got: int, copies: Relocations) -> None:
        self.job, self.references, table = job, references, job.relocations
        is_slot = (table.section == got) & ~job.is_kind(["none"])
        is_pointer = references.pointers() | is_slot & job.is_kind(["got_slot"])
        is_named = (is_slot | is_pointer) & references.preemptible()
        # Only a program knows its module id, and how far its variables are from the thread pointer.
        unknown = ["tls_descriptor", *["tpoff", "tls_module"] * references.is_library]
        is_own_tls = is_slot & ~is_named & job.is_kind(unknown)
        named = Relocations.concatenated([table.take(is_named.nonzero()[0]), copies])
        self.named = named.take(named.symbol.argsort(kind="stable"))  # Loaders cache one lookup.
        self.own_tls = table.take(is_own_tls.nonzero()[0])
        self._pointers = table.take((is_pointer & ~is_named & references.may_move).nonzero()[0])
        self.relative = self._pointers
        job.relocations = table.where(~is_named & ~is_own_tls)

    def settle(self) -> None:
        is_moving = self.references.moving_symbols()
        self.relative = self._pointers.where(is_moving[self._pointers.symbol])

    @property
    def count(self) -> int:
        return self.relative.count + self.own_tls.count + self.named.count

    @property
    def flags(self) -> int:
        """For DT_FLAGS."""
        sections, tpoff = self.job.sections, self.job.arch.howto_index["tpoff"]
        homes = np.bincount(np.concatenate([self.relative.section, self.named.section])).nonzero()[
            0
        ]
        patches_text = any(SectionFlag.WRITE not in flags for flags in sections.flags[homes])
        has_fixed_tls = tpoff in self.own_tls.howto or tpoff in self.named.howto
        return elf.DF_TEXTREL * patches_text | elf.DF_STATIC_TLS * (
            has_fixed_tls and self.references.is_library
        )

    def encode(self, indices: Array, tls_start: int) -> bytes:
        """The relative ones come first, by address. `indices` has each symbol's in .dynsym."""
        job, addresses, index = self.job, self.job.symbol_addresses(), self.job.arch.howto_index
        places = job.sections.address[self.relative.section] + self.relative.offset
        relative, own_tls = self.relative.take(places.argsort(kind="stable")), self.own_tls
        relative.howto[:] = index["relative"]
        offsets = addresses[own_tls.symbol] - tls_start
        return (
            _encode(job, relative, 0, addresses[relative.symbol] + relative.addend)
            + _encode(job, own_tls, 0, offsets * (own_tls.howto != index["tls_module"]))
            + _encode(job, self.named, indices[self.named.symbol], self.named.addend)
        )


def encode_plt_relocations(job: Job, table: Relocations, indices: Array) -> bytes:
    is_ifunc = table.howto == job.arch.howto_index["ifunc"]
    resolvers = job.symbol_addresses()[table.symbol] * is_ifunc
    return _encode(job, table, indices[table.symbol] * ~is_ifunc, resolvers)


def _encode(job: Job, table: Relocations, symbols: Array | int, addends: Array) -> bytes:
    numbers = {type.kind: number for number, type in types_for(job.arch).items()}
    types = np.array(
        [numbers.get(_TYPE_KINDS.get(row.kind, row.kind), 0) for row in job.arch.howtos]
    )
    places = job.sections.address[table.section] + table.offset
    records = relocation_records.Records(
        places, np.zeros_like(places) + symbols, types[table.howto], addends, is_explicit=True
    )
    header = Headers(Source(bytes(new_header(job.arch, elf.ET_DYN))))
    return relocation_records.encode(header, records)
