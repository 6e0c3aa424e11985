"""The version resource: VS_VERSIONINFO, a tree of blocks with a key, a value and children."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bfdpy.backends.pe.resource_tree import from_utf16, to_utf16
from bfdpy.backends.pe.schemas import FIXED_FILE_INFO, TRANSLATION, VERSION_BLOCK
from bfdpy.codec.arrays import align_up
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError

_HEADER_SIZE, _ALIGNMENT, _UNIT = layout(VERSION_BLOCK).size, 4, len(to_utf16("\0"))
_BINARY, _TEXT = 0, 1
_SIGNATURE = 0xFEEF04BD
_PARTS = ("Major", "Minor", "Build", "Revision")
_US_ENGLISH_UNICODE = "040904b0"
_USUAL_FIELDS = {"dwStrucVersion": 0x10000, "dwFileFlagsMask": 0x3F, "dwFileOS": 0x40004}


@dataclass
class VersionInfo:
    file_version: tuple[int, ...] = (0, 0, 0, 0)
    product_version: tuple[int, ...] = (0, 0, 0, 0)
    tables: dict[str, dict[str, str]] = field(default_factory=dict)
    """Strings by language and code page, as in `{"040904b0": {"CompanyName": "..."}}`."""
    translations: list[tuple[int, int]] = field(default_factory=list)
    """The languages and code pages. If empty, they follow from `tables`."""
    fields: dict[str, int] = field(default_factory=_USUAL_FIELDS.copy)
    """The rest of VS_FIXEDFILEINFO."""

    @property
    def strings(self) -> dict[str, str]:
        """The first table, which is made if there is none."""
        return self.tables.setdefault(next(iter(self.tables), _US_ENGLISH_UNICODE), {})


class _Block(NamedTuple):
    key: str
    value_size: int
    body: Source
    """The value, and then the children."""

    def children(self, value_size: int = 0) -> "Iterator[_Block]":
        at = align_up(value_size, _ALIGNMENT)
        while at + _HEADER_SIZE <= self.body.size:
            header = self.body.record(VERSION_BLOCK, at, "version block")
            if not header.wLength:
                return
            size = min(header.wLength, self.body.size - at)
            key = _text(self.body.window(at + _HEADER_SIZE, size - _HEADER_SIZE, "wLength"))
            start = min(align_up(_HEADER_SIZE + len(to_utf16(key)) + _UNIT, _ALIGNMENT), size)
            yield _Block(key, header.wValueLength, self.body.window(at + start, size - start, key))
            at += align_up(size, _ALIGNMENT)


def _text(source: Source) -> str:
    return from_utf16(source.read(0, source.size, "text")).partition("\0")[0]


def decode_version(source: Source) -> VersionInfo:
    root, info = next(_Block("", 0, source).children(), None), VersionInfo()
    if root is None or root.key != "VS_VERSION_INFO":
        raise source.error("is not VS_VERSION_INFO", 0, "szKey", root and root.key)
    if root.value_size:
        info.fields = fields = vars(root.body.record(FIXED_FILE_INFO, 0, "VS_FIXEDFILEINFO"))
        info.file_version = tuple(fields.pop(f"File{part}") for part in _PARTS)
        info.product_version = tuple(fields.pop(f"Product{part}") for part in _PARTS)
        del fields["dwSignature"]
    for part in root.children(root.value_size):
        for block in part.children():
            if part.key == "StringFileInfo":
                info.tables[block.key] = {each.key: _text(each.body) for each in block.children()}
            elif block.key == "Translation":
                count = block.body.size // layout(TRANSLATION).size
                info.translations += block.body.rows(TRANSLATION, 0, count, block.key).tolist()
    return info


def encode_version(info: VersionInfo) -> bytes:
    numbers = _numbers("File", info.file_version) | _numbers("Product", info.product_version)
    fixed = pack(FIXED_FILE_INFO, dwSignature=_SIGNATURE, **numbers, **info.fields)
    tables = [
        _block(key, children=[_block(name, text) for name, text in strings.items()])
        for key, strings in info.tables.items()
    ]
    translations = b"".join(
        pack(TRANSLATION, wLanguage=language, wCodePage=code_page)
        for language, code_page in info.translations or map(_translation, info.tables)
    )
    parts = [_block("StringFileInfo", children=tables)] if tables else []
    if translations:
        parts.append(_block("VarFileInfo", children=[_block("Translation", translations)]))
    return _block("VS_VERSION_INFO", fixed, parts)


def _numbers(prefix: str, version: tuple[int, ...]) -> dict[str, int]:
    if len(version) > len(_PARTS) or not all(isinstance(part, int) for part in version):
        raise InvalidValueError(f"a version is up to four numbers, not {version!r}")
    return {prefix + part: number for part, number in zip(_PARTS, version, strict=False)}


def _translation(key: str) -> tuple[int, int]:
    try:
        return divmod(int(key, 16), 1 << 16)
    except ValueError:
        raise InvalidValueError(f"{key!r} is not a language and code page in hex") from None


def _padded(data: bytes) -> bytes:
    return data.ljust(align_up(len(data), _ALIGNMENT), b"\0")


def _block(key: str, value: str | bytes = b"", children: Iterable[bytes] = ()) -> bytes:
    data = to_utf16(value + "\0") if isinstance(value, str) else value
    block = _padded(bytes(_HEADER_SIZE) + to_utf16(key + "\0")) + data
    for child in children:
        block = _padded(block) + child
    is_text = isinstance(value, str) or not value
    header = pack(
        VERSION_BLOCK,
        wLength=len(block),
        wValueLength=len(data) // _UNIT if is_text else len(data),
        wType=_TEXT if is_text else _BINARY,
    )
    return header + block[_HEADER_SIZE:]
