"""Dynamic images under glibc's own loader, beside images that GNU ld made."""

import sys
import sysconfig
import zlib
from pathlib import Path

import pytest

import bfdpy
from tests.link import programs
from tests.link.dynamic import ARCHES, Workshop, check_tables
from tests.link.test_command import link_with_gcc
from tests.toolchain import need, run

MODELS = {"pie": ("-fPIE", "-pie"), "fixed": ("-fno-pic", "-no-pie")}

LIBRARY = r"""
int alias = 40;
extern int counter __attribute__((weak, alias("alias")));
int *pointer = &counter;
const int table[2] = {7, 8};
extern int from_program(void), absent(void) __attribute__((weak));
int replaced(void) { return 1; }
__attribute__((visibility("protected"), noinline)) int guarded(void) { return 2; }
__attribute__((visibility("hidden"))) int secret(void) { return 3; }
static int four(void) { return 4; }
static void *choose(void) { return four; }
int chosen(void) __attribute__((ifunc("choose")));
static int inner(void) __attribute__((ifunc("choose")));
__attribute__((constructor)) static void start(void) { alias++; }
int digits(void) {
    return replaced() * 10000 + guarded() * 1000 + secret() * 100 + inner() * 10 + from_program()
        + (absent ? absent() : 0);
}
int bump(void) { return ++alias; }
void *address_of_bump(void) { return bump; }
"""
PROGRAM = r"""
#include <stdio.h>
extern int counter, *pointer, digits(void), bump(void), chosen(void);
extern int absent(void) __attribute__((weak));
extern const int table[2];
extern char **environ;
void *address_of_bump(void), *volatile stored = bump;
int replaced(void) { return 9; }
int guarded(void) { return 8; }
int secret(void) { return 7; }
int from_program(void) { return 5; }
static int six(void) { return 6; }
static void *choose(void) { return six; }
int own(void) __attribute__((ifunc("choose")));
int main(int count, char **words, char **variables) {
    bump();
    fprintf(stdout, "%d %d %d %d %d ", digits(), counter, table[1], chosen(), own());
    printf("%d%d%d%d%d\n", pointer == &counter, address_of_bump() == bump,
           stored == bump, environ == variables, !absent);
}
"""


@pytest.fixture(params=ARCHES)
def shop(request, tmp_path):
    return Workshop(tmp_path, request.param)


@pytest.mark.parametrize("model", MODELS)
def test_symbols_cross_between_images_of_either_linker(shop, model):
    library = shop.compile("library.c", LIBRARY, "-fPIC", "-fsemantic-interposition")
    program = shop.compile("main.c", PROGRAM, MODELS[model][0])
    for first, second, *flags in (
        ("bfdpy", "gnu"),
        ("gnu", "bfdpy"),
        ("bfdpy", "bfdpy", "-Wl,-z,now,--gc-sections,--hash-style=sysv"),
    ):
        shared = shop.link("liba.so", "-shared", library, *flags, linker=first)
        main = shop.link("main", MODELS[model][1], program, "-la", *flags, linker=second)
        assert shop.run(main) == "92345 42 8 4 6 11111\n"
        check_tables(shared if first == "bfdpy" else main)
    copies = {fixup.symbol.name for fixup in bfdpy.open(main).fixups if fixup.kind == "copy"}
    assert ("counter" in copies) == (model == "fixed")


@pytest.mark.parametrize("flags", [("-pie",), ("-no-pie",), ("-static-pie", "-Wl,--gc-sections")])
def test_threads_constructors_and_named_sections(shop, flags):
    sources = {"main.c": programs.MAIN, "hello.c": programs.HELLO}
    main = shop.link("main", *flags, *(shop.compile(*each, "-fPIC") for each in sources.items()))
    assert shop.run(main, encoding="utf-8") == programs.MAIN_OUTPUT
    image = bfdpy.open(main)
    assert image.native.is_movable == (flags[0] != "-no-pie")
    assert (image.interpreter is None) == (flags[0] == "-static-pie")


