"""The vocabulary of flag tables. An action takes the request and the flag's value."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from bfdpy.cli.ld.request import Request
from bfdpy.errors import InvalidValueError, UnsupportedError

Action = Callable[[Request, str], None]


class Flag(NamedTuple):
    names: str
    """Its spellings, without dashes and with spaces between."""
    value: str
    """What to call its value: empty if it takes none, in brackets if that is optional."""
    action: Action
    help: str

    @property
    def needs_value(self) -> bool:
        return bool(self.value) and not self.value.startswith("[")


def sets(**options: Any) -> Action:
    return lambda request, _: request.options.update(options)


def sets_mode(**mode: bool) -> Action:
    return lambda request, _: request.mode.update(mode)


def stores(option: str, convert: Callable[[str], Any] = str) -> Action:
    return lambda request, value: request.options.update({option: convert(value)})


def appends(option: str, convert: Callable[[str], Any] = str) -> Action:
    return lambda request, value: request.options.setdefault(option, []).append(convert(value))


def calls(method: Callable[[Request], None]) -> Action:
    return lambda request, _: method(request)


def chooses(actions: Mapping[str, Action]) -> Action:
    def choose(request: Request, value: str) -> None:
        if value not in actions:
            raise InvalidValueError(f"choose from {', '.join(filter(None, actions))}")
        actions[value](request, value)

    return choose


def no_effect(request: Request, value: str) -> None:
    """For a flag that asks for what happens anyway."""


def warns(warning: str) -> Action:
    """For a flag without which the output is still right, but not what was asked for."""
    return lambda request, _: request.warnings.append(warning)


def refuses(reason: str) -> Action:
    def refuse(request: Request, value: str) -> None:
        raise UnsupportedError(reason)

    return refuse


def number(text: str) -> int:
    """As C writes it."""
    return _unsigned(text, 8 if text.startswith("0") and text.isdigit() else 0)


def hexadecimal(text: str) -> int:
    return _unsigned(text, 16)


def _unsigned(text: str, base: int) -> int:
    try:
        value = int(text, base)
    except ValueError:
        value = -1
    if not 0 <= value < 1 << 64:
        raise InvalidValueError(f"{text!r} is not a 64-bit number")
    return value
