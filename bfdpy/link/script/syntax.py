"""A parsed script, as plain data."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from bfdpy.link.script.stub import InputName
from bfdpy.link.script.text import Place
from bfdpy.link.script.versions import Version

DOT = "."
DISCARD = "/DISCARD/"


class Number(NamedTuple):
    value: int
    hex_digits: int = 0
    """How many it was written with, which gives a fill pattern its length."""


class Call(NamedTuple):
    """An operator or a function."""

    function: str
    arguments: "tuple[Expression, ...]"


class Query(NamedTuple):
    """A function of the name of a section, region, symbol, constant or segment."""

    function: str
    name: str
    default: "Expression | None" = None


Expression: TypeAlias = Number | Call | Query | str
"""A `str` names a symbol."""


class Assignment(NamedTuple):
    place: Place
    name: str
    value: Expression
    provide: bool = False
    hidden: bool = False


class Assertion(NamedTuple):
    place: Place
    condition: Expression
    message: str


class Data(NamedTuple):
    place: Place
    size: int
    value: Expression


class Fill(NamedTuple):
    place: Place
    value: Expression


class Pattern(NamedTuple):
    glob: str
    sorts: tuple[str, ...] = ()
    """Outermost first."""
    excluded_files: tuple[str, ...] = ()


class Selection(NamedTuple):
    """An input section description: `files(sections)`."""

    place: Place
    files: Pattern
    sections: tuple[Pattern, ...]
    flags: tuple[str, ...] = ()
    """From INPUT_SECTION_FLAGS: `SHF_WRITE`, `!SHF_WRITE` and so on."""
    keep: bool = False


Content: TypeAlias = Assignment | Assertion | Data | Fill | Selection


@dataclass(eq=False)
class Description:
    """An output section description."""

    place: Place
    name: str
    contents: list[Content]
    address: Expression | None = None
    type: str | None = None
    load_address: Expression | None = None
    alignment: Expression | None = None
    input_alignment: Expression | None = None
    align_with_input: bool = False
    only_if_writable: bool | None = None
    region: str | None = None
    load_region: str | None = None
    headers: tuple[str, ...] = ()
    fill: Expression | None = None
    overlay: tuple[str, ...] = ()
    """The names of all the sections in its OVERLAY."""


Command: TypeAlias = Assignment | Assertion | Description


class Region(NamedTuple):
    place: Place
    name: str
    attributes: str
    origin: Expression
    length: Expression


class Header(NamedTuple):
    """An entry of PHDRS."""

    place: Place
    name: str
    type: str | int
    has_file_header: bool
    has_program_headers: bool
    load_address: Expression | None
    flags: Expression | None


@dataclass
class Script:
    """What one or more script files say, with every INCLUDE read."""

    commands: list[Command] = field(default_factory=list)
    has_layout: bool = False
    """Without SECTIONS or MEMORY, the linker's own layout applies."""
    regions: list[Region] = field(default_factory=list)
    region_aliases: dict[str, str] = field(default_factory=dict)
    headers: list[Header] = field(default_factory=list)
    inputs: list[InputName] = field(default_factory=list)
    startup: list[InputName] = field(default_factory=list)
    search_paths: list[str] = field(default_factory=list)
    entry: str | None = None
    externs: list[str] = field(default_factory=list)
    output: str | None = None
    output_format: str | None = None
    absolute_is_number: bool = False
    """LD_FEATURE("SANE_EXPR")."""
    versions: list[Version] = field(default_factory=list)
