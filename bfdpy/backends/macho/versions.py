"""The platform that a file is for, and the oldest release of it that will do."""

import re
from collections.abc import Sequence

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.commands import LoadCommand, first
from bfdpy.errors import InvalidValueError

PLATFORMS = dict(
    enumerate(
        (
            *("macos", "ios", "tvos", "watchos", "bridgeos", "maccatalyst", "iossimulator"),
            *("tvossimulator", "watchossimulator", "driverkit", "visionos", "visionossimulator"),
        ),
        1,
    )
)
_VERSION_MIN_PLATFORMS = {
    c.LC_VERSION_MIN_MACOSX: "macos",
    c.LC_VERSION_MIN_IPHONEOS: "ios",
    c.LC_VERSION_MIN_TVOS: "tvos",
    c.LC_VERSION_MIN_WATCHOS: "watchos",
}


def version_command(commands: Sequence[LoadCommand]) -> LoadCommand | None:
    return first(commands, c.LC_BUILD_VERSION, *_VERSION_MIN_PLATFORMS)


def minimum_field(command: LoadCommand) -> str:
    return "minos" if command.cmd == c.LC_BUILD_VERSION else "version"


def platform_of(commands: Sequence[LoadCommand]) -> str | None:
    command = version_command(commands)
    if command and command.cmd == c.LC_BUILD_VERSION:
        return PLATFORMS.get(command.platform, f"unknown-{command.platform}")
    return _VERSION_MIN_PLATFORMS[command.cmd] if command else None


def minimum_of(commands: Sequence[LoadCommand]) -> str | None:
    command = version_command(commands)
    if command is None:
        return None
    number = getattr(command, minimum_field(command))
    return f"{number >> 16}.{number >> 8 & 0xFF}.{number & 0xFF}".removesuffix(".0")


def platform_number(name: str) -> int:
    for number, known in PLATFORMS.items():
        if known == name:
            return number
    raise InvalidValueError(
        f"unknown platform {name!r}; choose from {', '.join(PLATFORMS.values())}"
    )


def version_number(version: str | Sequence[int]) -> int:
    """X.Y.Z, in 16, 8 and 8 bits."""
    text = ".".join(map(str, version)) if isinstance(version, tuple | list) else str(version)
    if match := re.fullmatch(r"(\d{1,5})(?:\.(\d{1,3}))?(?:\.(\d{1,3}))?", text):
        major, minor, patch = map(int, match.groups("0"))
        if major <= 0xFFFF and max(minor, patch) <= 0xFF:
            return major << 16 | minor << 8 | patch
    raise InvalidValueError(f'a version looks like "11.0" or "10.13.4", not {version!r}')
