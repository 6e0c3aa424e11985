"""For the API reference: an item's attributes have their docstrings in `attribute(...)` calls."""

from importlib import import_module

import griffe

from bfdpy.model.item import Item


class ItemAttributes(griffe.Extension):
    def on_class(self, *, cls, **_):
        if not cls.path.startswith("bfdpy.model."):
            return
        real = getattr(import_module(cls.module.path), cls.name, None)
        if isinstance(real, type) and issubclass(real, Item):
            for name, member in cls.attributes.items():
                found = vars(real).get(name)
                if isinstance(found, property) and found.__doc__:
                    member.docstring, member.value = griffe.Docstring(found.__doc__), None
