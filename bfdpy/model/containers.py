"""Files that hold other files."""

from bfdpy.model.document import Document


class Archive(Document):
    """A static library or an import library."""


class Universal(Document):
    """A Mach-O file with a slice for each CPU."""
