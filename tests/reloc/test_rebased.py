"""`binary.rebased()` gives the memory of the same image linked for the new address."""

import pytest

import bfdpy
from tests.toolchain import compile_object, run, zig_target

POINTERS = """
int numbers[8] = {1};
char zeros[5000];
int start(void) { return 0; }
void *pointers[] = {numbers, numbers + 3, 0, zeros, pointers};
"""
IMPORTS = "extern char given[], missing[]; void *pointers[] = {given + 5, missing, pointers};"
BASE = 0x5000_0000


def link(folder, source, target, *command):
    (folder / "a.o").write_bytes(compile_object(source, target, "-fPIC"))
    run(*command, "a.o", cwd=folder)
    return bfdpy.open_binary((folder / "a.out").read_bytes())


def link_macho(folder, source, cpu, *options):
    name = cpu.replace("aarch64", "arm64")
    command = ("ld64.lld", "-arch", name, "-platform_version", "macos", "13", "13", *options)
    return link(folder, source, zig_target("macho", cpu), *command)


def check_equal(moved, linked, name):
    section = linked.sections[name]
    memory = moved.rebased(linked.base_address)
    assert memory.read(section.address, section.size) == section.data != moved.sections[name].data
    assert not memory.pending


@pytest.mark.parametrize(
    "target",
    [f"{cpu}-linux-gnu" for cpu in ("x86_64", "x86", "aarch64", "riscv64", "powerpc64le", "s390x")]
    + ["arm-linux-gnueabihf"],
)
@pytest.mark.parametrize("packing", ["none", "relr"])
def test_elf(target, packing, tmp_path):
    command = ("ld.lld", "-e", "start", "-pie", f"--pack-dyn-relocs={packing}")
    moved = link(tmp_path, POINTERS, target, *command)
    options = (f"--image-base={BASE}", "--apply-dynamic-relocs")
    check_equal(moved, link(tmp_path, POINTERS, target, *command, *options), ".data")


@pytest.mark.parametrize("cpu", ["x86_64", "i386", "aarch64"])
def test_pe(cpu, tmp_path):
    command = ("lld-link", "/entry:start", "/subsystem:console", "/safeseh:no", "/out:a.out")
    moved = link(tmp_path, POINTERS, zig_target("coff", cpu), *command, "/base:0x70000000")
    linked = link(tmp_path, POINTERS, zig_target("coff", cpu), *command, f"/base:{BASE:#x}")
    check_equal(moved, linked, ".data")


@pytest.mark.parametrize("cpu", ["x86_64", "aarch64"])
@pytest.mark.parametrize("fixups", ["-fixup_chains", "-no_fixup_chains"])
def test_macho(cpu, fixups, tmp_path):
    moved = link_macho(tmp_path, POINTERS, cpu, "-e", "_start", fixups)
    options = ("-no_fixup_chains", "-pagezero_size", f"{BASE:#x}")
    check_equal(moved, link_macho(tmp_path, POINTERS, cpu, "-e", "_start", *options), "__data")


@pytest.mark.parametrize("format", ["elf", "macho"])
def test_imports_are_bound_or_pending(format, tmp_path):
    if format == "elf":
        prefix, image = "", link(tmp_path, IMPORTS, "x86_64-linux-gnu", "ld.lld", "-shared")
    else:
        options = ("-dylib", "-fixup_chains", "-undefined", "dynamic_lookup")
        prefix, image = "_", link_macho(tmp_path, IMPORTS, "x86_64", *options)
    memory = image.rebased(BASE, {prefix + "given": 0x7000})
    linked = image.symbols[prefix + "pointers"].address
    assert memory.read(BASE + linked, 24) == (
        (0x7005).to_bytes(8, "little")
        + image.read(linked + 8, 8)
        + (BASE + linked).to_bytes(8, "little")
    )
    assert [fixup.symbol.name for fixup in memory.pending] == [prefix + "missing"]


@pytest.mark.parametrize("cpu", ["x86_64", "x86", "aarch64", "riscv64"])
def test_slots_get_the_bare_address_and_the_rest_waits_for_a_loader(cpu, tmp_path):
    source = """
    extern int item, call(void);
    extern __thread int own __attribute__((tls_model("initial-exec")));
    static void *resolve(void) { return 0; }
    int chosen(void) __attribute__((ifunc("resolve"), visibility("hidden")));
    int f(void) { return item + call() + own + chosen(); }
    """
    image = link(tmp_path, source, f"{cpu}-linux-gnu", "ld.lld", "-shared")
    given = {"item": 0x7000, "call": 0x8000, "own": 0x9000}
    memory, size = image.rebased(BASE, given), image.arch.bits // 8
    bound = [fixup for fixup in image.fixups if fixup not in memory.pending]
    slots = {f.symbol.name: memory.read(BASE + f.address, size) for f in bound}
    assert slots == {name: given[name].to_bytes(size, "little") for name in ("item", "call")}
    assert sorted(fixup.kind for fixup in memory.pending) == ["ifunc", f"tpoff{8 * size}"]


def test_refusals(tmp_path):
    fixed = link(tmp_path, POINTERS, "x86-linux-gnu", "ld.lld", "-e", "start")
    assert fixed.rebased(fixed.base_address).read(fixed.symbols["zeros"].address, 9) == bytes(9)
    with pytest.raises(bfdpy.UnsupportedError, match="can only be loaded at"):
        fixed.rebased(BASE)
    with pytest.raises(bfdpy.UnsupportedError, match="is linked"):
        fixed.sections[".data"].relocated({".data": BASE})
    with pytest.raises(bfdpy.UnsupportedError, match="not an image"):
        bfdpy.open_binary(tmp_path / "a.o").rebased(BASE)
    library = link(tmp_path, POINTERS, "x86-linux-gnu", "ld.lld", "-shared")
    with pytest.raises(bfdpy.InvalidValueError, match="leaves the address space"):
        library.rebased(0xFFFF_F000)
