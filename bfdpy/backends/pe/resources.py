"""An image's resources, as `binary.native.resources`."""

from collections.abc import Iterator
from enum import IntEnum
from typing import TYPE_CHECKING

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.constants import Directory
from bfdpy.backends.pe.icons import join_icon, member_ids, split_icon
from bfdpy.backends.pe.image_users import user_of_section
from bfdpy.backends.pe.resource_tree import Key, Resource, encode_resources, key_order, to_utf16
from bfdpy.backends.pe.version_info import VersionInfo, decode_version, encode_version
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError, NotFoundError
from bfdpy.model import checks
from bfdpy.model.kinds import USUAL_FLAGS, FileKind, SectionKind
from bfdpy.model.tables import NewSection

if TYPE_CHECKING:
    from bfdpy.backends.pe.image import ImageFile

_SECTION, _FORMER_SECTION = ".rsrc", ".oldrsrc"
_NEUTRAL = 0
_PROGRAM_MANIFEST, _DLL_MANIFEST = 1, 2


class ResourceType(IntEnum):
    CURSOR = 1
    BITMAP = 2
    ICON = 3
    MENU = 4
    DIALOG = 5
    STRING = 6
    FONTDIR = 7
    FONT = 8
    ACCELERATOR = 9
    RCDATA = 10
    MESSAGETABLE = 11
    GROUP_CURSOR = 12
    GROUP_ICON = 14
    VERSION = 16
    HTML = 23
    MANIFEST = 24


def _key(key: Key) -> Key:
    """Windows looks a name up in capitals."""
    if isinstance(key, str) and 0 < len(to_utf16(key)) <= c.MOST_SHORT_COUNT:
        return key.upper()
    if isinstance(key, int) and 0 <= key <= c.MOST_SHORT_COUNT:
        return int(key)
    raise InvalidValueError(f"a resource goes by a name or a 16-bit number, not {key!r}")


