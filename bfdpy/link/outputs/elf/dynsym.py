"""The dynamic symbol table, with its hash tables and versions."""

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import hashes, schemas, versions
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import pack_rows
from bfdpy.codec.strings import StringTableBuilder
from bfdpy.link.outputs.elf.exports import Exports, plain_names
from bfdpy.link.outputs.elf.libraries import Libraries
from bfdpy.link.outputs.elf.loader_sections import LoaderSections
from bfdpy.link.outputs.elf.symtab import VISIBILITY_BITS, own_marks, symbol_columns
from bfdpy.link.tables import IMPORTED, NO_SYMBOL


class DynamicSymbols:
    """Fills every table but .dynsym at once, since only that one holds addresses."""

    def __init__(
        self,
        tables: LoaderSections,
        strings: StringTableBuilder,
        libraries: Libraries,
        wanted: Array,
        offered: Array,
    ) -> None:
        """Other images can look up the `offered` symbols."""
        self.job = job = tables.job
        self.tables, self.strings, self.libraries = tables, strings, libraries
        style, first = job.options.hash_style, 1 + len(wanted)
        if style != "sysv":
            table, order = hashes.build_gnu(plain_names(job, offered), first, job.arch.bits)
            tables.fill(".gnu.hash", table.encode(tables.shape))
            offered = offered[order]
        self.ids = np.concatenate([[NO_SYMBOL], wanted, offered])
        names = plain_names(job, self.ids)
        if style != "gnu":
            tables.fill(".hash", hashes.build_sysv(names).encode(schemas.word(*tables.shape)))
        self.st_name = strings.add_all(names)
        self.cpu_bits = self._cpu_bits()
        tables.reserve(".dynsym", len(self.ids))
        tables.sh_info[".dynsym"] = 1  # Only the null symbol is local.

    def _cpu_bits(self) -> Array:
        """Those of st_other. An import also has the ones that its library gives it."""
        _, st_other = own_marks(self.job, self.ids)
        for row, id in enumerate(self.ids.tolist()):
            if source := self.libraries.sources.get(id):
                st_other[row] |= source.record["st_other"]
        return st_other & ~VISIBILITY_BITS

    def add_versions(self, exports: Exports, own_name: str) -> None:
        tables, ids = self.tables, self.ids.tolist()
        defined = self._defined_versions(exports)
        indices = {versions.Version(name, None): n for n, name in enumerate(defined, 2)}
        versyms = [elf.VER_NDX_LOCAL] + [elf.VER_NDX_GLOBAL] * (len(ids) - 1)
        for row, id in enumerate(ids):
            if source := self.libraries.sources.get(id):
                if name := source.library.symbols.version[source.row]:
                    version = versions.Version(name, source.library.name)
                    versyms[row] = indices.setdefault(version, len(indices) + 2)
            elif name := exports.version_of.get(id):
                is_hidden = "@" in self.job.symbols.name[id]
                versyms[row] = indices[versions.Version(name, None)] | elf.VERSYM_HIDDEN * is_hidden
        if not indices:
            return
        if len(indices) + 2 > elf.VERSYM_HIDDEN:
            self.job.errors.append(f"an image cannot have {len(indices)} symbol versions")
            self.job.check()
        column = {"value": np.array(versyms)}
        tables.fill(".gnu.version", pack_rows(schemas.half(*tables.shape), len(ids), column))
        by_index = {index: version for version, index in indices.items()}
        needs, tables.sh_info[".gnu.version_r"] = versions.encode_needs(
            tables.shape, by_index, self.strings.add
        )
        tables.fill(".gnu.version_r", needs)
        if defined:
            lists = [[own_name], *([name, *parents] for name, parents in defined.items())]
            data = versions.encode_definitions(tables.shape, lists, self.strings.add)
            tables.fill(".gnu.version_d", data)
            tables.sh_info[".gnu.version_d"] = len(lists)

    def _defined_versions(self, exports: Exports) -> dict[str, tuple[str, ...]]:
        """With their parents. As in GNU ld, only a library has to declare its versions."""
        job = self.job
        defined = {each.name: each.parents for each in exports.versions if each.name}
        for id in self.ids.tolist():
            if (name := exports.version_of.get(id)) and name not in defined:
                defined[name] = ()
                if job.options.kind == "library":
                    job.errors.append(
                        f"no version script defines {name}, the version of {job.symbols.name[id]}"
                        f"\n  defined in {job.file_name(job.symbols.file[id])}"
                    )
        return defined

    def indices(self) -> Array:
        """By symbol. 0 for one that is not in the table."""
        indices = np.zeros(self.job.symbols.count, np.int64)
        indices[self.ids] = np.arange(len(self.ids))
        return indices

    def fill(self, tls_start: int, represented: Array, stubs: Array) -> None:
        """The address of each `represented` function is, for every image, that of its stub."""
        job, ids = self.job, self.ids
        columns = symbol_columns(job, ids, tls_start) | {"st_name": self.st_name}
        is_imported = job.symbols.section[ids] == IMPORTED
        columns["st_shndx"][0], columns["st_size"][is_imported] = elf.SHN_UNDEF, 0
        columns["st_other"] |= self.cpu_bits
        st_info, rows = columns["st_info"], self.indices()[represented]
        rows, stubs = rows[rows > 0], stubs[rows > 0]
        st_info[rows] = st_info[rows] & ~0xF | elf.STT_FUNC
        columns["st_value"][rows], columns["st_size"][rows] = job.symbol_addresses()[stubs], 0
        columns["st_shndx"][rows] = (job.symbol_outputs()[stubs] + 1) * ~is_imported[rows]
        self.tables.fill(".dynsym", pack_rows(schemas.sym(*self.tables.shape), len(ids), columns))
