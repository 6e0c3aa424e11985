"""A Mach-O file's own headers and rules, for reports."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import linkedit
from bfdpy.backends.macho.commands import LoadCommand
from bfdpy.backends.macho.nm import nm_table
from bfdpy.codec.strings import decode_padded
from bfdpy.model.inspector import Fields, Inspector, NmTable, Span, records_of
from bfdpy.model.kinds import FileKind

if TYPE_CHECKING:
    from bfdpy.backends.macho.file import MachOFile

_SIZE_COLUMNS = ("__TEXT", "__DATA", "__OBJC", "others")


class MachOInspector(Inspector):
    file: "MachOFile"
    bares_undefined = True

    def facts(self) -> Fields:
        file, signature = self.file, self.file.signature
        kind = signature and ("certificate" if signature.certificate else "ad hoc")
        return {"platform": file.platform, "minimum_os": file.minimum_os, "signature": kind}

    def nm_table(self, dynamic: bool) -> NmTable:
        return super().nm_table(dynamic) if dynamic else nm_table(self.file)

    def totals(self) -> dict[str, int]:
        """As Apple's `size`: an image's segments, or what an object's sections will add to them."""
        file, totals = self.file, dict.fromkeys(_SIZE_COLUMNS, 0)
        table = file.section_table if file.is_object else file.segment_table
        names = table.values("segment_name" if file.is_object else "name")
        for id in table.ids:
            totals[names[id] if names[id] in totals else "others"] += table.size[id]
        return totals

    def headers(self) -> Iterator[tuple[str, list[Fields]]]:
        file = self.file
        yield "header", [dict(vars(file.header))]
        yield "load commands", list(map(_command_fields, file.commands))
        yield "sections", list(map(_with_names, records_of(file.section_table.records)))
        if signature := file.signature:
            named = {"identifier": signature.identifier}
            yield "code directories", [named | vars(one) for one in signature.directories.values()]

    def spans(self) -> Iterator[Span]:
        file = self.file
        yield Span("header", 0, file.header_size)
        yield Span("load commands", file.header_size, file.commands_end - file.header_size)
        for name, span in linkedit.spans(file.opened_commands).items():
            yield Span(name.replace("_", " "), *span)
        for row in records_of(file.section_table.records):
            yield Span(
                "relocations", row["reloff"], row["nreloc"] * file.schemas.relocation.sizeof()
            )

    def faults(self) -> Iterator[str]:
        from bfdpy.backends.macho.signature import signature_faults

        file = self.file
        if len(set(file.rpaths)) < len(file.rpaths):
            yield "two LC_RPATHs are equal, which stops the file from loading"
        is_image = file.kind in (FileKind.EXECUTABLE, FileKind.LIBRARY)
        if file.opened_signature:
            start, _ = file.table_span("signature")
            yield from signature_faults(file.opened_signature, file.source, start)
        elif is_image and file.header.cputype == c.CPU_TYPE_ARM64 and file.platform == "macos":
            yield "macOS does not load arm64 code without a signature"


def _command_fields(command: LoadCommand) -> Fields:
    text = {} if command.string is None else {"string": command.string}
    return {"type": command.type, **_with_names(vars(command.record)), **text}


def _with_names(fields: Fields) -> Fields:
    names = fields.keys() & {"segname", "sectname"}
    return fields | {field: decode_padded(fields[field]) for field in names}
