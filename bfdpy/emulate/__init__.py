"""Running loaded code in Unicorn. Nothing else in bfdpy executes its input."""

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from bfdpy.errors import UnsupportedError

if TYPE_CHECKING:
    from bfdpy.emulate.machine import Machine
    from bfdpy.load.space import AddressSpace

__all__ = ["emulate"]


def emulate(
    space: "AddressSpace",
    imports: Mapping[str, Callable[..., Any]] | None = None,
    *,
    timeout: float = 10,
) -> "Machine":
    """A machine that holds a copy of the address space, and can call its functions.

    Each of `imports` runs in place of the import of that name. A call that takes more than
    `timeout` seconds is stopped. The code cannot reach this computer: system calls are errors.
    """
    if find_spec("unicorn") is None:
        raise UnsupportedError("emulating needs Unicorn: pip install 'bfdpy[emulate]'")
    from bfdpy.emulate.machine import Machine

    return Machine(space, imports or {}, timeout)
