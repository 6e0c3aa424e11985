"""What is known about a binary's addresses. It is gathered once, and holds the file weakly."""

import re
from bisect import bisect_right
from typing import Any

from bfdpy.codec.lazy import lazy
from bfdpy.disasm.cpus import cpu_for
from bfdpy.disasm.cpus.base import Context, Cpu
from bfdpy.disasm.instruction import Reference
from bfdpy.disasm.names import Names
from bfdpy.disasm.regions import Region, Regions
from bfdpy.model.code_map import Content
from bfdpy.model.native import NativeFile

_LONGEST_STRING = 256
_CHARACTER = rb"[\t\n\r\x1b -~]"
_UTF8 = rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}"
_TEXT = re.compile(rb"((?:%s|%s){2,})(?:\0|\Z)" % (_CHARACTER, _UTF8))
_WIDE_TEXT = re.compile(rb"((?:%s\0){3,})(?:\0\0|\Z)" % _CHARACTER)
_LONGEST_STUB = 32
_REMEMBERED = 1 << 15


class Program:
    def __init__(self, file: NativeFile) -> None:
        self.arch = file.arch
        self.code_map = file.code_map()
        self.regions = Regions(self.code_map)
        self.names = Names(self.code_map)
        self._file: Any = self.code_map.file
        self._references: dict[tuple[int, int, bool], Reference] = {}

    @staticmethod
    def of(file: NativeFile) -> "Program":
        if file.edited:
            return Program(file)
        memo = file.section_table.memo
        if Program not in memo:
            memo[Program] = Program(file)
        return memo[Program]  # type: ignore[no-any-return]

    def cpu(self, content: Content) -> Cpu:
        """A decoder that knows nothing of its registers yet."""

        def number_at(address: int, size: int) -> int | None:
            if self.regions.is_object or address in self._slots:
                return None
            home = self.regions.at(address)
            data = self.regions.read(home, address, size) if home else b""
            return int.from_bytes(data, self.arch.byteorder) if len(data) == size else None

        def is_address(number: int) -> bool:
            return self._is_linked_high and self.regions.at(number) is not None

        context = Context(self.arch, self._global_pointer, number_at, is_address)
        return cpu_for(self.arch, content)(context)

    @lazy
    def _global_pointer(self) -> int | None:
        return self.code_map.global_pointer()

    @lazy
    def _is_linked_high(self) -> bool:
        """In a file that is linked for address 0, every small number would look like an address."""
        return not self.regions.is_object and bool(self._file.base_address)

    def _region_of(self, address: int, near: Region) -> Region | None:
        """Without a relocation, the code of an object refers only to its own section."""
        if near.start <= address < near.stop:
            return near
        return None if self.regions.is_object else self.regions.at(address)

    # Code, Thumb code and data

    @lazy
    def _marks(self) -> dict[int, tuple[list[int], dict[int, Content]]]:
        found: dict[int, dict[int, Content]] = {}
        for section, address, content in self.code_map.marks():
            found.setdefault(section, {})[address] = content
        return {section: (sorted(marks), marks) for section, marks in found.items()}

    def run_at(self, region: Region, address: int) -> tuple[Content, int]:
        """What lies there, and where the next mark or name is."""
        end = self.names.following(region, address)
        if not region.is_code:
            return Content.DATA, end
        addresses, marks = self._marks.get(region.section, ([], {}))
        index = bisect_right(addresses, address)
        usual = self.code_map.usual_content
        content = marks[addresses[index - 1]] if index else usual(region.section)
        end = min([end, *addresses[index : index + 1]])
        if content is Content.ARM_OR_THUMB:
            from bfdpy.disasm.cpus.arm import SAMPLE, looks_like_arm

            code = self.regions.read(region, address, min(end - address, SAMPLE))
            is_arm = looks_like_arm(code, address, self.arch.byteorder)
            content = Content.CODE if is_arm else Content.THUMB
        return content, end

    @lazy
    def function_ends(self) -> list[int]:
        return sorted(self.code_map.function_ends())

    # Targets

    @lazy
    def _slots(self) -> dict[int, str]:
        return self.code_map.slots()

    @lazy
    def listed_stubs(self) -> dict[int, str]:
        return self.code_map.stubs()

    def reference(self, address: int, near: Region, is_call: bool = False) -> Reference:
        key = address, near.section, is_call
        found = self._references.get(key)
        if found is None:
            if len(self._references) > _REMEMBERED:
                self._references.clear()
            found = self._references[key] = self._describe(address, near, is_call)
        return found

    def _describe(self, address: int, near: Region, is_call: bool) -> Reference:
        region = self._region_of(address, near)
        if region is None:
            return Reference(address)
        if not (region.is_code and region.section >= 0) and (name := self._slots.get(address)):
            return Reference(address, name + self.code_map.slot_suffix, name)
        if not region.is_code:
            name = self.names.describe(region, address)
            return Reference(address, name, None, self._string(region, address))
        imported = self.listed_stubs.get(address)
        if not imported and (is_call or region != near):
            imported, _ = self.stub_at(region, address)
        if imported:
            return Reference(address, imported + self.code_map.stub_suffix, imported)
        return Reference(address, self.names.describe(region, address))

    def stub_at(self, region: Region, address: int) -> tuple[str | None, int]:
        """If the code there only jumps through a slot: the slot's symbol, and the code's end."""
        content, _ = self.run_at(region, address)
        if content is Content.DATA or not self._slots:
            return None, address
        code = self.regions.read(region, address, _LONGEST_STUB)
        targets, end = self.cpu(content).run_stub(code, address)
        name = next(filter(None, map(self._slots.get, targets)), None)
        return name, end if name else address

    def _string(self, region: Region, address: int) -> str | None:
        data = self.regions.read(region, address, _LONGEST_STRING)
        if found := _TEXT.match(data):
            return found[1].decode("utf-8", "replace")
        found = _WIDE_TEXT.match(data)
        return found[1].decode("utf-16-le") if found else None
