"""Coverage-guided fuzzing with atheris. Inputs that reach new code are kept for the next run."""

import os
import sys
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["bfdpy"]):
    import importlib
    import pkgutil

    import bfdpy

    for module in pkgutil.walk_packages(bfdpy.__path__, "bfdpy."):
        if not module.name.startswith(("bfdpy.__main__", "bfdpy.cli.", "bfdpy.strategies.")):
            importlib.import_module(module.name)

from fuzz.mutations import change_text, change_word
from fuzz.seeds import seed_folder
from fuzz.trial import CPU_SECONDS, Trials, cap_memory, parser

_SLOWDOWN = 5
"""Instrumented loops take about this much longer."""
_MEMORY_PER_INPUT = 800 * 10**6
"""What 1 GB leaves a plain process. The fuzzer's own memory keeps growing, so it cannot count."""


def _address_space():
    return int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")


def main():
    arguments = parser(__doc__).parse_args()
    work, family = arguments.work, arguments.family
    trials = Trials(work, family, _SLOWDOWN * CPU_SECONDS)
    change = change_text if family == "text" else change_word

    def mutate(data, largest, seed):
        random = Random(seed)
        if not data or random.random() < 0.3:
            return atheris.Mutate(data, largest)
        return change(data, random)[:largest]

    def attempt(data):
        cap_memory(_address_space() + _MEMORY_PER_INPUT)
        trials(data)
        if trials.seconds >= arguments.seconds:  # libFuzzer never returns.
            print(trials.summary(), flush=True)
            os._exit(bool(trials.findings))

    corpus = work / "corpus" / family
    corpus.mkdir(parents=True, exist_ok=True)
    flags = ["-verbosity=0", "-print_funcs=0", "-rss_limit_mb=0"]
    flags.append(f"-artifact_prefix={work}/findings/")
    folders = [str(corpus), str(seed_folder(work, family))]
    atheris.Setup([sys.argv[0], *flags, *folders], attempt, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
