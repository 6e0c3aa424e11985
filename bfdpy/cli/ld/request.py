"""What a command line asks for, gathered flag by flag."""

from typing import Any

from bfdpy.errors import InvalidValueError
from bfdpy.link.options import Input


class Request:
    def __init__(self) -> None:
        self.options: dict[str, Any] = {"eh_frame_header": False}
        """Fields of `bfdpy.link.options.Options`."""
        self.flags: dict[str, str] = {}
        """For each of those, the flag that first set it."""
        self.inputs: list[Input] = []
        self.output: str | None = None
        self.mode: dict[str, Any] = {}
        """Fields of `Input`, for the files that follow."""
        self.saved_modes: list[dict[str, Any]] = []
        self.group_depth = 0
        self.warnings: list[str] = []
        self.warnings_are_errors = False
        self.announcements: list[str] = []
        self.printed: list[str] = []
        """Options that name a report's file, where the report is to be printed instead."""
        self.only_announce = False
        self.notes: dict[str, list[Any]] = {}
        """What a dialect can act on only once it has read every flag."""

    def credit(self, flag: str) -> None:
        """Call it after each flag has acted."""
        self.flags = dict.fromkeys(self.options, flag) | self.flags

    def add_file(self, path: str) -> None:
        self.inputs.append(Input(path, **self.mode))

    def add_library(self, name: str) -> None:
        self.inputs.append(Input(name, search=True, **self.mode))

    def push_mode(self) -> None:
        self.saved_modes.append(dict(self.mode))

    def pop_mode(self) -> None:
        if not self.saved_modes:
            raise InvalidValueError("no state was pushed")
        self.mode = self.saved_modes.pop()

    def start_group(self) -> None:
        self.group_depth += 1

    def end_group(self) -> None:
        if not self.group_depth:
            raise InvalidValueError("no group was started")
        self.group_depth -= 1
