"""Edits to linked images: other tools accept the result, and it still computes the answer."""

import re

import pytest

import bfdpy
from benchmarks.oracles.macho_edits import complaints, edit_faults, signature_faults
from bfdpy.backends.macho import constants, versions
from tests.macho import images
from tests.macho.images import ANSWER, NAME, SIGNED, opened
from tests.macho.tools import call, clang, link, saved
from tests.toolchain import APPLE, run, tool

each_variant = pytest.mark.parametrize("variant", images.VARIANTS)


def new_complaints(binary, variant):
    return set(complaints(binary.to_bytes())) - set(complaints(images.user(variant)))


def otool(binary, tmp_path, *flags):
    binary.save(tmp_path / "image")
    return run(f"{APPLE}otool", *flags, tmp_path / "image")


@pytest.mark.parametrize(
    ("make", "variant"),
    [
        (images.user, "arm64-chains"),
        (images.user, "i386-classic"),
        (images.program, "x86_64-opcodes"),
    ],
)
def test_other_tools_accept_each_edit(make, variant, tmp_path):
    tool(f"{APPLE}codesign_allocate"), tool("llvm-objdump")
    (tmp_path / "image").write_bytes(make(variant))
    assert edit_faults(tmp_path / "image") == []


def test_the_checks_can_fail():
    data = bytearray(images.user(SIGNED))
    assert not signature_faults(bytes(data))
    data[5000] ^= 1
    assert signature_faults(bytes(data)) == ["1 hashes are wrong, as in slot 1"]
    command = bfdpy.open_binary(data).native.opened_command(constants.LC_FUNCTION_STARTS)
    data[command.position + 8] ^= 8
    assert any("codesign_allocate" in line for line in complaints(bytes(data)))


@each_variant
def test_renaming_a_library_and_its_symbols_on_both_sides(variant):
    library, binary = bfdpy.open_binary(images.library(variant)), opened(variant)
    library.soname = name = "@loader_path/" + "x" * 200
    binary.libraries.replace(NAME, name)
    for symbol in ("_twice", "_base", "_numbers"):
        library.exports[symbol].name = binary.imports[symbol].name = symbol * 40
    binary.exports["_overridable"].name = "_another_name"
    binary.libraries.insert(0, "/usr/lib/libfirst.dylib")
    again = saved(binary)
    assert again.symbols["_twice" * 40].library == binary.imports["_twice" * 40].library == name
    assert call("_answer", again, saved(library)) == ANSWER


@each_variant
def test_hidden_exports_still_serve_their_own_image(variant):
    binary = opened(variant)
    if "classic" in variant:  # Its own references to weak definitions go by name.
        with pytest.raises(bfdpy.InUseError):
            binary.exports.remove("_overridable")
        return
    binary.exports.remove("_overridable", "_weak_number", "_pointers")
    again = saved(binary)
    assert again.symbols["_overridable"].binding == "local" and "_pointers" not in again.exports
    assert call("_answer", again, images.library(variant)) == ANSWER
    assert not new_complaints(again, variant)


@pytest.mark.parametrize("variant", ["x86_64-opcodes", "arm64-chains"])
def test_linkers_take_an_edited_library(variant):
    library = bfdpy.open_binary(
        images.library(
            variant,
            "static int f(int n) { return 2 * n; } void *p = f;"
            "int base = 30, numbers[] = {1, 2, 3};",
        )
    )
    library.exports.add("_twice", library.symbols["_f"].address)
    library.sections.add("__MORE,__more", b"more")
    _, cpu, version, *_ = images.VARIANTS[variant]
    for linker in ("ld64", "lld"):
        image = link(
            linker, cpu, (clang(images.USER, cpu), library.to_bytes()), "-dylib", version=version
        )
        assert call("_answer", image, library.to_bytes()) == ANSWER


