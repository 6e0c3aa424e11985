"""What a loader has to know of an image, beyond its segments: `binary.native.loading`.

The defaults describe an image that needs nothing and offers nothing. Addresses are as linked.
"""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.codec.lazy import lazy

if TYPE_CHECKING:
    from bfdpy.model.native import NativeFile

PAGE = 0x1000
Key = str | int
"""A symbol's name or its ordinal."""


class NeedKind(StrEnum):
    LOAD = auto()
    WEAK = auto()
    """The image loads without it."""
    REEXPORT = auto()
    """What it offers counts as the image's own."""
    UPWARD = auto()
    """It needs the image in turn, and is not initialised first."""
    DELAYED = auto()
    """Loaded on first use."""
    FILTER = auto()
    """Searched before the image itself."""
    PRELOAD = auto()
    FORWARD = auto()
    """An export that the image uses is really there."""


class Need(NamedTuple):
    name: str
    kind: NeedKind = NeedKind.LOAD


class Lookup(StrEnum):
    SCOPE = auto()
    """In every module, in order."""
    LIBRARY = auto()
    OWN = auto()
    PROGRAM = auto()
    COALESCED = auto()
    """Among the modules with weak definitions, where a strong one wins."""


class OfferKind(StrEnum):
    PLAIN = auto()
    ABSOLUTE = auto()
    TLS = auto()
    """Its address is an offset in the module's thread-local block."""
    IFUNC = auto()
    """Its address is that of a function which returns the real one."""
    STUB = auto()
    """A fixed program's PLT entry, which serves everyone as an imported function's address."""


class Offer(NamedTuple):
    """A definition that other images can bind to."""

    name: str | None
    address: int
    kind: OfferKind = OfferKind.PLAIN
    size: int = 0
    weak: bool = False
    version: str | None = None
    is_default_version: bool = True
    is_oldest_version: bool = True
    is_unique: bool = False
    """The first one that is found serves the whole process, whatever the scopes."""
    forward: tuple[str, Key] | None = None
    """The library that really has it, and its key there."""


class Reference(NamedTuple):
    """What a fixup's symbol asks for."""

    key: Key
    lookup: Lookup
    library: str | None = None
    version: str | None = None
    weak: bool = False
    size: int = 0
    is_import: bool = True
    """False if the image also defines it."""
    own: Offer | None = None
    """The definition, if there is nothing to look up."""


class FixupColumns(NamedTuple):
    address: Array
    howto: Array
    symbol: Array
    addend: Array

    def take(self, rows: Array) -> "FixupColumns":
        return FixupColumns(*(column[rows] for column in self))


class Extent(NamedTuple):
    """Memory that starts with `file_size` bytes of the file."""

    address: int
    size: int
    file_offset: int
    file_size: int
    permissions: str


class TlsTemplate(NamedTuple):
    address: int
    data_size: int
    """The rest of `size` is zero."""
    size: int
    alignment: int
    index_slot: int | None = None
    """Where the loader stores the block's number, in 32 bits."""


class Initializer(NamedTuple):
    kind: str
    address: int
    is_pointer: bool = False
    """Whether the function's address is stored there, once the fixups are applied."""


class Loading:
    system: str | None = None
    """Whose rules it is loaded by: "glibc", "musl", "dyld" or "windows"."""
    variant = 0
    """Tells apart the slices for one CPU."""
    is_shareable = True
    """Whether it may be loaded as another image's dependency."""
    searches_default_paths = True
    searches_itself_first = False
    has_weak_definitions = False
    binds_now = False
    """Whether it forbids lazy binding."""
    rebases_lazy_slots = False
    """Whether a loader does so unasked, with no fixup for it."""
    initializes_first = False

    def __init__(self, file: "NativeFile") -> None:
        self.file: Any = weakref.proxy(file)

    @property
    def needs(self) -> list[Need]:
        return []

    def accepts(self, library: "Loading") -> bool:
        """Whether both can be in one process."""
        return type(library) is type(self) and library.file.arch == self.file.arch

    def check(self) -> None:
        """Refuse an image that its fixups do not fully describe."""

    # Memory

    @property
    def extents(self) -> list[Extent]:
        """Where two overlap, the later one's bytes count."""
        table = self.file.segment_table
        columns = list(map(table.values, Extent._fields))
        found = (Extent(*(column[id] for column in columns)) for id in table.ids)
        return [
            each._replace(file_size=min(each.file_size, each.size))
            for each in found
            if each.size and (each.file_size or each.permissions != "---")
        ]

    @property
    def protected(self) -> list[range]:
        """What becomes read-only once it is relocated."""
        return []

    @property
    def tls(self) -> TlsTemplate | None:
        return None

    @property
    def initializers(self) -> list[Initializer]:
        """In the order that they run."""
        return []

    def pointer_array(self, kind: str, address: int, size: int) -> Iterator[Initializer]:
        self.file.source.check(0, size, f"size of {kind}")
        step = self.file.arch.bits // 8
        return (Initializer(kind, address + at, True) for at in range(0, size - step + 1, step))

    # Binding

    @lazy
    def fixups(self) -> FixupColumns:
        """Everything that a loader patches. Each symbol is an id for `reference`."""
        return self.listed_fixups()

    def listed_fixups(self) -> FixupColumns:
        table = self.file.fixup_table
        columns = FixupColumns(*map(table.array, FixupColumns._fields))
        return columns if len(table) == table.count else columns.take(table.id_array())

    def type_of(self, row: int) -> str:
        """The native name of a row of `fixups`."""
        table = self.file.fixup_table
        return str(table.type[table.ids[row]])

    def reference(self, id: int) -> Reference:
        raise NotImplementedError

    @lazy
    def offered(self) -> Mapping[Key, Sequence[int]]:
        """The ids for `offer`."""
        return {}

    def offer(self, id: int) -> Offer:
        raise NotImplementedError

    def offers(self, key: Key) -> list[Offer]:
        return [self.offer(id) for id in self.offered.get(key, ())]


def index_by(keys: Sequence[Any], ids: Array | Sequence[int]) -> dict[Key, Sequence[int]]:
    """The ids under each key. Few keys repeat, so most of the work stays out of Python."""
    ids = np.asarray(ids, np.int64).tolist()
    chosen = list(map(keys.__getitem__, ids))
    index: dict[Key, Sequence[int]] = dict(zip(chosen, zip(ids), strict=True))
    if len(index) < len(ids):
        earlier: dict[Key, list[int]] = {}
        for key, id in zip(chosen, ids, strict=True):
            if index[key][0] != id:
                earlier.setdefault(key, []).append(id)
        index |= {key: [*others, *index[key]] for key, others in earlier.items()}
    return index
