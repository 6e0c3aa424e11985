"""Which symbols an image imports and exports, and from which libraries."""

from collections.abc import Callable, Sequence

import numpy as np

from bfdpy.backends.macho import constants as c
from bfdpy.codec.arrays import Array, ascending
from bfdpy.codec.lazy import lazy
from bfdpy.link import diagnostics
from bfdpy.link.job import Job
from bfdpy.link.outputs.macho.dylib import THREAD_LOCAL, WEAK, moved_symbols
from bfdpy.link.outputs.macho.libraries import Dependency, Libraries
from bfdpy.link.outputs.macho.objects import Objects, grown
from bfdpy.link.script.globs import is_wildcard, matcher
from bfdpy.link.tables import IMPORTED
from bfdpy.model.kinds import UNDEFINED, Binding, Visibility

MAY_BE_HIDDEN = c.N_WEAK_DEF | c.N_WEAK_REF


def _any_of(globs: Sequence[str]) -> Callable[[str], bool]:
    names, patterns = set(globs), [matcher(glob) for glob in globs if is_wildcard(glob)]
    return lambda name: name in names or any(matches(name) for matches in patterns)


class Linkage:
    def __init__(self, job: Job, objects: Objects, libraries: Libraries) -> None:
        self.job, self.objects, self.libraries = job, objects, libraries
        self.forwards = {name: name for name in job.options.reexported_symbols}
        """What is exported for a library: by name, what that library calls it."""
        for alias, name in (objects.aliases | dict(job.options.aliases)).items():
            self._add_alias(alias, name)
        self._settle_undefined()
        self.exports = self._choose_exports()
        self._weak_exports = self.exports[job.symbols.binding[self.exports] == Binding.WEAK]
        self.ordinals: dict[Dependency, int] = {}
        """Of the libraries that get a load command."""
        self.imports = np.zeros(0, np.int64)

    def _add_alias(self, alias: str, name: str) -> None:
        job, symbols = self.job, self.job.symbols
        if not job.is_defined(name):
            job.errors.append(f"undefined symbol: {name}, for its alias {alias}")
        elif job.is_defined(alias) and symbols.section[job.globals[alias]] != IMPORTED:
            job.errors.append(f"duplicate symbol: {alias}, which is to be an alias of {name}")
        else:
            id, real = job.define(alias), job.globals[name]
            for column in (symbols.section, symbols.offset, symbols.kind):
                column[id] = column[real]
            if symbols.section[real] == IMPORTED:
                job.relocations.symbol[job.relocations.symbol == id] = real
                self.forwards[alias] = name
                del job.globals[alias]

    def _settle_undefined(self) -> None:
        """Even a weak reference needs a library, unless dyld is to look everywhere for it."""
        job, symbols = self.job, self.job.symbols
        looked_up = set(job.options.dynamic_lookups)
        for name in job.undefined_names():
            if job.options.allow_undefined or name in looked_up:
                symbols.section[job.globals[name]] = IMPORTED
            else:
                symbols.binding[job.globals[name]] = Binding.GLOBAL
        for name in self.forwards.values():
            if symbols.section[job.globals[name]] != IMPORTED or not self.libraries.offer(name):
                job.errors.append(f"cannot re-export {name}: it does not come from a library")

    def _choose_exports(self) -> Array:
        job, symbols, options = self.job, self.job.symbols, self.job.options
        for name in options.exports or ():
            if not is_wildcard(name) and not job.is_defined(name):
                job.errors.append(
                    f"exported symbol is undefined: {name}{diagnostics.hint(job, name)}"
                )
        ids = job.global_ids()
        ids = ids[(symbols.section[ids] != UNDEFINED) & (symbols.section[ids] != IMPORTED)]
        ids = ids[~self._are_hidden(ids)]
        if options.exports is not None or options.unexported:
            is_listed, is_barred = _any_of(options.exports or ()), _any_of(options.unexported)
            is_kept = [
                (options.exports is None or is_listed(name)) and not is_barred(name)
                for name in symbols.name[ids].tolist()
            ]
            ids = ids[np.array(is_kept, np.bool_)]
        return ids  # type: ignore[no-any-return]

    def _are_hidden(self, ids: Array) -> Array:
        """A weak definition is hidden only if each copy is, or says that it may be."""
        symbols, objects = self.job.symbols, self.objects
        is_shy = objects.is_hidden.copy()
        if self.job.options.exports is None:
            is_shy |= objects.n_desc & MAY_BE_HIDDEN == MAY_BE_HIDDEN
        is_copy = (objects.binding == Binding.WEAK) & (objects.section != UNDEFINED)
        shown = set(symbols.name[(is_copy & ~is_shy).nonzero()[0]].tolist())
        is_hidden: Array = grown(objects.is_hidden, symbols.count)[ids]
        is_own = symbols.file[ids] < 0
        is_hidden[is_own] = symbols.visibility[ids[is_own]] == Visibility.HIDDEN
        is_weak = symbols.binding[ids] == Binding.WEAK
        is_hidden[is_weak] = [name not in shown for name in symbols.name[ids[is_weak]].tolist()]
        return is_hidden

    def _imports_with(self, mask: int, flags: int) -> list[int]:
        symbols = self.job.symbols
        ids = (symbols.section == IMPORTED).nonzero()[0].tolist()
        offers = map(self.libraries.offer, symbols.name[ids].tolist())
        return [id for id, one in zip(ids, offers, strict=True) if one and one[1] & mask == flags]

    def are_coalesced(self) -> Array:
        """For each symbol, whether dyld chooses among several images' weak definitions."""
        found = self.job.symbols.mask(self._weak_exports)
        found[self._imports_with(WEAK, WEAK)] = True
        return found

    @lazy
    def overriding(self) -> list[str]:
        """The strong exports that take the place of a library's weak definition."""
        # ld64 asks only the libraries that have weak definitions of their own.
        if not (asked := {each for each in self.libraries.in_order() if each.has_weak_definitions}):
            return []
        symbols, offers = self.job.symbols, self.libraries.indirect_offers | self.libraries.offers
        weak = {name for name, (each, flags) in offers.items() if flags & WEAK and each in asked}
        ids = self.live_exports()
        return sorted(weak.intersection(symbols.name[ids[symbols.binding[ids] != Binding.WEAK]]))

    def live_exports(self) -> Array:
        job = self.job
        is_live = job.by_symbol(job.sections.live, True)
        return self.exports[is_live[self.exports]]

    def check_thread_locals(self, is_descriptor: Array) -> None:
        """`is_descriptor` says which of the image's own symbols are thread-local variables."""
        job, table = self.job, self.job.relocations
        is_tls, is_known = is_descriptor.copy(), job.symbols.section >= 0
        is_tls[self._imports_with(c.EXPORT_SYMBOL_FLAGS_KIND_MASK, THREAD_LOCAL)] = True
        is_known[self._imports_with(0, 0)] = True
        wants_tls = job.is_kind(job.kinds_using("G_TLV"))
        is_wrong = (wants_tls != is_tls[table.symbol]) & is_known[table.symbol]
        for is_wanted, problem in (
            (True, "{} is wrongly used as a thread-local variable"),
            (False, "{} is thread-local, but is not used as a thread-local variable"),
        ):
            rows = (is_wrong & (wants_tls == is_wanted)).nonzero()[0]
            diagnostics.report_references(job, rows, problem)

    def number_libraries(self, used: Array, release: tuple[int, ...]) -> None:
        """A library from which only weak imports are taken may be missing too."""
        job, symbols = self.job, self.job.symbols
        forwarded = [job.globals[name] for name in self.forwards.values()]
        used = ascending(np.append(used, np.array(forwarded, np.int64)))
        self.imports = used[symbols.section[used] == IMPORTED]
        symbols.binding[forwarded] = Binding.GLOBAL
        is_required: dict[Dependency, bool] = {}
        for id in self.imports.tolist():
            if offer := self.libraries.offer(symbols.name[id]):
                if offer[0].linkage == "weak":
                    symbols.binding[id] = Binding.WEAK
                is_strong = symbols.binding[id] != Binding.WEAK
                is_required[offer[0]] = is_required.get(offer[0], False) or is_strong
        used_names = set(symbols.name[self.imports].tolist())
        for each in self.libraries.in_order():
            job.errors += moved_symbols(each.dylib, used_names, release)
            if each.dylib.name is not None and (each.is_needed or each in is_required):
                self.ordinals[each] = len(self.ordinals) + 1
                if each.linkage == "load" and not is_required.get(each, True):
                    each.linkage = "weak"
        if len(self.ordinals) > c.MAX_LIBRARY_ORDINAL:
            job.errors.append(f"an image can use at most {c.MAX_LIBRARY_ORDINAL} libraries")

    def ordinal_of(self, name: str) -> int:
        if offer := self.libraries.offer(name):
            return self.ordinals.get(offer[0], c.BIND_SPECIAL_DYLIB_MAIN_EXECUTABLE)
        return c.BIND_SPECIAL_DYLIB_FLAT_LOOKUP