class Resources:
    """Iterates over `Resource`s. A name or language of None matches any."""

    def __init__(self, file: "ImageFile") -> None:
        self._file = file

    def __iter__(self) -> Iterator[Resource]:
        return iter(self._file.resource_tree.resources)

    def __len__(self) -> int:
        return len(self._file.resource_tree.resources)

    def __repr__(self) -> str:
        return f"<resources {[each[:3] for each in self]}>"

    def all(
        self, type: Key, name: Key | None = None, language: Key | None = None
    ) -> list[Resource]:
        def matches(stored: Key, wanted: Key | None) -> bool:
            return wanted is None or _key(wanted) == (
                stored.upper() if isinstance(stored, str) else stored
            )

        return [each for each in self if all(map(matches, each[:3], (type, name, language)))]

    def get(self, type: Key, name: Key | None = None, language: Key | None = None) -> bytes | None:
        """The data of the first that matches."""
        found = self.all(type, name, language)
        return found[0].data if found else None

    def set(self, type: Key, name: Key, data: bytes, language: int | None = None) -> None:
        """Add or replace one. Without a language: in all that it has, or else the neutral one."""
        data, old = checks.data(data), self.all(type, name, language)
        new = [each._replace(data=data) for each in old]
        self._store(
            old, new or [Resource(_key(type), _key(name), _key(language or _NEUTRAL), data)]
        )

    def remove(self, type: Key, name: Key | None = None, language: Key | None = None) -> None:
        if not (old := self.all(type, name, language)):
            raise NotFoundError(f"there is no resource of type {type!r} named {name!r}")
        self._store(old, [])

    @property
    def manifest(self) -> bytes | None:
        return self.get(ResourceType.MANIFEST)

    @manifest.setter
    def manifest(self, xml: bytes | str) -> None:
        usual = _DLL_MANIFEST if self._file.kind == FileKind.LIBRARY else _PROGRAM_MANIFEST
        self._set_first(ResourceType.MANIFEST, usual, xml.encode() if isinstance(xml, str) else xml)

    @property
    def version(self) -> VersionInfo | None:
        """A copy: change it, and assign it back."""
        data = self.get(ResourceType.VERSION)
        return None if data is None else decode_version(self._source(data))

    @version.setter
    def version(self, info: VersionInfo) -> None:
        if not isinstance(info, VersionInfo):
            raise InvalidValueError(f"expected a VersionInfo, not {info!r}")
        if info != self.version:
            self._set_first(ResourceType.VERSION, 1, encode_version(info))

    @property
    def icon(self) -> bytes | None:
        """The first icon, which is the one that Explorer shows, as an .ico file."""
        groups = self.all(ResourceType.GROUP_ICON)
        if not groups:
            return None
        icons = sorted(
            self.all(ResourceType.ICON), key=lambda icon: icon.language == groups[0].language
        )
        return join_icon(self._source(groups[0].data), {icon.name: icon.data for icon in icons})

    @icon.setter
    def icon(self, ico: bytes) -> None:
        groups, icons = self.all(ResourceType.GROUP_ICON), self.all(ResourceType.ICON)
        name, language = (groups[0].name, groups[0].language) if groups else (1, _NEUTRAL)
        old = [group for group in groups if group.name == name]
        freed = self._members(old) - self._members([each for each in groups if each.name != name])
        taken = {icon.name for icon in icons} - freed
        free = (id for id in range(1, c.MOST_SHORT_COUNT + 1) if id not in taken)
        group, images = split_icon(Source(checks.data(ico), "<icon>"), free)
        new = [Resource(ResourceType.ICON.value, id, language, images[id]) for id in images]
        new.append(Resource(ResourceType.GROUP_ICON.value, name, language, group))
        self._store(old + [icon for icon in icons if icon.name in freed], new)

    def _members(self, groups: list[Resource]) -> frozenset[Key]:
        return frozenset(id for group in groups for id in member_ids(self._source(group.data)))

    def _source(self, data: bytes) -> Source:
        return Source(data, f"{self._file.source.name}(resource)")

    def _set_first(self, type: ResourceType, usual_name: int, data: bytes) -> None:
        found = self.all(type)
        self.set(type, found[0].name if found else usual_name, data)

    def _store(self, old: list[Resource], new: list[Resource]) -> None:
        if old == new:
            return
        gone = {resource[:3] for resource in old}
        resources = [resource for resource in self if resource[:3] not in gone] + new
        resources.sort(key=lambda resource: list(map(key_order, resource[:3])))
        _write_section(self._file, resources)
        self._file.resource_tree.resources = resources


def _write_section(file: "ImageFile", resources: list[Resource]) -> None:
    file.check_directory(Directory.RESOURCE)
    sections, entry = file.section_table, file.directory(Directory.RESOURCE)
    size = len(encode_resources(resources, 0))
    file.directories[Directory.RESOURCE] = (0, 0)  # So that it does not count as a user.
    try:
        home = _section_for(file, entry[0], size)
        sections.set_data(home, encode_resources(resources, sections.rva[home]))
        entry = sections.rva[home], size
    finally:
        file.directories[Directory.RESOURCE] = entry


def _section_for(file: "ImageFile", old_rva: int, size: int) -> int:
    """The old one if it has room and holds nothing else. Tools go by the name .rsrc."""
    sections, kind = file.section_table, SectionKind.RODATA
    new = NewSection(_SECTION, bytes(size), size, kind, USUAL_FLAGS[kind])
    old = sections.at(old_rva)
    if old is None or sections.name[old] != _SECTION:
        return sections.add(new)
    is_shared = sections.rva[old] != old_rva or user_of_section(file, old, frozenset())
    if not is_shared and size <= sections.room(old):
        return old
    symbols = list(file.symbol_table.where("section", old))
    id = sections.add(new)
    if is_shared:
        sections.set_name(old, _FORMER_SECTION)
    else:
        sections.remove([old])
        if symbols:
            file.symbol_table.drop(symbols)
    return id
