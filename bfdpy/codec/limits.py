"""Ceilings on work that a file's size does not bound."""

from dataclasses import dataclass

_RATIOS = {
    "expanded_bytes": "bytes_per_byte",
    "memory_bytes": "bytes_per_byte",
    "name_bytes": "bytes_per_byte",
    "items": "items_per_byte",
    "shared_bytes": "shares_per_byte",
    "searches": "searches_per_byte",
}


@dataclass(slots=True)
class Limits:
    """Each is far above what real files need. Assign to `bfdpy.limits.<name>` to change one."""

    expanded_bytes: int = 64 << 20
    """Decompressed data, or padding and zero-fill that has to be written out."""
    memory_bytes: int = 128 << 20
    """A loaded image with its bss, or the zeros that one call asks for."""
    name_bytes: int = 16 << 20
    """The names of one table, which can share bytes in the file, and a run of demangled ones."""
    bytes_per_byte: int = 32
    """What each byte of the input adds to those three."""
    items: int = 1 << 16
    """Rows that one packed stream (opcodes, RELR) may expand to, and sections times segments."""
    items_per_byte: int = 1
    gap_bytes: int = 256 << 20
    """The zeros between the parts of an image that is converted to raw binary."""
    shared_bytes: int = 1 << 16
    """The contents of all sections, or of all segments, added up. They can overlap in the file."""
    shares_per_byte: int = 4
    searches: int = 20_000
    """The libraries that one image needs, times the folders that they may be in."""
    searches_per_byte: float = 0.1
    depth: int = 16
    """Containers within containers, and directories within directories."""

    def allowance(self, limit: str, input_size: int) -> int:
        """What a limit comes to for an input of that many bytes."""
        ratio = getattr(self, _RATIOS[limit]) if limit in _RATIOS else 0
        return int(getattr(self, limit) + ratio * input_size)


limits = Limits()
