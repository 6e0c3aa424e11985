"""The dynamic section: `binary.native.dynamic`."""

import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.codec.lazy import lazy
from bfdpy.codec.schema import check_field, layout
from bfdpy.errors import InvalidValueError, LayoutError, NotFoundError, UnsupportedError
from bfdpy.model import checks

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_NUMBERS = {name: number for name, number in vars(elf).items() if name.startswith("DT_")}
_NAMES = {number: name for name, number in _NUMBERS.items()}

# fmt: off
STRING_TAGS = frozenset({
    elf.DT_NEEDED, elf.DT_SONAME, elf.DT_RPATH, elf.DT_RUNPATH, elf.DT_CONFIG, elf.DT_DEPAUDIT,
    elf.DT_AUDIT, elf.DT_AUXILIARY, elf.DT_USED, elf.DT_FILTER,
})
_PLAIN_TAGS = frozenset({
    elf.DT_INIT, elf.DT_FINI, elf.DT_SYMBOLIC, elf.DT_DEBUG, elf.DT_TEXTREL, elf.DT_BIND_NOW,
    elf.DT_FLAGS, elf.DT_FLAGS_1, elf.DT_INIT_ARRAY, elf.DT_INIT_ARRAYSZ, elf.DT_FINI_ARRAY,
    elf.DT_FINI_ARRAYSZ, elf.DT_PREINIT_ARRAY, elf.DT_PREINIT_ARRAYSZ,
})
# fmt: on
_MANAGED_TAGS = _NAMES.keys() - _PLAIN_TAGS - STRING_TAGS | {elf.DT_NEEDED}


class Entry(NamedTuple):
    tag: int
    value: int | str

    @property
    def name(self) -> str:
        return _NAMES.get(self.tag, hex(self.tag))


