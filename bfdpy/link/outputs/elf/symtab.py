"""The symbol table of an image."""

from typing import NamedTuple

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.file import ElfFile
from bfdpy.backends.elf.new import shape_of
from bfdpy.backends.elf.symbols import BINDINGS, TYPES, VISIBILITIES
from bfdpy.codec import strings
from bfdpy.codec.arrays import Array, joined
from bfdpy.codec.schema import layout, pack_rows
from bfdpy.link.job import Job
from bfdpy.link.tables import IMPORTED, NO_SYMBOL, PLACED
from bfdpy.model.kinds import NO_ID, UNDEFINED, Binding, SectionFlag, SymbolKind, Visibility

_OTHERS = {visibility: number for number, visibility in enumerate(VISIBILITIES)}
VISIBILITY_BITS = 3
_UNLISTED_KINDS = (SymbolKind.SECTION, SymbolKind.DEBUG)


class SymbolTable(NamedTuple):
    symbols: bytes
    names: bytes
    first_global: int


def symbol_table(job: Job, tls_start: int) -> SymbolTable:
    """Hidden symbols become local, since nothing outside the image may use them."""
    symbols, is_present = job.symbols, job.by_symbol(job.sections.live, True)
    ids = job.global_ids()
    is_used = np.bincount(job.relocations.symbol, minlength=symbols.count)[ids] > 0
    ids = ids[is_present[ids] & (is_used | (symbols.section[ids] != UNDEFINED))]
    is_hidden = are_hidden(job, ids)
    local = np.concatenate([[NO_SYMBOL], _locals(job, is_present), ids[is_hidden]])
    ids = np.concatenate([local, ids[~is_hidden]])

    names = strings.encode("\0".join(symbols.name[ids].tolist()) + "\0")
    ends = (np.frombuffer(names, np.uint8) == 0).nonzero()[0]
    columns = symbol_columns(job, ids, tls_start)
    columns["st_name"] = np.concatenate([[0], ends[:-1] + 1])
    columns["st_info"][: len(local)] &= 0xF
    columns["st_shndx"][0] = elf.SHN_UNDEF
    table = pack_rows(schemas.sym(*shape_of(job.arch)), len(ids), columns)
    return SymbolTable(table, names, len(local))


def are_hidden(job: Job, ids: Array | int) -> Array:
    visibilities = job.symbols.visibility[ids]
    return (visibilities == Visibility.HIDDEN) | (visibilities == Visibility.INTERNAL)  # type: ignore[no-any-return]


def _locals(job: Job, is_present: Array) -> Array:
    symbols = job.symbols
    is_local = (symbols.binding == Binding.LOCAL) & (symbols.section != UNDEFINED)
    ids = (is_local & is_present & (not job.options.discard_locals)).nonzero()[0]
    starts = symbols.name[ids].astype("U2")
    ids = ids[(starts != "") & (starts != ".L")]
    for kind in _UNLISTED_KINDS:
        ids = ids[symbols.kind[ids] != kind]
    return ids  # type: ignore[no-any-return]


def own_marks(job: Job, ids: Array) -> tuple[Array, Array]:
    """What the inputs' records say beyond the model: STB_GNU_UNIQUE, and the CPU's st_other."""
    dtype = layout(schemas.sym(*shape_of(job.arch))).dtype
    blank = np.zeros(1, dtype)  # For NO_SYMBOL, and for the linker's own symbols.
    parts = [
        file.symbol_table.records
        if isinstance(file := each.binary.native, ElfFile)
        else blank.repeat(file.symbol_table.count)
        for each in job.objects
    ]
    records = joined([blank, *parts, blank]).take(ids, mode="clip")
    is_unique = (records["st_info"] >> 4 == elf.STB_GNU_UNIQUE) & (job.symbols.section[ids] >= 0)
    return is_unique, records["st_other"].astype(np.int64) & ~VISIBILITY_BITS


def symbol_columns(job: Job, ids: Array, tls_start: int) -> dict[str, Array]:
    """Every field but `st_name`."""
    symbols, places = job.symbols, job.symbols.section[ids]
    outputs = job.symbol_outputs()[ids]
    is_absent = (places == UNDEFINED) | (places == IMPORTED)
    is_tls = job.by_symbol(job.sections.having(SectionFlag.TLS), False)[ids]
    is_tls |= (places == PLACED) & (symbols.kind[ids] == SymbolKind.TLS)
    values = job.symbol_addresses()[ids].view(np.uint64) - is_tls * np.uint64(tls_start)
    bindings, types, others = (
        np.frombuffer(bytes(map(numbers.__getitem__, cells[ids].tolist())), np.uint8).astype(int)
        for numbers, cells in (
            (BINDINGS, symbols.binding),
            (TYPES, symbols.kind),
            (_OTHERS, symbols.visibility),
        )
    )
    is_unique, cpu_bits = own_marks(job, ids)
    bindings[is_unique] = elf.STB_GNU_UNIQUE
    return {
        "st_value": values.astype(f"u{job.arch.bits // 8}"),
        "st_size": symbols.size[ids].view(np.uint64),
        "st_info": bindings << 4 | np.where(is_tls, elf.STT_TLS, types),
        "st_other": others | cpu_bits,
        "st_shndx": np.select(
            [is_absent, outputs == NO_ID], [elf.SHN_UNDEF, elf.SHN_ABS], outputs + 1
        ),
    }
