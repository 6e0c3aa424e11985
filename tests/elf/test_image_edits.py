"""What each edit of an image means, and what is refused."""

import sys

import pytest

import bfdpy
from benchmarks.oracles.elf import differences
from benchmarks.oracles.elf_edits import edit_faults, long_name
from bfdpy.backends.elf import constants as elf
from bfdpy.backends.elf import hashes
from tests.elf.inputs import library, reopened
from tests.elf.programs import OUTPUT, Build
from tests.toolchain import need, run, tool


@pytest.fixture
def program(tmp_path):
    return Build().into(tmp_path)


@pytest.fixture
def sample(program):
    return program.with_name("libsample.so")


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "powerpc-linux-musleabi"])
def test_independent_tools_find_no_harm_in_any_edit(target, tmp_path):
    tool("eu-elflint"), tool("llvm-readobj")
    (tmp_path / "library").write_bytes(library("--hash-style=both", target=target))
    assert edit_faults(tmp_path / "library") == []


def test_the_independent_tools_do_notice_harm(tmp_path, monkeypatch):
    tool("eu-elflint"), tool("llvm-readobj")
    right = hashes.gnu_hashes
    monkeypatch.setattr(hashes, "gnu_hashes", lambda names: right(names) + 2)
    (tmp_path / "library").write_bytes(library("--hash-style=both"))
    assert any("hash" in fault for fault in edit_faults(tmp_path / "library"))


@pytest.mark.parametrize("page", [0x4000, 0x10000])
def test_new_segments_keep_the_alignment_and_lie_above_bss(page):
    before = bfdpy.open_binary(data := library("-z", f"max-page-size={page}"))
    binary = bfdpy.open_binary(data)
    binary.sections.add(".more", b"more", "code")
    binary.soname = long_name("lib")
    added = reopened(binary).segments[len(before.segments) :]
    assert [segment.permissions for segment in added] == ["r-x", "r--"]
    for segment in added:
        assert segment.alignment == page
        assert (segment.address - segment.file_offset) % page == 0
        assert segment.address // page > (before.sections[".bss"].address + 280) // page


def test_a_name_that_shares_its_tail_with_an_rpath_is_kept():
    data = library("-rpath=/opt/ported")  # Let "exported" share its tail.
    binary = bfdpy.open_binary(data)
    names, symbols = binary.sections[".dynstr"], binary.sections[".dynsym"]
    rows = binary.native.dynamic_symbol_table.records.copy()
    rows["st_name"][binary.dynamic_symbols.id_of("imported")] = names.data.index(b"/ported") + 1
    binary = bfdpy.open_binary(data.replace(symbols.data, rows.tobytes()))
    binary.rpaths = ["/x"]
    assert (reopened(binary).rpaths, "ported" in reopened(binary).imports) == (["/x"], True)
    assert b"/opt" not in binary.to_bytes()


@pytest.mark.parametrize(
    ("options", "tag"),
    [
        ((), "DT_RUNPATH"),
        (("-rpath=/old",), "DT_RUNPATH"),
        (("-rpath=/old", "--disable-new-dtags"), "DT_RPATH"),
    ],
)
def test_rpaths_keep_their_tag_until_told_otherwise(options, tag):
    def tags():
        return [entry.name for entry in reopened(binary).native.dynamic if "PATH" in entry.name]

    binary = bfdpy.open_binary(library(*options))
    binary.rpaths.append("/new")
    assert tags() == [tag]
    binary.rpaths.inherited = True
    assert tags() == ["DT_RPATH"]
    binary.rpaths.clear()
    assert tags() == []


def test_version_needs_follow_the_libraries(program):
    binary = bfdpy.open_binary(program)
    binary.libraries.replace("libc.so.6", "libother.so")
    assert list(reopened(binary).native.versions.needed) == ["libother.so"]
    assert reopened(binary).imports["printf"].library == "libother.so"
    binary.libraries.remove("libother.so")
    binary.libraries.append("libm.so.6")  # It brings libc in.
    binary.save(program)
    assert reopened(binary).native.versions.needed == {}
    Build().check(program)


def test_lowering_and_clearing_needed_versions(program):
    binary = bfdpy.open_binary(program)
    binary.native.versions.replace("GLIBC_2.34", "GLIBC_2.2.5")
    binary.imports["getauxval"].version = None
    binary.save(program)
    assert "GLIBC_2.34" not in run("readelf", "-V", program)
    assert reopened(binary).native.versions.needed == {"libc.so.6": ["GLIBC_2.2.5"]}
    Build().check(program)


