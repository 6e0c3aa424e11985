"""AArch64: AAELF64, "Call and Jump relocations", and the System V ABI's TLS relaxations.

Veneers may use x16 and x17, which the procedure call standard sets aside for them.
"""

from bfdpy.arch.linking import Branch, LazyBinding, Linking, Rewrite, Stub, instructions, pattern

_NOP = 0xD503201F
_ADRP_X16, _ADD_X16, _BR_X16 = 0x90000010, 0x91000210, 0xD61F0200
_LDR_X17, _BR_X17 = 0xF9400211, 0xD61F0220
_MOVZ_X0_HIGH, _MOVK_X0 = 0xD2A00000, 0xF2800000
_PUSH_X16_X30 = 0xA9BF7BF0
_CODE = ((0, "$x"),)

_THUNK = Stub(
    instructions(_ADRP_X16, _ADD_X16, _BR_X16), ((0, "page21", 0), (4, "lo12", 0)), labels=_CODE
)
_THROUGH_SLOT = Stub(
    instructions(_ADRP_X16, _LDR_X17, _ADD_X16, _BR_X17),
    ((0, "page21", 0), (4, "lo12_ldst64", 0), (8, "lo12", 0)),
    alignment=16,
    labels=_CODE,
)
_TO_LOADER = Stub(
    instructions(_PUSH_X16_X30) + _THROUGH_SLOT.code + instructions(_NOP) * 3,
    tuple((4 + offset, kind, 16) for offset, kind, _ in _THROUGH_SLOT.relocations),
    alignment=16,
    labels=_CODE,
)


def _becomes(kind: str, instruction: int, new_kind: str) -> Rewrite:
    after = pattern(instructions(instruction).hex(" "))
    return Rewrite(kind, pattern(".. .. .. .."), after, new_kind, is_required=True)


LINKING = {
    64: Linking(
        nop=instructions(_NOP),
        jump_through_slot=_THROUGH_SLOT,
        lazy_binding=LazyBinding(_TO_LOADER, _THROUGH_SLOT),
        branches={"call": Branch(_THUNK), "jump": Branch(_THUNK)},
        tls_rewrites=(
            _becomes("tls_desc_page21", _MOVZ_X0_HIGH, "tpoff_g1"),
            _becomes("tls_desc_lo12_ldst64", _MOVK_X0, "tpoff_g0_nc"),
            _becomes("tls_desc_literal19", _MOVZ_X0_HIGH, "tpoff_g1"),
            _becomes("tls_desc_adr21", _MOVK_X0, "tpoff_g0_nc"),
            _becomes("tls_desc_lo12", _NOP, "none"),
            _becomes("tls_desc_call", _NOP, "none"),
        ),
        control_block=16,
    )
}
