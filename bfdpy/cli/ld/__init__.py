"""The `ld.bfdpy` command: a linker that compilers can run."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from itertools import pairwise
from types import ModuleType
from typing import Any

from bfdpy.cli.ld.parsing import expanded
from bfdpy.cli.ld.request import Request
from bfdpy.cli.streams import prepare_streams
from bfdpy.cli.wording import naming_flags, with_advice_for_shell
from bfdpy.errors import Error, LinkError
from bfdpy.link.options import Options, checked_options
from bfdpy.link.script.text import read_text
from bfdpy.model.display import escaped

_MINGW = frozenset({"-mi386pep", "-marm64pe", "-mi386pe", "-mthumb2pe"})
_LD64 = frozenset({"-arch", "-platform_version", "-macos_version_min", "-dylib", "-bundle"})


def run(arguments: Sequence[str], on_saved: Callable[[], object] = tuple) -> int:
    """`on_saved` may end the process, which is quicker than freeing what a link has built."""
    prepare_streams()
    try:
        words = list(expanded(arguments))
        dialect = _dialect(words)
        if "--help" in words or "-help" in words:
            print("Usage: ld.bfdpy [FLAG | FILE | @RESPONSE_FILE]...\n", *dialect.help(), sep="\n")
        else:
            request = dialect.read(words)
            with naming_flags(request.flags):
                _serve(request, on_saved)
        sys.stdout.flush()
    except OSError as error:
        _report("error", f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except Error as error:
        _report("error", str(error))
    else:
        return 0
    return 1


def _dialect(words: list[str]) -> ModuleType:
    """The module with the flags that these words are in. It has `read(words)` and `help()`."""
    joined = (word + after if word == "-m" else word for word, after in pairwise([*words, ""]))
    name = "elf" if _MINGW.isdisjoint(joined) else "mingw"
    return import_module(f"bfdpy.cli.ld.{name if _LD64.isdisjoint(words) else 'ld64'}")


def _report(level: str, problems: str) -> None:
    """An indented line continues the problem above it."""
    for line in with_advice_for_shell(problems).split("\n"):
        prefix = "" if line.startswith(" ") else f"ld.bfdpy: {level}: "
        print(prefix + escaped(line), file=sys.stderr)


def _serve(request: Request, on_saved: Callable[[], object]) -> None:
    for announcement in request.announcements:
        print(announcement, flush=True)
    if request.only_announce or (request.announcements and not request.inputs):
        return
    options = checked_options(request.options)
    if not request.inputs and not options.scripts:
        raise LinkError("no input files")
    output = request.output or _default_output(options)
    try:
        _warn(request)
        _link(request, replace(options, output_name=os.path.basename(output)), output, on_saved)
    except (Error, OSError):
        _remove_earlier(output, request, options)
        raise


def _default_output(options: Options) -> str:
    if not options.scripts:
        return "a.out"
    from bfdpy.link.script.commands import read_scripts

    return read_scripts(options).output or "a.out"


def _warn(request: Request) -> None:
    if warnings := "\n".join(dict.fromkeys(request.warnings)):
        if request.warnings_are_errors:
            raise LinkError(warnings)
        _report("warning", warnings)


def _link(request: Request, options: Options, output: str, on_saved: Callable[[], object]) -> None:
    from bfdpy.link import passes

    with _printing(request.printed) as reports:
        finish = passes.read(request.inputs, replace(options, **reports))
        linked = finish()
    _remove_earlier(output, request, options)  # Or the new file would get the old one's mode.
    linked.save(output)
    on_saved()


@contextlib.contextmanager
def _printing(reports: list[str]) -> Iterator[dict[str, Any]]:
    """Gives each report a file, and prints those that get written, even if the link fails."""
    if not reports:
        yield {}
        return
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        paths = {report: os.path.join(folder, report) for report in reports}
        try:
            yield paths
        finally:
            for path in filter(os.path.exists, paths.values()):
                print(*map(escaped, read_text(path).splitlines()), sep="\n", flush=True)


def _remove_earlier(output: str, request: Request, options: Options) -> None:
    """Never a device, nor a file that is also an input."""
    if not os.path.isfile(output):
        return
    sources = [*(each.source for each in request.inputs), *options.scripts]
    paths = (each for each in sources if isinstance(each, str | os.PathLike))
    if not any(os.path.exists(path) and os.path.samefile(path, output) for path in paths):
        with contextlib.suppress(OSError):
            os.unlink(output)
