"""BPF: the types that LLVM defines."""

from bfdpy.reloc.howto import NativeType

TYPES = {
    0: NativeType("R_BPF_NONE", "none"),
    1: NativeType("R_BPF_64_64"),
    2: NativeType("R_BPF_64_ABS64", "abs64"),
    3: NativeType("R_BPF_64_ABS32", "abs32"),
    4: NativeType("R_BPF_64_NODYLD32", "abs32"),
    10: NativeType("R_BPF_64_32"),
}