def test_lazy_binds_keep_the_positions_that_code_holds():
    binary = opened("x86_64-opcodes")
    helper = binary.sections["__stub_helper"].data
    positions = [
        int.from_bytes(push, "little") for push in re.findall(rb"\x68(.\0\0\0)\xe9", helper, re.S)
    ]
    binary.imports["_twice"].name = "_twice" * 40
    binary.imports["_puts"].name = "_p"
    again = saved(binary)
    kinds = {one.symbol.name: one.kind for one in again.fixups if one.symbol}
    assert (kinds["_twice" * 40], kinds["_p"]) == ("abs64", "jump_slot")
    assert set(again.native.bind_data.streams["lazy_bind"].position.tolist()) < set(positions)


def test_imports_whose_library_only_the_binds_name():
    """As in the programs that Go links."""
    binary = opened("x86_64-opcodes")
    binary.native.header.flags &= ~constants.MH_TWOLEVEL
    binary = saved(binary)
    assert (binary.symbols["_twice"].library, binary.imports["_twice"].library) == (None, NAME)
    binary.imports["_twice"].name = "_one"
    binary.symbols["_base"].name = "_other"
    again = saved(binary)
    for names in (again.imports, again.symbols, again.dynamic_symbols):
        assert {"_one", "_other"} <= set(names.names())


def test_a_library_in_use_stays_and_an_unused_one_goes():
    binary = opened("x86_64-opcodes")
    with pytest.raises(bfdpy.InUseError, match="_base"):
        binary.libraries.remove(NAME)
    assert not binary.edited
    binary.libraries.replace(NAME, "/usr/lib/libSystem.B.dylib")
    assert saved(binary).libraries == ["/usr/lib/libSystem.B.dylib"]
    assert {one.library for one in saved(binary).imports} == {"/usr/lib/libSystem.B.dylib"}


def test_weak_and_reexported_libraries(tmp_path):
    binary = opened("x86_64-chains")
    binary.native.link_library(NAME, "weak")
    binary.native.link_library("/usr/lib/libother.dylib", "reexport")
    binary.exports.add("_double", forward=f"{NAME}._twice")
    binary.libraries.insert(0, "/first")
    text = otool(binary, tmp_path, "-hvL")
    assert re.search(r"libone.*weak", text) and re.search(r"libother.*reexport", text)
    assert "NO_REEXPORTED_DYLIBS" not in text
    again = saved(binary)
    assert again.imports["_twice"].weak and again.dynamic_symbols["_twice"].binding == "weak"
    assert again.exports["_double"].forward == f"{NAME}._twice"
    assert again.native.library_kinds[NAME] == "weak"


def test_load_commands(tmp_path):
    binary = opened(SIGNED)
    native = binary.native
    native.add_command(constants.LC_DYLD_ENVIRONMENT, "DYLD_LIBRARY_PATH=/lib")
    commands = {command.type: command for command in native.commands}
    native.remove_command(commands["LC_FUNCTION_STARTS"])
    native.replace_command(
        commands["LC_ID_DYLIB"], commands["LC_ID_DYLIB"].replace(current_version=0x20300)
    )
    binary.rpaths = ["/a", "/b", "/a"]
    text = otool(binary, tmp_path, "-l")
    assert "DYLD_LIBRARY_PATH=/lib" in text and "current version 2.3.0" in text
    assert "LC_FUNCTION_STARTS" not in text and text.count("LC_RPATH") == 2
    assert not complaints(binary.to_bytes())
    with pytest.raises(bfdpy.UnsupportedError):
        native.remove_command(commands["LC_SYMTAB"])
    with pytest.raises(bfdpy.InvalidValueError):
        native.add_command(constants.LC_RPATH, "/b")
    with pytest.raises(bfdpy.UnsupportedError):
        binary.write(binary.base_address + 40, b"x")


