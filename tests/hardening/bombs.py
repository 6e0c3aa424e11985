"""Small files, made by hand, that ask for a great deal of work."""

import zlib
from functools import partial

import bfdpy
from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.macho import constants as macho
from bfdpy.backends.macho import schemas as macho_schemas
from bfdpy.backends.pe import schemas as pe
from bfdpy.codec.leb128 import sleb, uleb
from bfdpy.codec.schema import layout, pack
from tests.hardening.names import HOSTILE, object_with

BOMBS = {f"name_{make.__name__}": partial(object_with, make(32)) for make in HOSTILE}
BOMBS["names"] = lambda: object_with(*(make(n) for make in HOSTILE[:-1] for n in range(1, 33)))
LONG = b"a" * 60_000 + b"\0"
START = 0x40
"""Where an ELF file's `body` is, in the file and in memory."""
RVA = 0x1000
"""Where a PE file's `body` is."""
_SHAPE = (64, "<")
_MACHO = macho_schemas.schemas_for(64, "little")


def bomb(make):
    BOMBS[make.__name__] = make
    return make


def _elf(name, **fields):
    return pack(getattr(schemas, name)(*_SHAPE), **fields)


def elf_file(body, sections=(), segments=(), tags=None):
    """With `tags`, it is a library whose one segment maps the whole file."""
    body += bytes(-len(body) % 8)
    if tags is not None:
        dynamic = b"".join(_elf("dyn", d_tag=tag, d_val=value) for tag, value in [*tags, (0, 0)])
        at, end = START + len(body), START + len(body) + len(dynamic)
        sizes = {"p_filesz": len(dynamic), "p_memsz": len(dynamic)}
        segments = [
            {"p_type": elf.PT_LOAD, "p_flags": 7, "p_filesz": end, "p_memsz": end, "p_align": 8},
            {"p_type": elf.PT_DYNAMIC, "p_offset": at, "p_vaddr": at, **sizes},
            *segments,
        ]
        body += dynamic
    programs = b"".join(_elf("phdr", **each) for each in segments)
    headers = [_elf("shdr", **each) for each in [{}, *sections]] if sections else []
    header = _elf(
        "ehdr",
        ei_mag=b"\x7fELF",
        ei_class=2,
        ei_data=1,
        ei_version=1,
        e_version=1,
        e_type=elf.ET_DYN if segments else elf.ET_REL,
        e_machine=62,
        e_ehsize=START,
        e_phoff=START + len(body) if segments else 0,
        e_phentsize=len(_elf("phdr")),
        e_phnum=len(segments),
        e_shoff=START + len(body) + len(programs) if sections else 0,
        e_shentsize=len(_elf("shdr")),
        e_shnum=len(headers),
    )
    return header + body + programs + b"".join(headers)


def _section(body, sh_type=elf.SHT_PROGBITS, **fields):
    return {"sh_type": sh_type, "sh_offset": START, "sh_size": len(body), **fields}


def _compressed(size, count):
    body = _elf("chdr", ch_type=1, ch_size=size, ch_addralign=1) + zlib.compress(bytes(size))
    return elf_file(body, [_section(body, sh_flags=elf.SHF_COMPRESSED)] * count)


@bomb
def elf_compressed():
    return _compressed(80 << 20, 1)


@bomb
def elf_compressed_many_times():
    return _compressed(30 << 20, 500)


@bomb
def elf_sections_overlap():
    body = b"\x90" * 100_000
    return elf_file(body, [_section(body, sh_flags=elf.SHF_ALLOC | elf.SHF_EXECINSTR)] * 1500)


@bomb
def elf_strings_overlap():
    body, flags = b"a\0" * 30_000, elf.SHF_ALLOC | elf.SHF_MERGE | elf.SHF_STRINGS
    return elf_file(body, [_section(body, sh_flags=flags, sh_entsize=1)] * 1000)


@bomb
def elf_notes_overlap():
    body = _elf("nhdr") * 5000
    return elf_file(body, [_section(body, elf.SHT_NOTE)] * 1000)


