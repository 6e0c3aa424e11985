"""Valid files. Each example has been saved and opened again, so it is as a reader finds it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import cast

from hypothesis import strategies as st

from bfdpy.api import open
from bfdpy.arch import Arch
from bfdpy.errors import InvalidValueError
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive, Universal
from bfdpy.model.document import Document
from bfdpy.model.members import Flavor
from bfdpy.strategies.dialects import DIALECTS, PORTABLE, Dialect
from bfdpy.strategies.drawing import for_each_target, odd_text, plain_text, plans
from bfdpy.strategies.linked import IMAGE_FORMATS, KINDS, link_plan
from bfdpy.strategies.oddities import with_oddities
from bfdpy.strategies.plan import Plan

_MOST_PARTS = 3
_FLAVORS = [each for each in Flavor if each != Flavor.THIN]
_MEMBER_NAMES = st.just("a.o") | odd_text.map("long member {}.o".format)
_TEXTS = plain_text.map(lambda text: f"text {text}".encode())


def objects(
    format: str | None = None,
    arch: str | Arch | None = None,
    *,
    portable: bool = False,
    max_sections: int = 5,
    oddities: Iterable[str] = (),
) -> st.SearchStrategy[Binary]:
    """Relocatable objects: "elf", "coff" or "macho".

    A `portable` one converts to every format, and links. `oddities` names those that may appear.
    """
    planned = plans(format, arch, portable=portable, max_sections=max_sections)
    return with_oddities(planned.map(Plan.open), oddities)


def images(
    format: str | None = None,
    arch: str | Arch | None = None,
    *,
    kind: str | None = None,
    oddities: Iterable[str] = (),
) -> st.SearchStrategy[Binary]:
    """Linked "elf", "pe" or "macho" files, of the kind "executable" or "library".

    Their code is not meant to be run.
    """
    if kind not in (None, *KINDS):
        raise InvalidValueError(f"{kind!r} is not one of {', '.join(KINDS)}")
    dialects = {name: PORTABLE[each.objects] for name, each in IMAGE_FORMATS.items()}
    names = {dialect: name for name, dialect in dialects.items()}
    kinds = st.sampled_from([kind] if kind else KINDS)

    def for_target(dialect: Dialect, cpu: Arch) -> st.SearchStrategy[Binary]:
        planned = plans(dialect.format, cpu, portable=True)
        return st.builds(link_plan, st.just(names[dialect]), planned, kinds, st.booleans())

    return with_oddities(for_each_target(format, arch, dialects, for_target), oddities)


def archives(
    format: str | None = None,
    arch: str | Arch | None = None,
    *,
    flavor: str | None = None,
    objects_only: bool = False,
) -> st.SearchStrategy[Archive]:
    """Archives of objects for one format and CPU. Members may share a name, or not be objects."""
    flavors = st.sampled_from([Archive.new(flavor).flavor] if flavor else _FLAVORS)

    def for_target(dialect: Dialect, cpu: Arch) -> st.SearchStrategy[Archive]:
        contents = objects(dialect.format, cpu, max_sections=2).map(Binary.to_bytes)
        members = st.tuples(_MEMBER_NAMES, contents if objects_only else contents | _TEXTS)
        return st.builds(_archive, flavors, st.lists(members, max_size=_MOST_PARTS))

    return for_each_target(format, arch, DIALECTS, for_target)


def _archive(flavor: str | None, members: list[tuple[str, bytes]]) -> Archive:
    archive = Archive.new(flavor)
    for name, data in members:
        archive.add(name, data)
    return cast(Archive, open(archive.to_bytes()))


def universals() -> st.SearchStrategy[Universal]:
    """Mach-O objects, images or archives for several CPUs, with 32-bit or 64-bit offsets."""
    cpus, linkable = DIALECTS["macho"].arches, PORTABLE["macho"].arches
    slices = (
        _slices(cpus, partial(objects, "macho", max_sections=2))
        | _slices(linkable, partial(images, "macho"))
        | _slices(cpus, _archives_for)
    )
    return st.builds(_universal, slices, st.booleans())


def _slices(
    cpus: Sequence[Arch], files: Callable[[Arch], st.SearchStrategy[Document]]
) -> st.SearchStrategy[tuple[Document, ...]]:
    chosen = st.lists(st.sampled_from(cpus), min_size=1, max_size=_MOST_PARTS, unique=True)
    return chosen.flatmap(lambda some: st.tuples(*map(files, some)))


def _archives_for(cpu: Arch) -> st.SearchStrategy[Archive]:
    """Only a member tells which CPU an archive is for."""
    return archives("macho", cpu, flavor="darwin", objects_only=True).filter(
        lambda archive: len(archive.members) > 0
    )


def _universal(slices: Sequence[Document], wide: bool) -> Universal:
    return cast(Universal, open(Universal.new(slices, wide=wide).to_bytes()))
