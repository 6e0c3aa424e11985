"""Every Mach-O type with an expression gives the bytes that a linker does, or both refuse it."""

import random
import re

import pytest

import bfdpy
from tests.reloc.edges import SLOT, differences, probes, refused_slots, solve
from tests.toolchain import APPLE, run

DATA = {"abs64": ".quad {s}+48", "difference64": ".quad _datum-_base-32"}
DATA |= {"difference32": ".long _base-_datum+32"}
SOURCES = {
    "x86_64": [
        *DATA.items(),
        ("abs32", ".long {s}+48"),
        ("call", "call {s}"),
        ("pcrel32", "leaq {s}+16(%rip), %rax"),
        ("pcrel32", "movb $1, {s}(%rip)"),
        ("pcrel32", "movw $1, {s}(%rip)"),
        ("pcrel32", "movl $1, {s}(%rip)"),
        ("pcrel32", "movl $1, {s}-16(%rip)"),
        ("got_pcrel32_relax_rex", "movq _imported@GOTPCREL(%rip), %rax"),
        ("got_pcrel32", "cmpq $1, _imported@GOTPCREL(%rip)"),
        ("got_pcrel32", ".long _imported@GOTPCREL+4"),
        ("tlv", "movq _imported_tls@TLVP(%rip), %rdi"),
    ],
    "arm64": [
        *DATA.items(),
        ("abs32", ".long {s}+48"),
        ("call", "bl {s}"),
        ("jump", "b {s}+16"),
        ("page21", "adrp x3, {s}@PAGE+16"),
        ("lo12", "add x3, x4, {s}@PAGEOFF+3"),
        ("lo12", "ldrb w3, [x4, {s}@PAGEOFF]"),
        ("lo12_ldst16", "ldrh w3, [x4, {s}@PAGEOFF]"),
        ("lo12_ldst32", "str s3, [x4, {s}@PAGEOFF]"),
        ("lo12_ldst64", "ldr x3, [x4, {s}@PAGEOFF+16]"),
        ("lo12_ldst128", "ldr q3, [x4, {s}@PAGEOFF]"),
        ("got_page21", "adrp x3, _imported@GOTPAGE"),
        ("got_lo12", "ldr x3, [x3, _imported@GOTPAGEOFF]"),
        ("got_pcrel32", ".long _imported@GOT-."),
        ("tlv_page21", "adrp x0, _imported_tls@TLVPPAGE"),
        ("tlv_lo12", "ldr x0, [x0, _imported_tls@TLVPPAGEOFF]"),
    ],
    "i386": [
        ("abs32", ".long {s}+48"),
        ("abs16", ".short _next"),
        ("call", "call _datum+4"),
        ("pcrel16", "callw _next"),
        ("difference16", ".short _datum-_base"),
        ("difference16", ".short Lown-_base"),
        ("tlv_difference", "movl _imported_tls@TLVP-_base(%ebx), %eax"),
        ("difference32", ".long _datum-_base+8"),
        ("difference32", ".long Lown-_base-8"),
    ],
}
# The linker refuses these here, except that for "tlv" it stores 0 when the variable is imported.
EXCUSED = {
    "x86_64": set(),
    "arm64": {"got_abs64"},
    "i386": {"abs8", "abs64", "difference64", "pcrel8", "tlv"},
}
STRICTER_LINKER = {
    "x86_64": set(),
    "arm64": {"abs32"},
    "i386": set(),
}  # It takes no negative value.
LAXER_LINKER = {"page21"}  # lld allows four times the reach of an ADRP.
SYSTEM = """--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos, arm64-macos, i386-macos ]
install-name: /usr/lib/libSystem.B.dylib
exports:
  - targets: [ x86_64-macos, arm64-macos, i386-macos ]
    symbols: [ _imported, dyld_stub_binder ]
    thread-local-symbols: [ _imported_tls ]
...
"""


def assemble(folder, cpu, name, lines):
    triple = f"--triple={cpu}-apple-macos10.13"
    run("llvm-mc", triple, "--filetype=obj", "-o", folder / name, input="\n".join(lines) + "\n")


