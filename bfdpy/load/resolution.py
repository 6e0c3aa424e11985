"""Where a symbol comes from."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from bfdpy.load.graph import Dependency
from bfdpy.load.module import Module
from bfdpy.model.display import escaped
from bfdpy.model.loading import Key, Offer, OfferKind, Reference

_UNMOVED = (OfferKind.ABSOLUTE, OfferKind.TLS)


class Definition(NamedTuple):
    module: Module
    name: str | None
    """As that module spells it, which a forward may change. None for an ordinal alone."""
    address: int
    """For "tls", an offset in the module's block. For "ifunc", that of the resolver."""
    kind: OfferKind
    version: str | None
    size: int
    weak: bool

    def __str__(self) -> str:
        name = spelling(self.name or "", self.version)
        kind = f" ({self.kind})" * (self.kind != OfferKind.PLAIN)
        return escaped(f"{name} in {self.module.name} at {self.address:#x}{kind}".lstrip())


def definition_of(module: Module, offer: Offer) -> Definition:
    address = offer.address + module.slide * (offer.kind not in _UNMOVED)
    address %= 1 << module.binary.arch.bits
    return Definition(
        module, offer.name, address, offer.kind, offer.version, offer.size, offer.weak
    )


class State(StrEnum):
    BOUND = auto()
    SUPPLIED = auto()
    """By the caller."""
    ABSENT = auto()
    """Nothing defines it, and it may be null."""
    DEFERRED = auto()
    """Its library is delay-loaded, and is not in memory."""
    UNRESOLVED = auto()


class Slot(NamedTuple):
    address: int
    kind: str
    """The fixup's, as "jump_slot"."""
    addend: int


@dataclass(eq=False, repr=False, slots=True)
class Resolution:
    """One module's use of one symbol."""

    module: Module
    reference: Reference
    state: State = State.UNRESOLVED
    definition: Definition | None = None
    address: int = 0
    """What its slots are given."""
    is_lazy: bool = False
    """Whether they still lead to the code that would ask the loader."""
    slots: list[Slot] = field(default_factory=list)

    @property
    def name(self) -> str:
        """For an import by ordinal, as "ws2_32.dll#23"."""
        key: Key = self.reference.key
        return key if isinstance(key, str) else f"{self.reference.library}#{key}"

    @property
    def version(self) -> str | None:
        return self.reference.version

    @property
    def library(self) -> Dependency | None:
        """Where the module expects it to be, if it says."""
        edge = self.module.dependency.edges.get(self.reference.library or "")
        return edge and edge.library

    def __str__(self) -> str:
        outcome = str(self.definition or self.state)
        if self.state == State.SUPPLIED:
            outcome = f"supplied as {self.address:#x}"
        elif self.definition is None and self.library:
            outcome += f", expected in {self.library}"
        return escaped(f"{self.module.name}: {spelling(self.name, self.version)} -> {outcome}")

    def __repr__(self) -> str:
        return f"<Resolution {self}>"


class Origin(NamedTuple):
    """The answer to "where does this symbol come from?"."""

    bindings: list[Resolution]
    """Each use, with the definition that it got."""
    others: list[Definition]
    """The definitions that none of them got."""

    def __str__(self) -> str:
        lines = []
        for binding in self.bindings:
            lines.append(str(binding))
            lines += (f"  {slot.kind} at {slot.address:#x}" for slot in binding.slots)
        return "\n".join([*lines, *(f"also defined: {other}" for other in self.others)])


def spelling(name: str, version: str | None) -> str:
    return name if version is None else f"{name}@{version}"