@pytest.mark.parametrize("bind_now", ["", "1"])
def test_a_hidden_export_still_serves_its_own_library(bind_now, program, sample):
    binary = bfdpy.open_binary(sample)
    assert [f.kind for f in binary.fixups if f.symbol and f.symbol.name == "helper"] == [
        "jump_slot"
    ]
    binary.exports.remove("helper", "local")
    binary.save(sample)
    assert run(program, env={"LD_BIND_NOW": bind_now}) == OUTPUT
    script = (
        f"import ctypes; l = ctypes.CDLL({str(sample)!r}); print(l.spare(), hasattr(l, 'helper'))"
    )
    assert run(need(sys.executable), "-Sc", script) == "1 False\n"


def test_the_loader_finds_each_of_many_exports(tmp_path):
    names = [f"f{number}_" + "\xe9z" * (number % 40) for number in range(300)]
    for style in ("sysv", "gnu"):
        build = Build(options=(f"-Wl,--hash-style={style}",))
        binary = bfdpy.open_binary(sample := build.into(tmp_path).with_name("libsample.so"))
        for name in names:
            binary.exports.add(name, binary.exports["spare"].address)
        binary.save(sample)
        script = (
            f"import ctypes; l = ctypes.CDLL('{sample}'); print(sum(l[n]() for n in {names!a}))"
        )
        assert run(need(sys.executable), "-Sc", script) == "300\n"


def test_a_linker_accepts_the_edited_exports(sample, tmp_path):
    binary = bfdpy.open_binary(sample)
    binary.exports["compute"].name = "renamed"
    binary.exports.add("alias", binary.exports["counter"].address)
    binary.exports.remove("helper")
    binary.save(sample)
    source = "extern int alias; int renamed(int); int main(void) { return renamed(1) + alias; }"
    for linker in ("bfd", "gold"):
        options = (f"-fuse-ld={linker}", "-Wl,-rpath,$ORIGIN", "-o", tmp_path / "user")
        run("gcc", "-xc", "-", "-xnone", sample, *options, input=source)
        run(tmp_path / "user", status=19)


def test_added_code_can_be_the_entry_point(program):
    binary = bfdpy.open_binary(program)
    exit_with_7 = bytes.fromhex("bf07000000 b83c000000 0f05")
    binary.entry = binary.sections.add(".start", exit_with_7, "code").address
    binary.save(program)
    run(program, status=7)


def test_segments_are_added_only_while_a_kernel_would_load_them(program):
    binary = bfdpy.open_binary(program)
    with pytest.raises(bfdpy.LayoutError, match="at most 73"):
        for number in range(100):
            binary.sections.add(f".s{number}", b"x", ("code", "data")[number % 2])
    binary.rpaths.append(long_name("/"))
    binary.save(program)
    assert 70 <= len(reopened(binary).native.program_headers) <= 73
    Build().check(program)


def test_the_executable_stack(program):
    binary = bfdpy.open_binary(program)
    binary.native.executable_stack = True
    binary.save(program)
    assert "RWE" in run("readelf", "-lW", program)
    binary = bfdpy.open_binary(library("-z", "nognustack"))
    assert binary.native.executable_stack is None
    binary.native.executable_stack = False
    assert reopened(binary).native.executable_stack is False


def test_notes_are_added_replaced_and_removed(program):
    binary = bfdpy.open_binary(program)
    notes = binary.native.notes
    (build_id,) = (note for note in notes if note.type == elf.NT_GNU_BUILD_ID)
    notes.replace(build_id, build_id._replace(data=bytes(range(64))))
    first, second = notes.add("mine", 1, b"one"), notes.add("mine", 2, b"two")
    binary = reopened(binary)
    binary.native.notes.remove(first)
    binary.save(program)
    assert reopened(binary).build_id == bytes(range(64))
    assert [note for note in reopened(binary).native.notes if note.owner == "mine"] == [second]
    assert bytes(range(64)).hex() in run("readelf", "-n", program)
    Build().check(program)


def test_a_note_that_may_depend_on_its_address_is_not_pushed_aside():
    data = library().replace(b"\3\0\0\0GNU\0", b"\3\0\0\0Own\0")
    binary = bfdpy.open_binary(data)
    binary.soname = long_name("lib")
    name = ".note.gnu.build-id"
    assert reopened(binary).sections[name].address == binary.sections[name].address


