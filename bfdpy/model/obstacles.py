"""Why a file cannot be converted."""

from collections.abc import Sequence
from typing import NamedTuple

from bfdpy.errors import ConversionError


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