@bomb
def elf_groups_overlap():
    body = _elf("word", value=1) * 15_000
    return elf_file(body, [_section(body), *[_section(body, elf.SHT_GROUP)] * 1000])


@bomb
def elf_relocations_overlap():
    body = _elf("rela") * 2500
    return elf_file(body, [_section(body), *[_section(body, elf.SHT_RELA, sh_info=1)] * 1000])


@bomb
def elf_segments_overlap():
    size = 60_000
    load = {"p_type": elf.PT_LOAD, "p_flags": 5, "p_filesz": size, "p_memsz": size}
    places = ({"p_vaddr": index << 16, "p_paddr": index << 16} for index in range(1500))
    return elf_file(b"\x90" * size, segments=[load | place for place in places])


@bomb
def elf_every_section_in_every_segment():
    load = {"p_type": elf.PT_LOAD, "p_filesz": 0x100, "p_memsz": 0x100}
    section = _section(b"a", sh_flags=elf.SHF_ALLOC, sh_addr=START)
    return elf_file(bytes(0x100), [section] * 1500, [load] * 1500)


@bomb
def elf_bss():
    return elf_file(b"", segments=[{"p_type": elf.PT_LOAD, "p_flags": 6, "p_memsz": 1 << 30}])


@bomb
def elf_alignments():
    section = _section(b"a", sh_flags=elf.SHF_ALLOC, sh_addralign=1 << 24)
    return elf_file(b"a", [section] * 500)


def _with_strings(strings, tags, rest=b""):
    table = [(elf.DT_STRTAB, START + len(rest)), (elf.DT_STRSZ, len(strings))]
    return elf_file(rest + strings, tags=[*table, *tags])


@bomb
def elf_needed_names():
    return _with_strings(LONG, [(elf.DT_NEEDED, at) for at in range(8000)])


@bomb
def elf_searches():
    names = b"".join(b"%04d\0" % number for number in range(490))
    paths = b":".join(b"/%d" % number for number in range(490)) + b"\0"
    needed = [(elf.DT_NEEDED, at) for at in range(0, len(names), 5)]
    return _with_strings(names + paths, [*needed, (elf.DT_RUNPATH, len(names))])


@bomb
def elf_version_lists_overlap():
    count, step = 1000, len(_elf("verneed"))
    needs = b"".join(
        _elf("verneed", vn_version=1, vn_cnt=130, vn_aux=(count - n) * step, vn_next=step)
        for n in range(count)
    )
    lists = needs + _elf("vernaux", vna_other=2, vna_next=step) * 130
    return _with_strings(LONG, [(elf.DT_VERNEED, START), (elf.DT_VERNEEDNUM, count)], lists)


@bomb
def elf_relr():
    body = _elf("addr", value=START) + b"\xff" * 80_000
    return elf_file(body, tags=[(elf.DT_RELR, START), (elf.DT_RELRSZ, len(body))])


@bomb
def elf_android_repeats():
    return android_relocations(7_000_000)


def android_relocations(count):
    grouped = 3
    body = b"APS2" + b"".join(map(sleb, [count, START, count, grouped, 0, 8]))
    return elf_file(body, tags=[(elf.DT_ANDROID_RELA, START), (elf.DT_ANDROID_RELASZ, len(body))])


def macho_file(body, commands, filetype=macho.MH_DYLIB):
    """`commands` takes the offset of `body`."""
    size = len(b"".join(commands(0)))
    listed = commands(layout(_MACHO.header).size + size)
    header = pack(
        _MACHO.header,
        magic=0xFEEDFACF,
        cputype=macho.CPU_TYPE_X86_64,
        cpusubtype=3,
        filetype=filetype,
        ncmds=len(listed),
        sizeofcmds=size,
    )
    return header + b"".join(listed) + body


def _command(number, tail=b"", **fields):
    schema = _MACHO.commands[number]
    return pack(schema, cmd=number, cmdsize=layout(schema).size + len(tail), **fields) + tail


