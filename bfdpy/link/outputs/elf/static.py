"""An image with a fixed address and no loader: a static program, firmware or a patch."""

import hashlib
from typing import NamedTuple

import numpy as np

from bfdpy.api import open_binary
from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import notes, schemas
from bfdpy.backends.elf.file import ElfFile
from bfdpy.backends.elf.new import new_header
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout, pack
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError, LinkError
from bfdpy.link import contents, diagnostics, eh_frame, relax, slots
from bfdpy.link.job import Job
from bfdpy.link.layout import Layout, Segment
from bfdpy.link.outputs import RAW_FORMATS, ImageOutput
from bfdpy.link.outputs.elf import exidx, segments
from bfdpy.link.outputs.elf.boundaries import Boundaries
from bfdpy.link.outputs.elf.cpus import CONVENTIONS
from bfdpy.link.outputs.elf.headers import Tail, section_header
from bfdpy.link.outputs.elf.ifuncs import Ifuncs, is_ifunc
from bfdpy.link.outputs.elf.inputs import ElfOutput
from bfdpy.link.outputs.elf.layout import LARGE, DefaultLayout
from bfdpy.link.outputs.elf.segments import Header
from bfdpy.link.outputs.elf.symtab import symbol_table
from bfdpy.link.tables import IMPORTED
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import NO_ID, USUAL_FLAGS, SectionFlag, SectionKind

_RUN_UNREFERENCED = (".init", ".fini", ".preinit_array", ".ctors", ".dtors", ".jcr")
_OWN_MODULE = 1
_TARGET2_KINDS = {"rel": "pcrel32", "abs": "abs32"}


class Template(NamedTuple):
    """The initial contents of each thread's variables."""

    start: int = 0
    size: int = 0
    alignment: int = 1


