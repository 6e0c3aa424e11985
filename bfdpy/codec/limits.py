"""Ceilings on work that a file's size does not bound."""


class Limits:
    """Each is far above what real files need. Assign to `bfdpy.limits.<name>` to change one."""

    __slots__ = ("depth", "expanded_bytes", "gap_bytes", "items", "name_bytes", "searches")

    def __init__(self) -> None:
        self.expanded_bytes = 2 << 30
        """One decompressed section, or one run of zero-fill that has to be materialised."""
        self.gap_bytes = 256 << 20
        """The zeros between the parts of an image that is converted to raw binary."""
        self.items = 8_000_000
        """Rows that one packed stream (opcodes, RELR, a trie) may expand to."""
        self.name_bytes = 512 << 20
        """The names of one table, added up. Names can share bytes in the file."""
        self.searches = 250_000
        """The libraries that one image needs, times the folders that they may be in."""
        self.depth = 16
        """Containers within containers, and directories within directories."""


limits = Limits()