def _segment(size, sections=(), **fields):
    fields = {"segname": b"__TEXT", "vmsize": size, "filesize": size, "initprot": 7} | fields
    return _command(macho.LC_SEGMENT_64, b"".join(sections), nsects=len(sections), **fields)


def _dyld_info(table, body):
    def commands(at):
        span = {f"{table}_off": at, f"{table}_size": len(body)}
        return [_segment(at + len(body)), _command(macho.LC_DYLD_INFO_ONLY, **span)]

    return macho_file(body, commands)


@bomb
def macho_rebase_repeats():
    return _dyld_info("rebase", b"\x11\x20\0\x80" + uleb(7_000_000) + uleb(2**64 - 8))


@bomb
def macho_trie_cycle():
    return _dyld_info("export", b"\0\1a\0\0")


@bomb
def macho_trie_names():
    """One long edge, then a chain of nodes that each repeat it."""
    body = b"\0\1" + LONG + uleb(len(LONG) + 5)
    for _ in range(8000):
        body += b"\2\0\0\1a\0" + uleb(len(body) + 9)
    return _dyld_info("export", body + b"\2\0\0\0")


@bomb
def macho_bind_names():
    binds = b"".join(b"\x20" + uleb(ordinal) + b"\x70\0\x90" for ordinal in range(1, 9000))
    return _dyld_info("bind", b"\x40" + LONG + binds)


@bomb
def macho_chains_overlap():
    """Every segment maps the same bytes, which hold one long chain."""
    count, chain = 1000, (2 << 51).to_bytes(8, "little") * 8000 + bytes(8)
    head = pack(macho_schemas.CHAINED_HEADER, starts_offset=28)
    head += pack(macho_schemas.CHAINED_STARTS_IN_IMAGE, seg_count=count)
    head += pack(macho_schemas.CHAINED_SEGMENT_OFFSET, seg_info_offset=4 + 4 * count) * count
    starts = {"size": 24, "page_size": 0x1000, "pointer_format": 2, "page_count": 1}
    head += pack(macho_schemas.CHAINED_STARTS_IN_SEGMENT, **starts) + bytes(2)

    def commands(at):
        table = _command(macho.LC_DYLD_CHAINED_FIXUPS, dataoff=at + len(chain), datasize=len(head))
        return [*(_segment(len(chain), fileoff=at, vmaddr=n << 16) for n in range(count)), table]

    return macho_file(chain + head, commands)


def _macho_sections(body, count, **fields):
    def commands(at):
        spans = {"offset": at, "size": len(body), "reloff": at}
        section = pack(_MACHO.section, sectname=b"__data", segname=b"__DATA", **spans, **fields)
        return [_segment(len(body), [section] * count, fileoff=at)]

    return macho_file(body, commands, macho.MH_OBJECT)


@bomb
def macho_relocations_overlap():
    body = pack(_MACHO.relocation, r_word1=0x06000001) * 8000
    return _macho_sections(body, 250, nreloc=8000)


@bomb
def macho_sections_overlap():
    return _macho_sections(b"a\0" * 50_000, 250, section_flags=macho.S_CSTRING_LITERALS)


def pe_file(body, directories, count=1, **fields):
    """`count` sections hold the same `body`. `directories` are offsets and sizes in it."""
    optional = pe.optional_header(64)
    spans = (directories.get(index, (-RVA, 0)) for index in range(16))
    tail = b"".join(pack(pe.DATA_DIRECTORY, VirtualAddress=RVA + a, Size=n) for a, n in spans)
    step, at = len(body) + -len(body) % RVA, 0x200 + count * 40 // 0x200 * 0x200 + 0x200
    fields = {"VirtualSize": len(body), "SizeOfRawData": len(body), "Name": b".text"} | fields
    sections = b"".join(
        pack(pe.SECTION_HEADER, VirtualAddress=RVA + n * step, PointerToRawData=at, **fields)
        for n in range(count)
    )
    headers = pack(pe.DOS_HEADER, e_magic=0x5A4D, e_lfanew=0x40) + b"PE\0\0"
    size = layout(optional).size + len(tail)
    headers += pack(
        pe.FILE_HEADER,
        Machine=0x8664,
        NumberOfSections=count,
        SizeOfOptionalHeader=size,
        Characteristics=0x2022,
    )
    headers += pack(
        optional,
        Magic=0x20B,
        ImageBase=1 << 28,
        SectionAlignment=RVA,
        FileAlignment=0x200,
        SizeOfImage=RVA + count * step,
        SizeOfHeaders=min(at, RVA),
        NumberOfRvaAndSizes=16,
    )
    return (headers + tail + sections).ljust(at, b"\0") + body


