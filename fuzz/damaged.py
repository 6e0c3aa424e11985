"""Try files with a few fields changed, each under 2 s of CPU time and 1 GB of address space."""

import sys
from random import Random

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from bfdpy.strategies import damaged
from fuzz.mutations import change_text
from fuzz.trial import Trials, parser

_BATCH = 200


def _binaries(seeds):
    """Hypothesis only draws, so that one finding does not end the run."""
    drawn = []

    @settings(
        max_examples=_BATCH,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of([damaged(seed, max_changes=4) for seed in seeds]))
    def draw(file):
        drawn.append(file.data)

    while True:
        draw()
        yield from drawn
        drawn.clear()


def _texts(seeds):
    random = Random()
    while True:
        yield change_text(random.choice(seeds), random)


def main():
    arguments = parser(__doc__).parse_args()
    trials, seen = Trials(arguments.work, arguments.family), set()
    for data in (_texts if arguments.family == "text" else _binaries)(trials.seeds):
        if trials.seconds >= arguments.seconds:
            break
        if hash(data) not in seen:
            seen.add(hash(data))
            trials(data)
    print(trials.summary())
    return bool(trials.findings)


if __name__ == "__main__":
    sys.exit(main())
