"""What goes into a dynamic image's tables, and what is refused. No C library is needed."""

import pytest

import bfdpy
from bfdpy.cli.ld import elf
from bfdpy.cli.ld.parsing import parse
from bfdpy.link.options import Input
from tests.link.objects import EXIT_WITH_ANSWER, archive, assembled, defining, failure
from tests.toolchain import need, run

FUNCTIONS = """
.globl one, two, data
.type one, @function; .type two, @function; .type data, @object; .size data, 8
.section .text.one, "ax"; one: call two@PLT
.section .text.two, "ax"; two: mov data@GOTPCREL(%rip), %rax
.data; .p2align 5; data: .quad 1
"""


def library(*inputs, soname="liba.so", **options):
    return bfdpy.link(inputs or [assembled(FUNCTIONS)], kind="library", soname=soname, **options)


def program(*inputs, **options):
    return bfdpy.link(inputs, entry=0, **options)


def exported(image):
    return {f"{each.name}@{each.version or ''}".rstrip("@") for each in image.exports}


def bound_by_name(image):
    return {fixup.symbol.name for fixup in image.fixups if fixup.symbol}


@pytest.mark.parametrize(
    ("options", "exports", "replaceable"),
    [
        ({}, "one two data", "two data"),
        ({"exports": ["o*", "data"]}, "one data", "data"),
        ({"unexported": ["d*"]}, "one two", "two"),
        ({"symbolic": "functions"}, "one two data", "data"),
        ({"symbolic": "all"}, "one two data", ""),
        ({"symbolic": "all", "dynamic_symbols": ["two"]}, "one two data", "two"),
        ({"dynamic_lists": ["{ data; };"]}, "one two data", "data"),
        ({"version_scripts": ["{ global: two; local: *; };"]}, "two", "two"),
        ({"version_scripts": ["A { one; };", "B { two; } A;"]}, "one@A two@B data", "two data"),
        ({"script": "VERSION { A { global: one; local: *; }; }"}, "one@A", ""),
    ],
)
def test_options_choose_the_exports_and_what_may_replace_them(options, exports, replaceable):
    image = library(**options)
    assert exported(image) == set(exports.split())
    assert bound_by_name(image) == set(replaceable.split())


def test_a_version_command_applies_to_every_kind_or_is_refused(tmp_path):
    script, code = "VERSION { { global: one; local: *; }; }", assembled(FUNCTIONS)
    symbols = program(code, script=script).symbols
    assert (symbols["one"].binding, symbols["two"].binding) == ("global", "local")
    assert "versions" in failure([code], kind="object", script=script)
    (tmp_path / "versions").write_text(script)
    assert "with -T" in failure([code, tmp_path / "versions"], kind="library")


def test_marked_versions_need_a_script_and_serve_references():
    marked = assembled(".globl f; f: ret; .symver f, f@@V1, remove")
    user = assembled(".symver g, f@V1; .data; .quad g")
    assert "no version script defines V1" in failure([marked], kind="library")
    assert "undefined symbol: f@V1" in failure([user], kind="library")
    image = library(marked, user, version_scripts=["V1 {};"])
    assert (exported(image), bound_by_name(image), len(image.imports)) == ({"f@V1"}, {"f"}, 0)


def test_exports_are_roots_and_come_from_archives():
    image = library(archive(a=assembled(FUNCTIONS)), exports=["two"], gc=True)
    assert {symbol.name for symbol in image.symbols} == {"two", "data"}
    members = Input(archive(a=assembled(FUNCTIONS)), whole_archive=True)
    assert exported(library(defining(own=0), members, unexported_archives=["ALL"])) == {"own"}
    assert "did you mean: two" in failure([members], kind="library", exports=["twp"])


def test_a_program_exports_what_its_libraries_mention():
    shared = library(defining(uses=["wanted"], replaced=0))
    inputs = (defining(replaced=0, other=0), shared, archive(a=defining(wanted=0)))
    assert exported(program(*inputs)) == {"wanted", "replaced"}
    for options in ({"export_all": True}, {"dynamic_symbols": ["oth*"]}):
        assert exported(program(*inputs, **options)) == {"wanted", "replaced", "other"}


def test_as_needed_keeps_only_the_libraries_that_are_used():
    made = {
        "a": defining(uses=["b"], a=0),
        "b": defining(b=0),
        "c": defining(a=0, c=0),
        "d": defining(weak=0),
    }
    libraries = [library(each, soname=name) for name, each in made.items()]
    user = assembled(".weak weak; .data; .quad a, weak")
    assert program(user, *libraries, *libraries).libraries == ["a", "b", "c", "d"]
    optional = [Input(each, as_needed=True) for each in libraries]
    assert program(user, *optional).libraries == ["a", "b"]
    naming_b = Input(library(made["a"], libraries[1], soname="a"), as_needed=True)
    assert program(user, naming_b, *optional[1:]).libraries == ["a"]


def test_a_library_without_a_soname_is_called_as_it_was_named(tmp_path):
    nameless, user = library(soname=None), defining(uses=["one"])
    assert "neither a soname nor a path" in failure([user, nameless], entry=0)
    nameless.save(path := tmp_path / "libb.so")
    assert program(user, path).libraries == [str(path)]
    searched = program(user, Input("b", search=True), library_paths=[tmp_path])
    assert searched.libraries == ["libb.so"]
    assert "-static" in failure([user, Input(path, static=True)], entry=0)


