"""Bringing images into memory: place, map, number their TLS blocks, bind, copy."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import chain

from bfdpy.errors import InvalidValueError
from bfdpy.load.binding import Binder
from bfdpy.load.graph import Dependency, breadth_first
from bfdpy.load.module import Module, page_runs
from bfdpy.load.placement import place
from bfdpy.load.resolution import Definition, Resolution, State, definition_of
from bfdpy.load.supply import Supply
from bfdpy.load.systems.base import LATER, Found, System, Use
from bfdpy.load.tls import TlsBlock, static_offsets
from bfdpy.model.loading import Key, Lookup, NeedKind, Reference

_TLS_INDEX_SIZE = 4


class DynamicLinker:
    def __init__(self, system: System, supply: Supply, lazy: bool) -> None:
        self.system, self.supply, self.lazy = system, supply, lazy and system.binds_lazily
        self.modules: dict[Dependency, Module] = {}
        self.initialization_order: list[Module] = []
        self.shared: dict[Dependency, None] = {}
        """The global scope."""
        self.reserved: list[range] = []
        """Addresses that stand for something, although nothing is mapped there."""
        self._binders: dict[Module, Binder] = {}
        self._groups: dict[Module, list[Dependency]] = {}

    @property
    def occupied(self) -> list[range]:
        return [span for each in self.modules.values() for span in each.spans] + self.reserved

    def group_of(self, start: Dependency) -> list[Dependency]:
        """The image, and all that comes into memory with it."""
        return [each for each in breadth_first(start, LATER if self.lazy else ()) if each.binary]

    def admit(self, start: Dependency, bases: Mapping[Dependency, int], is_shared: bool) -> None:
        """After an error, the modules are those that there were."""
        group = self.group_of(start)
        wanted = set(group) - self.modules.keys()
        new = [image for image in self.system.load_order() if image in wanted]
        before = dict(self.modules), dict(self.shared)
        try:
            self._map(new, bases)
            if is_shared:
                is_first = start is self.system.main
                self.shared |= dict.fromkeys(new if is_first else group)
            order = [
                self.modules[i] for i in self.system.initialization_order(start) if i in wanted
            ]
            self._bind(order, group)
        except BaseException:
            self.modules, self.shared = before
            raise
        self.initialization_order += order

    def _map(self, images: Sequence[Dependency], given: Mapping[Dependency, int]) -> None:
        every, main = (*self.modules, *images), self.system.main
        total = sum(run.stop - run.start for image in every for run in page_runs(image))
        others = sum(each.image.source.size for each in every if each is not main)
        main.image.source.check_limit("memory_bytes", total, 0, "size in memory", others)
        bases = place(images, given, self.occupied)
        self.modules |= {image: Module(image, bases[image]) for image in images}

    def _bind(self, modules: Sequence[Module], group: list[Dependency]) -> None:
        binders = {module: Binder(module) for module in modules}
        self._number_tls_blocks()
        self._groups |= dict.fromkeys(modules, group)
        resolve = partial(self._resolve, list(self.shared | dict.fromkeys(group)))
        for binder in binders.values():
            binder.bind(resolve, self.lazy)
        for module, binder in binders.items():
            binder.copy_data()
            if module.tls and (template := module.dependency.loading.tls) and template.index_slot:
                index = module.tls.id.to_bytes(_TLS_INDEX_SIZE, module.binary.arch.byteorder)
                module.write(template.index_slot + module.slide, index, "AddressOfIndex")
        self._binders |= binders

    def _number_tls_blocks(self) -> None:
        """Later modules never move the blocks of earlier ones."""
        system, found = self.system, ((m, image.loading.tls) for image, m in self.modules.items())
        templates = {module: template for module, template in found if template}
        offsets = static_offsets(system.main.image.arch, templates.values(), system.fills_tls_gaps)
        for id, (module, template) in enumerate(templates.items(), system.first_tls_id):
            offset = next(offsets) if system.has_static_tls else None
            address, data_size, size, alignment, _ = template
            module.tls = TlsBlock(id, offset, size, alignment, address + module.slide, data_size)

    def _resolve(self, scope: Sequence[Dependency], binding: Resolution, use: Use) -> None:
        reference, user = binding.reference, binding.module.dependency
        address = None
        if self.supply.given and reference.is_import:
            prefix = binding.module.binary.native.symbol_table.name_prefix
            address = self.supply.chosen(binding.name, prefix)
        found = None if address is not None else self.system.lookup(reference, use, user, scope)
        if found and found.library in self.modules:
            binding.definition = definition = self.definition(found)
            binding.state, binding.address = State.BOUND, definition.address
            return
        if address is None and not (found or reference.weak or use is Use.COPY):
            address = self.supply.last_resort(binding.name)
        if address is not None and address >> binding.module.binary.arch.bits:
            raise InvalidValueError(
                f"{address:#x}, given for {binding.name!r}, does not fit a pointer"
            )
        binding.address = address or 0
        binding.state = State.SUPPLIED if address is not None else _lack(binding)

    def definition(self, found: Found) -> Definition:
        return definition_of(self.modules[found.library], found.offer)

    def bind_now(self, bindings: Iterable[Resolution]) -> None:
        by_module: dict[Module, list[Resolution]] = {}
        for binding in bindings:
            if binding.is_lazy:
                by_module.setdefault(binding.module, []).append(binding)
                if binding.library and binding.library.binary and binding.state == State.DEFERRED:
                    self._bring_in(binding.library, binding.reference.key)
        for module, chosen in by_module.items():
            scope = list(self.shared | dict.fromkeys(self._groups[module]))
            self._binders[module].bind_now(chosen, partial(self._resolve, scope))

    def _bring_in(self, library: Dependency, key: Key) -> None:
        """The library, and any that its export forwards to."""
        for each in chain([library], self.system.reach(library, key)):
            if each.binary and each not in self.modules:
                self.system.walk(each)
                self.admit(each, {}, is_shared=False)

    def find(self, key: Key, version: str | None, scope: Sequence[Dependency]) -> Definition | None:
        """As dlsym and GetProcAddress."""
        for library in scope:
            if key in library.loading.offered:
                self._bring_in(library, key)
        reference = Reference(key, Lookup.SCOPE, version=version)
        found = self.system.lookup(reference, Use.BY_NAME, scope[0], scope)
        return found and self.definition(found)


def _lack(binding: Resolution) -> State:
    edge = binding.module.dependency.edges.get(binding.reference.library or "")
    if binding.reference.weak or (edge and edge.kind == NeedKind.WEAK and not edge.library.binary):
        return State.ABSENT
    return State.DEFERRED if edge and edge.kind in LATER else State.UNRESOLVED
