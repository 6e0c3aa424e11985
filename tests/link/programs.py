"""Programs for the real C libraries, and how a compiler driver would link them."""

from functools import cache
from pathlib import Path

from tests.toolchain import need, run, tool

TRIPLES = {
    "x86_64": "x86_64-linux-gnu",
    "aarch64": "aarch64-linux-gnu",
    "i386": "i686-linux-gnu",
    "riscv64": "riscv64-linux-gnu",
    "arm": "arm-linux-gnueabihf",
}
GREETING = "你好，世界！"  # noqa: RUF001

HELLO = f"""#include <stdio.h>
void hello(void) {{ puts("{GREETING}"); }}
"""
MAIN = r"""
#include <pthread.h>
#include <stdio.h>
#include <string.h>
void hello(void);
extern int absent(void) __attribute__((weak));
extern const int __start_plugins[], __stop_plugins[];
__attribute__((used, section("plugins"))) static const int first = 20, second = 22;
__thread int counter = 5;
static __thread int own = 1, other;
__thread char aligned[3] __attribute__((aligned(64)));
int shared;
static char order[8];
__attribute__((constructor)) static void last(void) { strcat(order, "c"); }
__attribute__((constructor(200))) static void late(void) { strcat(order, "b"); }
__attribute__((constructor(101))) static void early(void) { strcat(order, "a"); }
__attribute__((destructor)) static void bye(void) { puts("bye"); }
void never_called(void) { puts("unreachable"); }
static void *work(void *step) {
    counter += (long)step; own += counter; other += own;
    char *volatile address = aligned;
    return (void *)(long)(other + (long)address % 64);
}
int main(void) {
    pthread_t threads[2];
    void *results[2];
    int sum = shared + (absent ? absent() : 0);
    hello();
    for (long i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, (void *)(i + 1));
    for (long i = 0; i < 2; i++) pthread_join(threads[i], &results[i]);
    for (const int *each = __start_plugins; each < __stop_plugins; each++) sum += *each;
    printf("%s %ld %ld %d %d %.1f\n", order, (long)results[0], (long)results[1], counter, sum, .5);
}
"""
MAIN_OUTPUT = f"{GREETING}\nabc 7 8 5 42 0.5\nbye\n"

THROWER = r"""
#include <stdexcept>
#include <cstdio>
inline int next() { static int calls; return ++calls; }
struct Guard { ~Guard() { std::printf("unwound %d\n", next()); } };
void fail() { Guard guard; throw std::runtime_error("caught"); }
"""
CATCHER = r"""
#include <stdexcept>
#include <cstdio>
inline int next() { static int calls; return ++calls; }
void fail();
int main() {
    try { fail(); }
    catch (const std::exception &error) { std::printf("%s %d\n", error.what(), next()); }
}
"""
CATCHER_OUTPUT = "unwound 1\ncaught 2\n"


def compile_for(arch, source, path, *flags):
    """With the system's headers. The language goes by the suffix of `path`."""
    toolchain_file(arch, "libstdc++.a" if path.suffix == ".cpp" else "libc.a")
    path.write_text(source, encoding="utf-8")
    common = ("-O1", "-g", "-fcommon", "-ffunction-sections", "-fdata-sections")
    target = f"--target={TRIPLES[arch]}"
    run("clang", target, *common, *flags, "-c", path, "-o", path.with_suffix(".o"))
    return path.with_suffix(".o")


@cache
def _library_paths(arch):
    listing = run("clang", f"--target={TRIPLES[arch]}", "-print-search-dirs")
    folders = listing.partition("libraries: =")[2].strip().split(":")
    return [Path(folder) for folder in folders if TRIPLES[arch] in folder]


def toolchain_file(arch, name):
    found = (folder / name for folder in _library_paths(arch) if (folder / name).exists())
    return need(next(found, f"{name} for {arch}"))


def with_glibc(arch, *objects, libraries=()):
    before = ("crt1.o", "crti.o", "crtbeginT.o")
    after = (*libraries, "libgcc.a", "libgcc_eh.a", "libc.a", "crtend.o", "crtn.o")
    files = [toolchain_file(arch, name) for name in (*before, *after)]
    return [*files[: len(before)], *objects, *files[len(before) :]]


def execute(binary, folder, **options):
    path = folder / "program"
    binary.save(path)
    if binary.arch.name == "x86_64":
        return run(path, **options)
    return run(Path(tool(f"qemu-{binary.arch.name}")), path, **options)
