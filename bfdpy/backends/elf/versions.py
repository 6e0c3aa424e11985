"""Symbol versions: `binary.native.versions`. LSB Core, "Symbol Versioning"."""

import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import TYPE_CHECKING, NamedTuple

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.hashes import sysv_hash
from bfdpy.backends.elf.schemas import Shape
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import Record, Schema, layout, pack
from bfdpy.errors import NotFoundError, UnsupportedError
from bfdpy.model import checks

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_MOST_VERSIONS = 0x7FFF
Placed = tuple[int, Record]
"""A record and its offset in the file."""


class Version(NamedTuple):
    name: str
    library: str | None
    """None for a version that this file defines."""
    flags: int = 0


_NO_VERSION = Version("", None)


class Versions:
    def __init__(self, file: "ElfFile") -> None:
        self._file: ElfFile = weakref.proxy(file)
        self._opened = file.opened
        self.edited = False

    @lazy
    def need_records(self) -> list[tuple[Placed, list[Placed]]]:
        shape = self._opened.shape
        tags = (elf.DT_VERNEED, elf.DT_VERNEEDNUM)
        return self._lists(*tags, schemas.verneed(*shape), schemas.vernaux(*shape), "vn")

    @lazy
    def definition_records(self) -> list[tuple[Placed, list[Placed]]]:
        shape = self._opened.shape
        tags = (elf.DT_VERDEF, elf.DT_VERDEFNUM)
        return self._lists(*tags, schemas.verdef(*shape), schemas.verdaux(*shape), "vd")

    def _lists(
        self, address_tag: int, count_tag: int, outer: Schema, inner: Schema, prefix: str
    ) -> list[tuple[Placed, list[Placed]]]:
        opened, found, total = self._opened, [], 0
        if address_tag not in opened.tags:
            return []
        start = opened.offset_of(opened.tags[address_tag], "address of the version list")
        count = min(opened.tags.get(count_tag, _MOST_VERSIONS), _MOST_VERSIONS)
        most = min(4 * _MOST_VERSIONS, opened.source.size // layout(inner).size)  # Lists can join.
        for offset, record in self._chain(outer, start, count, f"{prefix}_next"):
            fields = vars(record)
            first, size = offset + fields[f"{prefix}_aux"], fields[f"{prefix}_cnt"]
            parts = list(self._chain(inner, first, size, f"{prefix}a_next"))
            if (total := total + len(parts)) > most:
                raise opened.source.error("there are too many", offset, f"{prefix}_cnt", total)
            found.append(((offset, record), parts))
        return found

    def _chain(self, schema: Schema, offset: int, count: int, link: str) -> Iterator[Placed]:
        for _ in range(count):
            record = self._opened.source.record(schema, offset, link)
            yield offset, record
            if not (step := vars(record)[link]):
                return
            offset += step

    @lazy
    def by_index(self) -> dict[int, Version]:
        """Every version that a symbol may name."""
        name_at, found = self._opened.dynamic_strings.at, {}
        for (_, definition), names in self.definition_records:
            if names and not definition.vd_flags & elf.VER_FLG_BASE:
                name = name_at(names[0][1].vda_name, "vda_name")
                found[definition.vd_ndx] = Version(name, None, definition.vd_flags)
        for (_, need), versions in self.need_records:
            library = name_at(need.vn_file, "vn_file")
            for _, version in versions:
                name = name_at(version.vna_name, "vna_name")
                found[version.vna_other & _MOST_VERSIONS] = Version(
                    name, library, version.vna_flags
                )
        total = sum([len(each.name) + len(each.library or "") for each in found.values()])
        self._opened.source.check_limit("name_bytes", total, 0, "names of versions")
        return found

    def __repr__(self) -> str:
        return f"<versions defined={self.defined} needed={self.needed}>"

    def named_by(self, versym: int) -> Version:
        return self.by_index.get(versym & ~elf.VERSYM_HIDDEN, _NO_VERSION)

    @property
    def defined(self) -> list[str]:
        return [version.name for version in self.by_index.values() if version.library is None]

    @property
    def needed(self) -> dict[str, list[str]]:
        """The versions that each library must define."""
        found: dict[str, list[str]] = {}
        for name, library, _ in self.by_index.values():
            if library is not None:
                found.setdefault(library, []).append(name)
        return found

    # Edits

    def replace(self, old: str, new: str | None, library: str | None = None) -> None:
        """Need the version `new`, or none at all, wherever `old` was needed."""
        found = [
            (index, version.library)
            for index, version in self.by_index.items()
            if version.name == old and version.library and library in (None, version.library)
        ]
        if not found:
            raise NotFoundError(f"the version {old!r} is not needed; these are: {self.needed}")
        if new != old:
            self._file.dynamic.check_strings([] if new is None else [checks.name(new)])
            self._file.dynamic_symbol_table.prepare_columns()
            for index, owner in found:
                target = elf.VER_NDX_GLOBAL if new is None else self.need(new, owner)
                self._retire(index, target)

    def need(self, name: str, library: str) -> int:
        """The index of that needed version, which is added if it is new."""
        for index, version in self.by_index.items():
            if version[:2] == (name, library):
                return index
        if not self.need_records:
            raise UnsupportedError("cannot add a needed version to a file that has none")
        taken = {record.vd_ndx for (_, record), _ in self.definition_records} | self.by_index.keys()
        index = min(set(range(2, len(taken) + 3)) - taken)
        self._change(index, Version(name, library))
        return index

    def release(self, index: int) -> None:
        """Stop needing the version if its last symbol has gone."""
        is_needed = index in self.by_index and self.by_index[index].library is not None
        if is_needed and not self._file.dynamic_symbol_table.where("version_index", index):
            self._change(index, None)

    def forget_libraries(self, libraries: Set[str]) -> None:
        gone = [index for index, each in self.by_index.items() if each.library in libraries]
        if gone:
            self._file.dynamic_symbol_table.prepare_columns()  # Damage must show first.
        for index in gone:
            self._retire(index, elf.VER_NDX_GLOBAL)

    def rename_library(self, old: str, new: str) -> None:
        for index, version in list(self.by_index.items()):
            if version.library == old:
                self._change(index, version._replace(library=new))
        for table in ("dynamic_symbol_table", "import_table"):
            self._file.forget(table, "library")

    def _retire(self, index: int, successor: int) -> None:
        symbols = self._file.dynamic_symbol_table
        for id in list(symbols.where("version_index", index)):
            symbols.put(id, versym=successor)
        self._change(index, None)

    def _change(self, index: int, version: Version | None) -> None:
        self._file.touch()
        self.edited = True
        if version is None:
            del self.by_index[index]
        else:
            self.by_index[index] = version


def encode_needs(
    shape: Shape, versions: Mapping[int, Version], offset_of: Callable[[str], int]
) -> tuple[bytes, int]:
    """The list of those `versions` that have a library, and how many libraries are in it."""
    outer, inner = schemas.verneed(*shape), schemas.vernaux(*shape)
    outer_size, inner_size = layout(outer).size, layout(inner).size
    by_library: dict[str, list[int]] = {}
    for index, version in versions.items():
        if version.library is not None:
            by_library.setdefault(version.library, []).append(index)
    parts = []
    for number, (library, indices) in enumerate(by_library.items(), 1):
        parts.append(
            pack(
                outer,
                vn_version=elf.EV_CURRENT,
                vn_cnt=len(indices),
                vn_file=offset_of(library),
                vn_aux=outer_size,
                vn_next=0 if number == len(by_library) else outer_size + inner_size * len(indices),
            )
        )
        parts += (
            pack(
                inner,
                vna_hash=sysv_hash(versions[index].name),
                vna_flags=versions[index].flags,
                vna_other=index,
                vna_name=offset_of(versions[index].name),
                vna_next=0 if index == indices[-1] else inner_size,
            )
            for index in indices
        )
    return b"".join(parts), len(by_library)


def encode_definitions(
    shape: Shape, versions: Sequence[Sequence[str]], offset_of: Callable[[str], int]
) -> bytes:
    """Each version is its name, then those of its parents. The first stands for the file."""
    outer, inner = schemas.verdef(*shape), schemas.verdaux(*shape)
    outer_size, inner_size = layout(outer).size, layout(inner).size
    parts = []
    for index, names in enumerate(versions, elf.VER_NDX_GLOBAL):
        parts.append(
            pack(
                outer,
                vd_version=elf.EV_CURRENT,
                vd_flags=elf.VER_FLG_BASE * (index == elf.VER_NDX_GLOBAL),
                vd_ndx=index,
                vd_cnt=len(names),
                vd_hash=sysv_hash(names[0]),
                vd_aux=outer_size,
                vd_next=0 if index == len(versions) else outer_size + inner_size * len(names),
            )
        )
        parts += (
            pack(inner, vda_name=offset_of(name), vda_next=inner_size * (number < len(names)))
            for number, name in enumerate(names, 1)
        )
    return b"".join(parts)
