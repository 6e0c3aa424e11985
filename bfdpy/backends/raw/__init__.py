"""Flat images: raw binary, Intel HEX and Motorola S-records."""

import re
from functools import partial
from importlib import import_module

from bfdpy.codec.source import Source
from bfdpy.model.binary import Binary
from bfdpy.model.registry import Backend

_START = rb"(\xef\xbb\xbf)?\s*"
_COST_OF_TEXT = 8
_HEADS = {
    "ihex": re.compile(_START + rb":[0-9A-Fa-f]{10}"),
    "srec": re.compile(_START + rb"[Ss][0-9][0-9A-Fa-f]{8}"),
}


def _recognises(format: str, head: bytes) -> bool:
    """Any bytes are a raw image, so only `bfdpy.open_raw` opens one."""
    return format in _HEADS and bool(_HEADS[format].match(head))


def _open(format: str, source: Source) -> Binary:
    return Binary(import_module("bfdpy.backends.raw.file").FILES[format](source))


def _from_image(format: str, image: Binary) -> Binary:
    from bfdpy.backends.raw.file import FILES
    from bfdpy.backends.raw.runs import loaded_runs

    name = f"<{format} of {image.name}>"
    runs = loaded_runs(image)
    if format in _HEADS:  # As text, even zeros that the image does not hold take time and room.
        size = _COST_OF_TEXT * sum(len(run.data) for run in runs)
        image.source.check_limit("expanded_bytes", size, 0, "size as text")
    return Binary(FILES[format].holding(runs, image.entry, image.arch, name))


BACKENDS = tuple(
    Backend(
        format,
        partial(_recognises, format),
        partial(_open, format),
        from_image=partial(_from_image, format),
    )
    for format in ("raw", *_HEADS)
)
