"""API sets: names that stand for a system DLL, by the table in apisetschema.dll.

This is version 6 of the table, as in Windows 10 and later, and in Wine.
"""

from construct import Int32ul, Struct

from bfdpy import api
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import Schema
from bfdpy.codec.source import Source

_VERSION = 6
_LONGEST_NAME = 520  # MAX_PATH, in bytes.


def _words(names: str) -> Schema:
    return Struct(*(name / Int32ul for name in names.split()))


_NAMESPACE = _words("Version Size Flags Count EntryOffset HashOffset HashFactor")
_ENTRY = _words("Flags NameOffset NameLength HashedLength ValueOffset ValueCount")
_VALUE = _words("Flags NameOffset NameLength ValueOffset ValueLength")


def is_api_set(name: str) -> bool:
    return name.lower().startswith(("api-", "ext-"))


class ApiSets:
    def __init__(self, path: str | None) -> None:
        self.hosts: dict[str, Array] = {}
        """Each set's entry. Empty without a table."""
        section = path and api.open_binary(path).sections.get(".apiset")
        if not (path and section):
            return
        self._table = table = Source(section.data, path)
        header = table.record(_NAMESPACE, 0, ".apiset")
        if header.Version == _VERSION:
            for entry in table.rows(_ENTRY, header.EntryOffset, header.Count, "EntryOffset"):
                self.hosts[self._text(entry["NameOffset"], entry["HashedLength"])] = entry

    def host(self, name: str, user: str) -> str | None:
        """The last number of a name plays no part. A host that uses the set has one of its own."""
        entry = self.hosts.get(name.lower().partition(".")[0].rpartition("-")[0])
        if entry is None:
            return None
        place = int(entry["ValueOffset"]), int(entry["ValueCount"])
        values = self._table.rows(_VALUE, *place, "ValueOffset")
        special = (
            v for v in values[1:] if self._text(v["NameOffset"], v["NameLength"]) == user.lower()
        )
        for value in (*special, *values[:1]):
            return self._text(value["ValueOffset"], value["ValueLength"])
        return None

    def _text(self, offset: Array, size: Array) -> str:
        data = self._table.read(int(offset), min(int(size), _LONGEST_NAME), "API set name")
        return data.decode("utf-16-le", "replace").partition("\0")[0].lower()
