"""What a conversion gives, or why it gives nothing."""

from collections.abc import Sequence
from typing import NamedTuple

from bfdpy.errors import ConversionError
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive


class Converted(Binary):
    __slots__ = ("left_out",)

    def __init__(self, binary: Binary, left_out: Sequence[str] = ()) -> None:
        super().__init__(binary.native)
        self.left_out = list(left_out)
        """The sections, by name, and whatever else the new format has no use for."""


class ConvertedArchive(Archive):
    __slots__ = ("left_out",)

    def __init__(self, archive: Archive, left_out: Sequence[str]) -> None:
        super().__init__(archive.native)
        self.left_out = list(left_out)
        """Each member's, as "member: what"."""


class Obstacle(NamedTuple):
    problem: str
    remedy: str


class ObstacleError(ConversionError):
    def __init__(self, name: str, format: str, obstacles: Sequence[Obstacle]) -> None:
        super().__init__(name, format, obstacles)
        self.name, self.format, self.obstacles = name, format, list(obstacles)

    def __str__(self) -> str:
        lines = (f"- {problem}\n  Remedy: {remedy}." for problem, remedy in self.obstacles)
        return "\n".join([f"cannot convert {self.name} to {self.format}:", *lines])
