"""Loading objects: the linker makes one image of them, for the address that is asked for."""

from collections.abc import Sequence
from typing import Any

from bfdpy import api
from bfdpy.arch.linking import linking_for
from bfdpy.codec.arrays import align_up
from bfdpy.errors import InvalidValueError, LinkError
from bfdpy.link import link
from bfdpy.link.options import Input
from bfdpy.load import systems
from bfdpy.load.dynamic_linker import DynamicLinker
from bfdpy.load.options import Options
from bfdpy.load.placement import USUAL_BASE
from bfdpy.load.resolution import Resolution, State
from bfdpy.load.space import AddressSpace
from bfdpy.load.supply import Supply
from bfdpy.model.binary import Binary
from bfdpy.model.document import Document
from bfdpy.model.kinds import Binding, FileKind
from bfdpy.model.loading import PAGE, Key, Lookup, Reference

_SPARE = 0x10_0000  # Between the image and its placeholders, for stubs that a trial link lacks.
_PLACEHOLDER_SIZE = 16
_NEAR = (1 << 31) - (1 << 28)  # What a 32-bit displacement reaches from anywhere in an image.


class ObjectSpace(AddressSpace):
    """Its one module is an ELF image, but it answers to the objects' own names."""

    def spellings(self, name: Key) -> Sequence[Key]:
        return (name.removeprefix(self.name_prefix), name) if isinstance(name, str) else ()


def load_objects(
    inputs: list[Any], options: Options, base: int | None, supply: Supply
) -> AddressSpace:
    base = USUAL_BASE if base is None else base
    if base % PAGE:
        raise InvalidValueError(f"the base {base:#x} is not a multiple of the page size, {PAGE:#x}")
    inputs = [each if isinstance(each, Document | Input) else api.open(each) for each in inputs]
    objects = [each for each in inputs if isinstance(each, Binary) and each.kind == FileKind.OBJECT]
    if not objects:
        raise InvalidValueError("the list has no object; give a program or library by itself")
    job = _Job(inputs, objects, options, base, supply)
    main = systems.first_image(job.link(), options)
    main.name = objects[0].name
    linker = DynamicLinker(systems.start_with(main, options), Supply({}), lazy=False)
    linker.admit(main, {}, is_shared=True)
    linker.supply, linker.reserved = supply, job.reserved
    space = ObjectSpace(linker)
    space.name_prefix, space.system = job.prefix, objects[0].native.loading.system or space.system
    for states, state in ((job.supplied, State.SUPPLIED), (job.placeholders, State.UNRESOLVED)):
        for name, address in states.items():
            reference = Reference(job.prefix + name, Lookup.SCOPE)
            space.main.bindings.append(Resolution(space.main, reference, state, None, address))
    return space


class _Job:
    """Its names are the image's, without any prefix."""

    def __init__(
        self, inputs: list[Any], objects: list[Binary], options: Options, base: int, supply: Supply
    ) -> None:
        self.inputs, self.objects, self.base, self.supply = inputs, objects, base, supply
        self.library_paths = options.library_paths
        self.arch, self.prefix = objects[0].arch, objects[0].native.symbol_table.name_prefix
        self.supplied = {name.removeprefix(self.prefix): at for name, at in supply.given.items()}
        self.placeholders: dict[str, int] = {}
        self.reserved: list[range] = []

    def link(self) -> Binary:
        try:
            return self._link_in_place()
        except LinkError:
            self._serve_undefined()
        return self._link_in_place()

    def _link(
        self, more: list[Binary], base: int, symbols: dict[str, int], **options: Any
    ) -> Binary:
        options |= {"address": base, "page_size": PAGE, "library_paths": self.library_paths}
        return link([*self.inputs, *more], format="elf", entry=0, symbols=symbols, **options)

    def _link_in_place(self) -> Binary:
        far = self._far_calls()
        stubs = [self._stubs(far)] if far else []
        return self._link(stubs, self.base, self.supplied | self.placeholders)

    def _serve_undefined(self) -> None:
        """A trial tells what is lacking. Each such name gets an address where nothing is mapped."""
        nearby = dict.fromkeys(self.supplied, USUAL_BASE)
        trial = self._link([], USUAL_BASE, nearby, allow_undefined=True)
        size = max(segment.address + segment.size for segment in trial.segments) - USUAL_BASE
        start = address = align_up(self.base + size + _SPARE, PAGE)
        for symbol in trial.symbols:
            if symbol.is_defined or symbol.binding != Binding.GLOBAL:
                continue
            if (given := self.supply.last_resort(self.prefix + symbol.name)) is not None:
                self.supplied[symbol.name] = given
            else:
                self.placeholders[symbol.name], address = address, address + _PLACEHOLDER_SIZE
        self.reserved = [range(start, align_up(address, PAGE))] if self.placeholders else []

    def _far_calls(self) -> list[str]:
        """What is out of the code's reach, but is only ever called, and so can have a stub."""
        far = {name for name, at in self.supplied.items() if abs(at - self.base) > _NEAR}
        if self.arch.bits == 32 or not far:
            return []
        calls = {"call", *linking_for(self.arch).branches}
        called, others = set[str](), set[str]()
        for each in self.objects:
            others |= {s.name for s in each.symbols if s.is_defined and s.binding != Binding.LOCAL}
            for relocation in each.relocations:
                if symbol := relocation.symbol:
                    (called if relocation.kind in calls else others).add(symbol.name)
        called -= others
        return sorted(name for name in far if self.prefix + name in called)

    def _stubs(self, names: list[str]) -> Binary:
        stub, size = linking_for(self.arch).jump_through_slot, self.arch.bits // 8
        made = api.new("elf", self.arch)
        pointers = b"".join(
            self.supplied[name].to_bytes(size, self.arch.byteorder) for name in names
        )
        slots = made.sections.add(".rodata", pointers, kind="rodata", alignment=size)
        code = made.sections.add(
            ".text", stub.code * len(names), kind="code", alignment=stub.alignment
        )
        first = made.symbols.add("slots", section=slots, binding="local")
        for number, name in enumerate(names):
            start = number * len(stub.code)
            made.symbols.add(name, section=code, offset=start, kind="function")
            for offset, kind, addend in stub.relocations:
                code.relocations.add(start + offset, first, kind, addend=addend + number * size)
        return made
