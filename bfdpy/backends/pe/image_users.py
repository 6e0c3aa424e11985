"""What in an image still needs a range of addresses.

Code that reaches data relative to itself leaves no trace in any table, and is not found.
"""

from collections.abc import Iterator, Set
from typing import TYPE_CHECKING

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.constants import Directory
from bfdpy.codec.arrays import Array
from bfdpy.model.kinds import SectionFlag

if TYPE_CHECKING:
    from bfdpy.backends.pe.image import ImageFile


def within(rvas: Array, ranges: list[tuple[int, int]]) -> Array:
    found = np.zeros(len(rvas), np.bool_)
    for start, end in ranges:
        found |= (rvas >= start) & (rvas < end)
    return found


def user_of_range(file: "ImageFile", start: int, end: int) -> str | None:
    return _table_user(file, start, end) or _address_user(file, start, end, [])


def user_of_section(file: "ImageFile", id: int, leaving: Set[int]) -> str | None:
    sections = file.section_table
    start, end = sections.rva[id], sections.end_of(id)
    if id == file.dynamic_relocations_section:
        return "the load configuration"
    if user := _table_user(file, start, end):
        return user
    if SectionFlag.ALLOC not in sections.flags[id]:
        return None
    gone = [(sections.rva[other], sections.end_of(other)) for other in leaving]
    return _address_user(file, start, end, gone)


def _table_user(file: "ImageFile", start: int, end: int) -> str | None:
    spans = {
        f"the {which.name.lower().replace('_', ' ')} directory": file.directory(which)
        for which in Directory
        if which != Directory.CERTIFICATE
    }
    for index, entry in enumerate(file.debug_entries):
        spans[f"debug entry {index}"] = entry.AddressOfRawData, entry.SizeOfData
    spans["the entry point"] = file.optional_header.AddressOfEntryPoint, 1
    for user, (rva, size) in spans.items():
        if rva and rva < end and start < rva + max(size, 1):
            return user
    return None


def _address_user(
    file: "ImageFile", start: int, end: int, gone: list[tuple[int, int]]
) -> str | None:
    for user, rvas in _held_addresses(file, gone):
        if within(rvas, [(start, end)]).any():
            return user
    return None


def _held_addresses(file: "ImageFile", gone: list[tuple[int, int]]) -> Iterator[tuple[str, Array]]:
    imports, exports, fixups = file.import_table, file.export_table, file.fixup_table
    yield "an import", imports.array("rva")[imports.id_array()]
    yield "an import descriptor", np.array(file.import_directory.kept_addresses(), np.int64)
    yield "an export", exports.array("rva")[exports.id_array()]
    functions = file.runtime_functions
    yield "the exception table", functions["BeginAddress"]
    if file.machine == c.MACHINE_AMD64:
        yield "the exception table", functions["UnwindData"]
    ids = fixups.id_array()
    staying = ids[~within(fixups.array("rva")[ids], gone)]
    yield "a base relocation", fixups.array("rva")[staying]
    targets = fixups.array("addend")[staying].view(np.uint64) - np.uint64(file.image_base)
    yield "a pointer in the image", targets
