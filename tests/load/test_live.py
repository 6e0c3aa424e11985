"""The address space equals that of the real process, which prints its own memory."""

import os
import re

import pytest

import bfdpy
from benchmarks.load_sweep import binding_differences, logged_bindings
from tests.load.images import word
from tests.toolchain import need, run

LOW = """
int shared[4] = {1, 2, 3, 4}, *into_shared = shared + 2;
int interposed(void) { return 1; }
__attribute__((visibility("protected"))) int own(void) { return 2; }
_Alignas(64) __thread char aligned[3] = {7};
int old(void) { return 3; }
int new(void) { return 4; }
int function(void) { return interposed() + own() + aligned[0]; }
void *addresses[] = {function, interposed, own, shared};
static void *choose(void) { return old; }
int indirect(void) __attribute__((ifunc("choose")));
#ifdef __GLIBC__
__asm__(".symver old, versioned@V1; .symver new, versioned@@V2");
#endif
__attribute__((constructor)) static void start(void) {}
"""
HIGH = """
extern int shared[], absent __attribute__((weak)), function(void), versioned(void), indirect(void);
extern __thread char aligned[];
__attribute__((tls_model("initial-exec"))) __thread int small = 9;
char zeros[10000];
int interposed(void) { return 5; }
void *pointers[] = {shared + 1, &absent, function, zeros + 5000};
int high(void) { return aligned[1] + small + function() + GNU(versioned() + indirect()); }
__attribute__((constructor)) static void start(void) {}
"""
PROGRAM = r"""
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
extern int shared[], function(void), high(void), first(void), *into_shared;
#ifdef __GLIBC__
__asm__(".symver first, versioned@V1");
#endif
__thread long mine = 11;

static int dump(struct dl_phdr_info *info, size_t size, void *data) {
    char *block = info->dlpi_tls_data;
    unsigned long slide = info->dlpi_addr;
    printf("module %s. %lu %zu %ld\n", info->dlpi_name, slide, info->dlpi_tls_modid,
           block ? (long)(block - (char *)__builtin_thread_pointer()) : 0);
    if (info->dlpi_phdr != (void *)getauxval(AT_PHDR) && !strstr(info->dlpi_name, "live-"))
        return 0;
    for (const ElfW(Phdr) *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++) {
        if (p->p_type != PT_LOAD) continue;
        unsigned long at = (slide + p->p_vaddr) & -4096ul, end = slide + p->p_vaddr + p->p_memsz;
        printf("memory %lu ", at);
        for (; at < end || at % 4096; at++) printf("%02x", *(unsigned char *)at);
        puts("");
    }
    return 0;
}

int main(int count, char **words) {
    if (count > 1)
        return shared[0] + *into_shared + high() + GNU(first()) + mine + (long)function;
    dl_iterate_phdr(dump, 0);
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;) putchar(c);
}
"""


def build(folder, compiler, *program_flags, library_flags=(), is_gnu=True):
    low = LOW if is_gnu else re.sub(".*ifunc.*", "", LOW)
    for name, text in {
        "low.c": "#include <limits.h>\n" + low,
        "high.c": HIGH,
        "main.c": PROGRAM,
    }.items():
        (folder / name).write_text(text)
    (folder / "versions").write_text("V1 {}; V2 { *; } V1;")
    common = (
        "-O1",
        f"-DGNU(x)={'x' if is_gnu else 0}",
        "-L.",
        "-Wl,-rpath,$ORIGIN,-z,relro,-z,lazy",
    )
    shared = (*common, "-shared", "-fPIC", *library_flags)
    run(
        *compiler,
        *shared,
        "low.c",
        "-Wl,--version-script=versions",
        "-o",
        "liblive-low.so",
        cwd=folder,
    )
    run(*compiler, *shared, "high.c", "-llive-low", "-o", "liblive-high.so", cwd=folder)
    run(
        *compiler,
        *common,
        *program_flags,
        "main.c",
        "-llive-high",
        "-llive-low",
        "-o",
        "live-main",
        cwd=folder,
    )
    return folder / "live-main"


def load_like(program, output, **options):
    live = [line.split()[1:] for line in output.splitlines() if line.startswith("module")]
    live = [(os.path.basename(path[:-1]), *map(int, numbers)) for path, *numbers in live]
    libraries = bfdpy.dependencies(program, **options)
    names = {os.path.basename(each.target_path): each.name for each in libraries}
    bases = {names[name]: slide for name, slide, _, _ in live[1:] if name in names}
    base = live[0][1] + libraries.main.binary.base_address
    return bfdpy.load(program, base, bases=bases, **options), live


def loaders_own(space):
    """Bytes that only a running loader can know, or that mean nothing."""
    size, skipped = space.arch.bits // 8, set()
    for module in space.modules:
        dynamic, got = (
            module.binary.sections[".dynamic"],
            module.binary.native.dynamic.get("DT_PLTGOT"),
        )
        spans = [(dynamic.address + module.slide, dynamic.size), (got + module.slide, 3 * size)]
        spans += [(slot.address, size) for slot in module.ifuncs]
        spans += [(slot.function_slot, size) for slot in module.tls_descriptors]
        for segment in module.binary.segments:
            if segment.size > segment.file_size:  # glibc leaves file bytes after a library's bss.
                end = segment.address + segment.size + module.slide
                spans.append((end, -end % 4096))
        skipped |= {start + n for start, length in spans for n in range(length)}
    return skipped


