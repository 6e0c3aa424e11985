"""Mapping symbols (AAELF32 and AAELF64, "Mapping symbols"), unwind indexes, the GOT and the PLT."""

import re

import numpy as np

from bfdpy.backends.elf import constants as elf
from bfdpy.codec.arrays import Array
from bfdpy.model.code_map import CodeMap, Content, Mark
from bfdpy.model.extents import things
from bfdpy.model.kinds import SectionFlag, SymbolKind
from bfdpy.model.tables import SymbolTable

_MAPPED_CPUS = ("arm", "aarch64", "riscv32", "riscv64")
_MAPPING_SYMBOL = re.compile(r"\$(?:[atdx](?:\..*)?|xrv.*)")
_MAPPED = {"a": Content.CODE, "x": Content.CODE, "t": Content.THUMB, "d": Content.DATA}
_STUB_SECTIONS = (".plt", ".iplt")
_SLOT_SECTIONS = (".got", ".toc")
# Signed 16-bit offsets reach most from the middle of a table.
_TOC_BIAS, _MIPS_GP_BIAS = 0x8000, 0x7FF0
_DT_MIPS_LOCAL_GOTNO, _DT_MIPS_GOTSYM = 0x7000000A, 0x70000013
# Version 1, a 32-bit pointer and count, then pairs of 32-bit distances from the section's start.
_USUAL_EH_FRAME_HDR, _EH_FRAME_HDR_WORDS = bytes.fromhex("011b033b"), 3
_WORD = 4


class ElfCodeMap(CodeMap):
    stub_suffix = "@plt"
    tells_code_from_data = True

    def usual_content(self, section: int) -> Content:
        return Content.CODE if self.holds_stubs(section) else super().usual_content(section)

    def marks(self) -> list[Mark]:
        symbols = self.file.symbol_table
        if self.file.arch.name in _MAPPED_CPUS:
            mapped = [
                (symbols.section[id], symbols.address[id], _MAPPED[name[1]])
                for id, name in enumerate(symbols.name)
                if name[:1] == "$" and _MAPPING_SYMBOL.fullmatch(name) and symbols.is_listed(id)
            ]
            if mapped:
                return mapped
        return self._marks_by_kind(symbols if len(symbols) else self.file.dynamic_symbol_table)

    def _marks_by_kind(self, symbols: SymbolTable) -> list[Mark]:
        """Variables among the code, and the bit that tells a Thumb function."""
        code = [id for id in self.sections.ids if SectionFlag.EXECUTE in self.sections.flags[id]]
        ids = things(symbols)
        ids = ids[np.isin(symbols.array("section")[ids], code)]
        kinds = symbols.array("kind")[ids]
        variables = ids[(kinds == SymbolKind.DATA) & (symbols.array("size")[ids] > 0)].tolist()
        is_arm = self.file.arch.name == "arm"
        functions = ids[kinds == SymbolKind.FUNCTION].tolist() if is_arm else []
        marks = []
        for id in variables + functions:
            section, end = symbols.section[id], symbols.start_of(id) + symbols.size[id]
            marks.append((section, end, self.usual_content(section)))
        marks += [(symbols.section[id], symbols.address[id], Content.DATA) for id in variables]
        for id in functions:
            content = Content.THUMB if symbols.address[id] & 1 else Content.CODE
            marks.append((symbols.section[id], symbols.start_of(id), content))
        return marks

    def function_starts(self) -> list[int]:
        """From the indexes of the unwind tables, unless there are symbols to say."""
        if len(self.file.symbol_table):
            return []
        starts: list[int] = []
        for address, data in self._sections_named(".eh_frame_hdr"):
            if data.startswith(_USUAL_EH_FRAME_HDR):
                pairs = self._numbers(data)[_EH_FRAME_HDR_WORDS:]
                starts += [address + distance for distance in pairs[::2].tolist()]
        for address, data in self._sections_named(".ARM.exidx"):
            distances = (self._numbers(data)[::2] << 1 >> 1).tolist()  # Signed, in 31 bits.
            places = range(address, address + len(data), 2 * _WORD)
            starts += [place + each & ~1 for place, each in zip(places, distances, strict=False)]
        return starts

    def _sections_named(self, name: str) -> list[tuple[int, bytes]]:
        sections = self.sections
        return [(sections.address[id], sections.data(id)) for id in sections.find(name)]

    def _numbers(self, data: bytes) -> Array:
        signed = np.dtype(np.int32).newbyteorder(self.file.arch.byteorder)
        return np.frombuffer(data, signed, len(data) // _WORD)

    def slots(self) -> dict[int, str]:
        fixups, index = self.file.fixup_table, self.file.arch.howto_index
        addresses, symbols = fixups.array("address"), fixups.array("symbol")
        is_slot = np.isin(fixups.array("howto"), [index["got_slot"], index["jump_slot"]])
        for name in _SLOT_SECTIONS:  # Some ABIs fill these with plain absolute relocations.
            for id in self.sections.find(name):
                is_slot |= addresses - self.sections.array("address")[id] < self.sections.size[id]
        is_slot &= symbols >= 0
        names = self.file.dynamic_symbol_table.name
        pairs = zip(addresses[is_slot].tolist(), symbols[is_slot].tolist(), strict=True)
        return {address: names[id] for address, id in pairs} | self._mips_slots(names)

    def _mips_slots(self, names: list[str]) -> dict[int, str]:
        """After the local entries, the GOT has one for each of the last dynamic symbols."""
        tags, width = self.file.opened.tags, self.file.arch.bits // 8
        if not self._is_mips or _DT_MIPS_GOTSYM not in tags:
            return {}
        first = tags.get(elf.DT_PLTGOT, 0) + tags.get(_DT_MIPS_LOCAL_GOTNO, 0) * width
        return {first + n * width: name for n, name in enumerate(names[tags[_DT_MIPS_GOTSYM] :])}

    @property
    def _is_mips(self) -> bool:
        return bool(self.file.header.e_machine == elf.EM_MIPS)

    def holds_stubs(self, section: int) -> bool:
        return section >= 0 and self.sections.name[section].startswith(_STUB_SECTIONS)

    def global_pointer(self) -> int | None:
        if self.file.is_object:
            return None
        got = next((self.sections.address[id] for id in self.sections.find(".got")), None)
        if self.file.arch.name == "ppc64":
            return got and int(got + _TOC_BIAS)
        got = self.file.opened.tags.get(elf.DT_PLTGOT, got)
        return got and int(got + _MIPS_GP_BIAS * self._is_mips)