VARIABLES = r"""
#define MODEL(name) __attribute__((tls_model(name)))
__thread int general = 1, replaced = 100;
__thread char aligned[3] __attribute__((aligned(64)));
static __thread int first MODEL("local-dynamic") = 2, second MODEL("local-dynamic");
__attribute__((visibility("hidden"))) __thread int hidden MODEL("global-dynamic") = 3;
static __thread int own_initial MODEL("initial-exec") = 4;
__thread int initial MODEL("initial-exec") = 5;
extern __thread int of_program;
int step(void) {
    char *volatile address = aligned;
    second += ++first;
    return ++general + second + ++hidden + ++own_initial + ++initial + replaced + of_program
        + (long)address % 64;
}
"""
THREADS = r"""
#include <pthread.h>
#include <stdio.h>
extern __thread int general, initial __attribute__((tls_model("initial-exec")));
__thread int of_program = 1000, replaced = 200;
static __thread int own __attribute__((tls_model("local-exec"))) = 7;
int step(void);
void *work(void *unused) {
    general += 10;
    int sum = step();
    printf("%d %d %d %d\n", sum, general, initial, ++own);
    return 0;
}
int main(void) {
    pthread_t thread;
    work(0);
    pthread_create(&thread, 0, work, 0);
    pthread_join(thread, 0);
}
"""


@pytest.mark.parametrize(
    ("arch", "flags"), [("x86_64", ()), ("x86_64", ("-mtls-dialect=gnu2",)), ("aarch64", ())]
)
def test_every_tls_model(tmp_path, arch, flags):
    shop = Workshop(tmp_path, arch)
    library = shop.compile("library.c", VARIABLES, "-fPIC", *flags)
    check_tables(shop.link("liba.so", "-shared", library))
    assert "STATIC_TLS" in run("readelf", "-d", tmp_path / "liba.so")
    for code, kind in (*MODELS.values(), ("-fPIC", "-pie")):
        main = shop.link("main", kind, shop.compile("main.c", THREADS, code, *flags), "-la")
        assert shop.run(main) == "1230 12 6 8\n" * 2


OPENER = r"""
#include <dlfcn.h>
#include <stdio.h>
int host = 30;
int main(void) {
    void *plugin = dlopen("./plugin.so", RTLD_LAZY);
    if (!plugin) return puts(dlerror());
    printf("%d %d\n", ((int (*)(void))dlsym(plugin, "answer"))(), !dlsym(plugin, "secret"));
    dlclose(plugin);
    puts("closed");
}
"""
PLUGIN = r"""
#include <stdio.h>
extern int host, missing(void);
__thread int own = 10;
__attribute__((visibility("hidden"))) int secret;
__attribute__((constructor)) static void start(void) { secret = 2; }
__attribute__((destructor)) static void stop(void) { puts("stop"); }
int answer(void) { return host + own + secret; }
int never_called(void) { return missing(); }
"""


def test_a_plugin_is_bound_lazily_unless_it_says_otherwise(shop):
    plugin, opener = shop.compile("plugin.c", PLUGIN, "-fPIC"), shop.compile("main.c", OPENER)
    shop.link("plugin.so", "-shared", plugin)
    assert "undefined symbol: host" in shop.run(shop.link("main", opener), status=None)
    main = shop.link("main", "-rdynamic", opener)
    assert shop.run(main) == "42 1\nstop\nclosed\n"
    shop.link("plugin.so", "-shared", "-Wl,-z,nodelete", plugin)
    assert shop.run(main) == "42 1\nclosed\nstop\n"
    shop.link("plugin.so", "-shared", "-Wl,-z,now", plugin)
    assert "undefined symbol: missing" in shop.run(main, status=None)


def test_an_exception_crosses_libraries(shop):
    thrower = shop.compile("thrower.cpp", programs.THROWER, "-fPIC")
    for model, linker in (("pie", "bfdpy"), ("fixed", "bfdpy"), ("pie", "gnu")):
        catcher = shop.compile("catcher.cpp", programs.CATCHER, MODELS[model][0])
        shop.link("liba.so", "-shared", thrower, "-lstdc++")
        main = shop.link("main", MODELS[model][1], catcher, "-la", "-lstdc++", linker=linker)
        assert shop.run(main) == programs.CATCHER_OUTPUT


VERSIONED = r"""
int old_answer(void) { return 1; }
int new_answer(void) { return 2; }
__asm__(".symver old_answer, answer@V1; .symver new_answer, answer@@V2");
int plain(void) { return 3; }
"""
ASKER = r"""
#include <stdio.h>
int answer(void), first_answer(void), plain(void);
__asm__(".symver first_answer, answer@V1");
int main(void) { printf("%d %d %d\n", first_answer(), answer(), plain()); }
"""


