"""All that a user may do with a file. A `bfdpy.Error` ends one step, and the next goes on."""

import itertools
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from random import Random
from zlib import crc32

import bfdpy
from bfdpy.link.options import Input

COLLECTIONS = (
    *("sections", "segments", "groups", "symbols", "dynamic_symbols"),
    *("relocations", "fixups", "imports", "exports"),
)
_SAMPLE = 24
"""Columns are decoded whole, so this many items show what the others would."""

allowed = suppress(bfdpy.Error)


def _binaries(document):
    with allowed:
        yield from itertools.islice(document.binaries(), _SAMPLE)


@cache
def _attributes(kind):
    names = (name for name in dir(kind) if not name.startswith("_"))
    return [name for name in names if not callable(getattr(kind, name))]


def _look_at(thing):
    for name in _attributes(type(thing)):
        with allowed:
            value = getattr(thing, name)
            if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
                value = list(itertools.islice(value, _SAMPLE))
            if not isinstance(value, bytes):
                repr(value)


def _some(random, items):
    return items[random.randrange(len(items))] if len(items) else None


def copy_exactly(data):
    assert bfdpy.open(data).to_bytes() == data, "the copy differs"


def decode(data):
    for binary in _binaries(bfdpy.open(data)):
        for name in COLLECTIONS:
            with allowed:
                items = getattr(binary, name)
                if len(items):
                    dict(items.columns())


def read(data):
    document = bfdpy.open(data)
    for part in [*getattr(document, "members", ()), *getattr(document, "slices", ())][:_SAMPLE]:
        _look_at(part)
    if isinstance(document, bfdpy.Archive):
        with allowed:
            document.symbol_index()
    for binary in _binaries(document):
        for thing in (binary, binary.native):
            _look_at(thing)
        with allowed:
            if hasattr(binary.native, "resources"):
                _look_at(binary.native.resources)
        for name in COLLECTIONS:
            with allowed:
                _read_items(binary, getattr(binary, name))


