"""Values as text, for terminals and notebooks. A name from a file stays text in both."""

from collections.abc import Iterable, Sequence
from typing import Any

from bfdpy.model.item import Item

_HEXADECIMAL = frozenset({"address", "load_address", "offset", "file_offset", "addend", "entry"})
_FIRST_ROWS, _LAST_ROWS = 40, 10


def escaped(value: object, inert: str = "") -> str:
    """With a backslash escape for each character that does not print, except the `inert` ones."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(x if x.isprintable() or x in inert else ascii(x)[1:-1] for x in text)


def cell(column: str, value: object) -> str:
    if isinstance(value, str):
        return escaped(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return hex(value) if column in _HEXADECIMAL else str(value)
    if isinstance(value, float):
        return f"{value:.1%}"
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Item):
        return escaped(value._cell("name"))
    if isinstance(value, Sequence | frozenset):
        return " ".join(map(escaped, sorted(value) if isinstance(value, frozenset) else value))
    return "" if value is None else escaped(value)


def items_table(items: Sequence[Any], columns: Sequence[str], noun: str) -> str:
    """HTML. A long table shows its two ends."""
    count = len(items)
    positions = sorted({*range(count)[:_FIRST_ROWS], *range(count)[-_LAST_ROWS:]})
    columns = [name for name in columns if count and hasattr(items[0], name)]
    rows = [[str(at), *(cell(x, getattr(items[at], x)) for x in columns)] for at in positions]
    if len(rows) < count:
        rows.insert(_FIRST_ROWS, ["..."] * (len(columns) + 1))
    return _table(f"{count:,} {noun}{'s' * (count != 1)}", ["", *columns], rows)


def facts_table(thing: object, attributes: Iterable[str]) -> str:
    rows = ([name, cell(name, getattr(thing, name))] for name in attributes)
    return _table(escaped(repr(thing)[1:-1]), [], [row for row in rows if row[1]])


def _table(caption: str, heading: list[str], rows: list[list[str]]) -> str:
    from html import escape

    def line(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in cells) + "</tr>"

    head = f"<caption>{escape(caption)}</caption><thead>{line('th', heading)}</thead>"
    body = "".join(line("td", row) for row in rows)
    # The classes keep Jupyter's MathJax from reading the dollar signs in names as formulas.
    return f'<table class="tex2jax_ignore mathjax_ignore">{head}<tbody>{body}</tbody></table>'
