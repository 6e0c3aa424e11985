"""Text stubs, and what a Mach-O link refuses."""

import subprocess
import sys
from pathlib import Path

import pytest
import ziglang

import bfdpy
from bfdpy.link.options import Input
from tests.link.ld64 import LIBSYSTEM, Folder
from tests.toolchain import compile_object

UMBRELLA = """--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos, arm64-macos ]
install-name: '/opt/libtop.dylib'
current-version: 1.10
reexported-libraries:
  - targets: [ x86_64-macos, arm64-macos ]
    libraries: [ '/opt/inner/libinner.dylib', '/usr/lib/libpublic.dylib' ]
exports:
  - targets: [ x86_64-macos ]
    symbols: [ _elsewhere ]
  - targets: [ arm64-macos ]
    symbols: [ _top ]
    objc-classes: [ Thing ]
--- !tapi-tbd
tbd-version: 4
targets: [ x86_64-macos, arm64-macos ]
install-name: '/opt/inner/libinner.dylib'
exports:
  - targets: [ x86_64-macos, arm64-macos ]
    thread-local-symbols: [ _inner ]
...
"""
PUBLIC = """--- !tapi-tbd-v3
archs: [ x86_64, arm64 ]
platform: macosx
install-name: /usr/lib/libpublic.dylib
exports:
  - archs: [ x86_64, arm64 ]
    weak-def-symbols: [ _public ]
...
"""
USER = """
extern int top(void), public(void), thing __asm("_OBJC_CLASS_$_Thing");
extern __thread int inner;
int main(void) { return top() + public() + inner + thing; }
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = Folder("arm64")
    made.compile("user.c", USER)
    made.compile("hello.c", 'int puts(const char *); int main(void) { return puts("hi"); }')
    Path("libtop.tbd").write_text(UMBRELLA)
    Path("libpublic.tbd").write_text(PUBLIC)
    return made


def test_stubs_with_reexports_match_ld64(folder):
    folder.both("program", "user.o -ltop")


def test_stubs_may_have_crlf_and_a_byte_order_mark(folder):
    inputs, options = ["user.o", Input("top", search=True)], {"library_paths": ["."]}
    plain = bfdpy.link(inputs, **options)
    assert plain.imports["_inner"].library == "/opt/libtop.dylib"
    assert plain.imports["_public"].library == "/usr/lib/libpublic.dylib"
    Path("libtop.tbd").write_bytes(UMBRELLA.replace("\n", "\r\n").encode("utf-8-sig"))
    assert bfdpy.link(inputs, **options).to_bytes() == plain.to_bytes()


def test_the_stub_of_a_real_sdk(folder):
    stub = Path(ziglang.__file__).parent / "lib/libc/darwin/libSystem.tbd"
    program = bfdpy.link(["hello.o", stub])
    assert program.libraries == [program.imports["_puts"].library] == ["/usr/lib/libSystem.B.dylib"]


def test_an_sdk_is_searched_for_frameworks_and_libraries(folder):
    framework = Path("sdk/System/Library/Frameworks/Top.framework")
    framework.mkdir(parents=True)
    Path("sdk/usr/lib").mkdir(parents=True)
    Path("libtop.tbd").rename(framework / "Top.tbd")
    Path("libpublic.tbd").rename("sdk/usr/lib/libpublic.tbd")
    folder.both("program", "user.o -framework Top -syslibroot sdk -dead_strip_dylibs")


def test_libraries_that_objects_ask_for_match_ld64(folder):
    framework = Path("sdk/System/Library/Frameworks/Top.framework")
    framework.mkdir(parents=True)
    Path("libtop.tbd").rename(framework / "Top.tbd")
    Path("libunused.tbd").write_text(PUBLIC.replace("public", "unused"))
    options = ['"-framework", "Top"', '"-lunused"', '"-labsent"']
    folder.compile("asks.s", "".join(f".linker_option {each}\n" for each in options))
    folder.both("program", "user.o asks.o -lpublic -syslibroot sdk")


def test_a_dylib_without_a_name_goes_by_its_path(folder):
    folder.compile("puts.c", "int puts(const char *text) { return 1; }")
    library = bfdpy.link(["puts.o"], kind="library")
    library.save("libputs.dylib")
    assert bfdpy.link(["hello.o", "libputs.dylib"]).libraries == ["libputs.dylib"]
    with pytest.raises(bfdpy.LinkError, match="link it with soname="):
        bfdpy.link(["hello.o", library])


def test_a_relocatable_output_keeps_the_platform_and_what_is_marked_used():
    source = "__attribute__((used)) static int kept = 5; int main(void) { return 0; }"
    code = compile_object(source, "aarch64-ios.15.2")
    joined = bfdpy.link([code], kind="object")
    assert (joined.native.platform, joined.native.minimum_os) == ("ios", "15.2")
    assert "_kept" in bfdpy.link([joined], gc=True).symbols
    with pytest.raises(bfdpy.LinkError, match="is for ios, not macos"):
        bfdpy.link([compile_object("int other;", "aarch64-macos"), code], kind="object")


def test_main_may_come_from_a_universal_archive(folder):
    archive = bfdpy.Archive.new()
    archive.add("hello.o", Path("hello.o").read_bytes())
    Path("libhello.a").write_bytes(bfdpy.Universal.new([archive.to_bytes()]).to_bytes())
    folder.compile("nothing.c", "int nothing;")
    folder.both("program", "nothing.o -lhello")
    assert bfdpy.open_binary("program").native.signature.identifier == "program"


@pytest.mark.parametrize("options", [{"rpaths": ["a\0b"]}, {"aliases": ["_a"]}, {"address": 1}])
def test_bad_options_are_refused(folder, options):
    with pytest.raises(bfdpy.InvalidValueError):
        bfdpy.link(["hello.o", "libSystem.tbd"], **options)


def test_yaml_is_imported_only_for_a_stub(folder):
    code = "import bfdpy, sys; bfdpy.link(['hello.o'], allow_undefined=True); print(*sys.modules)"
    assert "yaml" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LIBSYSTEM.replace("arm64", "i386"), "nothing for aarch64 on macos"),
        (LIBSYSTEM.replace("]", ""), "not a valid text stub"),
        (LIBSYSTEM.replace("install-name", "name"), "no install-name"),
        (LIBSYSTEM.replace("_puts", "[ _puts ]"), "symbols is not a list of names"),
        ("--- " + "[" * 5000, "not a valid text stub: .*nest"),
        ('{"tapi_tbd_version": 5}', "versions 1 to 4"),
        (LIBSYSTEM.replace("_absent", "'$ld$hide$os11.0$_puts'"), "so early a release"),
        (LIBSYSTEM.replace("_absent", "'$ld$previous$/a$$1$10.9$12.0$_puts$'"), "so early"),
        (UMBRELLA.replace("libpublic", "libgone"), "cannot find /usr/lib/libgone.dylib"),
    ],
    ids=range(9),
)
def test_bad_stubs_are_refused(folder, text, message):
    Path("bad.tbd").write_text(text)
    with pytest.raises(bfdpy.LinkError, match=message):
        bfdpy.link(["hello.o", "bad.tbd"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (".quad _main", "read-only section cannot hold the address of _main"),
        ("adrp x0, _top@PAGE", "_top is in a library"),
        ("adrp x0, _inner@GOTPAGE", "_inner is thread-local"),
        ("adrp x0, _top@TLVPPAGE", "_top is wrongly used as a thread-local"),
        (".weak_reference _elsewhere\nbl _elsewhere", "undefined symbol: _elsewhere"),
        ("ret\n.data\n.long _main", "needs 64 bits"),
    ],
)
def test_what_dyld_could_not_fix_is_refused(folder, source, message):
    folder.compile("bad.s", f".globl _main\n_main:\n{source}\n")
    with pytest.raises(bfdpy.LinkError, match=message):
        bfdpy.link(["bad.o", "libtop.tbd"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-dead_stip", "unknown flag -dead_stip; did you mean -dead_strip?"),
        ("-objc_abi_version 2", "unknown flag"),
        ("-flat_namespace", "imports name libraries"),
        ("-e _start", "undefined entry symbol: _start"),
        ("-exported_symbol _mian", "did you mean: _main"),
        ("-install_name x", "-install_name does not apply"),
        ("-platform_version ios 14.0 14.0", "nothing for aarch64 on ios"),
        ("-alias _nothing _other", "undefined symbol: _nothing"),
        ("-framework Gone", "cannot find the framework Gone"),
    ],
)
def test_bad_command_lines_leave_no_output(folder, capsys, line, message):
    assert not folder.ours("program", f"hello.o {line}", status=1).exists()
    assert message in capsys.readouterr().err