class Dynamic:
    """Entries by tag, given as a number or as "DT_FLAGS_1". String tags have `str` values.

    Tags that locate the loader's tables follow the model, and cannot be assigned.
    """

    def __init__(self, file: "ElfFile") -> None:
        self._file: ElfFile = weakref.proxy(file)
        self._opened = file.opened
        self._prefers_inherited = False
        self.edited = False

    @lazy
    def entries(self) -> list[Entry]:
        opened = self._opened
        found = [
            Entry(tag, opened.dynamic_strings.at(value, "d_val") if tag in STRING_TAGS else value)
            for tag, value in opened.dynamic_entries
        ]
        total = sum([len(value) for _, value in found if isinstance(value, str)])
        opened.source.check_limit("name_bytes", total, 0, "d_val")
        return found

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, tag: int | str) -> bool:
        return bool(self.all(tag))

    def all(self, tag: int | str) -> list[int | str]:
        number = _number(tag)
        return [entry.value for entry in self.entries if entry.tag == number]

    def get(self, tag: int | str, default: int | str | None = None) -> int | str | None:
        """The last entry with the tag, which is the one that loaders use."""
        return next(reversed(self.all(tag)), default)

    def __getitem__(self, tag: int | str) -> int | str:
        if (value := self.get(tag)) is None:
            raise NotFoundError(f"there is no dynamic entry {tag}")
        return value

    def __setitem__(self, tag: int | str, value: int | str) -> None:
        number = _assignable(tag)
        if number in STRING_TAGS:
            self.set_strings(number, [checks.name(value)])
            return
        for field, cell in (("d_tag", number), ("d_val", value)):
            check_field(layout(schemas.dyn(*self._opened.shape)).dtype, field, cell)
        self._commit(self._with(self.entries, number, [int(value)]))

    def __delitem__(self, tag: int | str) -> None:
        self[tag]
        self._commit(self._with(self.entries, _assignable(tag), []))

    def __repr__(self) -> str:
        return f"<Dynamic {', '.join(f'{entry.name}={entry.value!r}' for entry in self)}>"

    def strings(self, tag: int) -> list[str]:
        return list(map(str, self.all(tag)))

    def check_strings(self, values: list[str]) -> None:
        """Refuse an edit that the string table cannot take."""
        file, tags = self._file, self._opened.tags
        if elf.DT_STRTAB not in tags:
            raise self._not_dynamic()
        file.program_headers.check_growable()
        if file.program_headers.relocates_itself:  # glibc's start-up code aborts on an rpath.
            raise self._not_dynamic()
        if elf.DT_GNU_LIBLIST in tags:
            raise file.refusal("rewrite the names that prelink has recorded")
        if not all(values):
            raise InvalidValueError("the name is empty")

    def _not_dynamic(self) -> UnsupportedError:
        return UnsupportedError(f"{self._opened.source.name} is not dynamically linked")

    def set_strings(self, tag: int, values: list[str]) -> None:
        self.check_strings(values)
        self._commit(self._with(self.entries, tag, list(values)))

    def set_libraries(self, names: list[str]) -> None:
        self.check_strings(names)
        if gone := set(self.strings(elf.DT_NEEDED)) - set(names):
            self._file.versions.forget_libraries(gone)
        self.set_strings(elf.DT_NEEDED, names)

    def replace_library(self, old: str, new: str) -> None:
        names = self.strings(elf.DT_NEEDED)
        if old not in names:
            raise self._file.missing_library(old)
        self.check_strings([new])
        self._file.versions.rename_library(old, new)
        self.set_strings(elf.DT_NEEDED, list(dict.fromkeys(new if n == old else n for n in names)))

    @property
    def rpaths_inherited(self) -> bool:
        # Loaders ignore DT_RPATH beside a DT_RUNPATH.
        return elf.DT_RUNPATH not in self and (elf.DT_RPATH in self or self._prefers_inherited)

    @property
    def rpaths(self) -> list[str]:
        joined = self.get(elf.DT_RUNPATH, self.get(elf.DT_RPATH))
        return str(joined).split(":") if joined else []

    def set_rpaths(self, paths: list[str], inherited: bool) -> None:
        joined = ":".join(paths)
        # An empty path means the working directory: one may be kept, but never slip in.
        self.check_strings(joined.split(":") if paths and "" not in self.rpaths else [])
        tag, other = (elf.DT_RPATH, elf.DT_RUNPATH) if inherited else (elf.DT_RUNPATH, elf.DT_RPATH)
        retagged = [Entry(tag if entry.tag == other else entry.tag, entry.value) for entry in self]
        self._commit(self._with(retagged, tag, [joined] if joined else []))
        self._prefers_inherited = inherited

    @staticmethod
    def _with(entries: list[Entry], tag: int, values: list[int | str]) -> list[Entry]:
        """New entries take the places of the old, and any more follow the last of them."""
        places = [index for index, entry in enumerate(entries) if entry.tag == tag]
        result = list(entries)
        end = places[-1] + 1 if places else 0 if tag == elf.DT_NEEDED else len(entries)
        result[end:end] = [Entry(tag, value) for value in values[len(places) :]]
        for number, index in reversed(list(enumerate(places))):
            result[index : index + 1] = [Entry(tag, value) for value in values[number : number + 1]]
        return result

    def _commit(self, entries: list[Entry]) -> None:
        if entries == self.entries:
            return
        if self._opened.dynamic_span is None:
            raise self._not_dynamic()
        if len(entries) >= self.capacity and self._file.program_headers.relocates_itself:
            raise LayoutError(
                f"{self._opened.source.name} finds its dynamic section by a fixed address, and that"
                " has no free entry; link it with --spare-dynamic-tags"
            )
        self._file.touch()
        self.entries, self.edited = entries, True

    @property
    def capacity(self) -> int:
        """How many entries fit in place, with the terminator."""
        span = self._opened.dynamic_span
        return span.size // layout(schemas.dyn(*self._opened.shape)).size if span else 0


def _number(tag: int | str) -> int:
    if isinstance(tag, str) and tag not in _NUMBERS:
        raise InvalidValueError(f"unknown dynamic tag {tag!r}")
    return _NUMBERS[tag] if isinstance(tag, str) else tag


def _assignable(tag: int | str) -> int:
    if (number := _number(tag)) in _MANAGED_TAGS:
        raise UnsupportedError(f"{_NAMES[number]} follows the model, and cannot be changed here")
    return number
