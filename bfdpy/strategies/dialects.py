"""What a valid object of each format can hold, as data."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from bfdpy.arch import CPUS, Arch, get_arch, named_arch
from bfdpy.backends.elf.new import shape_of
from bfdpy.backends.elf.schemas import nhdr
from bfdpy.codec.arrays import align_up
from bfdpy.codec.schema import pack

_NOTE_OWNER, _NOTE_ALIGNMENT = b"Odd\0", 4
_END_OF_FRAMES = bytes(4)


def _note(data: bytes, arch: Arch) -> bytes:
    header = pack(nhdr(*shape_of(arch)), n_namesz=len(_NOTE_OWNER), n_descsz=len(data))
    return header + _NOTE_OWNER + data.ljust(align_up(len(data), _NOTE_ALIGNMENT), b"\0")


class SectionShape(NamedTuple):
    kind: str
    stem: str
    """How its name starts."""
    flags: tuple[str, ...] = ()
    contents: Callable[[bytes, Arch], bytes] | None = None
    """Makes valid contents from any bytes. Such a section has no symbols or relocations."""
    entry_size: int = 0
    alignment: int | None = None
    has_suffix: bool = True

    def __repr__(self) -> str:
        return repr(self.stem)


def _strings(stem: str) -> SectionShape:
    return SectionShape("rodata", stem, ("merge", "strings"), lambda data, _: data + b"\0", 1)


def _frames(name: str) -> SectionShape:
    return SectionShape("unwind", name, contents=lambda *_: _END_OF_FRAMES, has_suffix=False)


def _shapes(*flags: str, **stems: str) -> tuple[SectionShape, ...]:
    return tuple(SectionShape(kind, stem, flags) for kind, stem in stems.items())


def _arches(names: str) -> tuple[Arch, ...]:
    return tuple(map(named_arch, names.split()))


class Dialect(NamedTuple):
    """The simplest choice comes first in each list, since examples shrink towards it."""

    format: str
    arches: tuple[Arch, ...]
    shapes: tuple[SectionShape, ...]
    data_kinds: tuple[str, ...]
    """The relocations of data, as far as the CPU has them."""
    visibilities: tuple[str, ...] = ("default", "hidden")
    always_visible: tuple[str, ...] = ()
    """The CPUs for which not every name can be hidden."""
    selections: tuple[str, ...] = ()
    code_kinds: tuple[str, ...] = ("function",)
    """The kinds that a symbol in code may have."""
    has_sizes: bool = False
    has_negative_addresses: bool = True
    """Whether an absolute relocation that is narrower than an address keeps a negative addend."""
    longest_section_name: int | None = None
    is_portable: bool = False

    def __repr__(self) -> str:
        return self.format

    def portable(self) -> "Dialect":
        """Only what converts to every format, and links into any image."""
        arches = tuple(each for each in _PORTABLE_ARCHES if each in self.arches)
        return self._replace(
            arches=arches,
            shapes=self.shapes[:_PORTABLE_SHAPES],
            data_kinds=tuple({"pcrel32"} & set(self.data_kinds)),
            visibilities=self.visibilities[:2],
            selections=self.selections[:1],
            code_kinds=self.code_kinds[:1],
            is_portable=True,
        )


_PORTABLE_SHAPES = 4
_PORTABLE_ARCHES = _arches("x86_64 aarch64")
_OTHER_WAYS = (
    *(get_arch("x86_64", 32, "little"), get_arch("aarch64", 64, "big")),
    *(get_arch("ppc64", 64, "little"), get_arch("mips64", 64, "little")),
)
_ELF = Dialect(
    "elf",
    (*map(named_arch, CPUS), *_OTHER_WAYS),
    (
        *_shapes(code=".text", data=".data", rodata=".rodata", bss=".bss"),
        *_shapes(tls_data=".tdata", tls_bss=".tbss", debug=".debug_x", other="x"),
        *_shapes(init_array=".init_array", fini_array=".fini_array"),
        *_shapes("retain", code="c", data="d"),
        *_shapes("compressed", debug=".debug_z"),
        *_shapes("exclude", other=".x"),
        _strings(".rodata.str"),
        _frames(".eh_frame"),
        SectionShape("note", ".note.x", contents=_note, alignment=_NOTE_ALIGNMENT),
    ),
    ("abs32", "pcrel32", "pcrel64", "abs16", "abs8"),
    visibilities=("default", "hidden", "protected", "internal"),
    selections=("any", "all"),
    code_kinds=("function", "none", "ifunc"),
    has_sizes=True,
)
_COFF = Dialect(
    "coff",
    _arches("x86_64 i386 aarch64 arm"),
    (
        *_shapes(code=".text", data=".data", rodata=".rdata", bss=".bss"),
        *_shapes(tls_data=".tls$", debug=".debug_x", other="x", unwind=".xdata$"),
        *_shapes(init_array=".CRT$XCU", fini_array=".CRT$XTU", code="c", data="d"),
        *_shapes("exclude", other=".x"),
    ),
    ("abs32", "pcrel32", "image_relative32", "section_relative32"),
    always_visible=("i386",),  # The directive that hides a name implies an underscore before it.
    selections=("any", "unique", "same_size", "same_contents", "largest"),
)
_MACHO = Dialect(
    "macho",
    _arches("x86_64 i386 aarch64 arm ppc ppc64"),
    (
        *_shapes(code="__text", data="__data", rodata="__const", bss="__bss"),
        *_shapes(tls_data="__thread_data", tls_bss="__thread_bss", debug="__debug_x", other="x"),
        *_shapes(init_array="__mod_init_func", fini_array="__mod_term_func"),
        *_shapes("retain", code="c", data="d"),
        _strings("__cstring"),
        _frames("__eh_frame"),
    ),
    ("abs32", "difference32"),
    has_negative_addresses=False,
    longest_section_name=16,
)
DIALECTS = {each.format: each for each in (_ELF, _COFF, _MACHO)}
PORTABLE = {name: dialect.portable() for name, dialect in DIALECTS.items()}


class Instruction(NamedTuple):
    code: str
    """In hex."""
    field: int = 0
    """The offset of what is relocated."""
    addend: int = 0
    """What leads to the symbol itself."""
    reach: int = 0
    """How far beyond the symbol it may point."""


_X86_CALL = Instruction("e800000000", 1, -4)
_RISCV = {"call": Instruction("97000000e7800000"), "jump": Instruction("6f000000")}
INSTRUCTIONS: Mapping[str, Mapping[str, Instruction]] = {
    "x86_64": {
        "call": _X86_CALL,
        "pcrel32": Instruction("488d0500000000", 3, -4, 1 << 19),  # lea rax, [rip + x]
        "got_pcrel32": Instruction("ff3500000000", 2, -4),  # push [rip + x]
    },
    "i386": {"call": _X86_CALL, "abs32": Instruction("b800000000", 1, 0, 1 << 19)},
    "aarch64": {
        "call": Instruction("00000094"),
        "page21": Instruction("00000090", reach=0xFFF),
        "lo12": Instruction("00000091", reach=0xFFF),
        "got_page21": Instruction("00000090"),
        "got_lo12": Instruction("000040f9"),
    },
    "riscv32": _RISCV,
    "riscv64": _RISCV,
}
