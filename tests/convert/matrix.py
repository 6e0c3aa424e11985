"""Every direction, compiler, option and linker. It takes minutes, so pytest runs only a sample.

python -m tests.convert.matrix [--zlib SOURCES] [--every N]
"""

import argparse
import sys
import tempfile
import zlib
from itertools import permutations, product
from pathlib import Path

import bfdpy
from tests.convert.programs import FEATURES, features_result
from tests.convert.targets import GCC, LINKERS, PRELUDE, compile_with, convert, link_and_run

DIRECTIONS = [
    (arch, source, target)
    for arch in ("x86_64", "aarch64", "i386")
    for source, target in permutations(LINKERS, 2)
    if arch != "i386" or "macho" not in (source, target)
]
_ZLIB_FILES = ["adler32", "crc32", "deflate", "trees", "inflate", "inftrees", "inffast", "zutil"]
_TEXT = bytes(97 + index * index % 251 % 7 for index in range(20000))
_ZLIB_USER = (
    PRELUDE
    + r"""
#include "zlib.h"
typedef __SIZE_TYPE__ size;
void *memcpy(void *to, const void *from, size count) {
    while (count--) ((volatile char *)to)[count] = ((const char *)from)[count];
    return to;
}
void *memset(void *to, int byte, size count) {
    while (count--) ((volatile char *)to)[count] = byte;
    return to;
}
static _Alignas(16) unsigned char heap[1 << 20], text[20000], packed[20000], back[20000];
static void *take(void *used, unsigned count, unsigned each) {
    void *start = heap + *(unsigned *)used;
    *(unsigned *)used += count * each + 15 & ~15;
    return start;
}
static void give(void *used, void *block) {}
static unsigned used;
static z_stream in = {text, sizeof text, 0, packed, sizeof packed, .zalloc = take, give, &used};
static z_stream out = {packed, 0, 0, back, sizeof back, .zalloc = take, give, &used};
API unsigned check(void) {
    for (unsigned at = 0; at < sizeof text; at++) text[at] = 97 + at * at % 251 % 7;
    if (deflateInit(&in, 6) || deflate(&in, Z_FINISH) != Z_STREAM_END) return 1;
    out.avail_in = in.total_out;
    if (inflateInit(&out) || inflate(&out, Z_FINISH) != Z_STREAM_END) return 2;
    return crc32(0, back, out.total_out);
}
"""
)


def linkers_for(format, arch):
    return [name for name in LINKERS[format] if (name, arch) != ("mingw", "aarch64")]


def builds():
    for arch, source in dict.fromkeys((arch, source) for arch, source, _ in DIRECTIONS):
        compilers = ["clang", "zig", *["gcc"] * ((source, arch) in GCC)]
        models = (
            ["-fPIE", "-fPIC", *["-fno-pic"] * (arch == "i386")] if source == "elf" else ["-fPIC"]
        )
        for compiler, level, model in product(compilers, ("-O0", "-O2"), models):
            if (compiler, model) != ("zig", "-fno-pic"):  # Zig refuses that for Linux.
                yield compiler, source, arch, [level, model, "-gdwarf", "-fcommon"]


def zlib_archive(build, sources, folder):
    compiler, format, arch, flags = build
    flags = [*flags, "-DZ_SOLO", "-ffreestanding", "-w", f"-I{sources.resolve()}"]
    archive = bfdpy.Archive.new()
    texts = {name: (sources / f"{name}.c").read_text() for name in _ZLIB_FILES}
    for name, text in (texts | {"user": _ZLIB_USER}).items():
        member = bfdpy.open_binary(compile_with(compiler, format, arch, text, flags, folder))
        for symbol in member.symbols:  # The target's C library must not call these copies.
            if symbol.name.endswith(("memcpy", "memset")):
                symbol.name += "_of_zlib"
        archive.add(f"{name}.o", member)
    return archive.to_bytes()


def outcomes(build, sources, folder):
    compiler, format, arch, flags = build
    if sources:
        data, expected = zlib_archive(build, sources, folder), zlib.crc32(_TEXT)
    else:
        data, expected = compile_with(*build[:3], FEATURES, flags, folder), features_result()
    for target in (to for *start, to in DIRECTIONS if start == [arch, format]):
        routes = [((target,), linker) for linker in linkers_for(target, arch)]
        for route, linker in [*routes, ((target, format), linkers_for(format, arch)[-1])]:
            try:
                found = link_and_run(linker, [convert(data, *route)], folder)
            except Exception as error:
                found = error
            title = (
                f"{arch} {compiler} {' '.join(flags[:2])}: {' > '.join((format, *route))}, {linker}"
            )
            yield title, None if found == [expected] else found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--zlib", type=Path, help="convert this folder of zlib's sources instead")
    parser.add_argument("--every", type=int, default=1, help="take only each Nth build")
    options, faults = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for build in list(builds())[:: options.every]:
            for title, fault in outcomes(build, options.zlib, Path(folder)):
                faults.append(fault)
                print(title, "ok" if fault is None else f"FAILED: {fault}", flush=True)
    print(f"{faults.count(None)} of {len(faults)} programs gave the right answer")
    return faults.count(None) != len(faults)


if __name__ == "__main__":
    sys.exit(main())
