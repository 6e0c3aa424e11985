"""What a conversion gives."""

from collections.abc import Sequence

from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive


class Converted(Binary):
    __slots__ = ("left_out",)

    def __init__(self, binary: Binary, left_out: Sequence[str] = ()) -> None:
        super().__init__(binary.native)
        self.left_out = list(left_out)
        """The sections, by name, and whatever else the new format has no use for."""


class ConvertedArchive(Archive):
    __slots__ = ("left_out",)

    def __init__(self, archive: Archive, left_out: Sequence[str]) -> None:
        super().__init__(archive.native)
        self.left_out = list(left_out)
        """Each member's, as "member: what"."""