class StaticImage(ElfOutput, ImageOutput):
    e_type = elf.ET_EXEC
    usual_entry: str | None = "_start"
    boundaries: Boundaries
    segments: list[Segment]

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.cpu, options = job.cpu, job.options
        self.conventions = CONVENTIONS[job.arch.name]
        if options.fix_cortex_a53_843419 and job.arch.name != "aarch64":
            raise InvalidValueError(f"erratum 843419 is one of AArch64, not of {job.arch}")
        self.is_flat = options.kind == "flat" or options.format in RAW_FORMATS
        job.page_size = options.page_size or (1 if self.is_flat else self.conventions.page_size)
        self.base_address = 0 if self.is_flat else self.conventions.base_address
        self.own_fields: dict[int, Header] = {}
        """For a table that the linker makes, what its section header says of it."""
        self.got = NO_ID
        self.ifuncs: Ifuncs | None = None
        self.frame_index: int | None = None
        self.build_id: int | None = None
        self.has_exidx = job.arch.name != "arm"

    def _entry_name(self) -> str | None:
        entry = self.job.options.entry
        return None if isinstance(entry, int) else entry or self.usual_entry

    def wanted(self) -> list[str]:
        name = self._entry_name()
        return [name] if name else []

    def default_layout(self) -> Layout:
        job, address = self.job, self.job.options.address
        address = self.base_address if address is None else address
        return DefaultLayout(address, has_headers=not self.is_flat and job.page_size > 1)

    def define(self) -> None:
        job, sections = self.job, self.job.sections
        self.boundaries = Boundaries(job)
        for id in sections.named(*_RUN_UNREFERENCED).tolist():
            sections.keep[id] |= "." + sections.name[id].split(".")[1] in _RUN_UNREFERENCED
        self._restrict_exports()
        name, options = self._entry_name(), job.options
        is_custom = self.is_flat or options.scripts or options.section_starts
        is_required = options.entry or not is_custom
        if options.kind == "library" and options.scripts:  # GNU ld's own names an entry too.
            is_required = False
        if name and is_required and not self._defines(name):
            job.errors.append(f"undefined entry symbol: {name}{diagnostics.hint(job, name)}")

    def _defines(self, name: str) -> bool:
        job = self.job
        return job.is_defined(name) and job.symbols.section[job.globals[name]] != IMPORTED

    def _restrict_exports(self) -> None:
        """There are none, but what a version script calls local becomes so."""
        if self.job.options.exports is not None:
            raise LinkError("a static program exports nothing; link it with pie=True or a library")
        if self.job.options.versions or self.job.options.version_scripts:
            from bfdpy.link.outputs.elf.exports import Exports

            Exports(self.job, self.default_versions)

    def split(self) -> None:
        job = self.job
        eh_frame.split_frames(job)
        if job.arch.name == "arm" and job.options.target2 in _TARGET2_KINDS:
            is_table = np.isin(job.relocations.section, job.sections.named(".ARM.extab"))
            howto = job.arch.howto_index[_TARGET2_KINDS[job.options.target2]]
            job.relocations.howto[is_table & job.is_kind(["got_pcrel32"])] = howto

    def relax(self) -> None:
        job = self.job
        relax.rewrite(job, self.cpu.tls_rewrites, self._own_thread_locals())
        is_near = np.ones(job.sections.count, np.bool_)
        is_near[job.sections.named(*LARGE)] = False
        is_direct = job.by_symbol(is_near, False) & ~is_ifunc(job) & self._own_symbols()
        relax.rewrite(job, self.cpu.got_rewrites, is_direct)

    def _own_symbols(self) -> Array:
        """Which symbols are sure to mean what they do now."""
        return np.ones(self.job.symbols.count, np.bool_)

    def _own_thread_locals(self) -> Array:
        """Which would be at a known distance from the thread pointer."""
        return self._own_symbols()

    def _add_slots(self) -> None:
        job = self.job
        if is_ifunc(job)[job.relocations.symbol].any():
            self.ifuncs = Ifuncs(job)
            self.own_fields[self.ifuncs.table] = self.ifuncs.header
        for row in job.is_kind(job.kinds_using("G_DESC")).nonzero()[0][:1]:
            place = job.describe(job.relocations.section[row], job.relocations.offset[row])
            job.errors.append(f"{place}: a static {job.arch} image cannot have TLS descriptors")
        self.got = slots.make_got(job, ".got")

    def synthesize(self) -> None:
        job = self.job
        self._add_slots()
        if job.options.eh_frame_header and not self.is_flat:
            self.frame_index = eh_frame.add_header(job)
        if job.options.build_id:
            note = notes.Note("GNU", elf.NT_GNU_BUILD_ID, bytes(len(self._digest(b""))))
            self.build_id = job.add_section(
                ".note.gnu.build-id",
                SectionKind.NOTE,
                notes.encode(self.shape, [note], 4),
                flags=USUAL_FLAGS[SectionKind.RODATA],
                alignment=4,
            )

    def _digest(self, image: bytes | bytearray) -> bytes:
        style = self.job.options.build_id
        if isinstance(style, bytes):
            return style
        name = style if isinstance(style, str) else "sha1"
        return hashlib.new(name, image, usedforsecurity=False).digest()

    def settle(self) -> bool:
        job = self.job
        self.segments = job.segments or segments.usual_segments(job, self.executable_stack)
        start = segments.image_start(job, self.segments)
        self.boundaries.place(start, self.got, self._module_base())
        size = layout(schemas.ehdr(*self.shape)).size
        size += len(self.segments) * layout(schemas.phdr(*self.shape)).size
        has_changed, job.header_size = size > job.header_size, max(size, job.header_size)
        if not self.has_exidx:
            self.has_exidx = True
            has_changed |= exidx.complete_index(job)
        return self._follow_owners() or has_changed

    def _module_base(self) -> int:
        """What the offsets of local-dynamic TLS count from, once they are relaxed."""
        is_below = self.cpu.control_block is None
        return self._origins()["TP"] if is_below else self._template().start

    def _follow_owners(self) -> bool:
        """SHF_LINK_ORDER sections go in the order of those that they describe."""
        sections = self.job.sections
        ids = (sections.live & (sections.owner != NO_ID)).nonzero()[0]
        ids = ids[sections.name[ids] != eh_frame.NAME]
        old = sections.rank[ids]
        sections.rank[ids] = np.unique(sections.address[sections.owner[ids]], return_inverse=True)[
            1
        ]
        return bool((sections.rank[ids] != old).any())

    def _template(self) -> Template:
        parts = [out for out in self.job.outputs if SectionFlag.TLS in out.flags and out.size]
        if not parts:
            return Template()
        size = max(part.end for part in parts) - parts[0].address
        return Template(parts[0].address, size, max(part.alignment for part in parts))

    def _origins(self) -> dict[str, int]:
        job, template = self.job, self._template()
        loaded = (output.address for output in job.outputs if output.is_loaded)
        return {
            "GOT": int(job.sections.address[self.got]),
            "IMAGE": segments.image_start(job, self.segments) or min(loaded, default=0),
            "TP": self.cpu.thread_pointer(*template),
            "DTP": template.start + job.arch.dtp_bias,
            "MODULE": _OWN_MODULE,
        }

    def _entry(self) -> int:
        job, entry = self.job, self.job.options.entry
        if isinstance(entry, int):
            return entry
        if not (name := self._entry_name()):
            return 0
        if self._defines(name):
            return job.address_of(job.globals[name])
        return next((out.address for out in job.outputs if SectionFlag.EXECUTE in out.flags), 0)

    def write(self) -> Binary:
        job = self.job
        segments.check_overlaps(job)
        self.boundaries.check(segments.image_start(job, self.segments))
        if len(job.outputs) + 4 >= elf.SHN_LORESERVE:
            job.errors.append(f"an image cannot have {len(job.outputs)} sections")
        job.check()
        if self.ifuncs:
            self.ifuncs.fill()
            if job.options.strip != "all":  # The symbol table follows the outputs.
                self.ifuncs.header["sh_link"] = len(job.outputs) + 1
        tail = Tail(job, segments.assign_offsets(job, self.segments))
        for output in job.outputs:
            tail.describe(output.name, section_header(job, output, self.record_of, self.own_fields))
        if job.options.strip != "all":
            tail.add_symbols(symbol_table(job, self._template().start))
        head = self._headers(tail.finish())
        image = contents.new_image(job, tail.start + len(tail.data))
        image[: len(head)], image[tail.start :] = head, tail.data
        if self.frame_index is not None and job.sections.live[self.frame_index]:
            eh_frame.fill_header(job, self.frame_index)
        contents.write_sections(job, image, self._origins())
        self._stamp(image)
        binary = Binary(ElfFile(Source(image, "<linked>")))
        if not self.is_flat:
            return open_binary(binary.to_bytes()) if self.compress_debug(binary) else binary
        from bfdpy.convert import convert

        return convert(binary, job.options.format if job.options.format in RAW_FORMATS else "raw")

    def _headers(self, fields: Header) -> bytes:
        job, schema = self.job, schemas.phdr(*self.shape)
        header = new_header(job.arch, self.e_type)
        table = segments.program_headers(job, self.segments, header.e_ehsize)
        return header.encode(
            ei_osabi=self.osabi(),
            e_entry=self._entry(),
            e_flags=self.e_flags,
            e_phoff=header.e_ehsize,
            e_phentsize=layout(schema).size,
            e_phnum=len(self.segments),
            **fields,
        ) + b"".join(pack(schema, **each) for each in table)

    def _stamp(self, image: bytearray) -> None:
        """The build id is a hash of the file with zeros in its place."""
        sections, id = self.job.sections, self.build_id
        if id is not None and sections.output[id] != NO_ID:
            output = self.job.outputs[sections.output[id]]
            note = notes.Note("GNU", elf.NT_GNU_BUILD_ID, self._digest(image))
            at = output.file_offset + int(sections.address[id]) - output.address
            image[at : at + sections.size[id]] = notes.encode(self.shape, [note], 4)