def test_who_may_leave_symbols_undefined():
    user = defining(uses=["missing"])
    assert [each.name for each in library(user).imports] == ["missing"]
    assert "undefined symbol: missing" in failure([user], kind="library", allow_undefined=False)
    assert "required" in failure([user], kind="library", required=["missing"])
    hidden = assembled(".hidden one; .data; .quad one")
    assert "undefined symbol: one" in failure([hidden, library()], kind="library")
    inputs = [defining(), library(user)]
    assert failure(inputs, entry=0) == "undefined symbol: missing\n  referenced by liba.so"
    assert program(*inputs, check_libraries=False).libraries == ["liba.so"]


@pytest.mark.parametrize(
    ("arch", "code", "kind", "problem"),
    [
        ("x86_64", "mov $x, %eax; .data; x:", "pie", "absolute address"),
        ("x86_64", "x: .quad x", "library", "absolute address"),
        ("x86_64", ".globl x; mov x(%rip), %eax; .data; x:", "library", "x is used directly"),
        ("x86_64", ".weak x; lea x(%rip), %rax", "pie", "x is used directly"),
        ("x86_64", "call fixed", "pie", "distance to fixed"),
        ("x86_64", 'mov %fs:x@tpoff, %eax; .section .tbss, "awT"; x:', "library", "thread-local"),
        ("aarch64", "movz x0, #:abs_g1:x; .data; x:", "library", "absolute address"),
        ("aarch64", "adrp x0, x", "library", "x is used directly"),
    ],
)
def test_code_that_is_not_position_independent_is_refused(arch, code, kind, problem):
    options = {"pie": True, "entry": 0} if kind == "pie" else {"kind": kind}
    message = failure([assembled(code, arch)], symbols={"fixed": 0x1000}, **options)
    assert problem in message and "recompile with -fPIC\n  referenced by" in message


def test_text_relocations_can_be_asked_for():
    image = library(assembled("x: .quad x"), text_relocations=True)
    assert "DT_TEXTREL" in image.native.dynamic
    assert [fixup.address for fixup in image.fixups] == [image.symbols["x"].address]


def test_only_what_moves_is_relocated():
    user = defining(uses=["number", "alias", "fixed"], here=0)
    options = {"definitions": ["number=5", "alias=here"], "symbols": {"fixed": 7}}
    image = program(user, pie=True, **options)
    here = image.symbols["here"].address
    assert [(fixup.address, fixup.addend) for fixup in image.fixups] == [(here + 9, here)]


def test_a_copy_keeps_its_alignment_and_protection():
    constant = (
        ".globl table; .section .rodata; table: .quad 1; .size table, 8; .type table, @object"
    )
    guarded = ".globl own; .protected own; .data; own: .quad 1; .size own, 8"
    shared = library(*map(assembled, (FUNCTIONS, constant, guarded)))
    image = program(assembled("mov data, %eax; mov table, %eax; .bss; .zero 1"), shared)
    assert (image.symbols["data"].section.name, image.symbols["data"].address % 32) == (".bss", 0)
    assert image.symbols["table"].section.name == ".data.rel.ro"
    assert "own is used directly" in failure([assembled("mov own, %eax"), shared], entry=0)
    as_tls = assembled("mov data@gottpoff(%rip), %rax")
    assert "wrongly used as a thread-local" in failure([as_tls, shared], entry=0)


def test_vector_functions_are_not_bound_lazily():
    shared = library(assembled(".globl f; .variant_pcs f; f: ret", "aarch64"))
    image = program(assembled("bl f", "aarch64"), shared)
    assert 0x70000005 in image.native.dynamic
    assert image.native.dynamic_symbol_table.records["st_other"].tolist() == [0, 0x80]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"script": "SECTIONS { /DISCARD/ : { *(.dynstr) } }"}, "discards .dynstr"),
        ({"script": "SECTIONS { .data 0x1000 : { *(.data) } }"}, "SIZEOF_HEADERS"),
        ({"page_size": 1}, "whole pages"),
        ({"loader_flags": ["nonsense"]}, "nodelete"),
        ({"format": "ihex"}, "flat image"),
        ({"version_scripts": ["{ global: a }"]}, "syntax error"),
        ({"subsystem": "windows"}, "subsystem"),
    ],
)
def test_what_a_loader_could_not_use_is_refused(options, problem):
    with pytest.raises(bfdpy.Error, match=problem):
        program(defining(), pie=True, **options)


def test_other_cpus_are_refused():
    with pytest.raises(bfdpy.UnsupportedError, match="x86_64 or aarch64"):
        library(assembled("ret", "i386"))


def test_flags_reach_the_dynamic_section():
    line = "-shared -h libx.so.1 -rpath $ORIGIN -R / --disable-new-dtags -z now -z origin -init one"
    options = parse(line.split(), elf.FLAGS).options
    image = bfdpy.link([assembled(FUNCTIONS)], **options)
    assert (image.soname, image.native.dynamic["DT_RPATH"]) == ("libx.so.1", "$ORIGIN:/")
    assert image.native.dynamic["DT_FLAGS_1"] == 0x81
    assert image.native.dynamic["DT_INIT"] == image.symbols["one"].address
    assert image.to_bytes() == bfdpy.link([assembled(FUNCTIONS)], **options).to_bytes()


def test_freestanding_images_run_and_can_be_edited(tmp_path):
    need("/lib64/ld-linux-x86-64.so.2")
    shared = library(assembled(".globl answer; answer: mov $42, %eax; ret"))
    main = bfdpy.link([assembled(EXIT_WITH_ANSWER), shared], pie=True)
    shared.soname = "librenamed.so"
    main.libraries = ["librenamed.so"]
    main.rpaths = ["$ORIGIN"]
    shared.save(tmp_path / "librenamed.so")
    main.save(tmp_path / "main")
    run(tmp_path / "main", status=42)
