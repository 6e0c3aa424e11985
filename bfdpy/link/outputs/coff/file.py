"""The file of an image: headers, sections, then symbols."""

from collections.abc import Mapping

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.characteristics import bits_for
from bfdpy.backends.pe.checksum import checksum
from bfdpy.backends.pe.names import NameWriter
from bfdpy.backends.pe.new_headers import FILE_ALIGNMENT, encode_headers
from bfdpy.codec.arrays import align_up
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.source import Source
from bfdpy.codec.strings import encode
from bfdpy.link import contents
from bfdpy.link.job import Job
from bfdpy.link.layout import OutputSection
from bfdpy.link.outputs.coff import base_relocations
from bfdpy.link.outputs.coff.directories import finish_tables
from bfdpy.link.outputs.coff.symtab import symbol_table
from bfdpy.model.kinds import SectionKind

_SIZE_FIELDS = {
    "SizeOfCode": c.SCN_CNT_CODE,
    "SizeOfInitializedData": c.SCN_CNT_INITIALIZED_DATA,
    "SizeOfUninitializedData": c.SCN_CNT_UNINITIALIZED_DATA,
}


def headers_size(job: Job) -> int:
    table = len(job.outputs) * layout(schemas.SECTION_HEADER).size
    return align_up(len(encode_headers(job.arch, {})) + table, FILE_ALIGNMENT)


def encode_image(
    job: Job,
    fields: dict[str, int],
    bits: Mapping[OutputSection, int],
    origins: dict[str, int],
) -> bytearray:
    """`fields` are the headers' fields that do not follow from the layout."""
    base, names, end, table = fields["ImageBase"], NameWriter(), job.header_size, b""
    for output in job.outputs:
        output.file_offset = end * output.has_bytes
        end += _stored_size(output)
        table += _section_header(output, base, bits[output], names)
    symbols = b"" if job.options.strip == "all" else symbol_table(job, names)
    has_strings = bool(symbols) or not all(output.is_loaded for output in job.outputs)
    tail = symbols + names.table() * has_strings
    image = contents.new_image(job, end + len(tail))
    image[end:] = tail
    contents.write_sections(job, image, origins)
    directories = finish_tables(job, image, base)
    fields = fields | _extents(job, base, bits)
    fields["PointerToSymbolTable"] = end * has_strings
    fields["NumberOfSymbols"] = len(symbols) // layout(schemas.symbol(False)).size
    head = encode_headers(job.arch, directories, **fields) + table
    image[: len(head)] = head
    total = checksum(Patchwork(Source(image)))
    image[: len(head)] = encode_headers(job.arch, directories, CheckSum=total, **fields) + table
    return image


def usual_bits(output: OutputSection) -> int:
    flags = frozenset() if output.name == base_relocations.NAME else output.flags
    return bits_for(output.name, SectionKind.DATA if output.has_bytes else SectionKind.BSS, flags)


def _stored_size(output: OutputSection) -> int:
    return align_up(output.size, FILE_ALIGNMENT) * output.has_bytes


def _section_header(output: OutputSection, base: int, bits: int, names: NameWriter) -> bytes:
    """The string table is not loaded, so only debug data may keep a long name in it."""
    name = output.name
    return pack(
        schemas.SECTION_HEADER,
        Name=encode(name)[: c.SHORT_NAME] if output.is_loaded else names.section_field(name),
        VirtualSize=output.size,
        VirtualAddress=output.address - base,
        SizeOfRawData=_stored_size(output),
        PointerToRawData=output.file_offset,
        Characteristics=bits,
    )


def _extents(job: Job, base: int, bits: Mapping[OutputSection, int]) -> dict[str, int]:
    loaded = [output for output in job.outputs if output.is_loaded]
    code = (output.address - base for output in loaded if bits[output] & c.SCN_CNT_CODE)
    end = job.outputs[-1].end - base if job.outputs else job.header_size
    return {
        **{
            field: sum(align_up(each.size, FILE_ALIGNMENT) for each in loaded if bits[each] & bit)
            for field, bit in _SIZE_FIELDS.items()
        },
        "BaseOfCode": next(code, 0),
        "SizeOfImage": align_up(end, c.PAGE),
        "SizeOfHeaders": job.header_size,
        "NumberOfSections": len(job.outputs),
    }
