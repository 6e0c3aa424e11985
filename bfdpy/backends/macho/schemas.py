"""The layout of every fixed record, for each width and byte order."""

from functools import cache

from construct import Bytes, FormatField, Struct

from bfdpy.backends.macho import constants as c
from bfdpy.codec.arrays import ByteOrder
from bfdpy.codec.schema import Schema

Fields = list[tuple[str, str]]
"""Names, each with an integer's format character or a count of bytes."""


def _each(code: str, names: str) -> Fields:
    return [(name, code) for name in names.split()]


def _struct(order: str, *parts: Fields) -> Schema:
    return Struct(
        *(
            name / (Bytes(int(code)) if code.isdigit() else FormatField(order, code))
            for part in parts
            for name, code in part
        )
    )


def _commands(word: str) -> dict[tuple[int, ...], Fields]:
    """What follows cmd and cmdsize. An lc_str is the offset of a string in the command."""
    return {
        (c.SEGMENT_COMMAND[64 if word == "Q" else 32],): [
            ("segname", "16"),
            *_each(word, "vmaddr vmsize fileoff filesize"),
            *_each("L", "maxprot initprot nsects flags"),
        ],
        (c.LC_SYMTAB,): _each("L", "symoff nsyms stroff strsize"),
        (c.LC_DYSYMTAB,): _each(
            "L",
            "ilocalsym nlocalsym iextdefsym nextdefsym iundefsym nundefsym tocoff ntoc modtaboff"
            " nmodtab extrefsymoff nextrefsyms indirectsymoff nindirectsyms extreloff nextrel"
            " locreloff nlocrel",
        ),
        (c.LC_ID_DYLIB, *c.LIBRARY_COMMANDS): _each(
            "L", "name timestamp current_version compatibility_version"
        ),
        (c.LC_LOAD_DYLINKER, c.LC_ID_DYLINKER, c.LC_DYLD_ENVIRONMENT): _each("L", "name"),
        (c.LC_RPATH,): _each("L", "path"),
        (c.LC_SUB_FRAMEWORK,): _each("L", "umbrella"),
        (c.LC_SUB_UMBRELLA,): _each("L", "sub_umbrella"),
        (c.LC_SUB_CLIENT,): _each("L", "client"),
        (c.LC_SUB_LIBRARY,): _each("L", "sub_library"),
        (c.LC_TARGET_TRIPLE,): _each("L", "triple"),
        (c.LC_PREBOUND_DYLIB,): _each("L", "name nmodules linked_modules"),
        (c.LC_THREAD, c.LC_UNIXTHREAD): [],
        (c.LC_ROUTINES,): _each("L", "init_address init_module"),
        (c.LC_ROUTINES_64,): _each("Q", "init_address init_module"),
        (c.LC_TWOLEVEL_HINTS,): _each("L", "offset nhints"),
        (c.LC_PREBIND_CKSUM,): _each("L", "cksum"),
        (c.LC_UUID,): [("uuid", "16")],
        (
            *(c.LC_CODE_SIGNATURE, c.LC_SEGMENT_SPLIT_INFO, c.LC_FUNCTION_STARTS),
            *(c.LC_DATA_IN_CODE, c.LC_DYLIB_CODE_SIGN_DRS, c.LC_LINKER_OPTIMIZATION_HINT),
            *(c.LC_DYLD_EXPORTS_TRIE, c.LC_DYLD_CHAINED_FIXUPS, c.LC_ATOM_INFO),
            *(c.LC_FUNCTION_VARIANTS, c.LC_FUNCTION_VARIANT_FIXUPS),
        ): _each("L", "dataoff datasize"),
        (c.LC_ENCRYPTION_INFO, c.LC_ENCRYPTION_INFO_64): _each("L", "cryptoff cryptsize cryptid"),
        c.DYLD_INFO_COMMANDS: _each(
            "L",
            "rebase_off rebase_size bind_off bind_size weak_bind_off weak_bind_size"
            " lazy_bind_off lazy_bind_size export_off export_size",
        ),
        (
            *(c.LC_VERSION_MIN_MACOSX, c.LC_VERSION_MIN_IPHONEOS),
            *(c.LC_VERSION_MIN_TVOS, c.LC_VERSION_MIN_WATCHOS),
        ): _each("L", "version sdk"),
        (c.LC_BUILD_VERSION,): _each("L", "platform minos sdk ntools"),
        (c.LC_MAIN,): _each("Q", "entryoff stacksize"),
        (c.LC_SOURCE_VERSION,): _each("Q", "version"),
        (c.LC_LINKER_OPTION,): _each("L", "count"),
        (c.LC_NOTE,): [("data_owner", "16"), *_each("Q", "offset size")],
        (c.LC_FILESET_ENTRY,): [*_each("Q", "vmaddr fileoff"), *_each("L", "entry_id reserved")],
    }