def test_each_caller_gets_its_version(shop):
    script = shop.folder / "versions"
    script.write_text("V1 { global: answer; local: *; }; V2 { answer; pl*; } V1;")
    words = ("-shared", shop.compile("a.c", VERSIONED, "-fPIC"), f"-Wl,--version-script={script}")
    asker, seen = shop.compile("main.c", ASKER), []
    for first, second in (("gnu", "bfdpy"), ("bfdpy", "gnu")):
        library = shop.link("liba.so", *words, linker=first)
        main = shop.link("main", asker, "-la", linker=second)
        assert shop.run(main) == "1 2 3\n"
        check_tables(library if first == "bfdpy" else main)
        listed = run("llvm-nm", "-D", "--defined-only", "-j", library).split()
        needed = bfdpy.open(main).native.versions.needed
        seen.append(([name for name in listed if name[0] != "V"], sorted(needed["liba.so"])))
    assert seen == [(["answer@@V2", "answer@V1", "plain@@V2"], ["V1", "V2"])] * 2


@pytest.mark.parametrize(("flags", "status"), [("-z,relro", -11), ("-z,norelro", 0)])
def test_relro_protects_pointers(tmp_path, flags, status):
    shop = Workshop(tmp_path)
    source = "int a, *const p = &a; int main(void) { int **volatile q = (int **)&p; *q = 0; }"
    shop.run(shop.link("main", shop.compile("main.c", source), f"-Wl,{flags}"), status=status)


@pytest.mark.parametrize("kind", ["-pie", "-no-pie"])
def test_gnu_lds_own_scripts_work(tmp_path, kind):
    shop = Workshop(tmp_path)
    for name in (kind, "-shared"):
        (tmp_path / f"{name}.ld").write_text(run("ld", name, "--verbose").split("=" * 50)[1])
    library = shop.compile("library.c", LIBRARY, "-fPIC", "-fsemantic-interposition")
    shop.link("liba.so", "-shared", library, f"-T{tmp_path}/-shared.ld")
    main = shop.link("main", kind, shop.compile("a.c", PROGRAM), "-la", f"-T{tmp_path}/{kind}.ld")
    assert shop.run(main) == "92345 42 8 4 6 11111\n"
    check_tables(main)


EXTENSION = r"""
#include <Python.h>
static PyObject *twice(PyObject *self, PyObject *value) { return PyNumber_Add(value, value); }
static PyMethodDef methods[] = {{"twice", twice, METH_O}, {0}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "linked", 0, -1, methods};
PyMODINIT_FUNC PyInit_linked(void) { return PyModule_Create(&module); }
"""


def test_a_python_extension_imports(tmp_path):
    headers = need(Path(sysconfig.get_path("include"), "Python.h")).parent
    module = Workshop(tmp_path).compile("linked.c", EXTENSION, "-fPIC", f"-I{headers}")
    bfdpy.link([module], kind="library").save(tmp_path / "linked.so")
    code = "import linked; print(linked.twice(21))"
    assert run(Path(sys.executable), "-c", code, cwd=tmp_path) == "42\n"


def test_libpython_runs(tmp_path):
    folder, shop = need("/usr/lib/python3.11/config-3.11-x86_64-linux-gnu"), Workshop(tmp_path)
    members = f"-Wl,--whole-archive,{need(folder / 'libpython3.11-pic.a')},--no-whole-archive"
    others = ("-lm", "-l:libz.so.1", "-l:libexpat.so.1")
    library = shop.link("libpython.so", "-shared", "-Wl,-z,defs", members, *others)
    python = shop.link("python", "-no-pie", folder / "python.o", library)
    code = "import _json, zlib; print(zlib.crc32(_json.encode_basestring('a').encode()))"
    expected = zlib.crc32(b'"a"')
    assert run(python, "-c", code, env={"PYTHONHOME": "/usr"}) == f"{expected}\n"


def test_gcc_links_with_its_default_flags(tmp_path):
    main = link_with_gcc(tmp_path)
    assert run(main) == "1.414 ready\n"
    assert bfdpy.open(main).libraries == ["libm.so.6", "libc.so.6"]