def build(folder, cpu, cases):
    """`cases` maps slot numbers to an instruction and its target's address."""
    lines = [".globl _start, _base, _datum", "_start:"]
    for slot, (source, _) in cases.items():
        lines += [f".org {slot * SLOT}", source.format(s=f"_s{slot}")]
    assemble(
        folder,
        cpu,
        "a.o",
        [*lines, ".p2align 4", "_base: .long 0", ".data", "_datum: .long 0", "Lown: .long 0"],
    )
    targets = (f".globl _s{slot}\n_s{slot} = {value}" for slot, (_, value) in cases.items())
    assemble(folder, cpu, "b.o", [*targets, ".globl _next", "_next: nop"])
    return bfdpy.open_binary((folder / "a.o").read_bytes())


def link(folder, cpu, status=0):
    (folder / "libSystem.tbd").write_text(SYSTEM)
    linker = (APPLE + "ld", "-no_pie") if cpu == "i386" else ("ld64.lld", "--error-limit=0")
    version = ("-platform_version", "macos", "10.13", "10.13")
    inputs = ("a.o", "b.o", "-L.", "-lSystem", "-o", "a.out")
    return run(*linker, "-arch", cpu, *version, "-e", "_start", *inputs, cwd=folder, status=status)


def layout(folder):
    """The output's section addresses and slots, and its code."""
    listing = run("llvm-objdump", "--macho", "--section-headers", "--bind", folder / "a.out")
    found = re.findall(r"\d+ (__text|__data) +\w+ (\w+)", listing)
    slots = {name: int(at, 16) for at, name in re.findall(r"0x(\w+) +pointer.* (\w+)", listing)}
    terms = {"G": slots.get("_imported", 0), "G_TLV": slots.get("_imported_tls", 0)}
    run("llvm-objcopy", "--dump-section=__TEXT,__text=text", "a.out", "copy", cwd=folder)
    return {name: int(at, 16) for name, at in found}, terms, (folder / "text").read_bytes()


@pytest.mark.parametrize("cpu", SOURCES)
def test_same_bytes_and_same_refusals(cpu, tmp_path):
    rng, arch = random.Random(0), bfdpy.arch.named_arch(cpu)
    wanted = [
        (kind, source, *probe)
        for kind, source in SOURCES[cpu]
        for probe in (probes(arch.howto(kind), rng, arch.bits) if "{s}" in source else [(0, True)])
    ]
    binary = build(tmp_path, cpu, {slot: (case[1], 0) for slot, case in enumerate(wanted)})
    relocations = {r.offset // SLOT: r for r in binary.sections["__text"].relocations}
    assert [relocations[slot].kind for slot in range(len(wanted))] == [case[0] for case in wanted]
    types = binary.native.relocation_table.types
    untested = set(types) - set(binary.native.relocation_table.type_id)
    assert {types[id].kind for id in untested} <= EXCUSED[cpu] | {"unknown"}

    # The addresses do not depend on the targets, so any that fit will do to learn them.
    near = [0 if kind == "abs32" else 1 << 32 for kind, *_ in wanted]
    build(tmp_path, cpu, {slot: (case[1], near[slot]) for slot, case in enumerate(wanted)})
    link(tmp_path, cpu)
    sections, terms, _ = layout(tmp_path)
    text, cases = sections["__text"], {}
    for slot, (kind, source, value, _) in enumerate(wanted):
        known = {"P": text + relocations[slot].offset, "A": relocations[slot].addend}
        cases[slot] = source, solve(arch.howto(kind), value, "S", **known) % 2**arch.bits
    symbols = {f"_s{slot}": target for slot, (_, target) in cases.items()}
    symbols["_next"] = text + binary.sections["__text"].size

    section = build(tmp_path, cpu, cases).sections["__text"]
    misfits = {slot for slot, case in enumerate(wanted) if not case[3]}
    assert refused_slots(section, sections, symbols, terms) == misfits
    refused = set(map(int, re.findall(r"references _s(\d+)", link(tmp_path, cpu, status=None))))
    assert {wanted[slot][0] for slot in refused - misfits} <= STRICTER_LINKER[cpu]
    misfits |= refused
    assert {wanted[slot][0] for slot in misfits - refused} <= LAXER_LINKER

    cases |= {slot: (cases[slot][0], near[slot]) for slot in misfits}
    symbols |= {f"_s{slot}": near[slot] for slot in misfits}
    section = build(tmp_path, cpu, cases).sections["__text"]
    link(tmp_path, cpu)
    relocated = section.relocated(sections, symbols, terms)
    assert differences(cases, relocated, layout(tmp_path)[2]) == []
