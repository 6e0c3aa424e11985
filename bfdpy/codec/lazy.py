"""`functools.cached_property`, except that racing threads all get the first result stored."""

from typing import TYPE_CHECKING, Any

__all__ = ["borrow", "lazy"]

if TYPE_CHECKING:
    from functools import cached_property as lazy
else:

    class lazy:
        def __init__(self, compute):
            self.compute = compute
            self.__doc__ = compute.__doc__

        def __set_name__(self, owner, name):
            self.name = name

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.name, self.compute(instance))


def borrow(instance: object, name: str) -> Any:
    """An attribute, only to read. A lazy one that was not there before is not kept."""
    compute = getattr(getattr(type(instance), name, None), "compute", None)
    return compute(instance) if compute and name not in vars(instance) else getattr(instance, name)
