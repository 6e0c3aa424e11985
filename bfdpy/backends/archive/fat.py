"""Universal files: <mach-o/fat.h>."""

from collections.abc import Iterator

from bfdpy.backends.archive import FAT_MAGIC, FAT_MAGIC_64, cpus
from bfdpy.backends.archive.schemas import FAT_ARCH, FAT_ARCH_64, FAT_HEADER, mach_header_start
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import Record, layout, pack
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError, LayoutError, UnsupportedError
from bfdpy.model import registry
from bfdpy.model.document import Document
from bfdpy.model.kinds import Format
from bfdpy.model.slices import Cpu, NativeUniversal, Slice, Slices

_HEADER_SIZE = layout(FAT_HEADER).size
_MOST_ALIGN = 15  # cctools' MAXSECTALIGN.
_ARCHIVE_ALIGN = 3


class FatFile(NativeUniversal):
    def __init__(self, source: Source) -> None:
        self.source = source
        self.records: dict[Slice, Record] = {}
        """The fat_arch of each slice that the file was opened with."""
        self.is_wide = self._was_wide = False
        self._table_end = 0
        if source.size:
            self._read_table()
        self.slices = Slices(source.name, self.records, _identify)

    def _read_table(self) -> None:
        source = self.source
        header = source.record(FAT_HEADER, 0, "fat_header")
        self.is_wide = self._was_wide = header.magic == FAT_MAGIC_64
        schema = FAT_ARCH_64 if self.is_wide else FAT_ARCH
        size = header.nfat_arch * layout(schema).size
        source.check(_HEADER_SIZE, size, "nfat_arch")
        self._table_end = _HEADER_SIZE + size
        for at in range(_HEADER_SIZE, self._table_end, layout(schema).size):
            record = source.record(schema, at, "fat_arch")
            cpu = cpus.cpu_of(record.cputype, record.cpusubtype)
            name = f"{source.name}({cpu.name})"
            part = Slice(cpu, source.window(record.offset, record.size, "fat_arch.size", name))
            self.records[part] = record
        for offset, size in self._gaps():
            if size < 0:
                raise source.error("overlaps what is before it", offset + size, "fat_arch.offset")

    def _gaps(self) -> Iterator[tuple[int, int]]:
        """The (offset, size) of what lies before each slice, and lastly after them all."""
        end = self._table_end
        for offset, size in sorted((each.offset, each.size) for each in self.records.values()):
            yield end, offset - end
            end = offset + size
        yield end, self.source.size - end

    @property
    def edited(self) -> bool:
        return not self.source.size or self.is_wide != self._was_wide or self.slices.edited

    def write(self, *, rebuild: bool, discard_certificate: bool) -> Patchwork:
        contents = [
            part.layout(rebuild=rebuild, discard_certificate=discard_certificate)
            for part in self.slices
        ]
        if not self.edited:
            return self._rebuild(contents)
        if not contents:
            raise LayoutError(f"{self.source.name}: a universal file needs at least one slice")
        *gaps, overlay = self._gaps()
        for offset, size in gaps:
            if self.source.read(offset, size, "fat_arch.offset").strip(b"\0"):
                raise UnsupportedError(
                    f"{self.source.name}: an edit would displace the unknown data at {offset:#x}"
                )
        out = self._lay_out(contents, self.is_wide)
        out.append(self.source.window(*overlay, "overlay"))
        return out

    def _rebuild(self, contents: list[Patchwork]) -> Patchwork:
        out = Patchwork()
        out.append(_header(len(contents), self.is_wide))
        for record in self.records.values():
            out.append(bytes(record))
        for offset, size in self._gaps():
            out.write(offset, self.source.window(offset, size, "padding"))
        for record, content in zip(self.records.values(), contents, strict=True):
            out.write(record.offset, content)
        return out

    def _lay_out(self, contents: list[Patchwork], is_wide: bool) -> Patchwork:
        schema = FAT_ARCH_64 if is_wide else FAT_ARCH
        out, table = Patchwork(), []
        out.resize(_HEADER_SIZE + len(contents) * layout(schema).size)
        for part, content in zip(self.slices, contents, strict=True):
            fields = self._fields(part)
            offset = out.append(content, 1 << fields["align"])
            if not is_wide and max(offset, content.size) >= 1 << 32:
                return self._lay_out(contents, is_wide=True)
            table.append(pack(schema, offset=offset, size=content.size, **fields))
        out.write(0, b"".join([_header(len(table), is_wide), *table]))
        return out

    def _fields(self, part: Slice) -> dict[str, int]:
        old = self.records.get(part)
        if old and old.align > _MOST_ALIGN:
            problem = f"more than the largest, {_MOST_ALIGN}"
            raise self.source.error(problem, _HEADER_SIZE, "fat_arch.align", old.align)
        if old and part.source.backing is self.source.backing:
            return {"cputype": old.cputype, "cpusubtype": old.cpusubtype, "align": old.align}
        document = registry.open_source(part.source)
        cputype, cpusubtype = _cpu_type(document)
        align = _ARCHIVE_ALIGN if document.format == Format.ARCHIVE else cpus.page_bits(cputype)
        return {"cputype": cputype, "cpusubtype": cpusubtype, "align": align}


def _header(count: int, is_wide: bool) -> bytes:
    return pack(FAT_HEADER, magic=FAT_MAGIC_64 if is_wide else FAT_MAGIC, nfat_arch=count)


def _identify(source: Source) -> Cpu:
    return cpus.cpu_of(*_cpu_type(registry.open_source(source)))


def _cpu_type(document: Document) -> tuple[int, int]:
    binaries = list(document.binaries())
    if document.format == Format.UNIVERSAL or {each.format for each in binaries} != {Format.MACHO}:
        raise InvalidValueError("a slice holds one Mach-O file, or an archive of Mach-O objects")
    headers = [
        each.source.record(
            mach_header_start(">" if each.arch.byteorder == "big" else "<"), 0, "magic"
        )
        for each in binaries
    ]
    if len({header.cputype for header in headers}) > 1:
        raise InvalidValueError("the objects in a slice must all be for one CPU")
    return headers[0].cputype, headers[0].cpusubtype