def _resource_directory(count, target):
    entries = (pack(pe.RESOURCE_ENTRY, Name=n, OffsetToData=target) for n in range(count))
    return pack(pe.RESOURCE_DIRECTORY, NumberOfIdEntries=count) + b"".join(entries)


@bomb
def pe_resource_cycle():
    body = _resource_directory(100, 1 << 31)
    return pe_file(body, {bfdpy.Directory.RESOURCE: (0, len(body))})


@bomb
def pe_imports_overlap():
    thunks = pack(pe.number(64), Value=1 << 63 | 1) * 5000 + bytes(8)
    entry = pack(pe.IMPORT_DESCRIPTOR, OriginalFirstThunk=RVA, Name=RVA, FirstThunk=RVA)
    return pe_file(thunks + entry * 2000 + bytes(20), {bfdpy.Directory.IMPORT: (len(thunks), 20)})


@bomb
def pe_names_in_every_section():
    """Each section is a fresh view of one long name."""
    count, names = 400, 10_000
    step = 0x1E000
    rvas = (RVA + n % count * step + 2 * (n // count) for n in range(names))
    body = LONG + bytes(3) + b"".join(pack(pe.number(32), Value=rva) for rva in rvas)
    tables = {"AddressOfNames": RVA + len(LONG) + 3, "AddressOfNameOrdinals": RVA + len(body)}
    body += bytes(2 * names)
    header = pack(
        pe.EXPORT_DIRECTORY,
        NumberOfFunctions=1,
        NumberOfNames=names,
        AddressOfFunctions=RVA,
        **tables,
    )
    return pe_file(body + header, {bfdpy.Directory.EXPORT: (len(body), len(header))}, count)


@bomb
def pe_debug_entries_overlap():
    entry = pack(pe.DEBUG_DIRECTORY, Type=2, SizeOfData=60_000, PointerToRawData=0x400)
    return pe_file(LONG + entry * 3000, {bfdpy.Directory.DEBUG: (len(LONG), 3000 * len(entry))})


@bomb
def pe_zero_fill():
    return pe_file(b"a", {}, 90, VirtualSize=60 << 20)


@bomb
def pe_zero_fill_as_text():
    return pe_file(b"a", {}, VirtualSize=60 << 20)


def coff_sections(body, count, **fields):
    at = layout(pe.FILE_HEADER).size + count * layout(pe.SECTION_HEADER).size
    spans = {"SizeOfRawData": len(body), "PointerToRawData": at, "PointerToRelocations": at}
    section = pack(pe.SECTION_HEADER, Characteristics=0x40000040, **spans, **fields)
    symbols = {"PointerToSymbolTable": at + len(body), "NumberOfSymbols": 1}
    header = pack(pe.FILE_HEADER, Machine=0x8664, NumberOfSections=count, **symbols)
    symbol = pack(pe.symbol(False), Name=b"a", SectionNumber=1, StorageClass=2)
    return header + section * count + body + symbol + pack(pe.number(32), Value=4)


@bomb
def coff_relocations_overlap():
    body = pack(pe.RELOCATION, Type=1) * 6000
    return coff_sections(body, 1500, Name=b".data", NumberOfRelocations=6000)


@bomb
def coff_directives_overlap():
    return coff_sections(b"/export:a " * 6000, 1000, Name=b".drectve")


@bomb
def archives_within_archives():
    data = object_with("a")
    for _ in range(500):
        data = b"!<arch>\n" + b"%-48s%-10d`\n" % (b"a/", len(data)) + data
    return data
