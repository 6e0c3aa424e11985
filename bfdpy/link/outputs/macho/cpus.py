"""The code that ld64 writes for each CPU, and the loads that it shortens."""

from typing import NamedTuple

from bfdpy.arch.linking import Rewrite, Stub, instructions, pattern


class Cpu(NamedTuple):
    page_size: int
    stub: Stub
    """Its target is a lazy pointer."""
    to_binder: Stub
    """Passes dyld a word of the image's own, which is its target."""
    binder_fields: tuple[tuple[int, str, int], ...]
    """Where that code refers to the slot of dyld_stub_binder."""
    helper: Stub
    """What a lazy pointer first points to. Its target is `to_binder`."""
    helper_number: int
    """Where a helper has the position of its lazy bind."""
    rewrites: tuple[Rewrite, ...]
    """From loading a slot to working out the address."""
    dwarf_mode: int
    """The compact unwind encoding that defers to __eh_frame."""
    start_relative_mode: int | None = None
    """The encoding that counts from its function's start, which functions cannot share."""


def _lea(kind: str) -> Rewrite:
    return Rewrite(kind, pattern("8b .. @"), pattern("8d .. @"), "pcrel32", addend=-4)


def _adrp_add(prefix: str) -> tuple[Rewrite, Rewrite]:
    ldr, add = pattern(".. .. 40 f9"), pattern(".. .. 00 91")
    return (
        Rewrite(f"{prefix}_page21", pattern(""), pattern(""), "page21"),
        Rewrite(f"{prefix}_lo12", ldr, add, "lo12", is_required=True),
    )


_ADRP_X16, _LDR_X16, _BR_X16 = 0x90000010, 0xF9400210, 0xD61F0200
_ADRP_X17, _ADD_X17, _PUSH_X16_X17 = 0x90000011, 0x91000231, 0xA9BF47F0
_LDR_W16_AFTER_NEXT, _B = 0x18000050, 0x14000000
_JUMP_THROUGH = instructions(_ADRP_X16, _LDR_X16, _BR_X16)

CPUS = {
    "x86_64": Cpu(
        page_size=0x1000,
        stub=Stub(bytes.fromhex("ff25 00000000"), ((2, "pcrel32", -4),), 2),  # jmp *slot(%rip)
        # lea word(%rip), %r11; push %r11; jmp *binder(%rip); nop
        to_binder=Stub(
            bytes.fromhex("4c8d1d 00000000 4153 ff25 00000000 90"), ((3, "pcrel32", -4),)
        ),
        binder_fields=((11, "pcrel32", -4),),
        # push $position; jmp to_binder
        helper=Stub(bytes.fromhex("68 00000000 e9 00000000"), ((6, "pcrel32", -4),)),
        helper_number=1,
        rewrites=(_lea("got_pcrel32_relax_rex"), _lea("tlv")),
        dwarf_mode=0x04000000,
        start_relative_mode=0x03000000,
    ),
    "aarch64": Cpu(
        page_size=0x4000,
        stub=Stub(_JUMP_THROUGH, ((0, "page21", 0), (4, "lo12_ldst64", 0))),
        to_binder=Stub(
            instructions(_ADRP_X17, _ADD_X17, _PUSH_X16_X17) + _JUMP_THROUGH,
            ((0, "page21", 0), (4, "lo12", 0)),
        ),
        binder_fields=((12, "page21", 0), (16, "lo12_ldst64", 0)),
        helper=Stub(instructions(_LDR_W16_AFTER_NEXT, _B, 0), ((4, "jump", 0),)),
        helper_number=8,
        rewrites=(*_adrp_add("got"), *_adrp_add("tlv")),
        dwarf_mode=0x03000000,
    ),
}