def test_full_headers_give_up_what_is_safe_and_then_refuse():
    binary = opened("x86_64-opcodes")
    text = binary.sections["__text"]
    room = text.file_offset - binary.native.commands_end
    with pytest.raises(bfdpy.LayoutError, match=r"need \d+ more bytes.*-headerpad") as refusal:
        binary.rpaths.append("x" * (room + 187))
    assert not binary.edited
    missing = int(re.search(r"need (\d+)", str(refusal.value))[1])
    assert missing < 200
    binary.rpaths.append("x" * (room + 187 - missing))
    again = saved(binary)
    assert (
        again.native.commands_end == text.file_offset and again.sections["__text"].data == text.data
    )
    assert not complaints(again.to_bytes())


@each_variant
def test_added_code_runs_and_removing_it_gives_the_space_back(variant):
    original = images.user(variant)
    binary = bfdpy.open_binary(original)
    code = bytes.fromhex("20018052c0035fd6" if "arm64" in variant else "b809000000c3")
    section = binary.sections.add("__NEW,__code", code, "code", 4)
    binary.exports.add("_nine", section.address)
    section.data += bytes(40_000)
    binary.sections.add("__zeros", kind="bss", size=1 << 20)
    address = binary.native.add_segment("__PLAIN", b"plain")
    again = saved(binary)
    assert call("_nine", again, images.library(variant)) == 9 and again.read(address, 5) == b"plain"
    assert not new_complaints(again, variant)
    with pytest.raises(bfdpy.InUseError, match="_nine"):
        again.segments.remove("__NEW")
    again.exports.remove("_nine")
    again.segments.remove("__NEW", "__PLAIN")
    again.sections.remove("__zeros")
    assert len(again.to_bytes()) < len(original) + 512 and not new_complaints(again, variant)
    assert call("_answer", saved(again), images.library(variant)) == ANSWER


@pytest.mark.parametrize("variant", ["x86_64-opcodes", "x86_64-chains"])
def test_removing_a_segment_renumbers_those_of_later_fixups(variant):
    linker, cpu, version, *flags = images.VARIANTS[variant]
    extra = ".section __AAA,__first\n.quad 1\n.section __BBB,__second\n.quad _twice, _answer\n"
    inputs = (
        clang(images.USER, cpu),
        clang(extra, cpu, language="assembler"),
        images.library(variant),
    )
    binary = bfdpy.open_binary(link(linker, cpu, inputs, "-dylib", *flags, version=version))
    before = [(one.address, one.addend) for one in binary.fixups]
    binary.segments.remove("__AAA")
    again = saved(binary)
    assert [(one.address, one.addend) for one in again.fixups] == before
    assert "__AAA" not in again.segments and not complaints(again.to_bytes())


def test_sections_that_cannot_grow_or_go():
    binary = opened("x86_64-opcodes")
    with pytest.raises(bfdpy.LayoutError):
        binary.sections["__text"].size += 4096
    with pytest.raises(bfdpy.InUseError):
        binary.sections.remove("__la_symbol_ptr")
    assert not binary.edited
    binary.sections["__cstring"].data = b"bye\0"
    assert saved(binary).sections["__cstring"].data == b"bye\0"


@pytest.mark.parametrize(("make", "flags"), [(images.user, ["-x", "-S"]), (images.program, [])])
def test_stripping_keeps_what_apples_strip_keeps(make, flags, tmp_path):
    (tmp_path / "image").write_bytes(make("x86_64-opcodes"))
    binary = bfdpy.open_binary(tmp_path / "image")
    run(f"{APPLE}strip", *flags, tmp_path / "image", "-o", tmp_path / "theirs")
    theirs = bfdpy.open_binary(tmp_path / "theirs").symbols
    binary.strip(debug_only=True)
    assert [one.kind for one in saved(binary).symbols.all("_sum")] == ["function"]
    binary.strip()
    assert saved(binary).symbols.names() == [one.name for one in theirs if one.kind != "debug"]


def test_appended_data_survives():
    binary = bfdpy.open_binary(images.user("x86_64-opcodes") + b"overlay")
    binary.strip()
    binary.sections.add("__NEW,__new", b"x")
    assert binary.to_bytes().endswith(b"overlay")


