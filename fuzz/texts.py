"""Inputs that are not binaries. The first byte of each picks the reader that gets the rest."""

import tempfile
from functools import cache
from pathlib import Path

import bfdpy
from bfdpy.codec.schema import pack
from bfdpy.load.systems.glibc_layout import _MAGIC, _SCHEMAS
from fuzz.uses import copy_exactly, edit, read

VERSIONS = b'ONE { global: sta*; number; extern "C++" { "a::b()"; }; }; TWO { outside; } ONE;'
_SCRIPT = b"""ENTRY(start) OUTPUT_ARCH(i386:x86-64) EXTERN(start)
MEMORY { rom (rx) : ORIGIN = 0x1000, LENGTH = 64K  ram (!rx) : org = 0x80000, len = 1M }
REGION_ALIAS("code", rom)
SECTIONS {
  .text : ALIGN(16) SUBALIGN(4) { KEEP(*(SORT_BY_NAME(.text*))) . = ALIGN(8); LONG(1) } >code =0x90
  .data : { PROVIDE(first = .); *(EXCLUDE_FILE(*a.o) .d[a-z]t?) FILL(7) . += 4; } >ram AT>rom
  .bss (NOLOAD) : { *(.bss COMMON) last = ABSOLUTE(.); } >ram
  /DISCARD/ : { *(.note*) }
  size = DEFINED(x) ? 1 : SIZEOF(.data) * 2 / 1 % 9 << 1 | MAX(LOADADDR(.data), ORIGIN(ram));
  ASSERT(size > 0, "empty")
}"""
_HEADERS = b"""PHDRS { all PT_LOAD FILEHDR PHDRS FLAGS(5); rest PT_LOAD AT(0x9000); }
SECTIONS { . = SEGMENT_START("text-segment", 0x400000) + SIZEOF_HEADERS; .text : { *(.text) } :all
  . = DATA_SEGMENT_ALIGN(CONSTANT(MAXPAGESIZE), CONSTANT(COMMONPAGESIZE));
  .data 0x402000 : AT(0x9000) { *(.data) QUAD(~0) } :rest . = DATA_SEGMENT_END(.); }"""
_OVERLAY = b"SECTIONS { OVERLAY 0x100 : AT(0x400) { .a { *(.text) } .b { *(.data) } } }"
_DEFINITIONS = b"""LIBRARY "a b.dll" BASE=0x10000000 ; comment
VERSION 1.2
STACKSIZE 4096,1024
EXPORTS
start @3
alias = start @9 NONAME PRIVATE
far = other.function
value DATA
value2 = value
"""
_STUB = b"""--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos, arm64-macos ]
install-name: '/usr/lib/libSystem.B.dylib'
current-version: 1.2.3
reexported-libraries: [ { targets: [ x86_64-macos ], libraries: [ /inner ] } ]
exports:
  - targets: [ x86_64-macos ]
    symbols: [ dyld_stub_binder, '$ld$hide$os10.4$_a', '$ld$previous$/b$$1$1.0$99.0$_c$' ]
    objc-classes: [ A ]
--- !tapi-tbd-v3
archs: [ x86_64 ]
platform: macosx
install-name: /inner
exports: [ { archs: [ x86_64 ], weak-def-symbols: [ _soft ], re-exports: [ /inner ] } ]
...
"""
_CONFIGURATION = (
    b"# comment\n/lib=libc6\ninclude /etc/*.conf ld.so.[a-c]*\nhwcap 1 a\n/usr/../opt\n"
)


@cache
def _object(format):
    binary = bfdpy.new(format, "x86_64")
    code, data = ("__text", "__data") if format == "macho" else (".text", ".data")
    text = binary.sections.add(code, b"\xc3" * 8, kind="code")
    start = binary.symbols.add("start", section=text, kind="function")
    pointer = binary.sections.add(data, bytes(8), kind="data", alignment=8)
    pointer.relocations.add(0, start, "abs64")
    binary.symbols.add("value", section=pointer)
    return binary.to_bytes()


@cache
def _program():
    library = bfdpy.link([_object("elf")], "library", soname="liba.so")
    return bfdpy.link([_object("elf"), library], entry="start").to_bytes()


def _script(path):
    bfdpy.link([_object("elf")], script=path, sysroot=str(path.parent)).to_bytes()


def _versions(path):
    bfdpy.link([_object("elf")], "library", version_scripts=[path]).to_bytes()


def _definitions(path):
    path = path.rename(path.with_name("a.def"))
    bfdpy.import_library(path, "x86_64").to_bytes()
    bfdpy.link([_object("coff"), path], "library").to_bytes()


def _stub(path):
    bfdpy.link([_object("macho"), path], "library", sysroot=str(path.parent)).to_bytes()


def _records(path):
    data = path.read_bytes()
    copy_exactly(data)
    for use in (read, edit):
        use(data)
    for format in ("raw", "ihex", "srec"):
        bfdpy.convert(data, format).to_bytes()


def _search(path, name):
    path.rename(path.with_name(name))
    repr(bfdpy.dependencies(_program(), root=path.parent.parent))


def _configuration(path):
    _search(path, "ld.so.conf")


def _cache(path):
    _search(path, "ld.so.cache")


_READERS = (_script, _versions, _definitions, _stub, _records, _configuration, _cache)


def use_text(data):
    if not data:
        return
    with tempfile.TemporaryDirectory() as root:
        path = Path(root, "etc", "input")
        path.parent.mkdir()
        path.write_bytes(data[1:])
        _READERS[data[0] % len(_READERS)](path)


def seeds():
    image, schemas = bfdpy.open_raw(bytes(range(40)), 0x1FFF0), _SCHEMAS["little"]
    entry = pack(schemas.entry, flags=0x303, key=77, value=72)
    samples = {
        _script: [_SCRIPT, _HEADERS, _OVERLAY],
        _versions: [VERSIONS],
        _definitions: [_DEFINITIONS],
        _stub: [_STUB],
        _records: [bfdpy.convert(image, format).to_bytes() for format in ("ihex", "srec")],
        _configuration: [_CONFIGURATION],
        _cache: [pack(schemas.header, magic=_MAGIC, nlibs=1) + entry + b"/lib/liba.so\0"],
    }
    for reader, each in samples.items():
        yield from (bytes([_READERS.index(reader)]) + text for text in each)
