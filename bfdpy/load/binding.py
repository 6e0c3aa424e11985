"""Binding one module's symbols, and applying its fixups."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.errors import UnsupportedError
from bfdpy.load.module import IfuncSlot, Module
from bfdpy.load.resolution import Resolution, Slot, State
from bfdpy.load.systems.base import Use
from bfdpy.load.tls import TlsDescriptor
from bfdpy.model.kinds import NO_ID
from bfdpy.model.loading import OfferKind
from bfdpy.reloc.faults import Site
from bfdpy.reloc.howto import UNKNOWN, Howto

Resolver = Callable[[Resolution, Use], None]
"""Fills in the state, the definition and the address."""

_TLS_TERMS = frozenset({"MODULE", "TP", "DTP"})
_HANDLED = ("none", "copy", "tls_descriptor")
_USES = (Use.ADDRESS, Use.CALL, Use.COPY)
_WITHOUT_RELA = ("arm", "i386")


def _is_tls(howto: Howto) -> bool:
    terms = howto.expression.terms if howto.expression else frozenset()
    return howto.kind == "tls_descriptor" or not terms.isdisjoint(_TLS_TERMS)


def _use_of(howto: Howto) -> int:
    if howto.kind == "copy":
        return _USES.index(Use.COPY)
    return _USES.index(Use.CALL if howto.kind == "jump_slot" or _is_tls(howto) else Use.ADDRESS)


class Binder:
    """In its fixups, a symbol is an index into the module's `bindings`."""

    def __init__(self, module: Module) -> None:
        self.module, self.arch, self.loading = module, module.binary.arch, module.dependency.loading
        fixups = self.loading.fixups
        self._present = {
            int(index): self.arch.howtos[index] for index in np.bincount(fixups.howto).nonzero()[0]
        }
        self._check_kinds()
        named = ((fixups.symbol != NO_ID) & (fixups.howto != self._index("none"))).nonzero()[0]
        uses = self._by_howto(_use_of, fixups.howto[named])
        keys, owners = np.unique(fixups.symbol[named] * len(_USES) + uses, return_inverse=True)
        symbol = np.full(len(fixups.symbol), NO_ID)
        symbol[named] = owners
        self.fixups = fixups._replace(symbol=symbol)
        ids, uses = np.divmod(keys, len(_USES))
        self.uses = [_USES[use] for use in uses.tolist()]
        module.bindings = [Resolution(module, self.loading.reference(id)) for id in ids.tolist()]
        for owner, slot in zip(owners.tolist(), self._slots(named), strict=True):
            module.bindings[owner].slots.append(slot)

    def _check_kinds(self) -> None:
        for howto in self._present.values():
            if howto.expression is None and howto is not UNKNOWN and howto.kind not in _HANDLED:
                name = self.module.binary.name
                raise UnsupportedError(f"{name}: cannot apply {howto.kind} fixups for {self.arch}")

    def _index(self, kind: str) -> int:
        return self.arch.howto_index[kind]

    def _by_howto(self, question: Callable[[Howto], int], howtos: Array) -> Array:
        answers = np.zeros(len(self.arch.howtos), np.int8)
        answers[list(self._present)] = list(map(question, self._present.values()))
        found: Array = answers[howtos]
        return found

    def _slots(self, rows: Array) -> Iterator[Slot]:
        address, howto, _, addend = (column.tolist() for column in self.fixups.take(rows))
        slide, kinds = self.module.slide, {i: each.kind for i, each in self._present.items()}
        return map(Slot, [at + slide for at in address], map(kinds.__getitem__, howto), addend)

    def bind(self, resolve: Resolver, lazy: bool) -> None:
        for binding, use in zip(self.module.bindings, self.uses, strict=True):
            resolve(binding, use)
            waits = lazy and not self.loading.binds_now and binding.state != State.SUPPLIED
            if waits or binding.state == State.DEFERRED:
                binding.is_lazy = all(slot.kind == "jump_slot" for slot in binding.slots)
        is_lazy = self._flags(binding.is_lazy for binding in self.module.bindings)
        if self.loading.rebases_lazy_slots:
            self._rebase_lazy_slots(is_lazy.nonzero()[0])
        self.apply((~is_lazy).nonzero()[0])

    def bind_now(self, bindings: Iterable[Resolution], resolve: Resolver) -> None:
        """As the loader does on the first call through a lazy slot."""
        wanted = set(bindings)
        for binding, use in zip(self.module.bindings, self.uses, strict=True):
            if binding in wanted:
                resolve(binding, use)
                binding.is_lazy = binding.state == State.DEFERRED
        chosen = (each in wanted and not each.is_lazy for each in self.module.bindings)
        self.apply(self._flags(chosen).nonzero()[0])

    def _flags(self, by_binding: Iterable[bool]) -> Array:
        """By fixup. False for those without a symbol."""
        flags: Array = np.array([*by_binding, False])[self.fixups.symbol]
        return flags

    def _rebase_lazy_slots(self, rows: Array) -> None:
        module, fixups = self.module, self.fixups.take(rows)
        stored = [module.pointer_at(slot.address, "lazy slot") for slot in self._slots(rows)]
        howtos, symbols = np.full(len(rows), self._index("relative")), np.full(len(rows), NO_ID)
        fixups = fixups._replace(howto=howtos, symbol=symbols, addend=np.array(stored, np.uint64))
        module.memory.apply(fixups, {}, lambda row: self._site(rows[row]))

    def apply(self, rows: Array) -> None:
        """A pointer to what is lacking becomes null, unless another fixup gives it a value."""
        bindings = self.module.bindings
        lacks = self._flags(b.state in (State.UNRESOLVED, State.ABSENT) for b in bindings)[rows]
        if lacks.any():
            cannot_be_null = self._by_howto(
                lambda howto: howto.range is not None or _is_tls(howto), self.fixups.howto[rows]
            )
            rows = np.concatenate([rows[lacks & (cannot_be_null == 0)], rows[~lacks]])
        fixups = (
            self.fixups
            if len(rows) == len(self.fixups.howto) and not lacks.any()
            else self.fixups.take(rows)
        )
        terms = self._terms()
        self.module.memory.apply(fixups, terms, lambda row: self._site(rows[row]))
        self._note_ifuncs(rows)
        self._fill_descriptors(rows[fixups.howto == self._index("tls_descriptor")], terms)
        self.module.changed()

    def _terms(self) -> dict[str, Array]:
        bindings, module = self.module.bindings, self.module
        definitions = [binding.definition for binding in bindings]
        terms = {
            "S": np.array([*(binding.address for binding in bindings), 0], np.uint64),
            "Z": np.array([*(each.size if each else 0 for each in definitions), 0], np.uint64),
        }
        if any(map(_is_tls, self._present.values())):
            # S is an offset in the block, so the thread pointer is at minus the block's offset.
            blocks = [*(each and each.module.tls for each in definitions), module.tls]
            terms["MODULE"] = np.array([block.id if block else 0 for block in blocks], np.int64)
            offsets = [-((block and block.offset) or 0) % (1 << 64) for block in blocks]
            terms["TP"] = np.array(offsets, np.uint64)
            terms["DTP"] = np.full(len(blocks), self.arch.dtp_bias)
        return terms

    def _note_ifuncs(self, rows: Array) -> None:
        module, wrap = self.module, 1 << self.arch.bits
        for address, _, addend in self._slots(
            rows[self.fixups.howto[rows] == self._index("ifunc")]
        ):
            module.ifuncs.append(IfuncSlot(address, (addend + module.slide) % wrap, 0))
        definitions = (binding.definition for binding in module.bindings)
        is_indirect = self._flags(
            bool(each and each.kind == OfferKind.IFUNC) for each in definitions
        )
        rows = rows[is_indirect[rows]]
        for owner, slot in zip(self.fixups.symbol[rows].tolist(), self._slots(rows), strict=True):
            module.ifuncs.append(
                IfuncSlot(slot.address, module.bindings[owner].address, slot.addend)
            )

    def _fill_descriptors(self, rows: Array, terms: dict[str, Array]) -> None:
        size = self.arch.bits // 8
        function_at, argument_at = (size, 0) if self.arch.name == "arm" else (0, size)
        for owner, slot in zip(self.fixups.symbol[rows].tolist(), self._slots(rows), strict=True):
            addend = slot.addend
            if self.arch.name in _WITHOUT_RELA:  # It is where the argument goes.
                is_index = self.arch.name == "arm" and owner != NO_ID
                addend = (
                    0 if is_index else self.module.pointer_at(slot.address + argument_at, slot.kind)
                )
            offset = (int(terms["S"][owner]) + addend - int(terms["TP"][owner])) % (
                1 << self.arch.bits
            )
            data = offset.to_bytes(size, self.arch.byteorder)
            self.module.write(slot.address + argument_at, data, slot.kind)
            signed = int.from_bytes(data, self.arch.byteorder, signed=True)
            self.module.tls_descriptors.append(TlsDescriptor(slot.address + function_at, signed))

    def copy_data(self) -> None:
        """Give a program its copies of libraries' variables, once those are relocated."""
        for binding, use in zip(self.module.bindings, self.uses, strict=True):
            if use is Use.COPY and (source := binding.definition):
                size = min(source.size, binding.reference.size)
                data = bytes(source.module.view(source.address, size, "copied symbol"))
                for slot in binding.slots:
                    self.module.write(slot.address, data, "copy")

    def _site(self, row: int) -> Site:
        owner = self.fixups.symbol[row]
        name = None if owner == NO_ID else self.module.bindings[owner].name
        place = f"{self.module.binary.name}:{self.fixups.address[row]:#x}"
        return Site(self.loading.type_of(row), place, name)
