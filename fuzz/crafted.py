"""Put each hand-made hostile file to every use, in a child process under the caps."""

import argparse
import multiprocessing
import resource
import sys
from pathlib import Path

from fuzz.trial import CPU_SECONDS, Trials
from fuzz.uses import USES, decode
from tests.hardening.bombs import BOMBS


def _attempt(trials, name, use, data):
    # A loop in native code is deaf to the usual timer.
    resource.setrlimit(resource.RLIMIT_CPU, (2 * CPU_SECONDS, 2 * CPU_SECONDS))
    trials.label, trials.use = f"{name}-{use.__name__}", use
    trials(data)
    sys.exit(bool(trials.findings))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for seeds and findings")
    parser.add_argument("names", nargs="*", help="by default, all of them")
    arguments = parser.parse_args()
    trials, failures = Trials(arguments.work, "elf"), 0
    for name in arguments.names or BOMBS:
        data = BOMBS[name]()
        for use in dict.fromkeys([decode, *USES]):
            fork = multiprocessing.get_context("fork")
            child = fork.Process(target=_attempt, args=(trials, name, use, data))
            child.start()
            child.join()
            if child.exitcode:
                failures += 1
                print(f"{name} ({len(data)} bytes), {use.__name__}: status {child.exitcode}")
    print(f"{len(arguments.names or BOMBS)} files, {failures} failures")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
