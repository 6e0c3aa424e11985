"""Valid files. Each example has been saved and opened again, so it is as a reader finds it."""

from collections.abc import Iterable

from hypothesis import strategies as st

from bfdpy.arch import Arch
from bfdpy.model.binary import Binary
from bfdpy.strategies.drawing import plans
from bfdpy.strategies.oddities import with_oddities
from bfdpy.strategies.plan import Plan


def objects(
    format: str | None = None,
    arch: str | Arch | None = None,
    *,
    portable: bool = False,
    max_sections: int = 5,
    oddities: Iterable[str] = (),
) -> st.SearchStrategy[Binary]:
    """Relocatable objects: "elf", "coff" or "macho".

    A `portable` one converts to every format, and links. `oddities` names those that may appear.
    """
    planned = plans(format, arch, portable=portable, max_sections=max_sections)
    return with_oddities(planned.map(Plan.open), oddities)
