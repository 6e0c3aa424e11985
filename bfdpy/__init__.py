"""Read, edit and write ELF, PE/COFF and Mach-O through one model."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from bfdpy.api import new, open, open_binary, open_raw
from bfdpy.arch import Arch
from bfdpy.codec.limits import limits
from bfdpy.convert import convert, embed
from bfdpy.disasm import disassemble
from bfdpy.emulate import emulate
from bfdpy.errors import (
    AmbiguousNameError,
    ConversionError,
    EmulationError,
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
from bfdpy.load import dependencies, load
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

if TYPE_CHECKING:
    from bfdpy import strategies as strategies
    from bfdpy.backends.pe.constants import Directory, DllFlag, Subsystem
    from bfdpy.backends.pe.import_library import import_library, retarget_import_library
    from bfdpy.backends.pe.resources import ResourceType
    from bfdpy.backends.pe.version_info import VersionInfo
else:
    # These would load a whole backend, so they wait until they are asked for.
    _DEFERRED = {
        **dict.fromkeys(("Directory", "DllFlag", "Subsystem"), "backends.pe.constants"),
        **dict.fromkeys(
            ("import_library", "retarget_import_library"), "backends.pe.import_library"
        ),
        "ResourceType": "backends.pe.resources",
        "VersionInfo": "backends.pe.version_info",
    }

    def __getattr__(name):
        if name == "strategies":  # It needs Hypothesis, which is an extra.
            return _import_module("bfdpy.strategies")
        if name not in _DEFERRED:
            raise AttributeError(f"module 'bfdpy' has no attribute {name!r}")
        return getattr(_import_module(f"bfdpy.{_DEFERRED[name]}"), name)


__all__ = [
    "AmbiguousNameError",
    "Arch",
    "Archive",
    "Binary",
    "Binding",
    "ConversionError",
    "Directory",
    "DllFlag",
    "EmulationError",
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
    "ResourceType",
    "Section",
    "SectionFlag",
    "SectionKind",
    "Segment",
    "Selection",
    "SignatureError",
    "Slice",
    "SourceChangedError",
    "Subsystem",
    "Symbol",
    "SymbolKind",
    "Universal",
    "UnsupportedError",
    "VersionInfo",
    "Visibility",
    "check",
    "convert",
    "demangle",
    "dependencies",
    "diff",
    "disassemble",
    "embed",
    "emulate",
    "headers",
    "import_library",
    "layout",
    "limits",
    "link",
    "load",
    "map_page",
    "new",
    "nm",
    "open",
    "open_binary",
    "open_raw",
    "retarget_import_library",
    "size_totals",
    "sizes",
]
