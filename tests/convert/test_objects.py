"""Converted objects link with the target's own linkers, and give the right answer."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bfdpy
from tests.convert.matrix import DIRECTIONS
from tests.convert.programs import FEATURES, INLINES, LISTS, STRONG, WEAK, features_result
from tests.convert.targets import PRELUDE, compile_with, convert, link_and_run
from tests.toolchain import compile_object, need, run, zig_target

QUICK = {"elf": "ld", "coff": "lld-link", "macho": "ld64"}


@pytest.mark.parametrize(("arch", "source", "target"), DIRECTIONS)
def test_each_direction_runs_there_and_back(arch, source, target, tmp_path):
    data = compile_with("zig", source, arch, FEATURES, ["-O2", "-fPIC", "-fcommon"], tmp_path)
    for route in ((target,), (target, source)):
        found = link_and_run(QUICK[route[-1]], [convert(data, *route)], tmp_path)
        assert found == [features_result()]


@pytest.mark.parametrize(
    ("arch", "source", "flags", "target", "linker"),
    [
        ("x86_64", "elf", "-O0 -fPIE -g", "macho", "ld64.lld"),
        (
            "x86_64",
            "elf",
            "-O2 -fPIC -fno-plt -ffunction-sections -fdata-sections",
            "macho",
            "ld64",
        ),
        ("x86_64", "elf", "-O2 -g -flto -ffat-lto-objects", "coff", "lld-link"),
        ("i386", "elf", "-O2 -fno-pic -fno-plt", "coff", "mingw"),
        ("x86_64", "coff", "-O2 -g", "elf", "lld"),
    ],
)
def test_objects_from_gcc(arch, source, flags, target, linker, tmp_path):
    data = compile_with("gcc", source, arch, FEATURES, flags.split(), tmp_path)
    assert link_and_run(linker, [convert(data, target)], tmp_path) == [features_result()]


@pytest.mark.parametrize(
    ("route", "linker"), [(["coff"], "mingw"), (["coff", "elf"], "ld"), (["macho", "elf"], "ld")]
)
def test_constructors_and_destructors_keep_their_order(route, linker, tmp_path):
    data = compile_with("zig", "elf", "x86_64", LISTS, ["-O1"], tmp_path)
    assert link_and_run(linker, [convert(data, *route)], tmp_path) == [123, 5, 6, 7]


@pytest.mark.parametrize(
    ("source", "section", "target"), [("coff", ".CRT$XCU", "elf"), ("elf", ".init_array", "macho")]
)
def test_a_constructor_that_is_a_variable(source, section, target, tmp_path):
    text = f"""{PRELUDE}
        static volatile unsigned value;
        static void set(void) {{ value = 40; }}
        __attribute__((section("{section}"))) void (*volatile hook)(void) = set;
        API unsigned check(void) {{ return value + (hook == set); }}"""
    data = compile_with("zig", source, "x86_64", text, ["-O1", "-fPIC"], tmp_path)
    assert link_and_run(QUICK[target], [convert(data, target)], tmp_path) == [41]


def test_constants_named_by_their_value_stay_apart(tmp_path):
    texts = (
        "float twice(float); unsigned check(void) { volatile float x = 1; return twice(x) * 8; }",
        "float twice(float x) { return x * 2.5f; }",
    )
    objects = [compile_with("clang", "coff", "i386", text, ["-O1"], tmp_path) for text in texts]
    assert "__real@41000000" in bfdpy.open(objects[0]).symbols
    assert link_and_run("ld", [convert(each, "elf") for each in objects], tmp_path) == [20]


@pytest.mark.parametrize("target", ["coff", "macho"])
def test_an_empty_common_symbol_stays_defined(target, tmp_path):
    data = compile_with("gcc", "elf", "x86_64", "int empty[0];", ["-fcommon"], tmp_path)
    assert bfdpy.open(convert(data, target, "elf").to_bytes()).symbols["empty"].is_common


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize(
    ("target", "linker"), [("coff", "lld-link"), ("macho", "ld64"), ("macho", "ld64.lld")]
)
def test_overriding_a_weak_definition_leaves_its_neighbours_alone(arch, target, linker, tmp_path):
    weak, strong = (
        convert(compile_with("zig", "elf", arch, text, ["-O1", "-fPIC"], tmp_path), target)
        for text in (WEAK, STRONG)
    )
    assert link_and_run(linker, [weak], tmp_path) == [249]
    assert link_and_run(linker, [weak, strong], tmp_path) == [759]


@pytest.mark.parametrize(("arch", "source", "target"), DIRECTIONS[:6])
def test_two_objects_share_inline_functions(arch, source, target, tmp_path):
    flags = ["-O1", "-fPIC", "-fno-exceptions", "-fno-rtti"]
    objects = [compile_with("zig", source, arch, text, flags, tmp_path, ".cpp") for text in INLINES]
    assert link_and_run(QUICK[target], [convert(each, target) for each in objects], tmp_path) == [
        5649
    ]


@pytest.mark.parametrize("arch", ["x86_64", "aarch64", "i386"])
def test_import_slots_become_pointers(arch, tmp_path):
    text = PRELUDE.replace("API unsigned outside", "__declspec(dllimport) API unsigned outside")
    text += "API unsigned check(void) { return outside(4) + 1; }"
    data = compile_with("zig", "coff", arch, text, ["-O1"], tmp_path)
    assert any(name.startswith("__imp_") for name in bfdpy.open(data).symbols.names())
    assert link_and_run("ld", [convert(data, "elf")], tmp_path) == [14]


@pytest.mark.parametrize(("target", "linker"), [("coff", "lld-link"), ("macho", "ld64")])
def test_addends_too_large_for_an_instruction(target, linker, tmp_path):
    text = """
        .globl check
        check: adrp x1, table + 0x1234560; ldr w0, [x1, :lo12:table + 0x1234560]; b second + 4
        .section .text.second, "ax"
        second: mov w0, 0; add w0, w0, 2; ret
        .data; .p2align 2
        table: .zero 0x1234560; .word 40
    """
    data = compile_object(text, zig_target("elf", "aarch64"), suffix=".s")
    assert link_and_run(linker, [convert(data, target)], tmp_path) == [42]


@pytest.mark.parametrize(("target", "linker"), [("coff", "lld-link"), ("macho", "ld64")])
def test_the_small_got_of_gcc_for_aarch64(target, linker, tmp_path):
    text = """
        .globl check
        check: adrp x2, _GLOBAL_OFFSET_TABLE_
        ldr x0, [x2, :gotpage_lo15:outside_table]; ldr x1, [x2, :gotpage_lo15:own]
        ldr w0, [x0, 4]; ldr w1, [x1]; add w0, w0, w1; ret
        .data; .globl own
        own: .word 100
    """
    data = compile_object(text, zig_target("elf", "aarch64"), suffix=".s")
    assert link_and_run(linker, [convert(data, target)], tmp_path) == [122]


def test_short_references_that_macho_lacks_are_resolved(tmp_path):
    text = """
        .globl check, number, done
        check: adr x1, number; ldr w0, [x1]; ldr w2, number; cbnz w0, done; mov w0, 0
        done: add w0, w0, w2; ret
        number: .word 21
    """
    data = compile_object(text, zig_target("elf", "aarch64"), suffix=".s")
    assert "literal19" in {each.kind for each in bfdpy.open(data).relocations}
    assert link_and_run("ld64", [convert(data, "macho")], tmp_path) == [42]


def test_an_archive_is_converted_member_by_member(tmp_path):
    archive = bfdpy.Archive.new()
    for name, text in (("weak.o", WEAK), ("strong.o", STRONG)):
        archive.add(name, compile_with("zig", "elf", "x86_64", text, ["-O1", "-fPIC"], tmp_path))
    archive.save(tmp_path / "input.a")
    converted = bfdpy.convert(tmp_path / "input.a", "macho")
    assert converted.members.names() == ["weak.o", "strong.o"]
    assert "weak.o: .comment" in converted.left_out
    assert link_and_run("ld64", [converted], tmp_path) == [249]


def test_names_kinds_and_visibility(tmp_path):
    text = FEATURES + '__attribute__((section("mine"))) int own = 1;'
    data = compile_with("zig", "elf", "x86_64", text, ["-O1", "-fPIC", "-fcommon"], tmp_path)
    macho = bfdpy.open(convert(data, "macho").to_bytes())
    assert macho.symbols["_own"].section.name == "mine"
    assert macho.symbols["_hidden"].visibility == "hidden"
    assert macho.symbols["_shared_common"].is_common
    assert macho.symbols["_far_bytes"].section.kind == "bss"
    assert macho.symbols["_functions"].section == macho.sections["__DATA,__const"]
    elf = bfdpy.open(convert(data, "coff", "elf").to_bytes())
    assert elf.symbols["functions"].section.name == ".data.rel.ro"
    assert elf.symbols["weak_function"].binding == "weak"
    assert elf.symbols["hidden"].visibility == "hidden"
    assert ".note.GNU-stack" in elf.sections


def test_the_source_is_left_as_it_was(tmp_path):
    source = bfdpy.open(compile_with("zig", "macho", "x86_64", FEATURES, ["-O1"], tmp_path))
    before = source.to_bytes()
    assert bfdpy.convert(source, "elf").to_bytes() == bfdpy.convert(source, "elf").to_bytes()
    assert not source.edited
    assert bfdpy.convert(source, "macho").to_bytes() == before


_UNWINDER = r"""
int _Unwind_Backtrace(int (*)(void *, void *), void *), printf(const char *, ...), outer(int);
static int count(void *context, void *depth) { ++*(int *)depth; return 0; }
int depth(void) { int found = 0; _Unwind_Backtrace(count, &found); return found; }
int main(void) { printf("%d", outer(0) - depth()); }
"""
_FRAMES = r"""
int depth(void);
#define APART __attribute__((noinline))
APART int large(int x) { volatile char a[3000]; a[x] = 0; return depth() + a[x]; }
APART int saves(int x) { int a = large(x), b = large(x); return a + b - large(x); }
int outer(int x) { volatile int zero = x; return saves(x) + zero; }
"""
_KEEPS = (
    'void keeps(void) { volatile char a[40]; a[0] = 0; __asm("" ::: "x19", "x20", "d8", "d9"); }'
)


@pytest.mark.parametrize("frames", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
@pytest.mark.parametrize("only", ["__eh_frame", "__compact_unwind"])
def test_the_unwinder_walks_through_converted_code(frames, only, tmp_path):
    source = bfdpy.open(compile_with("zig", "macho", "x86_64", _FRAMES, ["-O2", frames], tmp_path))
    source.sections.remove(*{"__eh_frame", "__compact_unwind"} - {only})
    bfdpy.convert(source, "elf").save(tmp_path / "frames.o")
    (tmp_path / "main.c").write_text(_UNWINDER)
    run("gcc", "-Wl,--fatal-warnings", "main.c", "frames.o", cwd=tmp_path)
    assert run(tmp_path / "a.out") == "3"


def test_the_unwinder_walks_through_compact_aarch64_entries(tmp_path):
    data = compile_with("clang", "macho", "aarch64", _FRAMES, ["-O2"], tmp_path)
    assert "__eh_frame" not in bfdpy.open(data).sections
    convert(data, "elf").save(tmp_path / "frames.o")
    (tmp_path / "main.c").write_text(_UNWINDER)
    options = ["--target=aarch64-linux-gnu", "-fuse-ld=lld", "-Wl,--fatal-warnings"]
    run("clang", *options, "main.c", "frames.o", cwd=tmp_path)
    assert run("qemu-aarch64", "-L", need("/usr/aarch64-linux-gnu"), tmp_path / "a.out") == "3"


def test_frameless_aarch64_entries_say_what_the_compiler_would(tmp_path):
    def last_rules(data):
        (tmp_path / "a.o").write_bytes(data)
        entries = run("llvm-dwarfdump", "--eh-frame", tmp_path / "a.o").split(" FDE ")[1:]
        return [re.findall("CFA=.*", entry)[-1] for entry in entries]

    flags, text = ["-O2", "-fomit-frame-pointer"], _FRAMES + _KEEPS
    compact = compile_with("clang", "macho", "aarch64", text, flags, tmp_path)
    flags.append("-femit-dwarf-unwind=always")
    expected = last_rules(compile_with("clang", "macho", "aarch64", text, flags, tmp_path))
    assert len(expected) == 4
    assert sorted(last_rules(convert(compact, "elf").to_bytes())) == sorted(expected)


_STORAGE = ("", "static", "const", "static const", "__attribute__((weak))")
_VARIABLES = st.lists(
    st.tuples(st.sampled_from(_STORAGE), st.integers(1, 5000), st.integers(0, 255)),
    min_size=1,
    max_size=6,
)


@settings(max_examples=settings().max_examples // 5)
@given(st.sampled_from(DIRECTIONS), st.sampled_from(["-O0", "-O2"]), _VARIABLES)
def test_generated_programs(tmp_path_factory, direction, level, variables):
    (arch, source, target), folder = direction, tmp_path_factory.mktemp("generated")
    text, calls, expected = PRELUDE, "", 0
    for n, (storage, size, value) in enumerate(variables):
        text += f"""
            {storage} volatile unsigned short v{n}[{size}] = {{[{size - 1}] = {value}}};
            const volatile unsigned short *p{n} = v{n} + {size};
            {storage.replace("const", "")} __attribute__((noinline)) unsigned f{n}(unsigned x) {{
                return outside(x) + v{n}[{size - 1}] * p{n}[-1];
            }}
            unsigned (*volatile g{n})(unsigned) = f{n};"""
        calls += f"x = f{n}(g{n}(x));"
        expected = ((expected * 3 + 1 + value**2) * 3 + 1 + value**2) % (1 << 32)
    text += f"API unsigned check(void) {{ unsigned x = 0; {calls} return x; }}"
    data = compile_with("zig", source, arch, text, [level, "-fPIC"], folder)
    assert link_and_run(QUICK[target], [convert(data, target)], folder) == [expected]
