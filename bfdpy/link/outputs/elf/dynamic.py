"""An image that is relocated as it is loaded: a shared library, or a dynamic or movable program."""

from collections.abc import Iterable

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import schemas
from bfdpy.codec import strings
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import pack_rows
from bfdpy.errors import InvalidValueError, UnsupportedError
from bfdpy.link import slots
from bfdpy.link.job import Job, Library
from bfdpy.link.outputs.elf import cpus, dynamic_section, segments
from bfdpy.link.outputs.elf.copies import add_copies, may_stand_in
from bfdpy.link.outputs.elf.dynamic_section import Entry
from bfdpy.link.outputs.elf.dynsym import DynamicSymbols
from bfdpy.link.outputs.elf.exports import Exports, exact_names
from bfdpy.link.outputs.elf.ifuncs import is_ifunc
from bfdpy.link.outputs.elf.libraries import Libraries
from bfdpy.link.outputs.elf.loader_relocations import LoaderRelocations, encode_plt_relocations
from bfdpy.link.outputs.elf.loader_sections import LoaderSections
from bfdpy.link.outputs.elf.plt import WORD, Plt
from bfdpy.link.outputs.elf.references import References
from bfdpy.link.outputs.elf.static import StaticImage
from bfdpy.link.tables import IMPORTED, NO_SYMBOL, Relocations
from bfdpy.model import checks
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import UNDEFINED, Binding, SectionFlag, SymbolKind, Visibility

_DYNAMIC = "_DYNAMIC"
_NO_IDS = np.zeros(0, np.int64)


