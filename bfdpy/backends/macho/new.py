"""An empty object."""

from bfdpy.arch import Arch
from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import versions
from bfdpy.backends.macho.commands import encode_commands, new_command, total_size
from bfdpy.backends.macho.file import MachOFile
from bfdpy.backends.macho.magic import MH_MAGIC
from bfdpy.backends.macho.schemas import schemas_for
from bfdpy.codec.schema import layout, new_record
from bfdpy.codec.source import Source
from bfdpy.errors import UnsupportedError

# Each CPU's type and its most general subtype.
CPUS = {
    ("x86_64", 64, "little"): (c.CPU_TYPE_X86_64, 3),
    ("i386", 32, "little"): (c.CPU_TYPE_X86, 3),
    ("aarch64", 64, "little"): (c.CPU_TYPE_ARM64, 0),
    ("arm", 32, "little"): (c.CPU_TYPE_ARM, 9),
    ("ppc", 32, "big"): (c.CPU_TYPE_POWERPC, 0),
    ("ppc64", 64, "big"): (c.CPU_TYPE_POWERPC64, 0),
}


def new_object(arch: Arch, platform: str, minimum_os: str | None) -> MachOFile:
    """MH_SUBSECTIONS_VIA_SYMBOLS is left clear: only the code's author knows that it is safe."""
    if (arch.name, arch.bits, arch.byteorder) not in CPUS:
        raise UnsupportedError(f"Mach-O has no {arch.byteorder}-endian {arch}")
    cputype, cpusubtype = CPUS[arch.name, arch.bits, arch.byteorder]
    schemas = schemas_for(arch.bits, arch.byteorder)
    minimum = _oldest(arch, platform) if minimum_os is None else minimum_os
    version = {
        "platform": versions.platform_number(platform),
        "minos": versions.version_number(minimum),
    }
    segment = new_command(
        schemas, c.SEGMENT_COMMAND[arch.bits], maxprot=c.VM_PROT_ALL, initprot=c.VM_PROT_ALL
    )
    others = [
        new_command(schemas, c.LC_BUILD_VERSION, None, b"", **version),
        new_command(schemas, c.LC_SYMTAB),
        new_command(schemas, c.LC_DYSYMTAB),
    ]
    end = layout(schemas.header).size + total_size([segment, *others])
    header = new_record(
        schemas.header,
        magic=MH_MAGIC[arch.bits],
        cputype=cputype,
        cpusubtype=cpusubtype,
        filetype=c.MH_OBJECT,
    )
    data = encode_commands(header, [segment.replace(fileoff=end), *others])
    return MachOFile(Source(data, "<new macho>"))


def _oldest(arch: Arch, platform: str) -> str:
    """A linker warns of an object that is newer than its output, so the default is early."""
    if platform != "macos":
        return "1.0"
    return "11.0" if arch.name == "aarch64" else "10.9"
