"""Read, edit and write ELF, PE/COFF and Mach-O through one model."""

from bfdpy.api import new, open, open_binary, open_raw
from bfdpy.arch import Arch
from bfdpy.codec.limits import limits
from bfdpy.convert import convert, embed
from bfdpy.errors import (
    AmbiguousNameError,
    ConversionError,
    Error,
    FormatError,
    InUseError,
    InvalidValueError,
    LayoutError,
    LimitError,
    LinkError,
    NotFoundError,
    RelocationError,
    SignatureError,
    SourceChangedError,
    UnsupportedError,
)
from bfdpy.link import link
from bfdpy.model.binary import Binary
from bfdpy.model.containers import Archive, Universal
from bfdpy.model.demangle import demangle
from bfdpy.model.kinds import (
    Binding,
    FileKind,
    Format,
    SectionFlag,
    SectionKind,
    Selection,
    SymbolKind,
    Visibility,
)
from bfdpy.model.linkage import Export, Import
from bfdpy.model.members import Flavor, Member
from bfdpy.model.relocations import Fixup, Relocation
from bfdpy.model.sections import Group, Section, Segment
from bfdpy.model.slices import Slice
from bfdpy.model.symbols import Symbol
from bfdpy.report import check, diff, headers, layout, map_page, nm, size_totals, sizes

__all__ = [
    "AmbiguousNameError",
    "Arch",
    "Archive",
    "Binary",
    "Binding",
    "ConversionError",
    "Error",
    "Export",
    "FileKind",
    "Fixup",
    "Flavor",
    "Format",
    "FormatError",
    "Group",
    "Import",
    "InUseError",
    "InvalidValueError",
    "LayoutError",
    "LimitError",
    "LinkError",
    "Member",
    "NotFoundError",
    "Relocation",
    "RelocationError",
    "Section",
    "SectionFlag",
    "SectionKind",
    "Segment",
    "Selection",
    "SignatureError",
    "Slice",
    "SourceChangedError",
    "Symbol",
    "SymbolKind",
    "Universal",
    "UnsupportedError",
    "Visibility",
    "check",
    "convert",
    "demangle",
    "diff",
    "embed",
    "headers",
    "layout",
    "limits",
    "link",
    "map_page",
    "new",
    "nm",
    "open",
    "open_binary",
    "open_raw",
    "size_totals",
    "sizes",
]
