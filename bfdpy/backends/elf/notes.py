"""Notes: `binary.native.notes`. gABI chapter 5, "Note Section"."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.backends.elf.schemas import Shape
from bfdpy.codec import strings
from bfdpy.codec.arrays import align_up
from bfdpy.codec.schema import Record, check_field, layout, pack
from bfdpy.codec.source import Source
from bfdpy.errors import FormatError, NotFoundError
from bfdpy.model import checks, removal

if TYPE_CHECKING:
    from bfdpy.backends.elf.file import ElfFile

_PLAIN_OWNERS = ("GNU", "Go", "FDO", "Android", "FreeBSD", "NetBSD", "OpenBSD", "PaX")


class Note(NamedTuple):
    owner: str
    type: int
    data: bytes


@dataclass(eq=False)
class Area:
    """A run of notes that the loader maps: a section, or without sections a PT_NOTE segment."""

    address: int | None
    """None if it is new."""
    offset: int
    size: int
    alignment: int
    data: bytes
    section: int = 0
    edited: bool = False


class Notes:
    def __init__(self, file: "ElfFile") -> None:
        self._file = file
        self.areas = file.note_areas

    def _runs(self) -> Iterator[tuple[Area | int, list[Note]]]:
        """The notes of each loaded area, then of each other section."""
        file = self._file
        for area in self.areas:
            yield area, list(decode(file, area.data, area.alignment))
        if file.is_object or file.opened.has_sound_sections or file.edited:
            sections = file.section_table
            for id in sections.where("sh_type", elf.SHT_NOTE):
                if not sections.is_loaded(id):
                    yield id, list(decode(file, sections.data(id), sections.alignment[id]))

    def __iter__(self) -> Iterator[Note]:
        return (note for _, notes in self._runs() for note in notes)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<Notes {list(self)}>"

    def add(self, owner: str, type: int, data: bytes, section: str | None = None) -> Note:
        """Add a note that the loader maps, in a section named after `owner` unless you name it."""
        file, note = self._file, self._checked(Note(owner, type, data))
        name = checks.name(section or f".note.{owner}")
        for run, notes in self._runs():
            id = run.section if isinstance(run, Area) else run
            if id and file.section_table.name[id] == name:
                self._store(run, [*notes, note])
                return note
        is_listed = file.is_object or len(file.section_table)
        self.add_area(name if is_listed else None, encode(file.shape, [note], 4), 4)
        return note

    def add_area(self, name: str | None, data: bytes, alignment: int) -> int:
        """Without a name it gets no section."""
        file, id = self._file, 0
        if not file.is_object:
            file.program_headers.check_room()
        if name is not None:
            cells = {"replacement": data, "size": len(data), "alignment": alignment}
            id = file.section_table.add_table(name, elf.SHT_NOTE, sh_flags=elf.SHF_ALLOC, **cells)
        if not file.is_object:
            file.touch()
            self.areas.append(Area(None, 0, 0, alignment, data, id, edited=True))
        return id

    def remove(self, note: Note) -> None:
        self._replace(note, [])

    def replace(self, old: Note, new: Note) -> None:
        self._replace(old, [self._checked(new)])

    def _checked(self, note: Note) -> Note:
        if self._file.kind == "core":
            raise self._file.refusal("edit notes")
        check_field(layout(schemas.nhdr(*self._file.shape)).dtype, "n_type", note[1])
        return Note(checks.name(note[0]), note[1], checks.data(note[2]))

    def _replace(self, old: Note, new: list[Note]) -> None:
        self._checked(old)
        for run, notes in self._runs():
            if old in notes:
                index = notes.index(old)
                self._store(run, [*notes[:index], *new, *notes[index + 1 :]])
                return
        raise NotFoundError(f"{old} is not in the file")

    def _store(self, run: Area | int, notes: list[Note]) -> None:
        file, sections = self._file, self._file.section_table
        id = run.section if isinstance(run, Area) else run
        if id and not notes:
            removal.remove_sections(file, [id])
        elif isinstance(run, Area):
            self.set_data(run, encode(file.shape, notes, run.alignment))
        else:
            sections.set_data(id, encode(file.shape, notes, sections.alignment[id]))

    def set_data(self, area: Area, data: bytes) -> None:
        if len(data) > area.size:
            self._file.program_headers.check_growable()
        if area.section:
            self._file.section_table.put(area.section, replacement=data, size=len(data))
        self._file.touch()
        area.data, area.edited = data, True

    def may_move(self, area: Area) -> bool:
        """Other notes, such as Crashpad's and HWASan's, hold offsets from their own address."""
        try:
            return all(
                n.owner in _PLAIN_OWNERS for n in decode(self._file, area.data, area.alignment)
            )
        except FormatError:
            return False

    def area_of(self, section: int) -> Area | None:
        return next((area for area in self.areas if area.section == section), None)


def loaded_areas(file: "ElfFile") -> Iterator[Area]:
    opened = file.opened
    if file.is_object:
        return
    if file.kind != "core" and opened.has_sound_sections and opened.first_section(elf.SHT_NOTE):
        is_note = opened.sections["sh_type"] == elf.SHT_NOTE
        ids = (is_note & (opened.sections["sh_flags"] & elf.SHF_ALLOC != 0)).nonzero()[0].tolist()
        rows = opened.sections[["sh_addr", "sh_offset", "sh_size", "sh_addralign"]][ids].tolist()
    else:
        segments = opened.segments[opened.segments["p_type"] == elf.PT_NOTE]
        rows = segments[["p_vaddr", "p_offset", "p_filesz", "p_align"]].tolist()
        ids = [0] * len(rows)
    file.source.check(0, sum(row[2] for row in rows), "size of the notes")
    for id, (address, offset, size, alignment) in zip(ids, rows, strict=True):
        yield Area(address, offset, size, alignment, file.source.read(offset, size, "notes"), id)


def _step(alignment: int) -> int:
    return 8 if alignment == 8 else 4


def headers(file: "ElfFile", data: bytes, alignment: int) -> list[tuple[int, Record, Note]]:
    """Each note, with its header and that header's offset."""
    with suppress(FormatError):
        return list(_walk(file, data, _step(alignment)))
    return list(_walk(file, data, 4))  # mold puts such notes in a segment that is aligned to 8.


def _walk(file: "ElfFile", data: bytes, step: int) -> Iterator[tuple[int, Record, Note]]:
    source, schema = Source(data, file.source.name), schemas.nhdr(*file.shape)
    position, size = 0, layout(schema).size
    while position + size <= len(data):
        header = source.record(schema, position, "note")
        owner = strings.decode_padded(source.read(position + size, header.n_namesz, "n_namesz"))
        start = align_up(position + size + header.n_namesz, step)
        contents = source.read(start, header.n_descsz, "n_descsz") if header.n_descsz else b""
        if any(vars(header).values()):  # The rest is padding.
            yield position, header, Note(owner, header.n_type, contents)
        position = align_up(start + header.n_descsz, step)


def decode(file: "ElfFile", data: bytes, alignment: int) -> Iterator[Note]:
    return (note for _, _, note in headers(file, data, alignment))


def encode(shape: Shape, notes: Iterable[Note], alignment: int) -> bytes:
    out = bytearray()
    for owner, type, data in notes:
        name = strings.encode(owner) + b"\0" if owner else b""
        header = pack(schemas.nhdr(*shape), n_namesz=len(name), n_descsz=len(data), n_type=type)
        for part in (header + name, data):
            out += part.ljust(align_up(len(part), _step(alignment)), b"\0")
    return bytes(out)
