"""Drawing plans.

The choices are drawn independently, and `Planner` then makes any of them into a valid plan. So
nothing is rejected, and the shrinker can delete a section without disturbing the others.
"""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TypeVar

from hypothesis import strategies as st

from bfdpy.arch import Arch, named_arch
from bfdpy.errors import InvalidValueError
from bfdpy.strategies.dialects import DIALECTS, PORTABLE, Dialect
from bfdpy.strategies.plan import Plan
from bfdpy.strategies.planner import SectionChoice, SymbolChoice, make_plan

Example = TypeVar("Example")

_USUAL_NAMES = ("main", "_ZN3odd4nameEv", "?name@odd@@YAXXZ", "eight_ch", "nine_char", "n" * 300)
_LARGEST_POWER = 7

indices = st.integers(0, 255)
"""Each is taken modulo the number of things that there are to choose from."""
plain_text = st.text("abc_", max_size=12)
odd_text = st.text("abc_.$@- é名", max_size=12)
plain_names = plain_text.map("a{}".format)
odd_names = odd_text.map(lambda text: text or "a") | st.sampled_from(_USUAL_NAMES)
alignments = st.sampled_from([1 << power for power in range(_LARGEST_POWER + 1)])
_addends = st.integers(-8, 8) | st.integers(-(1 << 40), 1 << 40)


@cache
def _plans_for(dialect: Dialect, arch: Arch, most: int) -> st.SearchStrategy[Plan]:
    names, suffixes = (plain_names, plain_text) if dialect.is_portable else (odd_names, odd_text)
    bindings = st.sampled_from(["global", "local", "weak"])
    symbol = st.tuples(names, bindings, indices, indices).map(SymbolChoice._make)
    section = st.tuples(
        *(st.sampled_from(dialect.shapes), suffixes, alignments, st.binary(max_size=48)),
        st.lists(symbol, max_size=3),
        st.lists(st.tuples(indices, indices, _addends), max_size=4),
        st.sampled_from([None, None, *dialect.selections]),
    ).map(SectionChoice._make)
    choices = st.tuples(st.lists(section, max_size=most), st.lists(symbol, max_size=3))

    @st.composite  # `map` would have a failure show the choices in place of the plan.
    def plan(draw: st.DrawFn) -> Plan:
        return make_plan(dialect, arch, *draw(choices))

    return plan()


def plans(
    format: str | None = None,
    arch: str | Arch | None = None,
    *,
    portable: bool = False,
    max_sections: int = 5,
) -> st.SearchStrategy[Plan]:
    """What `objects` are built from. A plan says what a reader ought to find in its object."""
    dialects = PORTABLE if portable else DIALECTS
    return for_each_target(format, arch, dialects, partial(_plans_for, most=max_sections))


def for_each_target(
    format: str | None,
    arch: str | Arch | None,
    dialects: Mapping[str, Dialect],
    strategy: Callable[[Dialect, Arch], st.SearchStrategy[Example]],
) -> st.SearchStrategy[Example]:
    """Each format that fits is as likely as another, however many CPUs it has."""
    if format is not None and format not in dialects:
        raise InvalidValueError(f"{format!r} is not one of {', '.join(dialects)}")
    wanted = None if arch is None else named_arch(arch)
    options = [
        st.sampled_from(cpus).flatmap(cache(partial(strategy, dialect)))
        for name, dialect in dialects.items()
        if format in (None, name)
        and (cpus := [each for each in dialect.arches if wanted in (None, each)])
    ]
    if not options:
        raise InvalidValueError(f"no such {format or 'file'} can be generated for {arch}")
    return st.one_of(options)
