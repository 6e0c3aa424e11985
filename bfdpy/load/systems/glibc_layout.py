"""Where a glibc system keeps its libraries: ld.so.cache, ld.so.conf, and ld.so's own list."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from construct import Bytes, FormatField, Struct

from bfdpy.arch import Arch
from bfdpy.codec import strings
from bfdpy.codec.arrays import align_up
from bfdpy.codec.limits import limits
from bfdpy.codec.schema import Schema, layout
from bfdpy.codec.source import Source
from bfdpy.errors import FormatError
from bfdpy.load.root import Root
from bfdpy.model.binary import Binary

_OLD_MAGIC, _MAGIC = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"
_CACHE_ALIGNMENT = 8
_BUILT_IN = re.compile(rb"(?:/[\w./+-]{0,200}lib[\w./+-]{0,50}/\0)+")
_LARGEST_LOADER = 4 << 20
_TRIPLETS = {
    "arm": ("arm-linux-gnueabihf", "arm-linux-gnueabi"),
    "ppc": ("powerpc-linux-gnu",),
    "ppc64": ("powerpc64le-linux-gnu", "powerpc64-linux-gnu"),
}


class _Schemas:
    """sysdeps/generic/dl-cache.h, in the target's byte order."""

    def __init__(self, order: str) -> None:
        def words(*names: str) -> list[Schema]:
            return [name / FormatField(order, "L") for name in names]  # type: ignore[misc]

        self.old_header = Struct("magic" / Bytes(12), *words("nlibs"))
        self.old_entry = Struct(*words("flags", "key", "value"))
        self.header = Struct(
            "magic" / Bytes(20), *words("nlibs", "len_strings"), "rest" / Bytes(20)
        )
        self.entry = Struct(
            *words("flags", "key", "value", "osversion"), "hwcap" / FormatField(order, "Q")
        )


_SCHEMAS = {"little": _Schemas("<"), "big": _Schemas(">")}


def read_cache(root: Root, arch: Arch, hwcaps: Sequence[str]) -> dict[str, list[str]] | None:
    """Each name's paths, best first, for any CPU. None if the loader would find no cache."""
    source = root.source("/etc/ld.so.cache")
    try:
        entries = _entries(source, _SCHEMAS[arch.byteorder]) if source else None
    except FormatError:
        return None
    if entries is None:
        return None
    found: dict[str, list[str]] = {}
    for level in hwcaps:
        for name, path, hwcap in entries:
            if hwcap and posixpath.dirname(path).endswith(f"/glibc-hwcaps/{level}"):
                found.setdefault(name, []).append(path)
    for name, path, hwcap in entries:
        if not hwcap:
            found.setdefault(name, []).append(path)
    return found


def _entries(source: Source, schemas: _Schemas) -> list[tuple[str, str, int]] | None:
    start, old = 0, source.record(schemas.old_header, 0, "cache header")
    if old.magic.startswith(_OLD_MAGIC):  # Before glibc 2.32, an older table comes first.
        size = layout(schemas.old_header).size + old.nlibs * layout(schemas.old_entry).size
        start = align_up(size, _CACHE_ALIGNMENT)
    header = source.record(schemas.header, start, "cache header")
    if header.magic != _MAGIC:
        return None
    rows = source.rows(schemas.entry, start + layout(schemas.header).size, header.nlibs, "nlibs")
    table = strings.StringTable(source, start, source.size - start, "cache")
    names, paths = table.many(rows["key"], "key"), table.many(rows["value"], "value")
    return list(zip(names, paths, rows["hwcap"].tolist(), strict=True))


def configured_folders(root: Root) -> list[str]:
    return list(dict.fromkeys(_read_configuration(root, "/etc/ld.so.conf", set(), 0)))


def _read_configuration(root: Root, path: str, seen: set[str | None], depth: int) -> Iterator[str]:
    if (real := root.real(path)) in seen or depth > limits.depth:
        return
    seen.add(real)
    for line in (root.text(path) or "").splitlines():
        entry = re.split("[#\0]", line)[0].strip()
        match entry.split():
            case ["include", *patterns]:
                for pattern in patterns:
                    for each in root.glob(posixpath.join(posixpath.dirname(path), pattern)):
                        yield from _read_configuration(root, each, seen, depth + 1)
            case [first, *_] if first != "hwcap":
                yield entry.partition("=")[0]


def default_folders(root: Root, arch: Arch, loader: Binary | None) -> list[str]:
    """Those that are compiled into the loader or, without one, those that suit the root."""
    if loader:
        data = loader.source.read(0, min(loader.source.size, _LARGEST_LOADER), "loader")
        if listed := _BUILT_IN.search(data):
            return strings.decode(listed[0]).split("/\0")[:-1]
    names = [f"lib/{each}" for each in _TRIPLETS.get(arch.name, [f"{arch.name}-linux-gnu"])]
    names += ["lib64"] * (arch.bits == 64)
    present = (
        name for name in names if any(root.has_folder(f"{top}/{name}") for top in ("", "/usr"))
    )
    chosen = [*list(present)[:1], "lib"]
    return [f"{top}/{name}" for name in chosen for top in ("", "/usr")]
