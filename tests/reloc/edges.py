"""Values that probe a relocation kind, and the comparison with what a linker makes of them."""

import re

import numpy as np

from bfdpy.reloc.faults import MisfitError

SLOT = 16
"""Each case has this many bytes of its section to itself."""


def probes(howto, rng, bits):
    """(value, whether it should fit) pairs: both edges, a step past each, and values between."""
    step = 0x1000 if howto.expression.text.startswith("page") else howto.field.alignment
    step = 4 if "interwork" in howto.expression.text else step
    low, high = howto.range or (-(1 << bits - 1), (1 << bits - 1) - 1)
    high -= high % step
    found = [(value, True) for value in (low, high)]
    found += [(rng.randrange(low, high, step), True) for _ in range(8)]
    found += [(rng.randrange(max(low, -0x4000), min(high, 0x4000), step), True) for _ in range(4)]
    if howto.range and high - low + step < 1 << bits:
        found += [(low - step, False), (high + step, False)]
    return found


def evaluate(howto, **terms):
    columns = {n: np.array([terms.get(n, 0) % 2**64], np.uint64) for n in howto.expression.terms}
    return int(howto.expression.evaluate(columns)[0])


def solve(howto, value, unknown, **terms):
    """What the term `unknown` must be for the expression to give `value`."""
    names = ("S", "L") if unknown == "S" else (unknown,)
    origin, moved = (evaluate(howto, **terms | dict.fromkeys(names, n)) for n in (0, 0x1000))
    return value - origin if (moved - origin) % 2**64 == 0x1000 else origin - value


def refused_slots(section, *arguments):
    try:
        section.relocated(*arguments)
    except MisfitError as error:
        places = (misfit.site.place for misfit in error.misfits)
        return {int(re.search(r"\+(0x\w+)$", place)[1], 16) // SLOT for place in places}
    return set()


def differences(cases, ours, theirs):
    def slot(data, index):
        return data[index * SLOT : (index + 1) * SLOT].hex()

    return [
        f"{case}: {slot(ours, index)} != {slot(theirs, index)}"
        for index, case in cases.items()
        if slot(ours, index) != slot(theirs, index)
    ]


def summary(faults):
    """One line for each type."""
    return "\n".join(
        {re.search(r"\w{6,}", str(fault))[0]: f"* {fault}" for fault in faults}.values()
    )
