"""What an image exports, its export directory and its import library."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from bfdpy.backends.pe.area import Area
from bfdpy.backends.pe.constants import MOST_SHORT_COUNT
from bfdpy.backends.pe.definitions import Definition
from bfdpy.backends.pe.export_tables import Exported, add_exports
from bfdpy.backends.pe.import_library import archive_of
from bfdpy.backends.pe.short_import import ImportType
from bfdpy.errors import InvalidValueError
from bfdpy.link import diagnostics
from bfdpy.link.job import Job, Object
from bfdpy.link.outputs.coff.imports import SLOT_PREFIX
from bfdpy.link.outputs.coff.settings import Settings
from bfdpy.link.script.globs import is_wildcard, matcher
from bfdpy.link.tables import IMPORTED
from bfdpy.model.kinds import NO_ID, SectionFlag, SectionKind, Visibility

NAME = ".edata"
# What is never exported unasked: the compilers' runtimes, start-up code and import machinery.
_RUNTIME_ARCHIVE = re.compile(
    r"lib(gcc(_eh|_s)?|gcov|stdc\+\+|supc\+\+|c\+\+(abi)?|unwind|objc|ssp_nonshared|mingw(32|ex)"
    r"|moldname|msvcrt?.*|ucrt(base|app)?|clang_rt)[.-]"
)
_RUNTIME_OBJECT = re.compile(r"((dll|g)?crt[0-2]u?|crtbegin|crtend)\.o(bj)?$")
_RUNTIME_SYMBOL = re.compile(
    r"\.|__(imp|nm|rtti|builtin)_|_head_|.*_iname$|(_?DllMainCRTStartup|DllMain|DllEntryPoint"
    r"|_pei386_runtime_relocator|_tls_used|_tls_index|_load_config_used)$"
)


class Exports:
    def __init__(self, job: Job, settings: Settings) -> None:
        self.job, self.settings, options = job, settings, job.options
        if options.import_library is not None and not settings.name:
            raise InvalidValueError("an import library needs the image's name: pass soname=")
        self._ready_made = job.sections.named(NAME)
        self.definitions = self._choose()
        for id in self._ready_made[: bool(self.definitions)]:
            job.errors.append(
                f"{job.describe(id)} is an export directory, so name no other exports"
            )
        self.symbols: dict[str, int] = {}
        """By the export's name. One that is not here is a forward."""
        for each in self.definitions:
            target = each.target or each.name
            if job.is_defined(target):
                self.symbols[each.name] = job.globals[target]
            elif "." not in (each.target or ""):
                job.errors.append(
                    f"cannot export {target}: it is undefined{diagnostics.hint(job, target)}"
                )
        self.ordinals = self._number()
        self.section = NO_ID

    def _choose(self) -> list[Definition]:
        options, named = self.job.options, self.settings.exports
        is_automatic = self.settings.is_dll and options.auto_export
        if options.exports is not None:
            is_listed = _matcher(options.exports)
            named = [each for each in named if is_listed(each.name)]
            named += [self._plain(name) for name in options.exports if not is_wildcard(name)]
            named += [self._plain(name) for name in self._automatic() if is_listed(name)]
        elif options.export_all or (is_automatic and not named and not len(self._ready_made)):
            named = [*named, *map(self._plain, self._automatic())]
        is_excluded, chosen = _matcher(options.unexported), dict[str, Definition]()
        for each in named:
            if not is_excluded(each.name):
                first = chosen.setdefault(each.name, each)
                if (
                    each.type == ImportType.DATA
                    and first.type == ImportType.CODE
                    and each.target == first.target
                ):
                    chosen[each.name] = replace(first, type=ImportType.DATA)
        return sorted(chosen.values(), key=lambda each: each.name)

    def _automatic(self) -> list[str]:
        job, symbols, ids = self.job, self.job.symbols, self.job.global_ids()
        is_own = [not self._is_excluded(each) for each in job.objects]
        columns = (symbols.section[ids], symbols.file[ids], symbols.visibility[ids])
        rows = zip(job.globals, *(column.tolist() for column in columns), strict=True)
        flags = job.sections.flags
        return [
            name
            for name, home, file, visibility in rows
            if home >= 0 and file != NO_ID and is_own[file] and visibility == Visibility.DEFAULT
            if SectionFlag.ALLOC in flags[home] and SectionFlag.TLS not in flags[home]
            if not _RUNTIME_SYMBOL.match(name) and not self._is_import(name)
        ]

    def _is_import(self, name: str) -> bool:
        slot = self.job.globals.get(SLOT_PREFIX + name)
        files = self.job.symbols.file
        return slot is not None and files[slot] == files[self.job.globals[name]]

    def _is_excluded(self, object: Object) -> bool:
        if object.archive is None:
            return bool(_RUNTIME_OBJECT.match(os.path.basename(object.path)))
        name, unexported = os.path.basename(object.archive), self.job.options.unexported_archives
        return bool(_RUNTIME_ARCHIVE.match(name)) or name in unexported or "ALL" in unexported

    def _plain(self, name: str) -> Definition:
        job = self.job
        home = job.symbols.section[job.globals[name]] if name in job.globals else NO_ID
        is_data = home >= 0 and SectionFlag.EXECUTE not in job.sections.flags[home]
        return Definition(name, type=ImportType.DATA if is_data else ImportType.CODE)

    def _number(self) -> list[int]:
        """Those without an ordinal follow the highest one, in the order of their names."""
        owners: dict[int, Definition] = {}
        last, ordinals = max((each.ordinal for each in self.definitions), default=0), []
        for each in self.definitions:
            last += not each.ordinal
            ordinals.append(each.ordinal or last)
            first = owners.setdefault(ordinals[-1], each)
            if (first.target or first.name) != (each.target or each.name):
                self.job.errors.append(
                    f"{first.name} and {each.name} share the ordinal {each.ordinal}"
                )
        if last > MOST_SHORT_COUNT:
            self.job.errors.append(
                f"the exports need {last} ordinals, and PE has {MOST_SHORT_COUNT}"
            )
        return ordinals

    def synthesize(self) -> None:
        job = self.job
        for name, id in self.symbols.items():
            if (home := job.symbols.section[id]) < 0:
                what = "a variable of another DLL" if home == IMPORTED else "absolute"
                job.errors.append(f"cannot export {name}: it is {what}")
        job.check()
        if self.definitions:
            size = len(self._encode(0, dict.fromkeys(self.symbols, 0)))
            self.section = job.add_section(NAME, SectionKind.RODATA, size, alignment=4)

    def _encode(self, rva: int, targets: dict[str, int]) -> bytearray:
        area = Area(rva)
        exported = [
            Exported(
                None if each.is_nameless else each.exported_as or each.name,
                ordinal,
                targets.get(each.name, each.target or ""),
            )
            for each, ordinal in zip(self.definitions, self.ordinals, strict=True)
        ]
        add_exports(area, self.settings.name, exported)
        return area.data

    def fill(self, base: int) -> None:
        if self.definitions:
            job = self.job
            rvas = job.symbol_addresses()[list(self.symbols.values())] - base
            targets = dict(zip(self.symbols, rvas.tolist(), strict=True))
            rva = int(job.sections.address[self.section]) - base
            job.sections.set_contents(self.section, self._encode(rva, targets))

    def save_import_library(self) -> None:
        if (path := self.job.options.import_library) is not None:
            name = str(self.settings.name)
            archive_of(self.job.arch, name, self.definitions, kill_at=False).save(path)


def _matcher(globs: Iterable[str]) -> Callable[[str], bool]:
    names = set(globs)
    tests = [matcher(glob) for glob in names if is_wildcard(glob)]
    return lambda name: name in names or any(test(name) for test in tests)
