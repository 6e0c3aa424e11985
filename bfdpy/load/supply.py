"""The addresses that a caller gives for imports."""

from collections.abc import Callable, Mapping

from bfdpy.errors import InvalidValueError
from bfdpy.model import checks

Symbols = Mapping[str, int] | Callable[[str], int | None]


class Supply:
    def __init__(self, symbols: Symbols) -> None:
        self.given: dict[str, int] = {}
        self._ask: Callable[[str], int | None] = lambda name: None
        self._answers: dict[str, int | None] = {}
        if isinstance(symbols, Mapping):
            self.given = {checks.name(name): checks.unsigned(at) for name, at in symbols.items()}
        elif callable(symbols):
            self._ask = symbols
        else:
            raise InvalidValueError("symbols takes a mapping of names to addresses, or a function")

    def chosen(self, name: str, prefix: str) -> int | None:
        """By the name as stored, or as C spells it."""
        return self.given.get(name, self.given.get(name.removeprefix(prefix)))

    def known(self, name: str, prefix: str) -> int | None:
        """What the mapping holds or the function has answered, with or without the prefix."""
        found = (self.chosen(name, prefix), self.given.get(prefix + name))
        answered = (self._answers.get(name), self._answers.get(prefix + name))
        return next((address for address in (*found, *answered) if address is not None), None)

    def last_resort(self, name: str) -> int | None:
        """The function is asked once for each name, so that every module gets the same answer."""
        if name not in self._answers:
            answer = self._ask(name)
            self._answers[name] = None if answer is None else checks.unsigned(answer)
        return self._answers[name]
