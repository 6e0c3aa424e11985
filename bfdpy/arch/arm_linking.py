"""ARM and Thumb: AAELF32, "Call and Jump relocations".

From ARMv5T on, a load into the PC changes instruction set by the address's lowest bit.
"""

from bfdpy.arch.linking import Branch, Linking, Stub, instructions

_LDR_PC_NEXT = 0xE51FF004  # ldr pc, [pc, #-4]
_LDR_IP_SECOND, _LDR_PC_IP = 0xE59FC000, 0xE59CF000  # ldr ip, [pc]; ldr pc, [ip]


def _ending_in_address(code: bytes, is_thumb: bool) -> Stub:
    labels = ((0, "$t" if is_thumb else "$a"), (len(code), "$d"))
    return Stub(code + bytes(4), ((len(code), "abs32", 0),), labels=labels, tag=int(is_thumb))


_ARM = _ending_in_address(instructions(_LDR_PC_NEXT), is_thumb=False)
# ldr.w pc, [pc]. Whatever has a 32-bit conditional branch has this too.
_THUMB2 = _ending_in_address(instructions(0xF8DF, 0xF000, size=2), is_thumb=True)
# push {r0, r1}; ldr r0, [pc, #4]; str r0, [sp, #4]; pop {r0, pc}. A Cortex-M0 has these too.
_THUMB = _ending_in_address(instructions(0xB403, 0x4801, 0x9001, 0xBD01, size=2), is_thumb=True)

LINKING = {
    32: Linking(
        nop=bytes(4),  # It does nothing as ARM code, and only sets flags as Thumb code.
        jump_through_slot=_ending_in_address(instructions(_LDR_IP_SECOND, _LDR_PC_IP), False),
        branches={
            "call": Branch(_ARM, -8),
            "jump": Branch(_ARM, -8, stays_in_set=True),
            "thumb_call": Branch(_THUMB, -4),
            "thumb_jump": Branch(_THUMB, -4, stays_in_set=True),
            "thumb_branch19": Branch(_THUMB2, -4, stays_in_set=True),
        },
        control_block=8,
    )
}
