"""RISC-V: the ELF psABI. Calls reach 2 GiB, so nothing needs a thunk."""

from bfdpy.arch.linking import Linking, Stub, instructions

_NOP, _C_NOP = 0x00000013, 0x0001
_AUIPC_T3, _JALR_T1_T3 = 0x00000E17, 0x000E0367
_LOAD_T3 = {32: 0x000E2E03, 64: 0x000E3E03}  # lw or ld t3, 0(t3)

LINKING = {
    bits: Linking(
        nop=instructions(_NOP),
        short_nop=instructions(_C_NOP, size=2),
        # A load has its offset where a JALR does, so the pair takes the relocation of a call.
        jump_through_slot=Stub(
            instructions(_AUIPC_T3, load, _JALR_T1_T3, _NOP), ((0, "call", 0),), alignment=16
        ),
        control_block=0,
    )
    for bits, load in _LOAD_T3.items()
}