def _registers(code: str, count: int) -> Fields:
    return [(f"r{number}", code) for number in range(count)]


class Schemas:
    def __init__(self, bits: int, byteorder: ByteOrder) -> None:
        self.bits, self.byteorder, self.pointer_size = bits, byteorder, bits // 8
        order, wide = "<" if byteorder == "little" else ">", bits == 64
        word, head = "Q" if wide else "L", _each("L", "cmd cmdsize")

        self.header = _struct(
            order,
            _each("L", "magic cputype cpusubtype filetype ncmds sizeofcmds flags"),
            _each("L", "reserved") * wide,
        )
        self.load_command = _struct(order, head)
        self.commands: dict[int, Schema] = {}
        for numbers, fields in _commands(word).items():
            self.commands |= dict.fromkeys(numbers, _struct(order, head, fields))
        self.segment = self.commands[c.SEGMENT_COMMAND[bits]]
        self.dylib_use = _struct(
            order, head, _each("L", "nameoff marker current_version compat_version flags")
        )
        # The header calls it "flags", which is a neutral attribute of a section too.
        self.section = _struct(
            order,
            _each("16", "sectname segname"),
            _each(word, "addr size"),
            _each("L", "offset align reloff nreloc section_flags reserved1 reserved2"),
            _each("L", "reserved3") * wide,
        )
        self.nlist = _struct(
            order,
            [("n_strx", "L"), *_each("B", "n_type n_sect"), ("n_desc", "H"), ("n_value", word)],
        )
        self.relocation = _struct(order, _each("L", "r_word0 r_word1"))
        self.index = _struct(order, _each("L", "index"))
        self.data_in_code = _struct(order, _each("L", "offset"), _each("H", "length kind"))
        self.call_graph = _struct(order, _each("L", "caller callee"), _each("Q", "count"))

        self.thread_state = _struct(order, _each("L", "flavor count"))
        self.registers = {
            key: _struct(order, _registers(code, before), [("pc", code)])
            for key, (code, before) in {
                (c.CPU_TYPE_X86, 1): ("L", 10),
                (c.CPU_TYPE_X86_64, 4): ("Q", 16),
                (c.CPU_TYPE_ARM, 1): ("L", 15),
                (c.CPU_TYPE_ARM64, 6): ("Q", 32),
                (c.CPU_TYPE_POWERPC, 1): ("L", 0),
                (c.CPU_TYPE_POWERPC64, 5): ("Q", 0),
            }.items()
        }
        """By CPU and flavor, a thread's general registers as far as the program counter."""


schemas_for = cache(Schemas)

# <mach-o/fixup-chains.h>: only little-endian CPUs have chains.

CHAINED_HEADER = _struct(
    "<",
    _each("L", "fixups_version starts_offset imports_offset symbols_offset"),
    _each("L", "imports_count imports_format symbols_format"),
)
CHAINED_STARTS_IN_IMAGE = _struct("<", _each("L", "seg_count"))
CHAINED_SEGMENT_OFFSET = _struct("<", _each("L", "seg_info_offset"))
CHAINED_STARTS_IN_SEGMENT = _struct(
    "<",
    [("size", "L"), ("page_size", "H"), ("pointer_format", "H"), ("segment_offset", "Q")],
    [("max_valid_pointer", "L"), ("page_count", "H")],
)
CHAINED_PAGE_START = _struct("<", _each("H", "page_start"))
CHAINED_IMPORT = _struct("<", [("bits", "L")])
CHAINED_IMPORT_ADDEND = _struct("<", [("bits", "L"), ("addend", "l")])
CHAINED_IMPORT_ADDEND64 = _struct("<", [("bits", "Q"), ("addend", "q")])

# <kern/cs_blobs.h>: signatures are big-endian on every CPU.

BLOB = _struct(">", _each("L", "magic length"))
SUPER_BLOB = _struct(">", _each("L", "magic length count"))
BLOB_INDEX = _struct(">", _each("L", "type offset"))
_EARLIEST_DIRECTORY = [
    *_each("L", "magic length version flags hashOffset identOffset"),
    *_each("L", "nSpecialSlots nCodeSlots codeLimit"),
    *_each("B", "hashSize hashType platform pageSize"),
    ("spare2", "L"),
]
CODE_DIRECTORY = _struct(">", _EARLIEST_DIRECTORY)
CODE_DIRECTORY_EXECSEG = _struct(
    ">",
    _EARLIEST_DIRECTORY,
    _each("L", "scatterOffset teamOffset spare3"),
    _each("Q", "codeLimit64 execSegBase execSegLimit execSegFlags"),
)
