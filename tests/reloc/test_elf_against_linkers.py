"""Every ELF type with an expression gives the bytes that a linker does, or both refuse it.

The cases come from the tables, so a new row is tested unless it is excused here by name.
"""

import random
import re
from dataclasses import replace

import numpy as np
import pytest

from bfdpy.arch import Arch, named_arch
from bfdpy.backends.elf.relocation_types import MODULES, types_for
from bfdpy.reloc import addends
from bfdpy.reloc.field import ULEB128
from tests.reloc.edges import SLOT, differences, probes, refused_slots, solve, summary
from tests.reloc.elf_cases import TLS_SIZE, Case, Target, build, link

TARGETS = {
    named_arch("x86_64"): Target("EM_X86_64", TLS_SIZE),
    named_arch("i386"): Target("EM_386", TLS_SIZE, has_addends=False),
    named_arch("aarch64"): Target("EM_AARCH64", -16),
    Arch("aarch64", 64, "big"): Target("EM_AARCH64", -16),
    named_arch("arm"): Target("EM_ARM", -16, has_addends=False),
    Arch("arm", 32, "big"): Target("EM_ARM", -16, has_addends=False),
    named_arch("riscv64"): Target("EM_RISCV", 0),
    named_arch("riscv32"): Target("EM_RISCV", 0),
    named_arch("ppc"): Target("EM_PPC", 0x7000),
    named_arch("ppc64"): Target("EM_PPC64", 0x7000),
    Arch("ppc64", 64, "little"): Target("EM_PPC64", 0x7000),
    named_arch("s390x"): Target("EM_S390", TLS_SIZE),
    named_arch("mips"): Target("EM_MIPS", 0x7000, False, ("EF_MIPS_ABI_O32", "EF_MIPS_ARCH_32")),
    named_arch("mips64"): Target("EM_MIPS", 0x7000, True, ("EF_MIPS_ARCH_64",)),
    named_arch("loongarch64"): Target(
        "EM_LOONGARCH", 0, True, ("EF_LOONGARCH_OBJABI_V1", "EF_LOONGARCH_ABI_DOUBLE_FLOAT")
    ),
    named_arch("sparc64"): Target("EM_SPARCV9", TLS_SIZE),
    named_arch("m68k"): Target("EM_68K", 0x7000),
}

SYMBOL_SIZE = 100
LOAD_TIME_KINDS = {"relative", "relative64", "ifunc", "got_slot", "jump_slot", "tls_module"}
LOAD_TIME_KINDS |= {"tpoff", "dtpoff"}
# Only loaders take these. Each shares its kind with a type that is compared, on some CPU.
LOAD_TIME_TYPES = re.compile(
    r"R_(386|ARM|SPARC)_TLS_D?TPOFF\d*|R_(AARCH64|RISCV|68K)_TLS_D?TPREL\d+"
    r"|R_LARCH_TLS_TPREL\d+|R_PPC(64)?_TPREL\d+"
)
UNKNOWN_TO_LLD = re.compile(
    r"R_X86_64_GOT(PCREL|PLT)64|R_386_SIZE32|R_ARM_ABS(8|16)|R_PPC_ADDR16|R_PPC(64)?_UADDR\d+"
    r"|R_AARCH64_(TLS(GD|LD)_.*|TLS.*_PREL(19|21)|TLSLE_ADD_TPREL_LO12)"
    r"|R_AARCH64_MOVW_PREL_G3"  # lld never makes this one the MOVN that the ABI asks for.
    r"|R_SPARC_(8|16|UA16|DISP64)|R_68K_.*"
)
GNU_LINKERS = {
    ("x86_64", "little"): "x86_64-linux-gnu-ld",
    ("i386", "little"): "x86_64-linux-gnu-ld -melf_i386",
    ("aarch64", "little"): "aarch64-linux-gnu-ld",
    ("arm", "little"): "arm-linux-gnueabihf-ld",
    ("ppc", "big"): "powerpc64-linux-gnu-ld -melf32ppc",
    ("ppc64", "big"): "powerpc64-linux-gnu-ld",
    ("sparc64", "big"): "sparc64-linux-gnu-ld",
    ("m68k", "big"): "m68k-linux-gnu-ld",
}
# The linker stores values of these that do not fit, or allows twice their range. bfdpy refuses.
LAXER_LINKER = re.compile(
    r"R_(RISCV|LARCH|MIPS)_32|R_MIPS_(26|PC32)|R_(MIPS|LARCH)_TLS_D?TPREL32|R_390_TLS_L(E|DO)32"
    r"|R_AARCH64_LD64_GOTPAGE_LO15|R_SPARC_(8|16|UA16)|R_68K_(8|16)|R_PPC64_UADDR32"
)
# The linker takes only signed or only unsigned values of these, or does not wrap at 32 bits.
STRICTER_LINKER = re.compile(
    r"R_RISCV_(SET32|32_PCREL|PLT32|GOT32_PCREL)|R_SPARC_(UA)?32|R_ARM_ABS(8|16)"
    r"|R_PPC_U?ADDR16|R_PPC64_UADDR16|R_AARCH64_(PLT32|TLSLD_MOVW_DTPREL_G\d)"
)

