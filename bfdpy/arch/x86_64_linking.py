"""x86-64: psABI appendix B, "Linker Optimization", and the TLS transitions of its section 11."""

from bfdpy.arch.linking import LazyBinding, Linking, Rewrite, Stub, pattern

_FIELD, _CALL = "@ .. .. .. ..", "! .. .. .. .."
_LOAD_TP = "64 48 8b 04 25 00 00 00 00"  # mov %fs:0, %rax


def _direct(kind: str, before: str, after: str) -> Rewrite:
    return Rewrite(
        kind, pattern(f"{before} {_FIELD}"), pattern(f"{after} {_FIELD}"), "pcrel32", addend=-4
    )


def _to_immediate(kind: str, opcode: str, is_required: bool) -> list[Rewrite]:
    """A RIP-relative load into each register becomes `mov $offset, %register`."""
    return [
        Rewrite(
            kind,
            pattern(f"{0x48 | high << 2:x} {opcode} {low << 3 | 5:x} {_FIELD}"),
            pattern(f"{0x48 | high:x} c7 {0xC0 | low:x} {_FIELD}"),
            "tpoff32",
            addend_change=4,
            is_required=is_required,
        )
        for high in range(2)
        for low in range(8)
    ]


_GOT = (
    _direct("got_pcrel32_relax_rex", "8b ..", "8d .."),  # mov becomes lea.
    _direct("got_pcrel32_relax", "8b ..", "8d .."),
    _direct("got_pcrel32_relax", "ff 15", "67 e8"),  # An indirect call becomes a direct one.
    _direct("got_pcrel32_relax", "ff 25", "90 e9"),  # So does a jump.
)
_TLS = (
    *(
        Rewrite(
            "tls_gd",
            pattern(f"66 48 8d 3d {_FIELD} {call} {_CALL}"),
            pattern(f"{_LOAD_TP} 48 8d 80 {_FIELD}"),  # lea offset(%rax), %rax
            "tpoff32",
            addend_change=4,
        )
        for call in ("66 66 48 e8", "66 48 ff 15", "66 48 67 e8")
    ),
    *(
        Rewrite(
            "tls_ld",
            pattern(f"48 8d 3d {_FIELD} {call} {_CALL}"),
            pattern(f"{prefixes} {_LOAD_TP}"),
            "none",
            is_required=True,
        )
        for call, prefixes in (("e8", "66 66 66"), ("ff 15", "66 66 66 66"))
    ),
    Rewrite("dtpoff32", pattern(""), pattern(""), "tpoff32"),
    Rewrite("dtpoff64", pattern(""), pattern(""), "tpoff64"),
    *_to_immediate("tls_ie", "8b", is_required=False),
    *_to_immediate("tls_desc", "8d", is_required=True),
    Rewrite("tls_desc_call", pattern("ff 10"), pattern("66 90"), "none", is_required=True),
)

_LAZY = LazyBinding(
    # push slots+8(%rip); jmp *slots+16(%rip)
    Stub(
        bytes.fromhex("ff35 00000000 ff25 00000000 0f1f4000"),
        ((2, "pcrel32", 8 - 4), (8, "pcrel32", 16 - 4)),
        16,
    ),
    # jmp *slot(%rip); push $number; jmp header
    Stub(bytes.fromhex("ff25 00000000 68 00000000 e9 00000000"), ((2, "pcrel32", -4),), 16),
    first_call=(6, 7, 12),
)

LINKING = {
    64: Linking(
        nop=b"\x90",
        # jmp *slot(%rip)
        jump_through_slot=Stub(bytes.fromhex("ff25 00000000 6690"), ((2, "pcrel32", -4),), 8),
        lazy_binding=_LAZY,
        got_rewrites=_GOT,
        tls_rewrites=_TLS,
        counts_from_field_end=True,
        skips_absent_targets=False,
    )
}
