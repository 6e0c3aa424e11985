"""The symbol table, and the other tables that describe the image to tools."""

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.schemas import Schemas
from bfdpy.backends.macho.write_symbols import encode_symbols, range_fields
from bfdpy.codec.arrays import Array, are_among, ascending, starting
from bfdpy.codec.leb128 import ulebs
from bfdpy.codec.schema import pack_rows
from bfdpy.link.job import Job
from bfdpy.link.outputs.macho.linkage import Linkage
from bfdpy.link.outputs.macho.objects import grown
from bfdpy.link.tables import IMPORTED
from bfdpy.model.kinds import ABSOLUTE, NO_ID, Binding, SectionKind, SymbolKind

EXECUTE_HEADER = "__mh_execute_header"
_LABELS = ("l", "L", "$", "section$", "segment$")
_KEPT_BITS = c.REFERENCED_DYNAMICALLY | c.N_ALT_ENTRY
_ORDINAL_MASK = 0xFF
_NAMING = frozenset(SymbolKind) - {SymbolKind.SECTION, SymbolKind.DEBUG, SymbolKind.FILE}


def _names(job: Job, among: Array) -> Array:
    """The symbols in a mask that are labels, or definitions that have won."""
    symbols = job.symbols
    is_global = symbols.mask(job.global_ids())
    is_name: Array = among & is_global
    ids = (among & ~is_global).nonzero()[0]
    ids = ids[symbols.name[ids].astype(np.bool_)]
    ids = ids[symbols.binding[ids] == Binding.LOCAL]
    is_name[ids] = list(map(_NAMING.__contains__, symbols.kind[ids].tolist()))
    return is_name.nonzero()[0]


def functions(job: Job) -> Array:
    sections = job.sections
    sizes = job.by_symbol(sections.size * (sections.live & (sections.kind == SectionKind.CODE)), 0)
    return _names(job, (job.symbols.offset >= 0) & (job.symbols.offset < sizes))


def encode_function_starts(addresses: Array, base: int) -> bytes:
    return ulebs(np.diff(ascending(addresses), prepend=base))[0].tobytes() + b"\0"


def encode_data_in_code(
    job: Job, schemas: Schemas, runs: tuple[Array, Array, Array], base: int
) -> bytes:
    labels, lengths, kinds = runs
    offsets = job.symbol_addresses()[labels] - base
    rows = (job.symbol_outputs()[labels] != NO_ID).nonzero()[0]
    rows = rows[offsets[rows].argsort()]
    columns = {"offset": offsets[rows], "length": lengths[rows], "kind": kinds[rows]}
    return pack_rows(schemas.data_in_code, len(rows), columns)


class SymbolTable:
    """Locals, then exports and imports, each sorted by name."""

    def __init__(self, job: Job, linkage: Linkage) -> None:
        self.job, self.linkage, symbols = job, linkage, job.symbols
        forwards = symbols.append(len(linkage.forwards), name=list(linkage.forwards))
        exports = self._by_name(np.append(linkage.live_exports(), forwards))
        is_local = (job.symbol_outputs() != NO_ID) | (symbols.section == ABSOLUTE)
        is_local[exports] = False
        locals = _names(job, is_local)
        locals = locals[~starting(symbols.name[locals], _LABELS)]
        locals = locals[symbols.section[locals] >= ABSOLUTE]
        if job.options.strip == "all" or job.options.discard_locals:
            locals = locals[:0]
        self.ids = np.concatenate([locals, exports, self._by_name(linkage.imports)])
        self.is_external = np.arange(len(self.ids)) >= len(locals)
        self.is_forward = are_among(self.ids, forwards)

    def _by_name(self, ids: Array) -> Array:
        names = self.job.symbols.name[ids].tolist()
        return ids[sorted(range(len(names)), key=names.__getitem__)]

    def encode(self, schemas: Schemas) -> tuple[dict[str, bytes], dict[str, int]]:
        """The tables, and the fields of LC_DYSYMTAB."""
        job, symbols, ids = self.job, self.job.symbols, self.ids
        places, names = symbols.section[ids], symbols.name[ids].tolist()
        is_import = places == IMPORTED
        n_type = np.select(
            [self.is_forward, is_import, places == ABSOLUTE],
            [c.N_INDR, c.N_UNDF, c.N_ABS],
            c.N_SECT,
        )
        n_type |= self.is_external * c.N_EXT
        n_type[~self.is_external] |= c.N_PEXT * (symbols.binding[ids[~self.is_external]] != "local")
        fields = {
            "n_type": n_type,
            "n_sect": job.symbol_outputs()[ids] + 1,
            "n_desc": self._descriptions(is_import),
            "n_value": (job.symbol_addresses()[ids] * ~is_import).view(np.uint64),
        }
        rows = self.is_forward.nonzero()[0].tolist()
        aliases = {row: self.linkage.forwards[names[row]] for row in rows}
        records, strings = encode_symbols(schemas, names, fields, aliases)
        return {"symbols": records, "strings": strings}, range_fields(n_type)

    def _descriptions(self, is_import: Array) -> Array:
        linkage, symbols, ids = self.linkage, self.job.symbols, self.ids
        n_desc: Array = grown(linkage.objects.n_desc, symbols.count)[ids] & _KEPT_BITS
        n_desc[symbols.name[ids] == EXECUTE_HEADER] = c.REFERENCED_DYNAMICALLY
        ordinals = np.array(list(map(linkage.ordinal_of, symbols.name[ids[is_import]])), np.int64)
        n_desc[is_import] = (ordinals & _ORDINAL_MASK) << c.DESC_HIGH_SHIFT
        n_desc[is_import] |= (symbols.binding[ids[is_import]] == Binding.WEAK) * c.N_WEAK_REF
        n_desc |= linkage.are_coalesced()[ids] * c.N_WEAK_DEF
        return n_desc

    def encode_indirect(self, schemas: Schemas, entries: Array) -> bytes:
        """A slot that dyld binds names its symbol, and one that it only rebases does not."""
        places = self.job.symbols.section
        indexes = c.INDIRECT_SYMBOL_LOCAL | (places == ABSOLUTE) * c.INDIRECT_SYMBOL_ABS
        is_bound = (places == IMPORTED) | self.linkage.are_coalesced()
        rows = is_bound[self.ids].nonzero()[0]
        indexes[self.ids[rows]] = rows
        return pack_rows(schemas.index, len(entries), {"index": indexes[entries]})