def test_replacing_and_removing_sections(program):
    binary = bfdpy.open_binary(program)
    binary.sections[".rodata"].data = binary.sections[".rodata"].data.replace(b"hello", b"howdy")
    binary.sections[".debug_str"].data += bytes(5000)
    binary.sections.remove(".comment", ".note.ABI-tag")
    binary.sections.add(".added", b"short", "data").data = b"longer" * 100
    binary.save(program)
    assert reopened(binary).sections[".added"].data == b"longer" * 100
    assert differences(reopened(binary), binary.to_bytes()) == []
    Build().check(program, expected=OUTPUT.replace("hello", "howdy"))


def test_stripping(program, sample):
    for path, debug_only in ((program, True), (sample, False)):
        binary = bfdpy.open_binary(path)
        binary.strip(debug_only)
        binary.save(path)
        assert ".debug_info" not in reopened(binary).sections
        assert bool(reopened(binary).symbols) == debug_only
    Build().check(program, sample)


def test_gdb_reads_split_debug_data(program):
    def line_of_main():
        return run("gdb", "-nx", "-batch", "-ex", "info line main", program, status=None)

    binary = bfdpy.open_binary(program)
    binary.rpaths.append(long_name("/"))
    debug = binary.native.split_debug("program.debug")
    binary.strip()
    binary.save(program)
    assert "program.c" not in line_of_main()
    debug.save(program.with_name("program.debug"))
    assert 'Line 11 of "program.c"' in line_of_main()
    assert "warning" not in line_of_main()
    assert (debug.build_id, debug.sections[".text"].data) == (binary.build_id, b"")
    Build().check(program)


def assign(attribute, value):
    return lambda binary: setattr(binary, attribute, value)


@pytest.mark.parametrize(
    ("build", "edit", "error"),
    [
        (Build(), lambda b: b.sections.remove(".text"), bfdpy.InUseError),
        (Build(), lambda b: b.sections.remove(".dynstr"), bfdpy.InUseError),
        (Build(), lambda b: b.imports.remove("printf"), bfdpy.InUseError),
        (Build(), lambda b: b.exports.remove("counter"), bfdpy.InUseError),
        (Build(), lambda b: setattr(b.sections[".text"], "size", 9999), bfdpy.LayoutError),
        (Build(), lambda b: b.sections.add(".t", b"x", "tls_data"), bfdpy.UnsupportedError),
        (Build(), lambda b: b.write(b.base_address, b"x"), bfdpy.UnsupportedError),
        (Build(), lambda b: b.exports.add("nowhere", 1 << 40), bfdpy.InvalidValueError),
        (Build(), lambda b: b.libraries.replace("libc.so.6", ""), bfdpy.InvalidValueError),
        (Build(), assign("rpaths", ["/a", ""]), bfdpy.InvalidValueError),
        (Build(), assign("entry", 1), bfdpy.InvalidValueError),
        (Build(), assign("interpreter", "/" * 5000), bfdpy.InvalidValueError),
        (Build(), lambda b: b.native.dynamic.__setitem__("DT_STRSZ", 1), bfdpy.UnsupportedError),
        (Build(mode="static"), assign("rpaths", ["/a"]), bfdpy.UnsupportedError),
        (Build(mode="static"), assign("interpreter", "/a"), bfdpy.UnsupportedError),
        (Build(mode="static-pie"), assign("rpaths", ["/a"]), bfdpy.UnsupportedError),
        (Build(mode="static-pie"), assign("libraries", ["a"]), bfdpy.UnsupportedError),
    ],
)
def test_a_refused_edit_changes_nothing(build, edit, error, tmp_path):
    binary = bfdpy.open_binary(build.into(tmp_path))
    with pytest.raises(error):
        edit(binary)
    assert not binary.edited
    assert binary.to_bytes(rebuild=True) == (tmp_path / "program").read_bytes()


@pytest.mark.parametrize("path", ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-musl-x86_64.so.1"])
def test_an_interpreter_is_refused_a_new_segment_at_the_edit(path):
    binary = bfdpy.open_binary(need(path))
    for edit in (assign("soname", long_name("ld")), lambda b: b.sections.add(".more", b"more")):
        with pytest.raises(bfdpy.LayoutError, match="interpreter"):
            edit(binary)
    assert not binary.edited


@pytest.mark.parametrize(
    "data",
    [lambda: library("--pack-dyn-relocs=android"), lambda: library(target="mips-linux-musleabi")],
)
def test_symbols_that_cannot_be_renumbered(data):
    binary = bfdpy.open_binary(data())
    with pytest.raises(bfdpy.UnsupportedError, match="renumber"):
        binary.exports["helper"].name = "other"
    binary.imports["imported"].name = binary.soname = long_name("name")
    assert reopened(binary).soname in reopened(binary).imports