class DynamicImage(StaticImage):
    exports: Exports
    references: References
    tables: LoaderSections
    relocations: LoaderRelocations
    symbols: DynamicSymbols

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if not self.conventions.interpreter:
            raise UnsupportedError(
                f"for {job.arch}, only static programs at a fixed address can be linked"
                " (give the compiler -static); the others need x86_64 or aarch64"
            )
        if self.is_flat:
            raise UnsupportedError("a flat image has no loader, so it cannot be movable or dynamic")
        if job.page_size < segments.SMALLEST_PAGE:
            raise InvalidValueError("a loader maps whole pages, so they must be 4096 bytes or more")
        if unknown := sorted(set(job.options.loader_flags) - elf.LOADER_FLAGS.keys()):
            known = ", ".join(elf.LOADER_FLAGS)
            raise InvalidValueError(f"loader_flags takes {known}, not {unknown[0]!r}")
        self.is_library = job.options.kind == "library"
        if self.is_library or job.options.pie:
            self.e_type, self.base_address = elf.ET_DYN, 0
        if self.is_library:
            self.usual_entry = None
        self.libraries = Libraries(job)
        self.interpreter = ""
        self.exported = self.represented = _NO_IDS
        """The latter are the functions whose address is that of their stub."""
        self.plt: Plt | None = None
        self.name_entries: list[Entry] = []

    # Symbols

    def wanted(self) -> list[str]:
        return [*super().wanted(), *exact_names(self.job.options.exports or ())]

    def exports_of(self, library: Library) -> Iterable[str]:
        return self.libraries.open(library).rows

    def imports_of(self, library: Library) -> Iterable[str]:
        return self.libraries.open(library).wanted

    def define(self) -> None:
        job, symbols, options = self.job, self.job.symbols, self.job.options
        ids = (symbols.section == IMPORTED).nonzero()[0]
        for id, name in zip(ids.tolist(), symbols.name[ids].tolist(), strict=True):
            if name.startswith("_"):  # A library's own `_end` or `__start_NAME` is not meant.
                symbols.section[id] = UNDEFINED
        self.interpreter = self._interpreter()
        job.define(_DYNAMIC, provide=True, hidden=True)
        super().define()
        self.exported, replaceable = self.exports.choose(self.libraries.mentioned)
        self.references = References(job, replaceable)
        self.libraries.bind()
        if self.is_library or self.interpreter:
            self._leave_to_loader()
        is_checked = options.check_libraries
        if not (self.is_library or options.allow_undefined) if is_checked is None else is_checked:
            self.libraries.report_undefined()

    def _restrict_exports(self) -> None:
        self.exports = Exports(self.job, self.default_versions)

    def _interpreter(self) -> str:
        """A program without libraries that looks at its own dynamic section relocates itself."""
        job, given = self.job, self.job.options.interpreter
        if self.is_library or given is not None:
            return "" if self.is_library or not given else checks.name(given)
        is_alone = not job.libraries and _DYNAMIC in job.globals
        return "" if is_alone else self.conventions.interpreter

    def _leave_to_loader(self) -> None:
        """What nothing defines now, some image may define at run time."""
        job, symbols, allowed = self.job, self.job.symbols, self.job.options.allow_undefined
        is_allowed = self.is_library if allowed is None else allowed
        for name in set(job.undefined_names()) - set(job.options.required):
            id = job.globals[name]
            is_open = symbols.visibility[id] == Visibility.DEFAULT and "@" not in name
            if is_open and (is_allowed or symbols.binding[id] == Binding.WEAK):
                symbols.section[id] = IMPORTED

    def roots(self) -> Iterable[int]:
        job = self.job
        called = (job.globals.get(name, NO_SYMBOL) for name in (job.options.init, job.options.fini))
        return [*self.exported.tolist(), *called]

    def _own_symbols(self) -> Array:
        return ~self.references.preemptible_symbols()

    def _own_thread_locals(self) -> Array:
        return self._own_symbols() & (not self.is_library)

    def _module_base(self) -> int:
        return self._template().start if self.is_library else super()._module_base()

    # Slots, stubs and tables

    def _add_slots(self) -> None:
        job, references = self.job, self.references
        if references.may_move:  # The loader keeps only the alignment of the segments.
            is_loaded = job.sections.live & job.sections.having(SectionFlag.ALLOC)
            job.page_size = int(job.sections.alignment[is_loaded].max(initial=job.page_size))
        if self.is_library and len(ids := job.sections.named(".preinit_array")):
            job.errors.append(f"{job.describe(ids[0])}: only a program may have this section")
        self.tables = LoaderSections(job)
        references.check_thread_locals()
        copies = self._stand_in()
        self._add_plt()
        self.got = slots.make_got(job, ".got", reserved=WORD)
        job.sections.rank[self.got] = 0  # It leads the PLT's slots, if they join it.
        self.relocations = LoaderRelocations(job, references, self.got, copies)
        self._point_to_dynamic_section()
        self._add_symbols()

    def _stand_in(self) -> Relocations:
        """Give an address in the program to each import that its code needs at a known one."""
        job, references, sources = self.job, self.references, self.libraries.sources
        table, is_direct = job.relocations, references.direct()
        ids, _ = slots.distinct(job, table.symbol[is_direct])
        can_stand_in = np.zeros(job.symbols.count, np.bool_)
        for id in () if self.is_library else ids.tolist():
            can_stand_in[id] = id in sources and may_stand_in(sources[id], job.symbols.kind[id])
        if not references.may_move:  # What no library defines is simply at 0.
            is_absent = is_direct & ~job.symbols.mask(list(sources))[table.symbol]
            table.symbol[is_absent], is_direct[is_absent] = NO_SYMBOL, False
        references.refuse(
            is_direct & ~can_stand_in[table.symbol],
            "{} is used directly, but only the loader will know where it is",
        )
        ids = ids[can_stand_in[ids]]
        is_function = job.symbols.kind[ids] == SymbolKind.FUNCTION
        copies, defined = add_copies(job, self.libraries, ids[~is_function])
        self.exported = np.concatenate([self.exported, np.array(defined, np.int64)])
        self.represented = ids[is_function]
        return copies

    def _add_plt(self) -> None:
        job, references, table = self.job, self.references, self.job.relocations
        is_preemptible = references.preemptible()
        to_function = is_preemptible & references.calls()
        to_function |= references.direct() & job.symbols.mask(self.represented)[table.symbol]
        to_ifunc = is_ifunc(job)[table.symbol] & ~is_preemptible
        if not len(rows := (to_function | to_ifunc).nonzero()[0]):
            return
        functions, ifuncs = (
            slots.distinct(job, table.symbol[m])[0] for m in (to_function, to_ifunc)
        )
        self.plt = Plt(job, functions, ifuncs)
        self.represented = np.concatenate([self.represented, ifuncs])
        table.symbol[rows] = self.plt.stubs_for(table.symbol[rows])
        self.tables.reserve(".rela.plt", len(self.plt.targets))

    def _point_to_dynamic_section(self) -> None:
        """The first slot of each table has its address as linked, and so has `_DYNAMIC`."""
        job, section = self.job, self.tables.ids[".dynamic"]
        anchor, howto = job.anchors(np.array([section])), job.arch.howto_index["got_slot"]
        for table in self._slot_tables():
            job.relocations.append(section=table, symbol=anchor, howto=howto)
        if _DYNAMIC in job.globals and job.symbols.section[job.globals[_DYNAMIC]] < 0:
            job.symbols.section[job.globals[_DYNAMIC]] = section

    def _slot_tables(self) -> list[int]:
        return [self.got, *([self.plt.slots] if self.plt else [])]

    def _add_symbols(self) -> None:
        job, tables, names = self.job, self.tables, strings.StringTableBuilder()
        is_present = job.by_symbol(job.sections.live, True)
        used = np.concatenate(
            [self.relocations.named.symbol, self.plt.targets if self.plt else _NO_IDS]
        )
        imports, _ = slots.distinct(job, used[job.symbols.section[used] == IMPORTED])
        has_address = job.symbols.mask(self.represented)[imports]
        offered = np.concatenate([self.exported[is_present[self.exported]], imports[has_address]])
        needed = [library.name for library in self.libraries.needed]
        self.name_entries = dynamic_section.name_entries(job, needed, names)
        self.symbols = DynamicSymbols(tables, names, self.libraries, imports[~has_address], offered)
        self.symbols.add_versions(self.exports, job.options.soname or job.options.output_name)
        tables.fill(".dynstr", bytes(names.data))
        tables.reserve(".rela.dyn", self.relocations.count)
        tables.reserve(".dynamic", 1)
        if self.interpreter:
            tables.fill(".interp", strings.encode(self.interpreter + "\0"))

    # Addresses

    def settle(self) -> bool:
        has_changed = super().settle()
        self.relocations.settle()
        has_changed |= self.tables.reserve(".rela.dyn", self.relocations.count)
        return self.tables.reserve(".dynamic", len(self._entries())) or has_changed

    def _entries(self) -> list[Entry]:
        job = self.job
        entries = [
            *self.name_entries,
            *dynamic_section.start_up_entries(job, self.boundaries),
            *dynamic_section.table_entries(self.tables),
            *dynamic_section.flag_entries(job, self.relocations.flags),
        ]
        if self.relocations.relative.count:
            entries.append((elf.DT_RELACOUNT, self.relocations.relative.count))
        if self.plt:
            entries.append((elf.DT_PLTGOT, int(job.sections.address[self.plt.slots])))
        if job.arch.name == "aarch64" and (self.symbols.cpu_bits & cpus.STO_VARIANT_PCS).any():
            entries.append((cpus.DT_VARIANT_PCS, 0))  # Lazy binding would spoil their registers.
        return [*entries, (elf.DT_NULL, 0)]

    def write(self) -> Binary:
        job, tables, plt = self.job, self.tables, self.plt
        self.references.check_positions()
        tables.report_discarded(self._slot_tables())
        if self.interpreter and segments.image_start(job, self.segments) is None:
            job.errors.append(
                "the loader needs the program headers in memory, but the layout leaves no room"
                " for them before the first section (in a script, skip SIZEOF_HEADERS bytes)"
            )
        job.check()
        indices, tls_start = self.symbols.indices(), self._template().start
        stubs = plt.stubs_for(self.represented) if plt else _NO_IDS
        self.symbols.fill(tls_start, self.represented, stubs)
        tables.fill(".rela.dyn", self.relocations.encode(indices, tls_start))
        if plt:
            tables.fill(".rela.plt", encode_plt_relocations(job, plt.relocations, indices))
            tables.sh_info[".rela.plt"] = int(job.sections.output[plt.slots]) + 1
        tags, values = zip(*self._entries(), strict=True)
        columns = {"d_tag": tags, "d_val": values}
        tables.fill(".dynamic", pack_rows(schemas.dyn(*self.shape), len(tags), columns))
        self.own_fields |= tables.headers()
        return super().write()
