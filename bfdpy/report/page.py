"""The map as one HTML page. The data goes in as JSON, and the script only ever makes text of it."""

import base64
import hashlib
import json
from collections.abc import Iterator
from importlib.resources import files
from string import Template
from typing import Any

from bfdpy.model.binary import Binary
from bfdpy.model.demangle import demangle
from bfdpy.model.display import escaped
from bfdpy.report.blocks import HEADER, layout_of
from bfdpy.report.breakdown import Size, symbol_sizes

_SYMBOLS_PER_SECTION = 1500
_LONGEST_NAME = 300
_PLACES = ("start", "address")


def page_of(pictures: list[dict[str, Any]]) -> str:
    folder = files(__package__)
    script, style, page = (
        (folder / f"page.{suffix}").read_text(encoding="utf-8") for suffix in ("js", "css", "html")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    data = json.dumps(_for_script(pictures), separators=(",", ":")).replace("<", "\\u003c")
    return Template(page).substitute(script=script, style=style, digest=digest, data=data)


def picture(binary: Binary) -> dict[str, Any]:
    layout = layout_of(binary)
    tables = [block for block in layout.file if block.kind == HEADER]
    return {
        "name": binary.name,
        "summary": f"{binary.format} {binary.kind}, {binary.arch.name}",
        **layout.as_data(),
        "sizes": [
            *_sections(binary),
            *({"name": x.name, "kind": x.kind, "key": x.key, "size": x.size} for x in tables),
        ],
    }


def _sections(binary: Binary) -> Iterator[dict[str, Any]]:
    symbols = symbol_sizes(binary)
    for key, (id, section) in enumerate(zip(binary.sections.ids, binary.sections, strict=True)):
        node = {"name": section.name, "kind": section.kind, "key": key, "size": section.size}
        yield node | {"symbols": list(_symbols(symbols.get(id, []), section.size))}


def _symbols(sizes: list[Size], total: int) -> Iterator[dict[str, Any]]:
    """The largest by name, and the rest together."""
    sizes = sorted(sizes, key=lambda each: -each.size)
    for each in sizes[:_SYMBOLS_PER_SECTION]:
        name = demangle(each.name)[:_LONGEST_NAME]
        yield {"name": name, "size": each.size, "estimate": each.is_estimate}
    if small := sizes[_SYMBOLS_PER_SECTION:]:
        size = sum(each.size for each in small)
        yield {"name": f"{len(small):,} smaller symbols", "size": size, "rest": True}
    if sizes and (unnamed := total - sum(each.size for each in sizes)):
        yield {"name": "no symbol", "size": unnamed, "rest": True}


def _for_script(value: Any, key: str = "") -> Any:
    """JavaScript's numbers cannot hold every address."""
    if isinstance(value, dict):
        return {name: _for_script(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_for_script, value))
    if key in _PLACES:
        return hex(value)
    return escaped(value) if isinstance(value, str) else value
