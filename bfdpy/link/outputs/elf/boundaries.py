"""The symbols that programs expect of an ELF linker. Each is defined only if it is wanted."""

from collections.abc import Callable

from bfdpy.link.job import Job
from bfdpy.link.layout import OutputSection
from bfdpy.model.kinds import NO_ID, SectionFlag, SectionKind, SymbolKind

GOT_SYMBOL = "_GLOBAL_OFFSET_TABLE_"
MODULE_BASE = "_TLS_MODULE_BASE_"
_FILE_HEADER, _GLOBAL_POINTER = "__ehdr_start", "__global_pointer$"
_IMAGE_STARTS = (_FILE_HEADER, "__executable_start", "__dso_handle")
_GLOBAL_POINTER_BIAS = 0x800

_TABLES = {
    **{name: f".{name}" for name in ("preinit_array", "init_array", "fini_array")},
    "rela_iplt": ".rela.iplt",
    "rel_iplt": ".rel.iplt",
    "exidx": ".ARM.exidx",
}
_EDGES = {
    f"__{stem}_{edge}": (section, edge == "end")
    for stem, section in _TABLES.items()
    for edge in ("start", "end")
}
_ENDS: dict[str, Callable[[OutputSection], bool]] = {
    **dict.fromkeys(("etext", "_etext", "__etext"), lambda out: SectionFlag.EXECUTE in out.flags),
    **dict.fromkeys(("edata", "_edata"), lambda out: out.has_bytes),
    **dict.fromkeys(("end", "_end", "__end__", "__bss_end__", "_bss_end__"), lambda out: True),
}
_BSS_STARTS = ("__bss_start", "__bss_start__")
_OTHERS = (GOT_SYMBOL, MODULE_BASE, _GLOBAL_POINTER, *_IMAGE_STARTS, *_BSS_STARTS, *_ENDS)


class Boundaries:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.edges: dict[int, tuple[str, bool]] = {}
        """For a symbol, the sections that it delimits and whether it is their end."""
        self.others: dict[str, int] = {}
        for name in job.undefined_names():
            edge = _EDGES.get(name) or self._named_section(name)
            if edge or name in _OTHERS:
                is_public = name in _ENDS or name in _BSS_STARTS or name == _GLOBAL_POINTER
                id = job.define(name, hidden=not is_public)
                assert id is not None
                if edge:
                    self.edges[id] = edge
                else:
                    self.others[name] = id

    def _named_section(self, name: str) -> tuple[str, bool] | None:
        """A section whose name is a C identifier is kept by __start_NAME or __stop_NAME."""
        prefix = next((each for each in ("__start_", "__stop_") if name.startswith(each)), None)
        if prefix is None or not (section := name.removeprefix(prefix)).isidentifier():
            return None
        is_member = self.job.sections.live & (self.job.sections.name == section)
        self.job.sections.keep |= is_member
        return (section, prefix == "__stop_") if is_member.any() else None

    def place(self, image_start: int | None, got: int, module_base: int) -> None:
        job, sections = self.job, self.job.sections
        loaded = [output for output in job.outputs if output.takes_memory]
        lowest = min(loaded, key=lambda output: output.address, default=None)
        start = image_start if image_start is not None else lowest.address if lowest else 0
        empty = (lowest.address if lowest else start, self._index(lowest))
        for id, (name, is_end) in self.edges.items():
            job.set_address(id, *(self.edge(name, is_end) or empty))
        for name, id in self.others.items():
            address, home = start, lowest
            if name in _ENDS:
                home = max(filter(_ENDS[name], loaded), key=lambda out: out.end, default=lowest)
                address = home.end if home else start
            elif name in _BSS_STARTS and loaded:
                home = next((out for out in loaded if out.kind == SectionKind.BSS), loaded[-1])
                address = home.end if home.has_bytes else home.address
            elif name == _GLOBAL_POINTER:
                home = job.output_named(".sdata") or job.output_named(".data") or lowest
                address = (home.address if home else start) + _GLOBAL_POINTER_BIAS
            elif name == GOT_SYMBOL:
                address = int(sections.address[got])
                home = next((out for out in loaded if got in out.members), lowest)
            elif name == MODULE_BASE:
                address, job.symbols.kind[id] = module_base, SymbolKind.TLS
                home = next((out for out in job.outputs if SectionFlag.TLS in out.flags), lowest)
            job.set_address(id, address, self._index(home))

    def check(self, image_start: int | None) -> None:
        id = self.others.get(_FILE_HEADER)
        if image_start is None and id is not None and id in self.job.relocations.symbol:
            self.job.errors.append(
                f"{_FILE_HEADER} is used, but the layout leaves no room to load the ELF header"
            )

    def _index(self, output: OutputSection | None) -> int:
        return self.job.outputs.index(output) if output else NO_ID

    def edge(self, name: str, is_end: bool) -> tuple[int, int] | None:
        """That of the output section, or else of the input sections, wherever a script put them."""
        job, sections = self.job, self.job.sections
        if output := job.output_named(name):
            return output.end if is_end else output.address, self._index(output)
        ids = (sections.live & (sections.name == name)).nonzero()[0]
        if not len(ids):
            return None
        edges = sections.address[ids] + sections.size[ids] * is_end
        which = edges.argmax() if is_end else edges.argmin()
        return int(edges[which]), int(sections.output[ids[which]])
