"""A Windows program or DLL."""

from collections import ChainMap
from collections.abc import Iterable

import numpy as np

from bfdpy.backends.pe.constants import Subsystem
from bfdpy.backends.pe.image import ImageFile
from bfdpy.backends.pe.object import ObjectFile
from bfdpy.codec.arrays import Array
from bfdpy.codec.schema import layout
from bfdpy.codec.source import Source
from bfdpy.errors import UnsupportedError
from bfdpy.link import diagnostics, slots
from bfdpy.link.job import Job, Library
from bfdpy.link.options import Input, refuse_options
from bfdpy.link.outputs import ImageOutput
from bfdpy.link.outputs.coff import comdats, file, runtime
from bfdpy.link.outputs.coff.auto_import import AutoImports, add_local_slots
from bfdpy.link.outputs.coff.base_relocations import BaseRelocations, reach_fixed_addresses
from bfdpy.link.outputs.coff.directories import FUNCTION_ENTRIES
from bfdpy.link.outputs.coff.exports import Exports
from bfdpy.link.outputs.coff.imports import SLOT_PREFIX, Imports
from bfdpy.link.outputs.coff.inputs import CoffOutput
from bfdpy.link.outputs.coff.layout import HEADERS, PeLayout, order_import_members
from bfdpy.link.outputs.coff.resources import Resources
from bfdpy.link.outputs.coff.settings import Settings
from bfdpy.link.script.globs import is_wildcard
from bfdpy.model.binary import Binary
from bfdpy.model.kinds import UNDEFINED, USUAL_FLAGS, Binding, SectionFlag, SectionKind, SymbolKind

# fmt: off
_REFUSED_OPTIONS = (
    "scripts", "rpaths", "interpreter", "section_starts", "page_size", "executable_stack",
    "build_id", "memory_report", "target2",
)
# fmt: on
_DLL_ENTRIES = ("DllMainCRTStartup", "_DllMainCRTStartup")
_UNREFERENCED = (".idata$", ".CRT$", ".tls", ".edata")
"""The loader or the runtime finds these by their place alone."""