@pytest.mark.parametrize("variant", ["arm64-opcodes", "arm64-chains"])
def test_repeated_edits_do_not_grow_the_file(variant):
    binary, sizes = opened(variant), set()
    export, imported = "_answer", "_twice"
    for round in range(12):
        binary.rpaths = [name := f"/{round:0200}"]
        binary.exports[export].name = export = f"_e{name}"
        binary.imports[imported].name = imported = f"_i{name}"
        binary.sections.remove(*binary.sections.all("__new"))
        binary.sections.add("__NEW,__new", name.encode())
        binary = saved(binary)
        sizes.add(binary.source.size)
    assert len(sizes) == 1


def test_added_segments_have_names_that_dyld_and_codesign_accept():
    binary = opened(SIGNED)
    kinds = ["other", "bss", "code", "data", "rodata", "bss", "data"]
    for number, kind in enumerate(kinds):
        binary.sections.add(f"__new{number}", bytes(20_000), kind)
    binary.sections["__DATA,__new6"].name = "__DATA,__last"
    again = saved(binary)
    assert again.sections["__DATA,__last"].native.segment_name.startswith("__DATA.")
    assert not new_complaints(again, SIGNED)


def test_a_section_far_beyond_its_segment_does_not_stretch_the_file():
    binary = opened(SIGNED)
    last = binary.segments["__DATA"].sections[-1]
    place = last.address.to_bytes(8, "little")
    old, new = (place + size.to_bytes(8, "little") for size in (last.size, 1 << 31))
    damaged = bfdpy.open_binary(binary.to_bytes().replace(old, new, 1))
    damaged.sections.add("__DATA,__new", b"x")
    assert damaged.layout().size < 1 << 20


def test_a_minimum_os_for_a_file_that_names_no_platform():
    binary = opened("x86_64-opcodes")
    binary.native.remove_command(versions.version_command(binary.native.commands))
    binary.native.minimum_os = "10.9"
    assert (saved(binary).native.platform, saved(binary).native.minimum_os) == ("macos", "10.9")


def test_a_patch_that_would_break_a_chain_is_refused():
    binary = opened("arm64-chains")
    data, pointer = binary.sections["__data"], binary.exports["_pointers"].address
    with pytest.raises(bfdpy.InUseError, match="chain"):
        data.data = bytes(data.size + 8)
    with pytest.raises(bfdpy.InUseError, match=hex(pointer)):
        binary.write(pointer + 6, b"\xff")
    assert not binary.edited
    binary.write(binary.exports["_weak_number"].address, b"\2")
    assert call("_answer", binary.to_bytes(), images.library("arm64-chains")) == ANSWER + 2


def test_a_reexport_follows_its_renamed_import():
    inputs = (clang("int own;", "x86_64"), images.library("x86_64-opcodes"))
    data = link("ld64", "x86_64", inputs, "-dylib", "-alias", "_twice", "_double", version="10.14")
    binary = bfdpy.open_binary(data)
    binary.imports["_twice"].name = "_again"
    again = saved(binary)
    assert again.exports["_double"].forward == f"{NAME}._again"
    assert again.symbols["_double"].native.alias == "_again"


def test_hiding_an_export_that_a_tagged_pointer_is_bound_to():
    source = ".data\n.globl _name\n.weak_definition _name\n_name: .quad _name + (1 << 63)\n"
    inputs = (clang(source, "aarch64", language="assembler"),)
    binary = bfdpy.open_binary(link("lld", "aarch64", inputs, "-dylib", "-fixup_chains"))
    address = binary.exports["_name"].address
    assert binary.fixups[0].symbol.name == "_name"
    binary.exports.remove("_name")
    (fixup,) = saved(binary).fixups
    assert (fixup.symbol, fixup.addend % (1 << 64)) == (None, address + (1 << 63))
    assert binary.fixups[0].addend == fixup.addend
