"""Drawing plans.

The choices are drawn independently, and `Planner` then makes any of them into a valid plan. So
nothing is rejected, and the shrinker can delete a section without disturbing the others.
"""

from functools import cache, partial

from hypothesis import strategies as st

from bfdpy.arch import Arch
from bfdpy.strategies.dialects import DIALECTS, Dialect, targets
from bfdpy.strategies.plan import Plan
from bfdpy.strategies.planner import SectionChoice, SymbolChoice, make_plan

PORTABLE = {name: dialect.portable() for name, dialect in DIALECTS.items()}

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
    choices = st.lists(section, max_size=most), st.lists(symbol, max_size=3)
    return st.builds(partial(make_plan, dialect, arch), *choices)


def plans(
    format: str | None = None,
    arch: str | Arch | None = None,
    *,
    portable: bool = False,
    max_sections: int = 5,
) -> st.SearchStrategy[Plan]:
    """What `objects` are built from. A plan says what a reader ought to find in its object."""
    return st.one_of(
        st.sampled_from(choices).flatmap(lambda target: _plans_for(*target, max_sections))
        for choices in targets(format, arch, PORTABLE if portable else DIALECTS)
    )
