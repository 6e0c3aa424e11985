"""Teaches bfdpy the MSP430, a CPU that it does not know. Importing this module registers it."""

from bfdpy import extend
from bfdpy.extend import A, Field, Howto, NativeType, P, S

# A jump holds ten bits of a distance in words, which counts from the next instruction.
NEXT = extend.function("next", lambda place: place + 2, P)
JUMP = Howto("jump", S + A - NEXT, Field(2, ((1, 10, 0),), alignment=2), extend.signed(11))

TYPES = {
    0: NativeType("R_MSP430_NONE", "none"),
    1: NativeType("R_MSP430_32", "abs32"),
    2: NativeType("R_MSP430_10_PCREL", "jump"),
    3: NativeType("R_MSP430_16", "abs16"),
    5: NativeType("R_MSP430_16_BYTE", "abs16"),
    6: NativeType("R_MSP430_16_PCREL_BYTE", "pcrel16"),
}

extend.register_elf_machine(105, extend.register_cpu("msp430", 32, "little", [JUMP]), TYPES)
