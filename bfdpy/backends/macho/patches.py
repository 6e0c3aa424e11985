"""The bytes of an image that cannot simply be written over."""

from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho.chain_formats import POINTER_FORMATS
from bfdpy.backends.macho.commands import total_size
from bfdpy.codec.arrays import words
from bfdpy.errors import InUseError

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile


def check_patch(file: "MachOFile", offset: int, data: bytes) -> None:
    segments = file.segment_table
    # Saving encodes the commands and __LINKEDIT from the model, so a patch there would be lost.
    if offset < max(file.commands_end, file.header_size + total_size(file.commands)):
        raise file.refusal("write over the load commands")
    for id in segments.ids:
        start = segments.file_offset[id]
        if start < offset + len(data) and offset < start + segments.file_size[id]:
            if id == segments.linkedit:
                raise file.refusal(f"write over {segments.name[id]}")
            if file.opened_command(c.LC_DYLD_CHAINED_FIXUPS) and id < len(segments.records):
                _check_chains(file, id, offset, data)


def _check_chains(file: "MachOFile", segment: int, offset: int, data: bytes) -> None:
    """Each pointer holds the distance to the next, so one changed carelessly loses the rest."""
    chains = file.bind_data.chains
    starts = chains.starts[segment] if chains else None
    if starts is None or starts.header.pointer_format not in POINTER_FORMATS:
        return
    format, segments = POINTER_FORMATS[starts.header.pointer_format], file.segment_table
    margin = format.size - 1  # The patch may hold only a part of a pointer.
    old = file.read_span(offset - margin, len(data) + 2 * margin, "patched bytes")
    new = old[:margin] + data + old[-margin:]
    first = segments.address[segment] + offset - margin - segments.file_offset[segment]
    addresses = file.fixup_table.array("address")
    places = addresses - np.uint64(first % (1 << 64))
    places = places[places < len(data) + margin].astype(np.int64)
    before, after = (
        format.next.of(words(each, format.size, "little")[places].astype(np.uint64))
        for each in (old, new)
    )
    for place in places[before != after].tolist():
        raise InUseError(f"cannot write over the chain of fixups at {first + place:#x}")
