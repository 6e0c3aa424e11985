"""The load commands."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import section_kinds as kinds
from bfdpy.backends.macho import versions
from bfdpy.backends.macho.commands import LoadCommand, new_command
from bfdpy.backends.macho.edit_commands import LIBRARY_KINDS, USUAL_TIMESTAMP
from bfdpy.backends.macho.schemas import schemas_for
from bfdpy.codec.schema import pack
from bfdpy.link.job import Job
from bfdpy.link.layout import OutputSection
from bfdpy.link.options import Options
from bfdpy.link.outputs.macho.layout import DATA_CONST, TEXT, Region
from bfdpy.link.outputs.macho.libraries import Dependency
from bfdpy.model.kinds import SectionFlag

SCHEMAS = schemas_for(64, "little")
PAGE_ZERO, LINKEDIT = "__PAGEZERO", "__LINKEDIT"
_DYLD = "/usr/lib/dyld"
_PROTECTIONS = {PAGE_ZERO: 0, TEXT: c.VM_PROT_READ | c.VM_PROT_EXECUTE, LINKEDIT: c.VM_PROT_READ}


class Release(NamedTuple):
    """The fields of LC_BUILD_VERSION."""

    platform: int
    minos: int
    sdk: int


def release_for(options: Options, platform: str, minimum_os: str | None) -> Release:
    minimum = versions.version_number(minimum_os or "11.0")
    sdk = versions.version_number(options.sdk_version) if options.sdk_version else minimum
    return Release(versions.platform_number(platform), minimum, sdk)


def segment_command(region: Region, fields: Mapping[OutputSection, dict[str, int]]) -> LoadCommand:
    """`fields` has each section's flags and reserved words."""
    flags = frozenset({SectionFlag.ALLOC}).union(*(output.flags for output in region.sections))
    protection = _PROTECTIONS.get(region.name, kinds.protection_for(flags))
    segname = kinds.name_field(region.name)
    headers = b"".join(
        pack(
            SCHEMAS.section,
            sectname=kinds.name_field(output.name.partition(",")[2]),
            segname=segname,
            addr=output.address,
            size=output.size,
            offset=output.file_offset,
            align=output.alignment.bit_length() - 1,
            **fields[output],
        )
        for output in region.sections
    )
    return new_command(
        SCHEMAS,
        c.LC_SEGMENT_64,
        tail=headers,
        segname=segname,
        vmaddr=region.address,
        vmsize=region.size,
        fileoff=region.file_offset,
        filesize=region.file_size,
        maxprot=protection,
        initprot=protection,
        nsects=len(region.sections),
        flags=c.SG_READ_ONLY * (region.name == DATA_CONST),
    )


def other_commands(
    job: Job, filetype: int, release: Release, libraries: list[Dependency], entry: int
) -> Iterator[LoadCommand]:
    """Those after the segments. The places of tables and the UUID are still zero."""
    options = job.options
    if filetype == c.MH_DYLIB:
        current = versions.version_number(options.current_version)
        compatible = versions.version_number(options.compatibility_version)
        own_name = options.soname or options.output_name
        yield _dylib_command(c.LC_ID_DYLIB, own_name, current, compatible)
    for cmd in (c.LC_DYLD_INFO_ONLY, c.LC_SYMTAB, c.LC_DYSYMTAB):
        yield new_command(SCHEMAS, cmd)
    if filetype == c.MH_EXECUTE:
        yield new_command(SCHEMAS, c.LC_LOAD_DYLINKER, options.interpreter or _DYLD)
    yield new_command(SCHEMAS, c.LC_UUID)
    yield new_command(SCHEMAS, c.LC_BUILD_VERSION, None, b"", **release._asdict())
    if filetype == c.MH_EXECUTE:
        yield new_command(SCHEMAS, c.LC_MAIN, entryoff=entry, stacksize=options.stack_size)
    for each in libraries:
        name, current, compatible, *_ = each.dylib
        yield _dylib_command(LIBRARY_KINDS[each.linkage], str(name), current, compatible)
    for path in dict.fromkeys(options.rpaths):
        yield new_command(SCHEMAS, c.LC_RPATH, path)
    yield new_command(SCHEMAS, c.LC_FUNCTION_STARTS)
    yield new_command(SCHEMAS, c.LC_DATA_IN_CODE)
    if options.sign:
        yield new_command(SCHEMAS, c.LC_CODE_SIGNATURE)


def _dylib_command(cmd: int, name: str, current: int, compatible: int) -> LoadCommand:
    return new_command(
        SCHEMAS,
        cmd,
        name,
        timestamp=USUAL_TIMESTAMP,
        current_version=current,
        compatibility_version=compatible,
    )