class PeImage(CoffOutput, ImageOutput):
    layout: PeLayout
    exports: Exports
    resources: Resources
    auto_imports: AutoImports

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        if job.arch.name not in FUNCTION_ENTRIES:
            raise UnsupportedError(f"PE images are linked for x86_64 and aarch64, not {job.arch}")
        refuse_options(job.options, self.format, _REFUSED_OPTIONS)
        self.settings = settings = Settings(job.options)
        self.imports = Imports(job)
        self.base_relocations: BaseRelocations | None = None
        self.got: int | None = None
        self.alternates = ChainMap({}, settings.alternates)
        self._wanted = [
            *self._entry_names(),
            runtime.LOAD_CONFIG,
            *(each.target or each.name for each in settings.exports),
            *(name for name in job.options.exports or () if not is_wildcard(name)),
        ]

    def _entry_names(self) -> list[str]:
        entry, settings = self.job.options.entry, self.settings
        if entry is not None:
            return [entry] if isinstance(entry, str) else []
        is_gui = settings.subsystem == Subsystem.WINDOWS_GUI
        usual = "WinMainCRTStartup" if is_gui else "mainCRTStartup"
        return [*_DLL_ENTRIES] if settings.is_dll else [usual]

    def wanted(self) -> list[str]:
        return self._wanted

    def exports_of(self, library: Library) -> Iterable[str]:
        return self.imports.offer(library)

    def needs_of(self, binary: Binary) -> Iterable[str]:
        native = binary.native
        named = self.settings.read_directives(native) if isinstance(native, ObjectFile) else ()
        return [*super().needs_of(binary), *named]

    def libraries_asked_for(self) -> Iterable[Input]:
        return self.settings.default_libraries()

    def stand_ins(self, name: str) -> Iterable[str]:
        if name in self.alternates:
            return [self.alternates[name]]
        return [
            name.removeprefix(SLOT_PREFIX) if name.startswith(SLOT_PREFIX) else SLOT_PREFIX + name
        ]

    def admit(self) -> None:
        super().admit()
        job, settings = self.job, self.settings
        self.layout = PeLayout(settings.base, self._native_bits(), settings.merges)
        comdats.weaken_defaults(job)
        comdats.ease_selections(job)
        comdats.tie_unwind_data(job, layout(FUNCTION_ENTRIES[job.arch.name]).size)
        order_import_members(job)
        job.sections.keep[job.sections.named(*_UNREFERENCED)] = True
        job.symbols.kind[job.symbols.name == ".file"] = SymbolKind.DEBUG  # It names no source.
        self.resources = Resources(job)
        exported = (each.target or each.name for each in settings.exports)
        names = [*settings.included, *self.alternates.values(), *exported]
        job.symbols.append(len(names), name=names, binding=Binding.WEAK)

    def _native_bits(self) -> Array:
        columns = [
            native.section_records["Characteristics"]
            if isinstance(native, ObjectFile)
            else np.zeros(native.section_table.count)
            for native in (each.binary.native for each in self.job.objects)
        ]
        return np.concatenate([[0], *columns], dtype=np.int64, casting="unsafe")[1:]

    def default_layout(self) -> PeLayout:
        return self.layout

    def define(self) -> None:
        job = self.job
        runtime.provide_tls_directory(job)
        runtime.define_symbols(job)
        self.auto_imports = AutoImports(job)
        add_local_slots(job)
        self.exports = Exports(job, self.settings)
        # To relocations, the template of thread-local variables is ordinary data.
        is_tls = job.sections.having(SectionFlag.TLS)
        job.sections.flags[is_tls] = np.array(USUAL_FLAGS[SectionKind.DATA], object)
        if not self.settings.is_dll or job.options.entry is not None:
            self._require("entry", self._entry_names())
        self._require("included", self.settings.included)

    def _require(self, what: str, names: list[str]) -> None:
        job = self.job
        for name in names:
            if not job.is_defined(name):
                job.errors.append(f"undefined {what} symbol: {name}{diagnostics.hint(job, name)}")

    def roots(self) -> Iterable[int]:
        job = self.job
        names = (*self.settings.included, *self._entry_names(), runtime.TLS_DIRECTORY)
        return [
            *self.exports.symbols.values(),
            *(job.globals[n] for n in names if n in job.globals),
        ]

    def relax(self) -> None:
        comdats.forget_dropped_labels(self.job)

    def synthesize(self) -> None:
        job = self.job
        if job.is_kind(job.kinds_using("G", "GOT")).any():  # Only code from other formats.
            self.got = slots.make_got(job, ".rdata")
            job.sections.flags[self.got] = USUAL_FLAGS[SectionKind.RODATA]
        self.auto_imports.synthesize()
        self.imports.synthesize(self.roots())
        self.exports.synthesize()
        if not job.cpu.skips_absent_targets:
            self._trap_absent_calls()
        if self._is_movable():
            self.base_relocations = BaseRelocations(job)

    def _is_movable(self) -> bool:
        """A program that reaches the caller's `symbols` by their distance has to stay put."""
        job, options = self.job, self.job.options
        if options.pie is not None:
            return options.pie
        return self.settings.is_dll or options.symbols == {} or not reach_fixed_addresses(job).any()

    def _trap_absent_calls(self) -> None:
        """Address 0 is out of a call's reach. A call to the headers faults just as well."""
        job, table = self.job, self.job.relocations
        is_absent = job.is_kind(["call"]) & (job.symbols.section[table.symbol] == UNDEFINED)
        (headers,) = job.anchors(job.sections.named(HEADERS)[-1:])
        table.symbol[is_absent] = headers

    def settle(self) -> bool:
        job, size = self.job, file.headers_size(self.job)
        has_changed, job.header_size = size > job.header_size, max(size, job.header_size)
        if self.base_relocations:
            has_changed |= self.base_relocations.settle(self.settings.base)
        return has_changed

    def _entry(self) -> int:
        """As an RVA. 0 means that there is none."""
        job, base = self.job, self.settings.base
        ids = (job.globals[name] for name in self._entry_names() if job.is_defined(name))
        entry = job.options.entry
        address = entry if isinstance(entry, int) else next(map(job.address_of, ids), 0)
        if address and not any(each.address <= address < each.end for each in job.outputs):
            job.errors.append(f"the entry point {address:#x} is outside the image")
        return address and address - base

    def write(self) -> Binary:
        job, settings, base = self.job, self.settings, self.settings.base
        fields = settings.header_fields(is_movable=self.base_relocations is not None)
        fields["AddressOfEntryPoint"] = self._entry()
        job.check()
        for table in (self.imports, self.auto_imports, self.exports, self.resources):
            table.fill(base)
        origins = {"IMAGE": base}
        if self.got is not None:
            origins["GOT"] = int(job.sections.address[self.got])
        bits = {
            output: settings.amended_bits(output.name, file.usual_bits(output) | loader_bits)
            for output, loader_bits in self.layout.loader_bits.items()
        }
        image = file.encode_image(job, fields, bits, origins)
        self.exports.save_import_library()
        return Binary(ImageFile(Source(image, "<linked>")))
