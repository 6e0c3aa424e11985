"""Shows the API reference as a caller sees the package, where that is not as the source reads."""

from enum import StrEnum
from importlib import import_module

import griffe

from bfdpy.codec.lazy import lazy
from bfdpy.model.columns import Column
from bfdpy.model.document import Document

# Public only so that other parts of the package can reach them. Subclasses follow.
_PLUMBING = {
    "Document": "encode layout source usual_mode",
    "Part": "layout source",
    "Member": "given_symbols",
    "Arch": "dtp_bias howto_index",
    "Collection": "cells id_of ids item items referenced table",
    "Symbols": "extents optional sections",
    "Relocations": "symbols target_id",
    "NameList": "assign",
    "Dependency": "edges image kinds loading passes_rpaths_on",
    "AddressSpace": "linker name_prefix spellings",
    "Module": "changed memory pointer_at view write",
    "Memory": "map_at value_of",
    "Options": "versions",
}
_MADE = ("field(", "lambda", "Constant(")


class AsCallersSeeIt(griffe.Extension):
    def on_class(self, *, cls, **_):
        real = getattr(import_module(cls.module.path), cls.name, None)
        if not isinstance(real, type):  # It exists only for type checkers.
            return
        hidden = " ".join(_PLUMBING.get(base.__name__, "") for base in real.__mro__).split()
        for name, member in list(cls.members.items()):
            found = vars(real).get(name)
            is_repeat = Document in real.__bases__ and name in vars(Document)
            if name in hidden or (is_repeat and not member.docstring):
                cls.del_member(name)
            elif member.is_function and isinstance(found, lazy | Column):
                details = {"annotation": member.returns, "docstring": member.docstring}
                cls.set_member(name, griffe.Attribute(name, lineno=member.lineno, **details))
            elif member.is_attribute:
                _tidy(member, found)
                _mark_if_assignable(member, found)


def _tidy(attribute, found):
    """A value is worth showing only if it is a default or a constant."""
    if isinstance(found, StrEnum):
        attribute.value = repr(found.value)
    elif isinstance(found, property) and attribute.value:  # Made by `item.attribute`.
        attribute.docstring, attribute.value = griffe.Docstring(found.__doc__), None
        attribute.annotation = attribute.annotation.slice
    elif "class-attribute" not in attribute.labels or str(attribute.value).startswith(_MADE):
        attribute.value = None


def _mark_if_assignable(attribute, found):
    if isinstance(found, property) and found.fset:
        text = attribute.docstring.value if attribute.docstring else ""
        attribute.docstring = griffe.Docstring(f"{text} *Assignable.*")
