"""One line of a listing."""

from typing import NamedTuple

from bfdpy.model.relocations import Relocation


class Instruction(NamedTuple):
    address: int
    bytes: bytes
    mnemonic: str
    """For data, a directive such as ".byte" or ".long"."""
    operands: str
    labels: tuple[str, ...] = ()
    """The names of this address."""
    relocations: tuple[Relocation, ...] = ()
    target: int | None = None
    """The address that a branch or a reference goes to."""
    target_name: str | None = None
    """As "main+0x1c" or "puts@plt"."""
    import_name: str | None = None
    """The symbol behind the stub or slot that is the target."""
    string: str | None = None
    """The text at the target."""

    @property
    def size(self) -> int:
        return len(self.bytes)

    @property
    def is_data(self) -> bool:
        return self.mnemonic.startswith(".")

    @property
    def relocation(self) -> Relocation | None:
        """The first of `relocations`. Those that only mark a place come last."""
        return self.relocations[0] if self.relocations else None

    def __repr__(self) -> str:
        text = f"{self.mnemonic} {self.operands}".rstrip()
        name = f" -> {self.target_name!r}" if self.target_name else ""
        return f"<Instruction {self.address:#x}: {text}{name}>"


class Reference(NamedTuple):
    """The last fields of an `Instruction`."""

    target: int | None = None
    target_name: str | None = None
    import_name: str | None = None
    string: str | None = None


NO_REFERENCE = Reference()
