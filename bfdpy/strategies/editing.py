"""Edits that can be tried on any binary. Each chooses its item by an index, which wraps round."""

from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any, NamedTuple, TypeVar

from hypothesis import strategies as st

from bfdpy.errors import InvalidValueError, NotFoundError
from bfdpy.model.binary import Binary
from bfdpy.model.sections import Section
from bfdpy.model.symbols import Symbol
from bfdpy.strategies.drawing import alignments, indices, plain_text
from bfdpy.strategies.plan import is_bookkeeping
from bfdpy.strategies.planner import PROGRAM, pick

Item = TypeVar("Item")


class Edit(NamedTuple):
    action: Callable[..., object]
    arguments: tuple[Any, ...]

    def apply(self, binary: Binary) -> None:
        """Raises a `bfdpy.Error` if the edit is refused, or there is nothing to make it to."""
        self.action(binary, *self.arguments)

    def __repr__(self) -> str:
        return f"{self.action.__name__}({', '.join(map(repr, self.arguments))})"


def _item(items: Sequence[Item], index: int) -> Item:
    if not items:
        raise NotFoundError("there is nothing to edit")
    return pick(items, index)


def _symbol(binary: Binary, index: int) -> Symbol:
    return _item([each for each in binary.symbols if not is_bookkeeping(each)], index)


def _section(binary: Binary, index: int) -> Section:
    return _item([each for each in binary.sections if each.kind in PROGRAM], index)


def _unused(name: str, taken: Sequence[str | None]) -> str:
    if name in taken:
        raise InvalidValueError(f"{name!r} is taken")
    return name


def add_symbol(binary: Binary, name: str, index: int, binding: str) -> None:
    name = _unused(name, binary.symbols.names())
    binary.symbols.add(name, _section(binary, index), binding=binding)


def rename_symbol(binary: Binary, index: int, name: str) -> None:
    _symbol(binary, index).name = _unused(name, binary.symbols.names())


def rebind_symbol(binary: Binary, index: int, binding: str) -> None:
    _symbol(binary, index).binding = binding


def remove_symbol(binary: Binary, index: int) -> None:
    binary.symbols.remove(_symbol(binary, index))


def reorder_symbols(binary: Binary, index: int) -> None:
    binary.symbols.reorder(_shuffled(binary.symbols, index))


def add_section(binary: Binary, name: str, kind: str, size: int, alignment: int) -> None:
    binary.sections.add(_unused(name, binary.sections.names()), b"", kind, alignment, size=size)


def rename_section(binary: Binary, index: int, name: str) -> None:
    _section(binary, index).name = _unused(name, binary.sections.names())


def resize_section(binary: Binary, index: int, size: int) -> None:
    _section(binary, index).size = size


def remove_section(binary: Binary, index: int) -> None:
    binary.sections.remove(_section(binary, index))


def reorder_sections(binary: Binary, index: int) -> None:
    binary.sections.reorder(_shuffled(binary.sections, index))


def _shuffled(items: Sequence[Item], index: int) -> list[Item]:
    listed, cut = list(items), index % (len(items) or 1)
    return [*reversed(listed[cut:]), *listed[:cut]]


def remove_relocation(binary: Binary, index: int) -> None:
    binary.relocations.remove(_item(binary.relocations, index))


def retarget_relocation(binary: Binary, index: int, target: int) -> None:
    _item(binary.relocations, index).symbol = _symbol(binary, target)


def strip(binary: Binary) -> None:
    binary.strip()


def add_library(binary: Binary, library: str) -> None:
    binary.libraries.append(library)


def replace_library(binary: Binary, index: int, library: str) -> None:
    binary.libraries.replace(_item(binary.libraries, index), _unused(library, binary.libraries))


def add_rpath(binary: Binary, name: str) -> None:
    binary.rpaths.append(name)


def set_soname(binary: Binary, name: str) -> None:
    binary.soname = name


def rename_import(binary: Binary, index: int, name: str) -> None:
    _item(binary.imports, index).name = _unused(name, _linked_names(binary))


def rename_export(binary: Binary, index: int, name: str) -> None:
    _item(binary.exports, index).name = _unused(name, _linked_names(binary))


def remove_export(binary: Binary, index: int) -> None:
    binary.exports.remove(_item(binary.exports, index))


def _linked_names(binary: Binary) -> list[str | None]:
    return [*binary.imports.names(), *binary.exports.names()]


_ARGUMENTS: dict[str, st.SearchStrategy[Any]] = {
    **dict.fromkeys(("index", "target", "size"), indices),
    "name": plain_text.map("e{}".format),
    "library": plain_text.map("lib{}.1".format),
    "binding": st.sampled_from(["local", "global", "weak"]),
    "kind": st.sampled_from(PROGRAM),
    "alignment": alignments,
}
_FOR_ANY = (add_section, rename_section, resize_section, remove_section, rename_symbol, strip)
_ACTIONS: dict[str, Sequence[Callable[..., object]]] = {
    "object": (
        *(add_symbol, rebind_symbol, remove_symbol, reorder_symbols, reorder_sections),
        *(remove_relocation, retarget_relocation, *_FOR_ANY),
    ),
    "image": (
        *(add_library, replace_library, add_rpath, set_soname),
        *(rename_import, rename_export, remove_export, *_FOR_ANY),
    ),
}


def _edit(action: Callable[..., object]) -> st.SearchStrategy[Edit]:
    _, *parameters = signature(action).parameters
    return st.builds(Edit, st.just(action), st.tuples(*map(_ARGUMENTS.__getitem__, parameters)))


def edits(subject: str = "object", *, max_size: int = 6) -> st.SearchStrategy[list[Edit]]:
    """Sequences of edits for an "object" or an "image". Call `edit.apply(binary)` on each."""
    if subject not in _ACTIONS:
        raise InvalidValueError(f"{subject!r} is not one of {', '.join(_ACTIONS)}")
    return st.lists(st.one_of(*map(_edit, _ACTIONS[subject])), min_size=1, max_size=max_size)
