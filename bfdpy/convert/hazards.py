"""What code depends on that no change of container can carry over."""

import re
from collections.abc import Sequence

import numpy as np

from bfdpy.convert.draft import Draft
from bfdpy.model.kinds import UNDEFINED, Binding, SectionFlag, SectionKind, SymbolKind
from bfdpy.model.platform import Refusal

_TLS_TERMS = {"TP", "DTP", "MODULE", "G_TP", "G_GD", "G_LD", "G_DESC", "G_TLV"}
_TLS_REMEDY = "pass the state as an argument, or use pthread_getspecific or TlsGetValue"
_ABI_HAZARDS = {
    "x86_64": (
        "argument and callee-saved registers, the red zone, stack probes and the size of long",
        "__attribute__((ms_abi)) or ((sysv_abi)) on what crosses over, -mno-red-zone and frames"
        " under 4 KiB",
    ),
    "aarch64": (
        "the register x18, variadic and stack arguments, stack probes and the sizes of long types",
        "-ffixed-x18, no variadic calls, at most eight arguments and frames under 4 KiB",
    ),
    "i386": (
        "returning structures, the alignment of the stack and of 8-byte fields, and stack probes",
        "-mstackrealign, no structures by value and frames under 4 KiB",
    ),
}
_SLIM_LTO = Refusal(
    "_?__gnu_lto_slim",  # GCC's marker, in every format.
    "a slim LTO object holds no machine code",
    "compile with -fno-lto or -ffat-lto-objects",
)
_OTHER_HAZARDS = ("calling conventions", "only what both ABIs share")


def check_abi(draft: Draft) -> None:
    origin, target = draft.origin.abi, draft.target.abi
    has_code = any(piece.kind == SectionKind.CODE and piece.size for _, piece in draft.kept())
    is_foreign = origin != target or (origin is None and draft.source.format != draft.result.format)
    if has_code and is_foreign:
        hazards, safe = _ABI_HAZARDS.get(draft.arch.name, _OTHER_HAZARDS)
        loses_tables = not (draft.origin.eh_frame and draft.target.eh_frame)
        draft.refuse(
            f"its code follows the {origin or draft.source.format} ABI and would meet the"
            f" {target or draft.result.format} ABI; they differ in {hazards}"
            + "; with no unwind tables, exceptions and longjmp cannot pass through it"
            * loses_tables,
            f"write it with {safe}, and pass allow_foreign_abi=True",
        )


def check_names(draft: Draft) -> None:
    symbols = draft.symbols
    visible = symbols.name[symbols.is_kept & (symbols.binding != Binding.LOCAL)].tolist()
    _apply(draft, [_SLIM_LTO, *draft.origin.refused_symbols], visible)
    _apply(
        draft, draft.origin.refused_sections, [each.name for each in draft.sections if each.size]
    )
    has_guard = draft.origin.has_thread_guard and "__stack_chk_guard" not in visible
    if has_guard and not draft.target.has_thread_guard:
        undefined = symbols.name[symbols.section == UNDEFINED].tolist()
        draft.refuse_names(
            (name for name in undefined if name.startswith("__stack_chk_fail")),
            "the stack protector reads its guard from thread-local storage (%fs:0x28, %gs:0x14)",
            "compile with -fno-stack-protector or -mstack-protector-guard=global",
        )
    draft.refuse_names(
        symbols.name[symbols.is_kept & (symbols.kind == SymbolKind.IFUNC)],
        "the loader must run code to resolve an ifunc",
        "choose the implementation through a function pointer",
    )


def check_stack(draft: Draft) -> None:
    """A section that is executable but not loaded is how an object asks for this."""
    draft.refuse_names(
        (piece.name for piece in draft.sections if piece.flags == {SectionFlag.EXECUTE}),
        "it needs an executable stack",
        "do not take the address of a nested function",
    )


def _apply(draft: Draft, refusals: Sequence[Refusal], names: list[str]) -> None:
    suspects = list(
        filter(re.compile("|".join(each.pattern for each in refusals)).fullmatch, names)
    )
    for pattern, problem, remedy in refusals:
        draft.refuse_names(filter(re.compile(pattern).fullmatch, suspects), problem, remedy)


def check_thread_locals(draft: Draft) -> None:
    problem = "each platform has its own model of thread-local storage (TLS)"
    pieces = [piece for _, piece in draft.kept() if SectionFlag.TLS in piece.flags]
    draft.refuse_names((piece.name for piece in pieces if piece.size), problem, _TLS_REMEDY)
    for piece in pieces:
        piece.flags -= {SectionFlag.TLS}
        piece.kind = SectionKind.DATA if piece.kind == SectionKind.TLS_DATA else SectionKind.BSS
    kinds = [
        howto.kind
        for howto in draft.arch.howtos
        if howto.kind.startswith("tls_")
        or (howto.expression and howto.expression.terms & _TLS_TERMS)
    ]
    draft.refuse_rows(draft.rows_of(*kinds), problem, _TLS_REMEDY)


def check_exceptions(draft: Draft) -> None:
    """Plain unwind tables refer only to code and to each other."""
    unwind = draft.of_kind(SectionKind.UNWIND)
    rows = np.flatnonzero(unwind[draft.relocations.section])
    homes = draft.symbols.section[draft.relocations.symbol[rows]]
    draft.refuse_rows(
        rows[~(unwind | draft.of_kind(SectionKind.CODE))[homes]],
        "exception tables, as for C++, need their platform's own personality routine",
        "compile with -fno-exceptions, or with /GS- and no /EH",
    )
