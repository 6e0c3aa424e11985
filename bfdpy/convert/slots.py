"""Pointers that only one of the two linkers would make: GOT entries and import slots."""

import numpy as np

from bfdpy.codec.arrays import Array
from bfdpy.convert.draft import Draft
from bfdpy.convert.relocations import is_supported, store_constants
from bfdpy.model.kinds import UNDEFINED, Binding, SymbolKind

_PAGE, _SMALL_GOT = 1 << 12, 1 << 15
_TO_OWN_SLOT = {
    "got_pcrel32": "pcrel32",
    "got_pcrel32_relax": "pcrel32",
    "got_pcrel32_relax_rex": "pcrel32",
    "got_abs64": "abs64",
    "got_page21": "page21",
    "got_lo12": "lo12_ldst64",
    "got_literal19": "literal19",
    "got32": "gotoff32",
    "got32_relax": "gotoff32",
}
"""For a kind that asks for a slot, the one that refers to a slot of the object's own."""


def _slots_for(draft: Draft, targets: Array) -> tuple[int, Array]:
    """A new section with a pointer to each symbol, and where each is."""
    word = draft.arch.bits // 8
    section = draft.add_section(*draft.target.pointer_section, bytes(word * len(targets)), word)
    draft.sections[section].is_named = True
    offsets = word * np.arange(len(targets))
    draft.add_relocations(section, offsets, f"abs{draft.arch.bits}", targets, 0)
    return section, offsets


def define_import_slots(draft: Draft) -> None:
    symbols, prefix = draft.symbols, draft.origin.import_prefix
    if not prefix or prefix == draft.target.import_prefix:
        return
    undefined = np.flatnonzero(symbols.section == UNDEFINED).tolist()
    slots = np.array([id for id in undefined if symbols.name[id].startswith(prefix)], np.int64)
    if not len(slots):
        return
    names = [name.removeprefix(prefix) for name in symbols.name[slots]]
    visible = np.flatnonzero(symbols.is_kept & (symbols.binding != Binding.LOCAL))
    known = dict(zip(symbols.name[visible], visible.tolist(), strict=True))
    missing = [name for name in dict.fromkeys(names) if name not in known]
    added = draft.add_locals(missing, UNDEFINED, 0, SymbolKind.NONE)
    symbols.binding[added] = Binding.GLOBAL
    known |= zip(missing, added.tolist(), strict=True)
    section, offsets = _slots_for(draft, np.array([known[name] for name in names]))
    symbols.section[slots], symbols.offset[slots] = section, offsets
    symbols.binding[slots] = Binding.LOCAL


def define_small_got(draft: Draft) -> None:
    """For code that finds the GOT's page once, and then each slot by a short offset."""
    symbols, rows = draft.symbols, draft.rows_of("got_lo15")
    if not len(rows) or is_supported(draft, "got_lo15"):
        return
    targets, index = np.unique(draft.relocations.symbol[rows], return_inverse=True)
    section, offsets = _slots_for(draft, targets)
    draft.sections[section].alignment = _PAGE
    got = (symbols.name == draft.origin.got_symbol) & (symbols.section == UNDEFINED)
    symbols.section[got], symbols.binding[got] = section, Binding.LOCAL
    is_plain = (draft.relocations.addend[rows] == 0) & (offsets[index] < _SMALL_GOT)
    store_constants(draft, rows[is_plain], offsets[index][is_plain])


def define_got_slots(draft: Draft) -> None:
    if is_supported(draft, "got_pcrel32"):
        draft.set_kind(draft.rows_of(*_unsupported(draft, "got_pcrel32_")), "got_pcrel32")
    kinds = _unsupported(draft, "got")
    rows = draft.rows_of(*kinds)
    if len(rows):
        targets, index = np.unique(draft.relocations.symbol[rows], return_inverse=True)
        section, offsets = _slots_for(draft, targets)
        draft.relocations.symbol[rows] = draft.sections[section].symbol
        draft.relocations.addend[rows] += offsets[index]
        for kind in kinds:
            _refer_to_slots(draft, kind)
    _count_from_image_base(draft)


def _unsupported(draft: Draft, prefix: str) -> list[str]:
    known = (kind for kind in _TO_OWN_SLOT if kind in draft.arch.howto_index)
    return [kind for kind in known if kind.startswith(prefix) and not is_supported(draft, kind)]


def _refer_to_slots(draft: Draft, kind: str) -> None:
    rows, expression = draft.rows_of(kind), draft.arch.howto(kind).expression
    if not len(rows):
        return
    draft.set_kind(rows, _TO_OWN_SLOT[kind])
    if expression and "PREVIOUS" in expression.terms:
        # Whether the GOT's address is taken away depends on the instruction.
        before = np.frombuffer(draft.data, np.uint8)[draft.positions(rows) - 1].astype(np.uint64)
        terms = dict.fromkeys(expression.terms, np.zeros_like(before))
        values = expression.evaluate(terms | {"GOT": np.ones_like(before), "PREVIOUS": before})
        draft.set_kind(rows[values == 0], f"abs{draft.arch.bits}")


def _count_from_image_base(draft: Draft) -> None:
    """Code that counts from the GOT works with any fixed place, so the image's base will do."""
    distances, bases = draft.rows_of("gotoff32"), draft.rows_of("gotpc32")
    if draft.target.image_base and len(distances) + len(bases):
        (base,) = draft.add_locals([draft.target.image_base], UNDEFINED, 0, SymbolKind.NONE)
        draft.symbols.binding[base], draft.relocations.symbol[bases] = Binding.GLOBAL, base
        draft.set_kind(bases, "pcrel32")
        draft.set_kind(distances, "image_relative32")


def count_from_got(draft: Draft) -> None:
    """The way back, for code that finds the image's base only to count from it."""
    symbols, relocations, got = draft.symbols, draft.relocations, draft.target.got_symbol
    if not (got and draft.origin.image_base and is_supported(draft, "gotoff32")):
        return
    is_base = (symbols.name == draft.origin.image_base) & (symbols.section == UNDEFINED)
    rows = np.flatnonzero(is_base[relocations.symbol])
    if len(rows) and (relocations.howto[rows] == draft.arch.howto_index["pcrel32"]).all():
        symbols.name[is_base] = draft.source.native.symbol_table.name_prefix + got
        draft.set_kind(rows, "gotpc32")
        draft.set_kind(draft.rows_of("image_relative32"), "gotoff32")