def _read_items(binary, items):
    for item in items[:: len(items) // _SAMPLE + 1]:
        _look_at(item)
        with allowed:
            if (address := getattr(item, "address", None)) is not None:
                binary.section_at(address)
                binary.symbol_at(address)
                binary.read(address, 8)


def rebuild(data):
    bfdpy.open(data).to_bytes(rebuild=True)


def _assign(thing, name, value):
    if thing is not None:
        setattr(thing, name, value)


def _remove(items, random):
    if len(items):
        items.remove(_some(random, items))


def _relocate(binary, random):
    if len(binary.sections) and len(binary.symbols):
        _some(random, binary.sections).relocations.add(0, _some(random, binary.symbols), "abs32")


_LONG = "long" * 50
EDITS = (
    lambda b, r: b.sections.add(".added", b"data", kind="data"),
    lambda b, r: b.symbols.add("added", section=_some(r, b.sections)),
    lambda b, r: b.imports.add("added", "added.dll"),
    lambda b, r: b.exports.add("added", b.entry or b.base_address + 0x1000),
    lambda b, r: b.libraries.append(_LONG),
    lambda b, r: b.libraries.replace(_some(r, b.libraries) or "none", _LONG),
    lambda b, r: b.libraries.clear(),
    lambda b, r: b.rpaths.append(_LONG),
    lambda b, r: b.strip(debug_only=r.random() < 0.5),
    lambda b, r: b.write(b.entry or b.base_address + 0x1000, b"\x90"),
    lambda b, r: b.sections.reorder(b.sections[::-1]),
    lambda b, r: b.symbols.reorder(b.symbols[::-1]),
    lambda b, r: _assign(b, r.choice(["soname", "interpreter"]), _LONG),
    lambda b, r: _assign(b, "entry", (b.entry or b.base_address) + 4),
    lambda b, r: _assign(_some(r, b.sections), "data", bytes(range(64))),
    lambda b, r: _assign(_some(r, b.sections), "size", 40),
    lambda b, r: _assign(_some(r, b.symbols), "binding", r.choice(["local", "weak"])),
    lambda b, r: _assign(_some(r, b.relocations), "addend", 8),
    lambda b, r: _assign(_some(r, r.choice([b.sections, b.symbols])), "name", "renamed"),
    lambda b, r: _assign(_some(r, r.choice([b.imports, b.exports])), "name", _LONG),
    lambda b, r: _remove(getattr(b, r.choice(COLLECTIONS)), r),
    lambda b, r: _remove(b.sections, r),
    lambda b, r: b.format == "pe" and b.native.resources.set("new", 1, bytes(600)),
    lambda b, r: b.format == "pe" and b.native.rebase(0x5000_0000),
    lambda b, r: b.format == "macho" and b.native.sign(),
    _relocate,
)


def edit(data):
    random = Random(crc32(data))
    for _ in range(3):
        document = bfdpy.open(data)
        for binary, change in itertools.product(_binaries(document), random.sample(EDITS, 3)):
            was_edited = binary.edited
            try:
                change(binary, random)
            except bfdpy.Error:
                assert binary.edited == was_edited, "a refused edit has left its mark"
        with allowed:
            if isinstance(document, bfdpy.Archive):
                document.flavor = random.choice(["gnu", "bsd", "darwin", "windows"])
                document.add("added.txt", b"text")
            elif isinstance(document, bfdpy.Universal) and len(document.slices):
                document.remove(document.slices[0].name)
        with allowed:
            document.to_bytes(discard_certificate=True)


def convert(data):
    document = bfdpy.open(data)
    is_image = isinstance(document, bfdpy.Binary) and document.kind != "object"
    for format in ("raw", "ihex", "srec", "pe") if is_image else ("elf", "coff", "macho"):
        with allowed:
            bfdpy.convert(document, format, allow_foreign_abi=True).to_bytes()


def _partner(binary, format):
    """An object that defines what `binary` needs and uses what it exports, so that links go on."""
    partner = bfdpy.new(format, binary.arch)
    code, data = ("__text", "__data") if format == "macho" else (".text", ".data")
    text = partner.sections.add(code, bytes(16), kind="code", alignment=16)
    needs = (each.name for each in binary.symbols[: 4 * _SAMPLE] if not each.is_defined)
    for name in dict.fromkeys(["entry", *filter(None, needs)]):
        with allowed:
            partner.symbols.add(name, section=text)
    pointers = partner.sections.add(data, bytes(16), kind="data", alignment=8)
    for index, export in enumerate(binary.exports[:2]):
        with allowed:
            pointers.relocations.add(8 * index, partner.symbols.add(export.name), "abs64")
    return partner


def link(data):
    first = next(_binaries(bfdpy.open(data)), None)
    if first is None:
        return
    random, format = Random(crc32(data)), first.format.replace("pe", "coff")
    inputs = [_partner(first, format), Input(data, whole_archive=True)]
    other = random.choice(["library", "object", "flat"]) if format == "elf" else "library"
    for kind in ("executable", other):
        options = {} if kind == "object" else {"entry": "entry", "gc": random.random() < 0.3}
        if format == "macho":
            options = {"allow_undefined": True} | (options if kind == "executable" else {})
        with allowed:
            bfdpy.link(inputs, kind, **options).to_bytes()


def load(data):
    for binary in _binaries(bfdpy.open(data)):
        with allowed:
            binary.rebased(0x4000_0000)
        with allowed:
            binary.relocated(binary.sections[:_SAMPLE])
        with allowed, tempfile.TemporaryDirectory() as root:
            _look_at(bfdpy.load(binary, root=root, symbols=lambda name: 0x1000))


def disassemble(data):
    for binary in _binaries(bfdpy.open(data)):
        with allowed:
            list(map(str, itertools.islice(bfdpy.disassemble(binary), 10 * _SAMPLE)))
        for symbol in binary.symbols[-2:]:
            with allowed:
                list(map(str, itertools.islice(bfdpy.disassemble(symbol), _SAMPLE)))


def report(data):
    document = bfdpy.open(data)
    reports = (
        *(bfdpy.nm, bfdpy.size_totals, bfdpy.headers, bfdpy.layout, bfdpy.map_page),
        lambda binary: bfdpy.nm(binary, dynamic=True),
        lambda binary: [bfdpy.sizes(binary, by) for by in ("segment", "section", "symbol")],
        lambda binary: bfdpy.diff(binary, binary.to_bytes()),
    )
    for binary, each in itertools.product(_binaries(document), reports):
        with allowed:
            each(binary)
    bfdpy.check(document)


USES = (read, rebuild, edit, edit, convert, link, link, load, disassemble, report)


def use_binary(data):
    """Every file is copied and decoded. Its checksum picks one of the slower uses."""
    copy_exactly(data)
    decode(data)
    USES[crc32(data[::-1]) % len(USES)](data)
