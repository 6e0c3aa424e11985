"""The text of a script, and where in it something stands."""

from typing import NamedTuple

from bfdpy.codec.source import Source
from bfdpy.errors import LinkError


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def error(self, problem: str) -> LinkError:
        return LinkError(f"{self}: {problem}")


def decode(data: bytes) -> str:
    """Bytes that are not UTF-8 survive, as they do in section and symbol names."""
    return data.decode("utf-8-sig", "surrogateescape")


def read_text(path: str) -> str:
    source = Source.from_path(path)
    return decode(source.read(0, source.size, "text"))
