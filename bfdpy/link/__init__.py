"""The linker. `passes.py` lists what it does, and `outputs/` holds what each format adds."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bfdpy.link.options import Input, Linkable
    from bfdpy.model.binary import Binary

__all__ = ["link"]


def link(
    inputs: "Iterable[Linkable | Input]",
    kind: str = "executable",
    format: str | None = None,
    script: str | os.PathLike[str] | None = None,
    entry: str | int | None = None,
    gc: bool = False,
    symbols: "Mapping[str, int] | Binary | None" = None,
    **options: Any,
) -> "Binary":
    """Link objects and archives, given as paths, bytes or opened files.

    `kind` is "executable", "library", "object" or "flat"; shared libraries among the inputs make
    a program dynamic. `script` is a GNU linker script: a path, or the text itself.
    `symbols` gives addresses, or another image, for what the inputs do not define.
    `bfdpy.link.options.Options` lists the other options. One `LinkError` reports every fault.
    """
    from bfdpy.link.options import checked_inputs, checked_options
    from bfdpy.link.passes import run

    options |= {"kind": kind, "format": format, "entry": entry, "gc": gc}
    if script is not None:
        options["scripts"] = [script]
    if symbols is not None:
        options["symbols"] = symbols
    return run(checked_inputs(inputs), checked_options(options))
