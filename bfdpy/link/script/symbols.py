"""The symbols that a script defines and uses."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bfdpy.link.job import Job
from bfdpy.link.script.syntax import (
    DOT,
    Assertion,
    Assignment,
    Call,
    Data,
    Description,
    Expression,
    Fill,
    Query,
    Script,
)
from bfdpy.model.kinds import Binding, SymbolKind

_ALIASED_COLUMNS = ("section", "offset", "size", "kind")


class Definition(NamedTuple):
    section: int
    offset: int
    kind: SymbolKind


def terms(expression: Expression | None) -> Iterator[Expression]:
    """The expression and everything in it."""
    pending = [expression]
    while pending:
        if (term := pending.pop()) is not None:
            yield term
        if isinstance(term, Call):
            pending += term.arguments[:1] if term.function == "ASSERT" else term.arguments
        elif isinstance(term, Query):
            pending.append(term.default)


def _statements(script: Script) -> Iterator[object]:
    for command in script.commands:
        yield command
        if isinstance(command, Description):
            yield from command.contents


def _assignments(script: Script) -> list[Assignment]:
    found = (each for each in _statements(script) if isinstance(each, Assignment))
    return [each for each in found if each.name != DOT]


def expressions(script: Script) -> Iterator[Expression | None]:
    """Every expression, but for those of PROVIDE, which may never be needed."""
    for region in script.regions:
        yield from (region.origin, region.length)
    for header in script.headers:
        yield from (header.load_address, header.flags)
    for each in _statements(script):
        match each:
            case Assignment(provide=False) | Data() | Fill():
                yield each.value
            case Assertion():
                yield each.condition
            case Description():
                yield from (each.address, each.load_address, each.fill)
                yield from (each.alignment, each.input_alignment)


def _names_in(found: Iterable[Expression | None]) -> list[str]:
    every = (term for expression in found for term in terms(expression))
    return [term for term in every if isinstance(term, str) and term != DOT]


def needed_names(script: Script) -> list[str]:
    """What the inputs must define."""
    own = {each.name for each in _assignments(script)}
    return [name for name in dict.fromkeys(_names_in(expressions(script))) if name not in own]


def settled_names(script: Script) -> list[str]:
    """What the script defines whatever the inputs say, so that no archive need supply it."""
    every = [term for expression in expressions(script) for term in terms(expression)]
    tested = {term.name for term in every if isinstance(term, Query) and term.function == "DEFINED"}
    plain = [each for each in _assignments(script) if not each.provide]
    tested |= {each.name for each in plain if each.name in _names_in([each.value])}
    return [each.name for each in plain if each.name not in tested]


class Declarations:
    """Tells the job which symbols the script defines."""

    def __init__(self, script: Script, job: Job) -> None:
        self._job = job
        self.overridden: dict[str, Definition] = {}
        """What the inputs had defined."""
        self.ids: dict[str, int] = {}
        """The symbols whose values the layout must compute."""
        self.assignments = self._in_effect(script)
        counts = Counter(each.name for each in self.assignments)
        for name in _names_in(each.value for each in self.assignments):
            self._keep(name)
        for each in self.assignments:
            self._declare(each, counts)

    def _in_effect(self, script: Script) -> list[Assignment]:
        """A PROVIDE counts once something that counts refers to its symbol."""
        job, chosen, offers = self._job, [], dict[str, Assignment]()
        assigned = set()
        for each in _assignments(script):
            if not each.provide:
                chosen.append(each)
                assigned.add(each.name)
            elif each.name not in assigned and not job.is_defined(each.name):
                offers.setdefault(each.name, each)
        wanted = [name for name in offers if name in job.globals]
        wanted += _names_in(expressions(script))
        while wanted:
            if offer := offers.pop(wanted.pop(), None):
                chosen.append(offer)
                wanted += _names_in([offer.value])
        return chosen

    def _keep(self, name: str) -> None:
        job = self._job
        if name not in job.globals:  # The linker defines its own symbols only if they are wanted.
            job.globals[name] = int(job.symbols.append(name=name, binding=Binding.WEAK)[0])
        if (definition := self.definition(name)) and definition.section >= 0:
            job.sections.keep[definition.section] = True

    def _declare(self, assignment: Assignment, counts: Counter[str]) -> None:
        job, name, value = self._job, assignment.name, assignment.value
        if name not in self.ids and (definition := self.definition(name)):
            self.overridden[name] = definition
        job.define(name, hidden=assignment.hidden)
        is_alias = isinstance(value, str) and counts[name] == 1 and not counts[value]
        target = self.definition(str(value)) if is_alias else None
        if target and target.section >= 0:
            # Thumb code, an IFUNC and a thread-local variable are each more than an address.
            for column in (getattr(job.symbols, each) for each in _ALIASED_COLUMNS):
                column[job.globals[name]] = column[job.globals[str(value)]]
        else:
            self.ids[name] = job.globals[name]

    def definition(self, name: str) -> Definition | None:
        if not self._job.is_defined(name):
            return None
        id, symbols = self._job.globals[name], self._job.symbols
        return Definition(int(symbols.section[id]), int(symbols.offset[id]), symbols.kind[id])
