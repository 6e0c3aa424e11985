"""Output section descriptions, joined with the input sections that they took."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.link.layout import OutputSection, new_output
from bfdpy.link.script.syntax import (
    DOT,
    Assertion,
    Assignment,
    Call,
    Data,
    Description,
    Fill,
    Number,
)
from bfdpy.link.tables import Sections
from bfdpy.model.kinds import USUAL_FLAGS, SectionFlag, SectionKind

Step: TypeAlias = Assignment | Assertion | Data | Fill | Array

UNALLOCATED_TYPES = ("DSECT", "COPY", "INFO", "OVERLAY")


@dataclass(eq=False)
class Block:
    description: Description
    steps: list[Step]
    output: OutputSection
    natural_alignment: int
    """What its members need."""
    is_empty: bool
    """Nothing in it takes room, however the addresses fall."""


Item: TypeAlias = Assignment | Assertion | Block


def new_block(sections: Sections, description: Description, steps: list[Step]) -> Block:
    arrays = [step for step in steps if isinstance(step, np.ndarray)]
    members = np.concatenate([np.empty(0, np.int64), *arrays])
    output = new_output(sections, description.name, members)
    has_data = any(isinstance(step, Data) for step in steps)
    if not len(members):
        output.kind = SectionKind.RODATA if has_data else SectionKind.BSS
        output.flags = USUAL_FLAGS[output.kind]
    elif has_data and not output.has_bytes:
        output.kind = SectionKind.DATA if output.takes_memory else SectionKind.TLS_DATA
    if description.type == "NOLOAD" and output.has_bytes:
        is_tls = SectionFlag.TLS in output.flags
        output.kind = SectionKind.TLS_BSS if is_tls else SectionKind.BSS
    elif description.type == "READONLY":
        output.flags -= {SectionFlag.WRITE}
    elif description.type in UNALLOCATED_TYPES:
        output.kind, output.flags = SectionKind.OTHER, output.flags - {SectionFlag.ALLOC}
    is_empty = not (has_data or sections.size[members].any() or any(map(_may_move_dot, steps)))
    return Block(description, steps, output, output.alignment, is_empty)


def _may_move_dot(step: Step) -> bool:
    """The manual lists the assignments that do not keep an otherwise empty section."""
    if not isinstance(step, Assignment) or step.name != DOT:
        return False
    match step.value:
        case Number(0) | Call("+", (".", Number(0))):
            return False
        case Call("ALIGN", (Call("?", (Call("!=", (".", Number(0))), _, Number(1))),)):
            return False
    return True
