"""What each CPU's ELF ABI fixes about an image."""

from typing import NamedTuple


class Conventions(NamedTuple):
    base_address: int
    page_size: int
    """The largest that its systems use."""
    interpreter: str = ""
    """glibc's loader, if dynamic images can be linked."""


CONVENTIONS = {
    "x86_64": Conventions(0x400000, 0x1000, "/lib64/ld-linux-x86-64.so.2"),
    "i386": Conventions(0x8048000, 0x1000),
    "aarch64": Conventions(0x400000, 0x10000, "/lib/ld-linux-aarch64.so.1"),
    "arm": Conventions(0x10000, 0x10000),
    "riscv32": Conventions(0x10000, 0x1000),
    "riscv64": Conventions(0x10000, 0x1000),
}

SHT_ATTRIBUTES = 0x70000003  # SHT_ARM_ATTRIBUTES and SHT_RISCV_ATTRIBUTES.
PT_ARM_EXIDX = 0x70000001
STO_VARIANT_PCS, DT_VARIANT_PCS = 0x80, 0x70000005  # Both are AArch64's.
PT_GNU_EH_FRAME = 0x6474E550
PT_GNU_RELRO = 0x6474E552
