"""What each CPU's ELF ABI fixes about an image."""

from typing import NamedTuple


class Conventions(NamedTuple):
    base_address: int
    page_size: int
    """The largest that its systems use."""


CONVENTIONS = {
    "x86_64": Conventions(0x400000, 0x1000),
    "i386": Conventions(0x8048000, 0x1000),
    "aarch64": Conventions(0x400000, 0x10000),
    "arm": Conventions(0x10000, 0x10000),
    "riscv32": Conventions(0x10000, 0x1000),
    "riscv64": Conventions(0x10000, 0x1000),
}

SHT_ARM_EXIDX = 0x70000001
SHT_ATTRIBUTES = 0x70000003  # SHT_ARM_ATTRIBUTES and SHT_RISCV_ATTRIBUTES.
PT_ARM_EXIDX = 0x70000001
PT_GNU_EH_FRAME = 0x6474E550
PT_GNU_RELRO = 0x6474E552
