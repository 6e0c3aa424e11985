"""PHDRS: segments as the script lists them."""

from collections.abc import Sequence

from bfdpy.link.layout import Segment
from bfdpy.link.script.blocks import Block
from bfdpy.link.script.evaluator import Evaluator
from bfdpy.link.script.syntax import Header

_TYPES = {
    "PT_NULL": 0,
    "PT_LOAD": 1,
    "PT_DYNAMIC": 2,
    "PT_INTERP": 3,
    "PT_NOTE": 4,
    "PT_SHLIB": 5,
    "PT_PHDR": 6,
    "PT_TLS": 7,
    "PT_GNU_EH_FRAME": 0x6474E550,
    "PT_GNU_STACK": 0x6474E551,
    "PT_GNU_RELRO": 0x6474E552,
    "PT_GNU_PROPERTY": 0x6474E553,
    "PT_ARM_EXIDX": 0x70000001,
}
_WORD = 1 << 32


def listed_segments(state: Evaluator, blocks: Sequence[Block]) -> list[Segment]:
    """A section that names no segment goes in those of the section before it."""
    segments = {header.name: _segment(state, header) for header in state.script.headers}
    names = next((block.description.headers for block in blocks if block.description.headers), ())
    for block in blocks:
        state.place, given = block.description.place, block.description.headers
        names = given or names
        if unknown := [name for name in given if name not in segments and name != "NONE"]:
            state.fault(f"PHDRS has no segment {unknown[0]}")
        elif block.output.is_loaded and block.output.size:
            if not names:
                state.fault(f"section {block.output.name} is in none of the segments of PHDRS")
            for segment in (segments[name] for name in names if name in segments):
                if given or segment.type != _TYPES["PT_INTERP"]:
                    segment.sections.append(block.output)
    return list(segments.values())


def _segment(state: Evaluator, header: Header) -> Segment:
    state.place = header.place
    if isinstance(header.type, str) and header.type not in _TYPES:
        state.fault(f"unknown segment type {header.type}")
    return Segment(
        _TYPES.get(header.type, 0) if isinstance(header.type, str) else header.type % _WORD,
        flags=None if header.flags is None else state.address(header.flags) % _WORD,
        load_address=None if header.load_address is None else state.address(header.load_address),
        has_file_header=header.has_file_header,
        has_program_headers=header.has_program_headers,
    )
