"""Encoding an unedited image's tables, each into the place that it came from."""

import contextlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from bfdpy.backends.pe.constants import Directory
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import Record
from bfdpy.errors import FormatError

if TYPE_CHECKING:
    from bfdpy.backends.pe.image import ImageFile

Parts = Iterable[tuple[int, bytes]]


def rebuild_tables(file: "ImageFile", content: Patchwork) -> None:
    def single(which: Directory, record: Record | None) -> Parts:
        return [] if record is None else [(file.directory(which)[0], bytes(record))]

    tables: list[Callable[[], Parts]] = [
        lambda: file.import_directory.rebuilt(),
        lambda: file.import_table.rebuilt(),
        lambda: file.export_table.rebuilt(),
        lambda: file.fixup_table.rebuilt(),
        lambda: file.resource_tree.rebuilt(),
        lambda: [(file.directory(Directory.EXCEPTION)[0], file.runtime_functions.tobytes())],
        lambda: [(rva, bytes(entry)) for rva, entry in file.debug_entries_by_rva().items()],
        lambda: single(Directory.TLS, file.tls),
        lambda: single(Directory.LOAD_CONFIG, file.load_config),
        lambda: single(Directory.CLR, file.clr_header),
    ]
    for parts in tables:
        with contextlib.suppress(FormatError):  # What cannot be decoded keeps its bytes.
            for rva, data in parts():
                if data:
                    content.write(file.memory.offset_of(rva, len(data), "table"), data)
