"""One input under the caps, and the tally of a run."""

import argparse
import resource
import signal
import time
import traceback
import warnings
from collections import Counter
from hashlib import sha1
from pathlib import Path

import bfdpy
from fuzz.seeds import FAMILIES, seeds
from fuzz.texts import use_text
from fuzz.uses import USES, allowed, use_binary

CPU_SECONDS = 2
MEMORY_BYTES = 10**9


class TooSlow(BaseException):
    """Not an `Exception`, so that nothing on the way can swallow it."""


def _interrupt(*_):
    raise TooSlow


def cap_memory(most):
    resource.setrlimit(resource.RLIMIT_AS, (most, resource.getrlimit(resource.RLIMIT_AS)[1]))


def parser(description):
    made = argparse.ArgumentParser(description=description)
    made.add_argument("work", type=Path, help="a folder for seeds and findings")
    made.add_argument("family", choices=FAMILIES)
    made.add_argument("--seconds", type=int, default=1200, help="of wall time")
    return made


class Trials:
    """Calling it tries one input. The first input to fail at each place is kept."""

    def __init__(self, work, family, cpu_seconds=CPU_SECONDS):
        self.seeds = seeds(work, family)
        self.findings = Counter()
        self.count, self.slowest = 0, 0.0
        self._folder, self._cpu_seconds = work / "findings", cpu_seconds
        self.use = use_text if family == "text" else use_binary
        self._folder.mkdir(exist_ok=True)
        self.label, self._started = family, time.monotonic()
        self._import_everything()
        warnings.simplefilter("error", RuntimeWarning)  # numpy's overflows.
        signal.signal(signal.SIGPROF, _interrupt)
        cap_memory(MEMORY_BYTES)

    def _import_everything(self):
        """So that no input is charged for it."""
        uses = [use_text] if self.use is use_text else dict.fromkeys(USES)
        for use in uses:
            for data in self.seeds[:: 1 if self.use is use_text else 4]:
                with allowed:
                    use(data)

    @property
    def seconds(self):
        return time.monotonic() - self._started

    def __call__(self, data):
        self.count += 1
        started = time.process_time()
        try:
            signal.setitimer(signal.ITIMER_PROF, self._cpu_seconds)
            try:
                self.use(data)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except bfdpy.Error:
            pass
        except (Exception, TooSlow) as error:
            self._keep(data, error)
        self.slowest = max(self.slowest, time.process_time() - started)

    def _keep(self, data, error):
        frames = traceback.extract_tb(error.__traceback__)
        ours = [each for each in frames if each.filename.startswith(bfdpy.__path__[0])]
        last = (ours or frames)[-1]
        place = f"{type(error).__name__} in {last.filename}:{last.name}"
        self.findings[place] += 1
        if self.findings[place] == 1:
            path = self._folder / f"{self.label}-{sha1(place.encode()).hexdigest()[:8]}"
            path.write_bytes(data)
            path.with_suffix(".txt").write_text("".join(traceback.format_exception(error)))
            print(f"{path}: {place}", flush=True)

    def summary(self):
        return (
            f"{self.label}: {self.count} inputs, {self.findings.total()} failures;"
            f" {self.seconds:.0f} s wall, {time.process_time():.0f} s CPU,"
            f" slowest {self.slowest:.2f} s"
        )