def differences(space, output):
    skipped, found, pages = loaders_own(space), [], re.findall(r"memory (\d+) (\w+)", output)
    assert len(pages) >= 6
    for address, text in pages:
        start, live = int(address), bytes.fromhex(text)
        pairs = enumerate(zip(live, space.read(start, len(live)), strict=True), start)
        found += [at for at, (one, other) in pairs if one != other and at not in skipped]
    return found


def check_tls(space, live):
    theirs = [(id, offset) for _, _, id, offset in live if id]
    assert [(each.tls.id, each.tls.offset) for each in space.modules if each.tls] == theirs


@pytest.mark.parametrize(
    ("program_flags", "library_flags"),
    [
        (("-pie",), ()),
        (("-no-pie", "-fno-pic"), ("-mtls-dialect=gnu2",)),
        (("-pie",), ("-Wl,-Bsymbolic-functions",)),
    ],
)
def test_glibc(program_flags, library_flags, tmp_path):
    need("/lib64/ld-linux-x86-64.so.2")
    program = build(tmp_path, ["gcc"], *program_flags, library_flags=library_flags)
    log = {"LD_DEBUG": "bindings,files", "LD_DEBUG_OUTPUT": str(tmp_path / "log")}
    output = run(program, env={"LD_BIND_NOW": "1", **log})
    space, live = load_like(program, output)
    assert differences(space, output) == []
    check_tls(space, live)

    text = next(tmp_path.glob("log.*")).read_text()
    assert binding_differences(space, logged_bindings(text)) == set()
    order = [os.path.basename(path) for path in re.findall(r"calling init: (.*live.*)", text)]
    modules = dict.fromkeys(each.module.name for each in space.initializers)
    assert list(modules)[-3:] == [*order, "live-main"]

    maps = re.findall(r"^(\w+)-(\w+) (...)p .*live-", output, re.MULTILINE)
    theirs = {
        page: access
        for start, end, access in maps
        for page in range(int(start, 16), int(end, 16), 4096)
    }
    ours = {
        r.address + at: r.permissions for r in space.regions for at in range(0, len(r.data), 4096)
    }
    assert theirs.items() <= ours.items()

    (slot,) = space.module("liblive-high.so").ifuncs
    assert word(space, slot.address) == slot.resolver == space.address_of("choose")
    assert space.address_of("versioned") == space.address_of("new")
    assert space.address_of("versioned", version="V1") == space.address_of("old")
    origin = space.origin("interposed", "liblive-low.so")
    if not library_flags:
        assert {each.definition.module.name for each in origin.bindings} == {"liblive-high.so"}
        assert [each.module.name for each in origin.others] == ["liblive-low.so"]


def test_lazy_slots(tmp_path):
    need("/lib64/ld-linux-x86-64.so.2")
    program = build(tmp_path, ["gcc"], "-pie")
    output = run(program, env={"LD_BIND_NOT": "1"})  # Calls leave the slots as they were.
    eager, _ = load_like(program, output)
    bases = {each.name: each.base for each in eager.modules[1:]}
    space = bfdpy.load(program, eager.main.base, bases=bases, lazy=True)
    assert differences(space, output) == [] != differences(eager, output)
    assert space.origin("high").bindings[0].is_lazy
    space.bind()
    assert space.regions == eager.regions


def test_musl(tmp_path):
    program = build(tmp_path, ["musl-gcc"], "-pie", "-fPIE", is_gnu=False)
    output = run(program)
    space, live = load_like(program, output)
    # musl's allocator takes over what segments leave of their pages.
    segments = [(s.address + m.slide, s.size) for m in space.modules for s in m.binary.segments]
    assert not [
        at for at in differences(space, output) if any(0 <= at - a < n for a, n in segments)
    ]
    check_tls(space, live)


@pytest.mark.parametrize(
    ("cpu", "triplet"),
    [
        ("aarch64", "aarch64-linux-gnu"),
        ("riscv64", "riscv64-linux-gnu"),
        ("arm", "arm-linux-gnueabihf"),
        ("i386", "i686-linux-gnu"),
    ],
)
def test_other_cpus(cpu, triplet, tmp_path):
    root = need(f"/usr/{triplet}/lib/libc.so.6").parents[1]
    program = build(tmp_path, ["clang", f"--target={triplet}", "-fuse-ld=lld"], "-pie", "-fPIE")
    folder = root / "lib"
    output = run(
        f"qemu-{cpu}", "-L", root, "-E", "LD_BIND_NOW=1", "-E", f"LD_LIBRARY_PATH={folder}", program
    )
    space, live = load_like(program, output, library_paths=[folder])
    assert differences(space, output) == []
    check_tls(space, live)
