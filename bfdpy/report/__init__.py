"""What the commands report, as data for scripts. Each takes what `bfdpy.open` takes or gives."""

from typing import TYPE_CHECKING, Any

from bfdpy import api
from bfdpy.api import Openable
from bfdpy.errors import UnsupportedError
from bfdpy.model.binary import Binary
from bfdpy.model.document import Document

if TYPE_CHECKING:
    from bfdpy.report.blocks import Layout
    from bfdpy.report.breakdown import Size
    from bfdpy.report.changes import Change


def _document(source: Document | Openable) -> Document:
    return source if isinstance(source, Document) else api.open(source)


def _binary(source: Binary | Openable) -> Binary:
    if isinstance(source, Binary):
        return source
    if isinstance(source, Document):
        raise UnsupportedError(f"{source.name} is a container: pass each of its binaries()")
    return api.open_binary(source)


def check(source: Document | Openable) -> list[str]:
    """The faults in a file's structure, its signature's hashes and its round trip."""
    from bfdpy.report.faults import faults

    return faults(_document(source))


def diff(
    old: Document | Openable, new: Document | Openable, *, addresses: bool = False
) -> "list[Change]":
    """What differs. A symbol, import or export that has only moved counts with `addresses`."""
    from bfdpy.report.changes import changes

    return changes(_document(old), _document(new), addresses)


def nm(source: Binary | Openable, **options: Any) -> list[str]:
    """The lines that llvm-nm prints. The options are its long flags, as `extern_only=True`,
    and `sort`: "name", "address" or None."""
    from bfdpy.report.symbol_lines import nm_lines

    return nm_lines(_binary(source), **options)


def size_totals(source: Binary | Openable) -> dict[str, int]:
    """The columns of GNU's `size` or, for Mach-O, of Apple's."""
    return _binary(source).native.inspector().totals()


def sizes(source: Binary | Openable, by: str = "section") -> "list[Size]":
    """By "segment" or "section" in file order, or by "symbol" with the largest first."""
    from bfdpy.report.breakdown import sizes_by

    return sizes_by(_binary(source), by)


def headers(source: Binary | Openable) -> dict[str, list[dict[str, Any]]]:
    """The format's own records, by kind, with the specification's field names."""
    return {kind: found for kind, found in _binary(source).native.inspector().headers() if found}


def layout(source: Binary | Openable) -> "Layout":
    """The file and its memory as rows of blocks: sections, headers and gaps."""
    from bfdpy.report.blocks import layout_of

    return layout_of(_binary(source))


def map_page(*sources: Document | Openable) -> str:
    """One self-contained HTML page with each binary's layout and a treemap of its sizes."""
    from bfdpy.report.page import page_of, picture

    return page_of(
        [picture(binary) for source in sources for binary in _document(source).binaries()]
    )
