"""What there is to say about a binary in a few lines."""

from collections.abc import Callable
from typing import Any

from bfdpy.model.binary import Binary

FACTS: dict[str, Callable[[Binary], Any]] = {
    "format": lambda binary: binary.format,
    "kind": lambda binary: binary.kind,
    "arch": lambda binary: binary.arch.name,
    "bits": lambda binary: binary.arch.bits,
    "byteorder": lambda binary: binary.arch.byteorder,
    "entry": lambda binary: binary.entry,
    "build_id": lambda binary: binary.build_id and binary.build_id.hex(),
    "interpreter": lambda binary: binary.interpreter,
    "soname": lambda binary: binary.soname,
    "libraries": lambda binary: list(binary.libraries),
    "rpaths": lambda binary: list(binary.rpaths),
    "native": lambda binary: binary.native.inspector().facts(),
}
"""Each is read by itself, so that damage to one table hides no other."""
