"""MEMORY: the regions, and how far each has been filled."""

from dataclasses import dataclass

from bfdpy.link.layout import OutputSection
from bfdpy.link.script.syntax import Region, Script
from bfdpy.model.kinds import SectionFlag

_UNITS = {"GB": 1 << 30, "MB": 1 << 20, "KB": 1 << 10, "B": 1}


def _size(size: int) -> str:
    unit = next(
        unit for unit, scale in _UNITS.items() if size % scale == 0 and (size or scale == 1)
    )
    return f"{size // _UNITS[unit]} {unit}".rjust(13)


@dataclass(eq=False)
class Cursor:
    current: int = 0
    last: OutputSection | None = None
    """The section whose distance from load address to address the next one keeps."""


@dataclass(eq=False, kw_only=True)
class Area(Cursor):
    region: Region
    origin: int = 0
    length: int = 0
    highest: int = 0
    first_misfit: str | None = None

    def accepts(self, output: OutputSection) -> bool:
        """Whether its attributes admit a section that names no region. Each `!` turns them."""
        is_writable = SectionFlag.WRITE in output.flags
        is_code = SectionFlag.EXECUTE in output.flags
        traits = {"a", "w" if is_writable else "r", *"x" * is_code, *"il" * output.has_bytes}
        parts = self.region.attributes.split("!")
        wanted, refused = "".join(parts[::2]), "".join(parts[1::2])
        return not traits.isdisjoint(wanted) and traits.isdisjoint(refused)

    def record(self, name: str, end: int) -> None:
        self.highest = max(self.highest, end)
        if end > self.origin + self.length:
            self.first_misfit = self.first_misfit or name


class Memory:
    def __init__(self, script: Script) -> None:
        self.areas = [Area(region=region) for region in script.regions]
        self.anywhere = Cursor()
        """For sections in no region."""
        self._named: dict[str, Area] = {}
        self._aliases = script.region_aliases
        for area in self.areas:
            if self._named.setdefault(area.region.name, area) is not area:
                raise area.region.place.error(f"memory region {area.region.name} is defined twice")

    def find(self, name: str) -> Area | None:
        return self._named.get(self._aliases.get(name, name))

    def suiting(self, output: OutputSection) -> Area | None:
        return next((area for area in self.areas if area.accepts(output)), None)

    def rewind(self) -> None:
        self.anywhere = Cursor()
        for area in self.areas:
            area.current = area.highest = area.origin
            area.last = area.first_misfit = None

    def usage(self) -> str:
        """In GNU ld's columns, which build tools read."""
        lines = ["Memory region         Used Size  Region Size  %age Used"]
        for area in self.areas:
            used = area.highest - area.origin
            share = f"    {100 * used / area.length:6.2f}%" if area.length else ""
            lines.append(f"{area.region.name:>16}: {_size(used)}{_size(area.length)}{share}")
        return "".join(line + "\n" for line in lines)

    def overflows(self) -> list[str]:
        return [
            f"{area.region.place}: section {area.first_misfit} does not fit in region "
            f"{area.region.name}, which overflows by "
            f"{area.highest - area.origin - area.length} bytes"
            for area in self.areas
            if area.first_misfit
        ]
