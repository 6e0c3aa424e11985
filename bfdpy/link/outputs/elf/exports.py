"""Which definitions other images see, under which version, and which of them they may replace."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Set

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.link import diagnostics
from bfdpy.link.job import Job
from bfdpy.link.options import Path
from bfdpy.link.outputs.elf.symtab import are_hidden
from bfdpy.link.script.globs import is_wildcard
from bfdpy.link.script.versions import Version, VersionMatcher, VersionPattern
from bfdpy.link.tables import IMPORTED
from bfdpy.model.binary import Binary
from bfdpy.model.demangle import demangle
from bfdpy.model.kinds import NO_ID, UNDEFINED, SectionFlag, SymbolKind, Visibility

_EVERY_ARCHIVE = "ALL"


class Exports:
    """Creating it hides the symbols that the options keep from other images."""

    def __init__(self, job: Job, default_versions: Mapping[Binary, Mapping[str, str]]) -> None:
        self.job, options = job, job.options
        self.versions = _read(job, options.version_scripts, options.versions)
        self.version_of: dict[int, str] = {}
        """By symbol. One whose name ends in @VERSION is not the default of that name."""
        self._follow_marks(default_versions)
        self._follow_scripts()
        if options.exports is not None:
            self._hide(~self._matching(_as_version(options.exports), self._visible()))
        self._hide(self._matching(_as_version(options.unexported), self._visible()))
        self._hide_archives(set(options.unexported_archives))
        for name in exact_names(options.exports or ()):
            if job.symbols.section[job.globals[name]] in (UNDEFINED, IMPORTED):
                hint = diagnostics.hint(job, name)
                job.errors.append(f"exported symbol is undefined: {demangle(name)}{hint}")

    def _visible(self) -> Array:
        ids = self.job.global_ids()
        places = self.job.symbols.section[ids]
        visible: Array = ids[
            (places != UNDEFINED) & (places != IMPORTED) & ~are_hidden(self.job, ids)
        ]
        return visible

    def _hide(self, is_hidden: Array) -> None:
        """Takes a cell for each visible symbol."""
        self.job.symbols.visibility[self._visible()[is_hidden]] = Visibility.HIDDEN

    def _matching(self, versions: Sequence[Version], ids: Array) -> Array:
        if not any(version.patterns for version in versions):
            return np.zeros(len(ids), np.bool_)
        verdicts = map(VersionMatcher(versions).match, plain_names(self.job, ids))
        return np.array([bool(each and not each.is_local) for each in verdicts], np.bool_)

    def _follow_marks(self, default_versions: Mapping[Binary, Mapping[str, str]]) -> None:
        """An assembler's `.symver` makes the names NAME@@VERSION and NAME@VERSION."""
        job, symbols = self.job, self.job.symbols
        for file, each in enumerate(job.objects):
            for name, version in default_versions.get(each.binary, {}).items():
                if job.is_defined(name) and symbols.file[id := job.globals[name]] == file:
                    self.version_of[id] = version
                    self._alias(f"{name}@{version}", id)
        ids = self._visible()
        for id in ids[np.array(["@" in name for name in symbols.name[ids].tolist()], np.bool_)]:
            name, _, self.version_of[id] = symbols.name[id].partition("@")
            plain = job.globals.get(name, NO_ID)
            is_twin = all(cells[id] == cells[plain] for cells in (symbols.section, symbols.offset))
            if plain != NO_ID and is_twin and plain not in self.version_of:
                symbols.visibility[plain] = Visibility.HIDDEN  # It only served to make the other.

    def _alias(self, name: str, symbol: int) -> None:
        job = self.job
        if name in job.globals and job.symbols.section[job.globals[name]] in (UNDEFINED, IMPORTED):
            job.relocations.symbol[job.relocations.symbol == job.globals[name]] = symbol

    def _follow_scripts(self) -> None:
        """A symbol that came with a version answers only to that part of the script."""
        if not self.versions:
            return
        match_any = VersionMatcher(self.versions).match
        match_in = {each.name: VersionMatcher([each]).match for each in self.versions}
        ids = self._visible()
        for id, name in zip(ids.tolist(), plain_names(self.job, ids), strict=True):
            match = match_in.get(self.version_of[id]) if id in self.version_of else match_any
            if verdict := match and match(name):
                if verdict.is_local:
                    self.job.symbols.visibility[id] = Visibility.HIDDEN
                elif verdict.version:
                    self.version_of[id] = verdict.version

    def _hide_archives(self, names: Set[str]) -> None:
        if names:
            archives = (os.path.basename(each.archive or "") for each in self.job.objects)
            is_named = [bool(name and names & {name, _EVERY_ARCHIVE}) for name in archives]
            self._hide(np.array([*is_named, False])[self.job.symbols.file[self._visible()]])

    def choose(self, mentioned: Callable[[], Set[str]]) -> tuple[Array, Array]:
        """The exported symbols, and those of them that another image's definition may replace."""
        job, options, ids = self.job, self.job.options, self._visible()
        ids = ids[job.by_symbol(job.sections.having(SectionFlag.ALLOC), True)[ids]]
        lists = [version for each in options.dynamic_lists for version in _read(job, [each], ())]
        is_listed = self._matching([*lists, *_as_version(options.dynamic_symbols)], ids)
        if options.kind != "library":
            if not options.export_all and options.exports is None:
                wanted = map(mentioned().__contains__, plain_names(job, ids))
                ids = ids[is_listed | np.fromiter(wanted, np.bool_)]
            return ids, ids[:0]
        kinds = job.symbols.kind[ids]
        is_function = (kinds == SymbolKind.FUNCTION) | (kinds == SymbolKind.IFUNC)
        is_bound = is_function & bool(options.symbolic) | (options.symbolic == "all" or bool(lists))
        is_default = job.symbols.visibility[ids] == Visibility.DEFAULT
        return ids, ids[is_default & (is_listed | ~is_bound)]


def _read(job: Job, scripts: Sequence[Path], given: Sequence[Version]) -> Sequence[Version]:
    if not scripts:
        return given
    from bfdpy.link.script.commands import read_versions

    return read_versions(scripts, given, job.options)


def _as_version(globs: Iterable[str]) -> list[Version]:
    return [Version(None, tuple(map(VersionPattern, globs)))]


def exact_names(globs: Iterable[str]) -> list[str]:
    return [glob for glob in globs if not is_wildcard(glob)]


def plain_names(job: Job, ids: Array) -> list[str]:
    """Without their versions."""
    return [name.partition("@")[0] for name in job.symbols.name[ids].tolist()]