# Linkers read or rewrite the opcodes of these. Each is a list of 16-bit or 32-bit units.
OPCODES = {
    ("arm", "call"): [["eb000000"], ["fa000000"]],
    ("arm", "thumb_call"): [["f000", "d000"], ["f000", "c000"]],
    ("arm", "thumb_jump"): [["f000", "9000"]],
    ("arm", "thumb_branch19"): [["f040", "8000"]],
    **{
        ("arm", f"thumb_{relative}{move}"): [[opcode, "0300"]]
        for relative in ("", "pcrel_")
        for move, opcode in (("movw", "f240"), ("movt", "f2c0"))
    },
    ("ppc64", "call"): [["48000001"]],
    ("aarch64", "jump"): [["14000000"]],
    ("aarch64", "pcrel_g3"): [["d2800003"]],
    **{("aarch64", f"dtpoff_g{n}"): [["d2800003"]] for n in range(3)},
    # In big-endian code lld takes these opcodes from the next halfword.
    ("arm", "thumb_branch11"): [["e000", "e000"]],
    ("arm", "thumb_branch8"): [["d000", "d000"]],
    **{
        ("aarch64", f"{kind}_g{n}_nc"): [["f2800003"]]
        for kind in ("pcrel", "tpoff", "dtpoff")
        for n in range(3)
    },
}


def takes_no_addend(native):
    """GNU ld allows none on AArch64's TLS slots, so their values cannot be aimed."""
    return re.fullmatch(
        r"R_AARCH64_TLS([GL]D_ADR_.*|[GL]D_ADD_LO12_NC|.*_PREL(19|21))", native.name
    )


def rows_of(arch):
    for native in types_for(arch).values():
        howto = arch.howto(native.kind)
        if howto.expression and howto.field is not ULEB128:
            too_wide = howto.field.bits > arch.bits
            at_load = native.kind in LOAD_TIME_KINDS or LOAD_TIME_TYPES.fullmatch(native.name)
            if not (too_wide or at_load):
                yield native, howto


def job_of(arch, native, howto):
    """The linker, and whether it makes a library, where no GOT or TLS access is optimised away."""
    shared = any(term.startswith(("G", "DTP")) for term in howto.expression.terms)
    shared |= "tls_desc" in howto.kind
    gnu = GNU_LINKERS.get((arch.name, arch.byteorder), "")  # One byte order will do for those.
    return gnu if UNKNOWN_TO_LLD.fullmatch(native.name) else "ld.lld", shared


def slot_content(arch, native, howto, rng):
    """Random bytes around a field that holds a random addend, or 0 if addends are explicit."""
    content, at = bytearray(rng.randbytes(SLOT)), np.array([4])
    # A PowerPC ADDI, and an i386 ModRM without or with a base register.
    content[2:4] = 0x38, rng.choice([0x05, 0x83])
    if opcodes := OPCODES.get((arch.name, howto.kind)):
        order = -1 if (howto.field.byteorder or arch.byteorder) == "little" else 1
        content[4:8] = b"".join(bytes.fromhex(unit)[::order] for unit in rng.choice(opcodes))
    if TARGETS[arch].has_addends:
        if howto.role.name != "ADD":
            howto.field.write(content, at, arch.byteorder, np.array([0]))
        return content, 0 if takes_no_addend(native) else rng.randrange(-64, 64) * 16
    bits = addends.addend_field(native, howto).bits
    # lld takes the wrong bit of a long Thumb branch as the sign, and never clears a load's U bit.
    bits -= 2 * (howto.kind in ("thumb_call", "thumb_jump", "thumb_branch19"))
    while True:
        addend = np.array(
            [rng.randrange(-(1 << bits), (howto.kind != "thumb_literal12") << bits) & ~3]
        )
        if addends.addends_fit(native, howto, addend).all():
            addends.write_addends(native, howto, content, at, arch.byteorder, addend)
            return content, int(addend[0])


def symbol_for(howto):
    terms = howto.expression.terms
    if terms & {"G_TP", "G_GD"} or "tls_desc" in howto.kind:
        return {
            "Name": "_".join(howto.kind.split("_")[:2]),
            "Type": "STT_TLS",
        }  # One for each model.
    if "G_LD" in terms:
        return {"Name": "own", "Type": "STT_TLS", "Section": ".tdata", "Other": ["STV_HIDDEN"]}
    if "G" in terms:
        return {"Name": "imported"}
    if terms & {"TP", "DTP"}:
        return {"Type": "STT_TLS", "Section": ".tdata", "Other": ["STV_HIDDEN"]}
    if "GOT" in terms:
        return {"Section": ".text", "Other": ["STV_HIDDEN"]}
    return {"Index": "SHN_ABS", "Size": SYMBOL_SIZE}


