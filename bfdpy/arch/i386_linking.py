"""i386: the psABI's "Linker Optimization", and its TLS transitions."""

from bfdpy.arch.linking import Linking, Rewrite, Stub, pattern

_FIELD, _CALL = "@ .. .. .. ..", "! .. .. .. .."
_LOAD_TP = "65 a1 00 00 00 00"  # mov %gs:0, %eax

_TLS = (
    *(
        Rewrite("tls_gd", pattern(before), pattern(f"{_LOAD_TP} 8d 80 {_FIELD}"), "tpoff32")
        for before in (
            f"8d 04 .. {_FIELD} e8 {_CALL}",
            f"8d .. {_FIELD} e8 {_CALL} 90",
            f"8d .. {_FIELD} ff .. {_CALL}",
        )
    ),
    *(
        Rewrite(
            "tls_ld",
            pattern(f"8d .. {_FIELD} {call} {_CALL}"),
            pattern(f"{_LOAD_TP} {nops}"),
            "none",
            is_required=True,
        )
        for call, nops in (("e8", "90 8d 74 26 00"), ("ff ..", "8d b6 00 00 00 00"))
    ),
    Rewrite("dtpoff32", pattern(""), pattern(""), "tpoff32"),
    *(
        Rewrite(  # The lea loses its base register.
            "tls_desc",
            pattern(f"8d {0x80 | register << 3 | base:x} {_FIELD}"),
            pattern(f"8d {register << 3 | 5:x} {_FIELD}"),
            "tpoff32",
            is_required=True,
        )
        for register in range(8)
        for base in range(8)
    ),
    Rewrite("tls_desc_call", pattern("ff 10"), pattern("66 90"), "none", is_required=True),
)

LINKING = {
    32: Linking(
        nop=b"\x90",
        # jmp *slot
        jump_through_slot=Stub(bytes.fromhex("ff25 00000000 6690"), ((2, "abs32", 0),), 8),
        tls_rewrites=_TLS,
        counts_from_field_end=True,
        skips_absent_targets=False,
    )
}
