"""An address space: what `bfdpy.load` gives."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from bfdpy.codec.arrays import Buffer
from bfdpy.errors import InvalidValueError, LayoutError, NotFoundError
from bfdpy.load import systems
from bfdpy.load.dynamic_linker import DynamicLinker
from bfdpy.load.graph import Dependencies, Dependency
from bfdpy.load.module import IfuncSlot, Initializer, Module
from bfdpy.load.options import Options, checked_path
from bfdpy.load.resolution import Definition, Origin, Resolution, State, definition_of
from bfdpy.load.supply import Supply, Symbols
from bfdpy.model import checks
from bfdpy.model.kinds import ABSOLUTE, Binding, FileKind, SymbolKind
from bfdpy.model.loading import Key, Offer, OfferKind
from bfdpy.model.rebasing import Region

_OFFER_KINDS = {SymbolKind.TLS: OfferKind.TLS, SymbolKind.IFUNC: OfferKind.IFUNC}


class AddressSpace:
    def __init__(self, linker: DynamicLinker) -> None:
        self.linker = linker
        self.arch = self.main.binary.arch
        self.system = linker.system.name
        """Whose conventions its code follows: "glibc", "musl", "dyld" or "windows"."""
        self.name_prefix = self.main.binary.native.symbol_table.name_prefix

    @property
    def main(self) -> Module:
        return self.linker.modules[self.linker.system.main]

    @property
    def modules(self) -> list[Module]:
        """In load order, starting with `main`."""
        return list(self.linker.modules.values())

    @property
    def dependencies(self) -> Dependencies:
        return self.linker.system.dependencies()

    @property
    def missing(self) -> list[Dependency]:
        return self.dependencies.missing

    def module(self, name: str) -> Module:
        library = self.linker.system.main if name == self.main.name else self.dependencies[name]
        if library not in self.linker.modules:
            raise NotFoundError(f"not in memory: {library.explanation}")
        return self.linker.modules[library]

    def open(
        self, name: str | os.PathLike[str], base: int | None = None, *, shared: bool = False
    ) -> Module:
        """Load one more library, as dlopen and LoadLibrary do. `shared` is RTLD_GLOBAL."""
        library = self.linker.system.open(checked_path(name))
        bases = {} if base is None else {library: checks.unsigned(base)}
        if (loaded := self.linker.modules.get(library)) and base not in (None, loaded.base):
            raise LayoutError(f"{library.name} is at {loaded.base:#x} already")
        self.linker.admit(library, bases, shared)
        return self.linker.modules[library]

    # Memory

    @property
    def regions(self) -> list[Region]:
        """Whole pages, in rising order."""
        found = (region for module in self.modules for region in module.regions)
        return sorted(found, key=lambda region: region.address)

    def module_at(self, address: int) -> Module | None:
        return next((module for module, _, _ in self._holders(address)), None)

    def read(self, address: int, size: int) -> bytes:
        pieces = self._pieces(address, checks.unsigned(size))
        return b"".join([module.view(at, length, "address") for module, at, length in pieces])

    def write(self, address: int, data: bytes) -> None:
        """Permissions do not stop it."""
        data = checks.data(data)
        for module, at, length in list(self._pieces(address, len(data))):
            module.write(at, data[at - address :][:length], "address")

    def _holders(self, address: int) -> Iterator[tuple[Module, int, int]]:
        for module in self.linker.modules.values():
            for span in module.spans:
                if span.start <= address < span.stop:
                    yield module, span.start, span.stop

    def _pieces(self, address: int, size: int) -> Iterator[tuple[Module, int, int]]:
        address = checks.unsigned(address)
        end = address + size
        while address < end:
            if (holder := next(self._holders(address), None)) is None:
                raise InvalidValueError(f"nothing is mapped at {address:#x}")
            module, _, stop = holder
            yield module, address, min(end, stop) - address
            address = stop

    # What is left to run

    @property
    def entry(self) -> int | None:
        return self.main.entry

    @property
    def initializers(self) -> list[Initializer]:
        """In the order that they run."""
        found = (
            each for module in self.linker.initialization_order for each in module.initializers
        )
        return sorted(found, key=lambda each: each.kind != "preinit_array")

    @property
    def ifuncs(self) -> list[IfuncSlot]:
        """In the order that their resolvers run."""
        return [slot for module in self.linker.initialization_order for slot in module.ifuncs]

    # Symbols

    @property
    def bindings(self) -> list[Resolution]:
        return [binding for module in self.modules for binding in module.bindings]

    @property
    def unresolved(self) -> list[Resolution]:
        """Imports that are not weak, and that nothing defines."""
        return [binding for binding in self.bindings if binding.state == State.UNRESOLVED]

    def bind(self, bindings: Iterable[Resolution] | None = None) -> None:
        """Fill some lazy slots, or all of them, as the first call through each would."""
        if bindings is not None:
            self.linker.bind_now(bindings)
            return
        done = 0
        while done < len(self.modules):  # A delay-loaded library has lazy slots of its own.
            pending, done = self.modules[done:], len(self.modules)
            self.linker.bind_now(binding for module in pending for binding in module.bindings)

    def address_of(
        self, name: Key, module: Module | str | None = None, *, version: str | None = None
    ) -> int:
        """See `lookup`. An IFUNC's address is that of its resolver.

        With no `module`, an address that `symbols` gave comes first, as it does for imports.
        """
        if module is None and isinstance(name, str):
            address = self.linker.supply.known(name, self.name_prefix)
            if address is not None:
                return address
        found = self.lookup(name, module, version=version)
        if found.kind == OfferKind.TLS:
            raise InvalidValueError(
                f"{name!r} is thread-local; lookup() gives its block and offset"
            )
        return found.address

    def lookup(
        self, name: Key, module: Module | str | None = None, *, version: str | None = None
    ) -> Definition:
        """An export as dlsym finds it, or else an entry of a symbol table.

        The search covers every module, or one and its dependencies. Names may be as C spells them.
        """
        if module is None:
            scope = list(self.linker.shared | dict.fromkeys(self.linker.modules))
        else:
            start = self.module(module) if isinstance(module, str) else module
            scope = self.linker.group_of(start.dependency)
        for key in self.spellings(name):
            if found := self.linker.find(key, version, scope):
                return found
        for key in self.spellings(name) if version is None else ():
            for image in scope:
                if isinstance(key, str) and (found := _listed(self.linker.modules[image], key)):
                    return found
        wanted = f"{name!r}" + f" with version {version}" * bool(version)
        raise NotFoundError(f"no module defines {wanted}")

    def spellings(self, name: Key) -> Sequence[Key]:
        if isinstance(name, str) and self.name_prefix:
            return name, self.name_prefix + name
        return (name,)

    def origin(self, name: str, module: Module | str | None = None) -> Origin:
        """Where a symbol comes from, for every module that uses it or for one."""
        names = self.spellings(name)
        user = self.module(module) if isinstance(module, str) else module
        uses = [each for each in (user.bindings if user else self.bindings) if each.name in names]
        chosen = {binding.definition for binding in uses}
        definitions = (
            definition_of(each, offer)
            for image, each in self.linker.modules.items()
            for key in names
            for offer in image.loading.offers(key)
            if offer.forward is None
        )
        others = [definition for definition in definitions if definition not in chosen]
        if not (uses or others):
            raise NotFoundError(f"no module imports or exports {name!r}")
        return Origin(uses, others)

    def __repr__(self) -> str:
        counts = f"{len(self.missing)} missing, {len(self.unresolved)} unresolved"
        return f"<AddressSpace {self.modules}: {counts}>"


def _listed(module: Module, name: str) -> Definition | None:
    symbol = module.binary.symbols.get(name)
    if (
        symbol is None
        or not symbol.is_defined
        or symbol.kind in (SymbolKind.DEBUG, SymbolKind.FILE)
    ):
        return None
    table = module.binary.native.symbol_table
    is_absolute = table.section[module.binary.symbols.id_of(symbol)] == ABSOLUTE
    kind = OfferKind.ABSOLUTE if is_absolute else _OFFER_KINDS.get(symbol.kind, OfferKind.PLAIN)
    offer = Offer(name, symbol.address, kind, symbol.size, symbol.binding == Binding.WEAK)
    return definition_of(module, offer)


def new_space(
    source: Any,
    options: Options,
    base: int | None,
    symbols: Symbols,
    bases: Mapping[str, int],
    lazy: bool,
) -> AddressSpace:
    supply, base = Supply(symbols), None if base is None else checks.unsigned(base)
    is_list = isinstance(source, Iterable) and not isinstance(source, str | Buffer | io.IOBase)
    main = None if is_list else systems.first_image(source, options)
    if main is None or main.image.kind == FileKind.OBJECT:
        from bfdpy.load.objects import load_objects

        return load_objects([main.image] if main else list(source), options, base, supply)
    system = systems.start_with(main, options)
    libraries = system.dependencies()
    given = {libraries[name]: checks.unsigned(address) for name, address in bases.items()}
    linker = DynamicLinker(system, supply, lazy)
    linker.admit(main, given if base is None else {main: base} | given, is_shared=True)
    return AddressSpace(linker)