def plain_case(arch, native, howto, rng):
    content, addend = slot_content(arch, native, howto, rng)
    anchor = None
    if "ANCHOR" in howto.expression.terms:
        anchor = "R_RISCV_TLSDESC_HI20" if "tls_desc" in howto.kind else "R_RISCV_PCREL_HI20"
    return Case(native.name, content, symbol_for(howto), addend, anchor=anchor)


def aimed(arch, howto, case, value, place, linked):
    """The case, with its symbol or else its addend chosen so that it computes `value`."""
    template = linked.sections[".tdata"]
    terms = linked.terms | {"P": place, "A": case.addend, "DTP": template + arch.dtp_bias}
    terms["Z"] = SYMBOL_SIZE
    if case.anchor:
        near = {"Value": place + value % 2**30} if "Index" in case.symbol else {}
        return replace(case, symbol=case.symbol | near)
    if howto.expression.terms & {"S", "L"}:
        origin = linked.sections.get(case.symbol.get("Section"), 0)
        offset = (solve(howto, value, "S", **terms) - origin) % 2**arch.bits
        return replace(case, symbol=case.symbol | {"Value": offset})
    if not TARGETS[arch].has_addends:
        return case
    half = 1 << arch.bits - 1
    return replace(case, addend=(solve(howto, value, "A", **terms) + half) % (2 * half) - half)


def variants(howto, case):
    """On ARM the target may also be a function of either instruction set."""
    yield case
    if "FUNCTION" in howto.expression.terms and case.fits and case.symbol["Value"] % 2 == 0:
        function = case.symbol | {"Type": "STT_FUNC"}
        yield replace(case, symbol=function | {"Value": function["Value"] | 1})
        if "interwork" in howto.expression.text:
            yield replace(case, symbol=function)


def jobs():
    for arch in TARGETS:
        for linker, shared in sorted({job_of(arch, *row) for row in rows_of(arch)}):
            name = f"{arch}-{arch.byteorder}-{linker}-{'library' if shared else 'program'}"
            if linker:
                yield pytest.param(arch, linker, shared, id=name)


@pytest.mark.parametrize(("arch", "linker", "shared"), list(jobs()))
def test_same_bytes_and_same_refusals(arch, linker, shared, tmp_path):
    rng, target, path = random.Random(0), TARGETS[arch], tmp_path / "cases.o"
    rows = [row for row in rows_of(arch) if job_of(arch, *row) == (linker, shared)]

    def linked_from(cases):
        section = build(path, arch, target, cases).sections[".text"]
        return section, link(linker, path, arch, target, shared)

    _, layout = linked_from({slot: plain_case(arch, *row, rng) for slot, row in enumerate(rows)})
    cases = {}
    for native, howto in rows:
        if takes_no_addend(native):
            cases[len(cases)] = plain_case(arch, native, howto, rng)
            continue
        for value, fits in probes(howto, rng, arch.bits):
            plain = replace(plain_case(arch, native, howto, rng), fits=fits)
            for choice in range(3):
                place = layout.sections[".text"] + len(cases) * SLOT + 4
                case = aimed(arch, howto, plain, value, place, layout)
                for variant in list(variants(howto, case))[choice : choice + 1]:
                    cases[len(cases)] = variant

    section, linked = linked_from(cases)
    misfits = {slot for slot, case in cases.items() if not case.fits}
    ours = refused_slots(section, linked.sections, {}, linked.terms)
    assert not (wrong := [cases[slot] for slot in ours ^ misfits]), summary(wrong)
    disputed = [cases[slot] for slot in sorted(linked.refused ^ misfits)]
    disputed = [
        case
        for case in disputed
        if not (STRICTER_LINKER if case.fits else LAXER_LINKER).fullmatch(case.type)
    ]

    cases = {slot: case for slot, case in cases.items() if slot not in misfits | linked.refused}
    assert {case.type for case in cases.values()} == {native.name for native, _ in rows}
    section, linked = linked_from(cases)
    relocated = section.relocated(linked.sections, {}, linked.terms)
    assert not (wrong := disputed + differences(cases, relocated, linked.text)), summary(wrong)


def test_every_family_of_cpus_is_compared():
    compared = {MODULES[arch.name] for arch in TARGETS}
    assert set(MODULES.values()) - compared == {"bpf"}  # No linker here takes BPF.


@pytest.mark.parametrize("name", MODULES)
def test_types_name_kinds_that_exist(name):
    arch = named_arch(name)
    assert {native.kind for native in types_for(arch).values()} <= arch.howto_index.keys()
