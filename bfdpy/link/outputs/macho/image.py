"""A program, dylib or bundle for dyld."""

from collections.abc import Iterable, Sequence

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import section_kinds as kinds
from bfdpy.backends.macho.commands import LoadCommand, total_size
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout
from bfdpy.link import contents, diagnostics, liveness, relax
from bfdpy.link.job import Job, Library
from bfdpy.link.layout import Layout, OutputSection
from bfdpy.link.options import Input
from bfdpy.link.outputs import ImageOutput, Wanted
from bfdpy.link.outputs.macho import dyld_info, frames, headers, symtab
from bfdpy.link.outputs.macho.atoms import split_atoms
from bfdpy.link.outputs.macho.boundaries import Boundaries
from bfdpy.link.outputs.macho.cpus import CPUS
from bfdpy.link.outputs.macho.headers import LINKEDIT, PAGE_ZERO, SCHEMAS
from bfdpy.link.outputs.macho.inputs import MachOOutput
from bfdpy.link.outputs.macho.layout import MachOLayout, Region
from bfdpy.link.outputs.macho.libraries import Libraries, asked_for_by
from bfdpy.link.outputs.macho.linkage import MAY_BE_HIDDEN, Linkage
from bfdpy.link.outputs.macho.objects import Objects, grown
from bfdpy.link.outputs.macho.pointers import SECTION_FLAGS, WORD, Pointers
from bfdpy.link.outputs.macho.unwind_info import UnwindInfo
from bfdpy.link.outputs.macho.writing import assemble
from bfdpy.link.script.globs import is_wildcard
from bfdpy.link.tables import PLACED
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import NO_ID, SectionFlag
from bfdpy.model.table import Table

_USUAL_ENTRY = "_main"
_PROGRAM_BASE = 1 << 32
_IMAGE_INFO = "__objc_imageinfo"


