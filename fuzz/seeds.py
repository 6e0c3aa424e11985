"""Small valid inputs that use many features. They are compiled once, into the work folder."""

import tempfile
from pathlib import Path

import bfdpy
from fuzz import texts
from tests.macho import images as macho
from tests.macho.tools import clang as macho_object
from tests.pe import inputs as pe
from tests.toolchain import run

PROGRAM = """
extern int outside(int), number;
__attribute__((weak)) int soft(void) { return 4; }
int table[3] = {1, 2, 3}, *pointer = &table[1], zeros[9];
__attribute__((constructor)) static void early(void) { zeros[1] = number; }
const char *text(void) { return "text"; }
int start(void) { return outside(*pointer) + soft() + zeros[2]; }
"""
THREADS = "__thread int own = 1, blank; int sum(void) { return own + blank; }"
CLASSES = """
template <class T> struct Box { virtual T get() { static T kept; return kept++; } };
int use(Box<int> *box) { try { return box->get() + Box<long>().get(); } catch (int) { return 1; } }
"""
_ELF_CPUS = ("x86_64", "i386", "aarch64", "armv7", "riscv64", "mips64", "powerpc64", "s390x")
_LINKED_CPUS = _ELF_CPUS[:5]
_PACKING = ("none", "relr", "android", "android+relr", "none")
_LINKING = ("-zmax-page-size=4096", "--build-id", "--undefined-version")
_RESOURCES = {(bfdpy.ResourceType.RCDATA, "name"): b"data", ("own", 7): b"more"}


def _elf_object(cpu, source, *flags, name="in.c"):
    command = ("clang", f"--target={cpu}-linux-gnu", "-O1", "-fPIC", *flags, "-c", name, "-oout")
    return pe.build(command, {name: source}, "out")


def _elf_image(inputs, *flags):
    with tempfile.TemporaryDirectory() as folder:
        files = {f"{index}.o": data for index, data in enumerate(inputs)}
        for name, data in (files | {"versions": texts.VERSIONS}).items():
            Path(folder, name).write_bytes(data)
        run("ld.lld", *_LINKING, *flags, *files, "-oout", cwd=folder)
        return Path(folder, "out").read_bytes()


def _elf():
    plain = {cpu: _elf_object(cpu, PROGRAM) for cpu in _ELF_CPUS}
    yield from plain.values()
    yield _elf_object("x86_64", PROGRAM + THREADS, "-g", "-gz", "-fcommon")
    yield _elf_object("x86_64", PROGRAM, "-g", "-fno-asynchronous-unwind-tables")
    yield _elf_object("x86_64", CLASSES, "-Wa,--crel,--allow-experimental-crel", name="in.cc")
    yield _elf_object("aarch64", CLASSES, name="in.cc")
    threads = _elf_object("x86_64", THREADS + "int number; int outside(int n) { return n; }")
    shared = ("-shared", "-soname=libone.so", "--version-script=versions", "--hash-style=both")
    yield (library := _elf_image([threads], *shared))
    yield _elf_image(
        [plain["x86_64"], library],
        "-pie",
        "-estart",
        "--allow-shlib-undefined",
        "-rpath=$ORIGIN",
        "--dynamic-linker=/ld",
    )
    yield _elf_image([plain["x86_64"], threads], "-estart", "-static")
    for cpu, packing in zip(_LINKED_CPUS, _PACKING, strict=True):
        yield _elf_image([plain[cpu]], *shared, f"--pack-dyn-relocs={packing}")


def _pe():
    for cpu in pe.ARCHES:
        yield pe.clang(PROGRAM, cpu, "-O1")
        yield pe.program(cpu)
    yield pe.clang(PROGRAM + THREADS, "x86_64", "-g", "-fcommon")
    yield pe.clang(CLASSES, "x86_64", "-O1", suffix=".cc", abi="msvc")
    yield pe.clang(CLASSES, "aarch64", "-O1", suffix=".cc")
    yield pe.library()
    yield pe.library("i386")
    helper = pe.clang("void __delayLoadHelper2(void) {}")
    inputs = (pe.clang("int one(void); int start(void) { return one(); }"), helper)
    flags = ("-entry:start", "-delayload:Parts.dll")
    yield pe.link(*inputs, pe.dlltool(pe.DEFINITIONS), flags=flags)
    program = bfdpy.open_binary(pe.program())
    program.native.resources.version = bfdpy.VersionInfo()
    program.native.resources.manifest = b"<assembly/>"
    for key, data in _RESOURCES.items():
        program.native.resources.set(*key, data)
    yield program.to_bytes()


def _macho():
    for cpu in ("x86_64", "aarch64", "i386"):
        yield macho_object(PROGRAM, cpu, "-O1")
    yield macho_object(PROGRAM + THREADS, "aarch64", "-O1", "-g", "-fcommon")
    yield macho_object(CLASSES, "x86_64", "-O1", language="c++")
    yield macho_object(CLASSES, "aarch64", "-O1", language="c++")
    yield from map(macho.user, macho.VARIANTS)
    yield macho.program(macho.SIGNED)


def _archive(flavor, members):
    archive = bfdpy.Archive.new(flavor)
    for index, data in enumerate(members):
        archive.add(f"{'long name ' * 2 * index}{index}.o", data)
    return archive.to_bytes()


def _containers():
    elf = [_elf_object("x86_64", source) for source in (PROGRAM, THREADS)]
    intel, arm = (macho_object(PROGRAM, cpu, "-O1") for cpu in ("x86_64", "aarch64"))
    yield from (_archive(flavor, elf) for flavor in ("gnu", "gnu64", "bsd"))
    yield from (_archive(flavor, [arm]) for flavor in ("darwin", "darwin64"))
    yield _archive("windows", [pe.clang(PROGRAM, "x86_64", "-O1"), pe.clang(THREADS)])
    yield pe.dlltool(pe.DEFINITIONS)
    yield pe.build(("ar", "rcT", "out.a", "in.o"), {"in.o": elf[0]}, "out.a")
    yield bfdpy.Universal.new([intel, arm]).to_bytes()
    archives = [_archive("darwin", [each]) for each in (intel, arm)]
    yield bfdpy.Universal.new(archives, wide=True).to_bytes()


FAMILIES = {"elf": _elf, "pe": _pe, "macho": _macho, "containers": _containers, "text": texts.seeds}


def seed_folder(work: Path, family: str) -> Path:
    folder = work / "seeds" / family
    if not folder.exists():
        made = list(FAMILIES[family]())
        folder.mkdir(parents=True)
        for index, data in enumerate(made):
            (folder / f"{index:02}").write_bytes(data)
    return folder


def seeds(work: Path, family: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted(seed_folder(work, family).iterdir())]
