"""What a file says about its code besides symbols. The defaults describe one that says nothing."""

from enum import Enum, auto
from typing import Any

from bfdpy.model.tables import SectionTable


class Content(Enum):
    CODE = auto()
    THUMB = auto()
    ARM_OR_THUMB = auto()
    """The file does not say which."""
    DATA = auto()


Mark = tuple[int, int, Content]
"""A section's id, an address, and what lies there until the next mark."""


class CodeMap:
    stub_suffix = "@stub"
    slot_suffix = "@got"
    tells_code_from_data = False
    """Whether the flags of a section say if it holds code. If not, any may."""

    def __init__(self, sections: SectionTable) -> None:
        self.sections = sections
        self.file: Any = sections.file

    def usual_content(self, section: int) -> Content:
        """What a section of code holds before its first mark."""
        return Content.ARM_OR_THUMB if self.file.arch.name == "arm" else Content.CODE

    def marks(self) -> list[Mark]:
        """Of several at one address, the last holds."""
        return []

    def function_starts(self) -> list[int]:
        """Addresses that an image records even when it is stripped."""
        return []

    def function_ends(self) -> list[int]:
        return []

    def slots(self) -> dict[int, str]:
        """The symbol whose address the loader stores in each pointer that code goes through."""
        return {}

    def stubs(self) -> dict[int, str]:
        """The stubs that the file lists. Others are known by their jump through a slot."""
        return {}

    def holds_stubs(self, section: int) -> bool:
        """Whether the section is a table of stubs that `stubs` does not list."""
        return False

    def global_pointer(self) -> int | None:
        """What the register holds through which position-independent code finds its data."""
        return None