class MachOImage(MachOOutput, ImageOutput):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.cpu, options = CPUS[job.arch.name], job.options
        self.is_program = options.kind == "executable"
        self.filetype = (
            c.MH_EXECUTE if self.is_program else c.MH_BUNDLE if options.bundle else c.MH_DYLIB
        )
        job.page_size = self.cpu.page_size
        self.base = options.address or _PROGRAM_BASE * self.is_program
        self.layout, self.libraries = MachOLayout(self.base), Libraries(job)
        self.entry = str(options.entry or _USUAL_ENTRY)
        self.unwind_info: UnwindInfo | None = None
        self._asked_for: list[Input] = []
        self._relocation_types = [np.zeros(0, np.uint8)]

    def wanted(self) -> list[str]:
        options = self.job.options
        exports = [name for name in options.exports or () if not is_wildcard(name)]
        others = [*options.aliases.values(), *options.reexported_symbols]
        return [self.entry] * self.is_program + exports + others

    def exports_of(self, library: Library) -> Iterable[str]:
        if library.binary.kind == "executable" and self.filetype != c.MH_BUNDLE:
            self.job.errors.append(f"{library.binary.name} is a program; only a bundle can use one")
        return self.libraries.add(library)

    def needs_of(self, binary: Binary) -> Iterable[str]:
        self._asked_for += asked_for_by(binary, self.job.options.sysroot)
        return super().needs_of(binary)

    def libraries_asked_for(self) -> Iterable[Input]:
        return self._asked_for

    def input_relocations(self, wanted: Wanted) -> tuple[Sequence[Table], dict[int, int]]:
        tables, counts = super().input_relocations(wanted)
        self._relocation_types += [table.array("type_id").astype(np.uint8) for table in tables]
        return tables, counts

    def admit(self) -> None:
        super().admit()
        job, sections = self.job, self.job.sections
        self.release = headers.release_for(job.options, *self.target())
        self.objects = Objects(job, *self.native_tables(), np.concatenate(self._relocation_types))
        self.entries = frames.admit_frames(job, self.objects, self.cpu.dwarf_mode)
        sections.live &= sections.having(SectionFlag.ALLOC)
        bits = self.objects.section_flags
        sections.alignment[bits & c.SECTION_TYPE == c.S_THREAD_LOCAL_VARIABLES] = WORD
        # Nothing refers to these: they are needed if what they refer to is.
        sections.keep |= bits & c.S_ATTR_LIVE_SUPPORT != 0
        self.section_flags = dict(zip(sections.name.tolist(), bits.tolist(), strict=True))
        self.section_flags |= SECTION_FLAGS
        infos = sections.named(f"__DATA,{_IMAGE_INFO}")
        if len(set(map(bytes, sections.contents(infos)))) > 1:
            job.errors.append(f"cannot merge objects whose {_IMAGE_INFO} sections differ")
        sections.live[infos[1:]] = False
        liveness.sweep(job)

    def default_layout(self) -> Layout:
        return self.layout

    def define(self) -> None:
        job = self.job
        self.boundaries = Boundaries(job, self.filetype)
        self.linkage = Linkage(job, self.objects, self.libraries)
        if self.is_program and job.symbols.section[job.globals[self.entry]] < 0:
            job.errors.append(
                f"undefined entry symbol: {self.entry}{diagnostics.hint(job, self.entry)}"
            )
        # A descriptor ends with its variable's offset in the template.
        table, is_tls = job.relocations, job.sections.having(SectionFlag.TLS)
        is_offset = self._hold_descriptors()[table.section] & job.is_kind(["abs64"])
        is_offset &= job.by_symbol(is_tls, False)[table.symbol]
        table.howto[is_offset] = job.arch.howto_index["dtpoff64"]

    def _hold_descriptors(self) -> Array:
        names = self.job.sections.name
        found = np.zeros(len(names), np.bool_)
        for name, bits in self.section_flags.items():
            if bits & c.SECTION_TYPE == c.S_THREAD_LOCAL_VARIABLES:
                found |= names == name
        return found

    def _are_descriptors(self) -> Array:
        return self.job.by_symbol(self._hold_descriptors(), False)

    def split(self) -> None:
        split_atoms(self.job, self.objects)
        self.entries = frames.choose_frames(self.job, self.entries, self.cpu.dwarf_mode)
        frames.drop_unused_cies(self.job)

    def roots(self) -> Iterable[int]:
        options, objects = self.job.options, self.objects
        is_marked = objects.n_desc & (c.N_NO_DEAD_STRIP | c.REFERENCED_DYNAMICALLY) != 0
        roots: list[int] = is_marked.nonzero()[0].tolist()
        if not self.is_program or options.export_all or options.exports is not None:
            roots += self.linkage.exports.tolist()
        return roots

    def relax(self) -> None:
        job = self.job
        self.linkage.check_thread_locals(self._are_descriptors())
        places = job.symbols.section
        is_own = ((places >= 0) | (places == PLACED)) & ~self.linkage.are_coalesced()
        # ld64 hides such a definition only after it has given it a slot.
        is_own &= grown(self.objects.n_desc, len(places)) & MAY_BE_HIDDEN != MAY_BE_HIDDEN
        relax.rewrite(job, self.cpu.rewrites, is_own)

    def synthesize(self) -> None:
        job, linkage = self.job, self.linkage
        is_live = job.by_symbol(job.sections.live, False)
        entries = self.entries.take(is_live[self.entries.function])
        personalities = np.zeros(0, np.int64)
        if len(entries.function):
            self.unwind_info = UnwindInfo(job, self.cpu, entries)
            personalities = self.unwind_info.personalities
        self.pointers = Pointers(job, self.cpu, linkage.are_coalesced(), personalities)
        linkage.number_libraries(self.pointers.targets(), self.release)
        self.functions = symtab.functions(job)
        job.header_size = job.options.header_padding

    def settle(self) -> bool:
        job = self.job
        self.boundaries.place(self._regions())
        size = layout(SCHEMAS.header).size + total_size(self._commands(0))
        size += job.options.header_padding
        has_changed, job.header_size = size > job.header_size, max(size, job.header_size)
        if self.unwind_info:
            functions = job.symbol_addresses()[self.functions]
            slots = self.pointers.personality_slots
            has_changed |= self.unwind_info.fill(self.base, functions, slots)
        return has_changed

    def _regions(self) -> list[Region]:
        own = self.layout.regions
        address, offset = own[-1].address + own[-1].size, own[-1].file_offset + own[-1].file_size
        guard = [Region(PAGE_ZERO, 0, self.base, 0, 0, [])] * self.is_program
        return [*guard, *own, Region(LINKEDIT, address, 0, offset, 0, [])]

    def _commands(self, entry: int) -> list[LoadCommand]:
        job, fields = self.job, self._section_fields()
        libraries = list(self.linkage.ordinals)
        return [
            *(headers.segment_command(region, fields) for region in self._regions()),
            *headers.other_commands(job, self.filetype, self.release, libraries, entry),
        ]

    def _indirect_tables(self) -> list[tuple[OutputSection, Array]]:
        job, tables = self.job, self.pointers.indirect
        homes = {job.sections.output[id]: entries for id, entries in tables.items() if len(entries)}
        return [(job.outputs[index], homes[index]) for index in sorted(homes)]

    def _section_fields(self) -> dict[OutputSection, dict[str, int]]:
        fields = {output: {"section_flags": self._flags(output)} for output in self.job.outputs}
        start = 0
        for output, entries in self._indirect_tables():
            is_code = SectionFlag.EXECUTE in output.flags
            fields[output] |= {"reserved1": start, "reserved2": len(self.cpu.stub.code) * is_code}
            start += len(entries)
        return fields

    def _flags(self, output: OutputSection) -> int:
        """The inputs' type, if it still holds, and the attributes that matter in an image."""
        usual = kinds.bits_for(output.kind, output.flags, 0, "")
        native = self.section_flags.get(self.job.sections.name[output.members[0]], 0)
        is_special = native & c.SECTION_TYPE not in (c.S_COALESCED, *kinds.ZERO_FILL_TYPES)
        return usual if usual & c.SECTION_TYPE else usual | native & c.SECTION_TYPE * is_special

    def write(self) -> Binary:
        job, linkage, regions = self.job, self.linkage, self._regions()
        job.check()
        starts = np.array([region.address for region in regions])
        tables = dyld_info.fixup_tables(job, linkage, self.pointers, starts)
        tables["export"] = dyld_info.export_trie(job, linkage, self.base, self._are_descriptors())
        functions = job.symbol_addresses()[self.functions]
        tables["function_starts"] = symtab.encode_function_starts(functions, self.base)
        runs = self.objects.data_in_code
        tables["data_in_code"] = symtab.encode_data_in_code(job, SCHEMAS, runs, self.base)
        table = symtab.SymbolTable(job, linkage)
        indirect = np.concatenate([starts[:0], *(ids for _, ids in self._indirect_tables())])
        tables["indirect_symbols"] = table.encode_indirect(SCHEMAS, indirect)
        symbol_tables, ranges = table.encode(SCHEMAS)

        image = contents.new_image(job, regions[-1].file_offset)
        template = (output.address for output in job.outputs if SectionFlag.TLS in output.flags)
        contents.write_sections(job, image, {"DTP": next(template, 0), "IMAGE": self.base})
        entry = job.address_of(job.globals[self.entry]) - self.base if self.is_program else 0
        commands = [
            command.replace(**ranges) if command.cmd == c.LC_DYSYMTAB else command
            for command in self._commands(entry)
        ]
        flags = self._header_flags()
        return assemble(
            job, image, commands, tables | symbol_tables, filetype=self.filetype, flags=flags
        )

    def _header_flags(self) -> int:
        job, linkage = self.job, self.linkage
        is_coalesced, outputs = linkage.are_coalesced(), job.sections.output
        has_reexports = any(each.linkage == "reexport" for each in linkage.ordinals)
        has_weak = is_coalesced[linkage.live_exports()].any()
        conditions = {
            c.MH_NOUNDEFS | c.MH_DYLDLINK | c.MH_TWOLEVEL: True,
            c.MH_PIE: self.is_program,
            c.MH_NO_REEXPORTED_DYLIBS: self.filetype == c.MH_DYLIB and not has_reexports,
            c.MH_WEAK_DEFINES: has_weak or linkage.overriding,
            c.MH_BINDS_TO_WEAK: has_weak or is_coalesced[self.pointers.fixups.symbol].any(),
            c.MH_HAS_TLV_DESCRIPTORS: (outputs[self._hold_descriptors()] != NO_ID).any(),
        }
        return sum(bits for bits, holds in conditions.items() if holds)
