"""Control Flow Guard ends a process that calls, through a pointer, an address it does not list."""

from bfdpy.backends.pe.constants import DllFlag
from bfdpy.backends.pe.directories import ImageDirectories
from bfdpy.backends.pe.export_tables import encode_numbers

_RVA_SIZE = len(encode_numbers([0]))
_EXTRA_BYTES_SHIFT = 28


class GuardTable:
    def __init__(self, file: ImageDirectories) -> None:
        config = file.load_config
        self._entries: dict[int, bytes] = {}
        self._extra = getattr(config, "GuardFlags", 0) >> _EXTRA_BYTES_SHIFT
        """How many bytes of flags follow each RVA."""
        self.moves = False
        if config is None or not getattr(config, "GuardCFFunctionCount", 0):
            return
        rva, step = config.GuardCFFunctionTable - file.image_base, _RVA_SIZE + self._extra
        self.moves = file.section_table.is_floating(rva)
        if self.moves or DllFlag.GUARD_CF in file.dll_flags:
            data = file.memory.read(rva, config.GuardCFFunctionCount * step, "GuardCFFunctionTable")
            for at in range(0, len(data), step):
                entry = data[at : at + step]
                self._entries[int.from_bytes(entry[:_RVA_SIZE], "little")] = entry

    def __len__(self) -> int:
        return len(self._entries)

    def lacks(self, rva: int) -> bool:
        return bool(self._entries) and rva not in self._entries

    def add(self, rva: int) -> None:
        self._entries[rva] = encode_numbers([rva]) + bytes(self._extra)
        self.moves = True

    def __bytes__(self) -> bytes:
        return b"".join(self._entries[rva] for rva in sorted(self._entries))
