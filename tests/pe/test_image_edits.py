"""Editing images, which must still load and run."""

import io
import zlib

import lief
import pytest

import bfdpy
from benchmarks.oracles.pe_edits import edit_faults, long_name
from bfdpy.backends.pe.constants import Directory, DllFlag
from tests.pe.inputs import (
    ANSWER,
    DEFINITIONS,
    LIBRARY,
    PROGRAM,
    clang,
    dlltool,
    emulate,
    gnu_link,
    library,
    link,
    pair,
    patched,
    program,
    reopened,
    wine,
)
from tests.toolchain import run, tool

LONG_DLL = long_name("lib-1.2-") + ".dll"
KERNEL32 = "LIBRARY kernel32.dll\nEXPORTS\nLoadLibraryA\nGetProcAddress\n"
DELAY_HELPER = """
__declspec(dllimport) void *LoadLibraryA(char *), *GetProcAddress(void *, char *);
extern char __ImageBase[];
void *__delayLoadHelper2(unsigned *descriptor, void **slot) {
    long long *names = (long long *)(__ImageBase + descriptor[4]);
    long long name = names[slot - (void **)(__ImageBase + descriptor[3])];
    void *module = LoadLibraryA(__ImageBase + descriptor[1]);
    return *slot = GetProcAddress(module, __ImageBase + name + 2);
}
__declspec(dllimport) int one(void), two(void);
int start(void) { return 10 * one() + two(); }
"""


@pytest.mark.parametrize("make", [library, lambda: program("i386") + b"overlay"])
def test_every_edit_is_seen_and_harmless(tmp_path, make):
    tool("llvm-readobj")
    (tmp_path / "image").write_bytes(make())
    assert edit_faults(tmp_path / "image") == []


@pytest.mark.parametrize("linker", ["lld", "gnu"])
def test_renamed_library_and_names_run(tmp_path, linker):
    exe, dll = pair()
    if linker == "gnu":
        (tmp_path / "a.def").write_text(DEFINITIONS)
        run("x86_64-w64-mingw32-dlltool", "-d", "a.def", "-l", "a.a", cwd=tmp_path)
        exe = bfdpy.open_binary(gnu_link(tmp_path, clang(PROGRAM), (tmp_path / "a.a").read_bytes()))
    exe.libraries.replace("PARTS.DLL", LONG_DLL)
    exe.imports["one"].name = dll.exports["one"].name = long_name("zero")
    dll.soname = LONG_DLL
    dll.exports.remove("two")
    dll.exports.add("two", dll.exports[long_name("zero")].address)
    dll.native.rebase(exe.base_address)  # The loader then has to move it.
    dll.strip()
    wine(tmp_path, {"a.exe": reopened(exe), LONG_DLL: reopened(dll)}, ANSWER - 1)


def test_added_code_calls_an_added_import(tmp_path):
    exe, dll = pair()
    exe.imports.add("GetTickCount", "kernel32.dll")
    slot = exe.imports.add("ExitProcess", "KERNEL32.dll").address
    exe = reopened(exe)
    code = exe.sections.add(".stub", bytes(15), kind="code")
    call = b"\xff\x15" + (slot - code.address - 15).to_bytes(4, "little", signed=True)
    exe.write(code.address, b"\x48\x83\xec\x28\xb9\x4d\0\0\0" + call)  # ExitProcess(77)
    exe.entry = code.address
    assert exe.libraries == ["Parts.dll", "kernel32.dll"]
    wine(tmp_path, {"a.exe": reopened(exe), "Parts.dll": dll}, 77)


@pytest.mark.parametrize("exports", [(), ("-export:start",)])
def test_added_library_is_loaded_until_it_is_removed(tmp_path, exports):
    source = "__declspec(dllimport) void ExitProcess(int); int start(void) { ExitProcess(77); }"
    inputs = clang(source), dlltool("LIBRARY kernel32.dll\nEXPORTS\nExitProcess\n")
    hook = link(*inputs, flags=("-dll", "-entry:start", *exports))
    exe, dll = pair()
    exe.libraries.append(LONG_DLL)
    exe = reopened(exe)
    wine(tmp_path, {"a.exe": exe, "Parts.dll": dll, LONG_DLL: hook}, 77)
    exe.libraries.remove(LONG_DLL.upper())
    wine(tmp_path, {"a.exe": reopened(exe)}, ANSWER)


def test_a_real_import_takes_the_place_of_the_one_that_loads_a_library():
    exe, _ = pair()
    exe.libraries = ["first.dll", *exe.libraries, "last.dll"]
    exe = reopened(exe)
    exe.imports.add("real", "FIRST.dll")
    exe.imports.add(None, "last.dll", ordinal=1)
    exe = reopened(exe)
    assert exe.libraries == ["first.dll", "Parts.dll", "last.dll"]
    added = [(each.name, each.ordinal) for each in exe.imports if each.library != "Parts.dll"]
    assert added == [("real", None), (None, 1)]
    with pytest.raises(bfdpy.InUseError):
        exe.libraries.remove("last.dll")


@pytest.mark.parametrize("strip", ["x86_64-w64-mingw32-strip", "llvm-strip"])
@pytest.mark.parametrize("has_forward", [False, True])
def test_edited_exports_outlast_other_strips(tmp_path, strip, has_forward):
    path = tmp_path / "Parts.dll"
    source = LIBRARY + "int start(void) { return 1; }"
    dll = bfdpy.open_binary(gnu_link(tmp_path, clang(source), flags=("--shared",)))
    dll.exports["one"].name = "uno"
    dll = reopened(dll)
    if has_forward:
        dll.exports.add("pid", forward="kernel32.GetCurrentProcessId")
    else:
        dll.exports.add("pid", dll.exports["two"].address)
    dll.save(path)
    run(strip, path)
    dll = bfdpy.open_binary(path)
    dll.sections.add(".later", bytes(999))  # It takes the addresses of the tables.
    exe = bfdpy.open_binary(program())
    exe.imports["one"].name = "uno"
    next(each for each in exe.imports if each.ordinal).name = "three"
    wine(tmp_path, {"a.exe": exe, "Parts.dll": path.read_bytes()}, ANSWER)
    wine(tmp_path, {"a.exe": exe, "Parts.dll": reopened(dll)}, ANSWER)


def test_compressed_debug_section_is_expanded():
    exe, _ = pair()
    packed = b"ZLIB" + (900).to_bytes(8, "big") + zlib.compress(b"old" * 300)
    exe.sections.add(".zdebug_info", packed, "debug")
    exe = reopened(exe)
    assert exe.sections[".zdebug_info"].data == b"old" * 300
    exe.sections[".zdebug_info"].data = b"new" * 9000
    section = reopened(exe).sections[".zdebug_info"]
    assert section.data == b"new" * 9000 and section.size < 999


def test_delay_imports_and_forwarders_follow_a_library(tmp_path):
    inputs = clang(DELAY_HELPER), dlltool(DEFINITIONS), dlltool(KERNEL32)
    exe = bfdpy.open_binary(link(*inputs, flags=("-entry:start", "-delayload:Parts.dll")))
    assert exe.libraries == ["kernel32.dll", "Parts.dll"] and exe.imports["one"].is_delayed
    exe.libraries.replace("parts.dll", "front.dll")
    exe.imports["two"].name = "deux"
    front = bfdpy.open_binary(library())
    front.exports.remove("one")
    front.exports.add("one", forward="old.#9")
    front.exports.add("deux", forward="OLD.two")
    front.libraries.replace("old.dll", LONG_DLL)
    files = {"a.exe": reopened(reopened(exe)), "front.dll": reopened(front), LONG_DLL: library()}
    wine(tmp_path, files, 32)


def test_library_imported_twice_is_replaced_twice():
    exe, _ = pair()
    exe.imports.add("extra", "other.dll")
    exe.libraries.replace("other.dll", "PARTS.dll")
    exe = reopened(exe)
    exe.libraries.replace("parts.dll", "new.dll")
    assert reopened(exe).libraries == ["new.dll", "new.dll"]


def test_removing_imports_keeps_the_other_slots():
    exe, _ = pair()
    with pytest.raises(bfdpy.InUseError, match="5 imports"):
        exe.libraries.remove("parts.dll")
    exe.imports.remove(exe.imports[2])
    slots = [(each.name, each.address) for each in exe.imports]
    again = reopened(exe)
    assert [(each.name, each.address) for each in again.imports] == slots
    assert again.libraries == exe.libraries
    again.imports.remove(*again.imports)
    again.libraries.remove("parts.dll")
    assert reopened(again).libraries == []


def test_headers_grow_until_they_reach_the_first_section(tmp_path):
    exe = bfdpy.open_binary(program("x86_64", "-debug:dwarf", "-build-id") + b"payload")
    build_id, overlay = exe.build_id, exe.native.overlay
    assert overlay.endswith(b"payload")
    with pytest.raises(bfdpy.LayoutError, match="bytes short"):
        for index in range(100):
            exe.sections.add(f".s{index}", b"data")
    exe.sections.remove(".s3", ".s4")
    exe.libraries.replace("Parts.dll", "new.dll")
    exe = reopened(exe)
    assert len(exe.sections) > 80 and (exe.native.overlay, exe.build_id) == (overlay, build_id)
    assert exe.symbol_at(exe.entry).name == "start"
    wine(tmp_path, {"a.exe": exe, "new.dll": library()}, ANSWER)


def test_repeated_edits_reuse_their_space():
    data, sizes = program(), []
    for turn in range(100):
        exe = bfdpy.open_binary(data)
        exe.libraries.replace(exe.libraries[0], long_name(f"{turn}.dll"))
        exe.soname = exe.imports[0].name = long_name(str(turn))
        exe.native.resources.set(10, "raw", bytes([turn]) * (3000, 9000)[turn % 2])
        exe.libraries = [exe.libraries[0], long_name(f"added{turn}")]
        old = exe.sections.get(long_name(f".s{turn - 1}"))
        exe.sections.add(long_name(f".s{turn}"), b"data")
        exe.sections.remove(*[old] * bool(old))
        data = exe.to_bytes()
        sizes.append((len(data), bfdpy.open_binary(data).native.optional_header.SizeOfImage))
    assert all(max(column[50:]) <= max(column[:10]) for column in zip(*sizes, strict=True))


@pytest.mark.parametrize("arch", ["x86_64", "i386", "aarch64"])
def test_rebased_program_runs_at_its_new_address(arch):
    source = "int n = 42, *volatile p = &n; int start(void) { return *p; }"
    exe = bfdpy.open_binary(link(clang(source, arch)))
    entry, section = exe.entry - exe.base_address, exe.sections[0]
    exe.native.rebase(0x7650000)
    assert exe.entry == section.address == 0x7650000 + entry
    assert emulate(exe.to_bytes()) == 42


def test_an_added_section_follows_a_rebase():
    exe = bfdpy.open_binary(program("x86_64"))
    section = exe.sections.add(".new", b"data")
    rva = section.address - exe.base_address
    exe.native.rebase(0x7650000)
    assert section.address == reopened(exe).sections[".new"].address == 0x7650000 + rva


def test_new_call_targets_join_the_control_flow_guard_table():
    source = """
    extern char __guard_fids_table[], __guard_fids_count[];
    const void *_load_config_used[24] = {
        (void *)192, [16] = __guard_fids_table, __guard_fids_count, (void *)0x500};
    int start(void) { return 0; }
    """
    exe = bfdpy.open_binary(link(clang(source), flags=("-entry:start", "-guard:cf")))
    exe.exports.add("inside", exe.entry + 1)
    exe = reopened(exe)
    exe.sections.add(".more", b"more")
    theirs = lief.PE.parse(io.BytesIO(exe.to_bytes()))
    targets = [function.rva for function in theirs.load_configuration.guard_cf_functions]
    assert targets == [exe.entry - exe.base_address + step for step in (0, 1)]


def test_both_views_of_an_arm64x_image_are_edited():
    dll = bfdpy.open_binary(arm64x())
    assert [view.name for view in dll.native.export_views] == [["f"], ["f"]]
    dll.exports["f"].name = "renamed"
    dll = reopened(dll)
    dll.soname = "new.dll"
    dll.libraries.append("added.dll")
    theirs = lief.PE.parse(io.BytesIO(dll.to_bytes()), lief.PE.ParserConfig.all)
    for view in (theirs, theirs.nested_pe_binary):
        exports = view.get_export()
        assert (exports.name, [entry.name for entry in exports.entries]) == ("new.dll", ["renamed"])


def arm64x():
    def part(arch):
        chpe = "__chpe_metadata" if arch == "arm64ec" else "0"
        source = (
            '.section .rdata,"dr"\n.globl _load_config_used, f\n.p2align 3\n'
            f"_load_config_used: .word 0x140\n.fill 0xc4,1,0\n.xword {chpe}\n.fill 0x70,1,0\n"
            'f: .word 1\n.section .drectve\n.ascii "-export:f,DATA"\n'
        )
        metadata = ".data\n.globl __chpe_metadata\n__chpe_metadata: .word 1\n.fill 0x80,1,0\n"
        return clang(source + metadata * (arch == "arm64ec"), arch, suffix=".s", abi="msvc")

    return link(part("aarch64"), part("arm64ec"), flags=("-machine:arm64x", "-dll", "-noentry"))


def test_certificate_is_discarded_only_on_request(tmp_path):
    (tmp_path / "a.exe").write_bytes(program() + b"overlay!")
    key = ("-newkey", "rsa:2048", "-nodes", "-keyout", "key", "-subj", "/CN=test", "-out", "cert")
    run("openssl", "req", "-x509", *key, cwd=tmp_path)
    files = ("-certs", "cert", "-key", "key", "-in", "a.exe", "-out", "signed.exe")
    run("osslsigncode", "sign", *files, cwd=tmp_path)
    exe = reopened(bfdpy.open_binary(tmp_path / "signed.exe"))
    assert [certificate.type for certificate in exe.native.certificates] == [2]
    exe.libraries.append("new.dll")
    with pytest.raises(bfdpy.SignatureError, match="discard_certificate"):
        exe.save(tmp_path / "out.exe")
    assert not (tmp_path / "out.exe").exists()
    native = reopened(exe, discard_certificate=True).native
    assert (native.directory(Directory.CERTIFICATE), native.overlay) == ((0, 0), b"overlay!")
    exe = bfdpy.open_binary(tmp_path / "signed.exe")
    exe.native.remove_certificates()
    native = reopened(exe).native
    assert (len(native.certificates), native.overlay) == (0, b"overlay!")


def with_directory(data, which, rva, size):
    at = bfdpy.open_binary(data).native.directories_offset + 8 * which
    return patched(data, at, rva.to_bytes(4, "little") + size.to_bytes(4, "little"))


def test_managed_assembly_refuses_what_would_break_it():
    exe, _ = pair()
    header = exe.sections.add(".cormeta", b"\x48".ljust(16, b"\0") + b"\x09", "rodata", size=0x48)
    exe = bfdpy.open_binary(
        with_directory(exe.to_bytes(), Directory.CLR, header.address - exe.base_address, 0x48)
    )
    with pytest.raises(bfdpy.UnsupportedError, match="managed"):
        exe.libraries.append("new.dll")
    exe.native.subsystem = 2
    with pytest.raises(bfdpy.SignatureError, match="strong name"):
        exe.to_bytes()
    assert reopened(exe, discard_certificate=True).native.subsystem == 2
    exe.native.clr_header.Flags = 1
    assert reopened(exe).native.clr_header.Flags == 1


def test_bound_imports_make_way_but_unknown_bytes_do_not():
    exe, _ = pair()
    end = exe.native.section_table.headers_end(len(exe.sections))
    data = patched(program(), end, b"\1\2\3\4")
    with pytest.raises(bfdpy.LayoutError, match="unknown data"):
        bfdpy.open_binary(data).sections.add(".new", b"new")
    exe = bfdpy.open_binary(with_directory(data, Directory.BOUND_IMPORT, end, 16))
    exe.sections.add(".new", b"new")
    assert reopened(exe).native.directory(Directory.BOUND_IMPORT) == (0, 0)


def test_image_with_small_alignment_stays_flat():
    flags = ("-entry:start", "-align:512", "-driver")
    exe = bfdpy.open_binary(link(clang("int n = 3; int start(void) { return n; }"), flags=flags))
    exe.sections.add(".new", b"new")
    for section in reopened(exe).sections:
        assert section.file_offset == section.address - exe.base_address


def test_damage_that_stops_an_edit_leaves_the_model_alone():
    data = with_directory(library(), Directory.BASE_RELOCATION, 0x7000000, 12)
    dll = bfdpy.open_binary(data)
    with pytest.raises(bfdpy.FormatError):
        dll.strip(debug_only=True)
    assert not dll.edited and ".debug_info" in dll.sections


def test_library_that_finds_no_addresses_is_not_listed():
    exe = bfdpy.open_binary(program("i386"))
    exe.native.rebase(0xFFFF0000)
    exe.sections.add(".rest", b"", "bss", size=0x10000 - exe.native.optional_header.SizeOfImage)
    with pytest.raises(bfdpy.LayoutError, match="no addresses"):
        exe.libraries.append("new.dll")
    assert reopened(exe).libraries == exe.libraries == ["Parts.dll"]


def test_refused_edits_change_nothing():
    exe, dll = pair()
    fixed = bfdpy.open_binary(program("x86_64", "-fixed"))
    for error, edit in [
        (bfdpy.InUseError, lambda: exe.sections.remove(".text")),
        (bfdpy.InUseError, lambda: exe.sections.remove(".rdata")),
        (bfdpy.LayoutError, lambda: setattr(exe.sections[".text"], "size", 0x1001)),
        (bfdpy.InvalidValueError, lambda: setattr(exe, "entry", exe.sections[".data"].address)),
        (bfdpy.InvalidValueError, lambda: exe.native.rebase(0x1234)),
        (bfdpy.InvalidValueError, lambda: setattr(dll.exports["one"], "name", "two")),
        (bfdpy.InvalidValueError, lambda: dll.exports.add("new", dll.base_address - 1)),
        (bfdpy.InvalidValueError, lambda: setattr(exe.native.resources, "version", "1.2")),
        (bfdpy.NotFoundError, lambda: exe.libraries.replace("absent.dll", "new.dll")),
        (bfdpy.UnsupportedError, lambda: exe.rpaths.append("lib")),
        (bfdpy.UnsupportedError, lambda: exe.write(exe.base_address, b"ZM")),
        (bfdpy.UnsupportedError, lambda: fixed.native.rebase(0x10000)),
        (bfdpy.UnsupportedError, lambda: setattr(fixed.native, "dll_flags", DllFlag.DYNAMIC_BASE)),
    ]:
        with pytest.raises(error):
            edit()
        assert not (exe.edited or dll.edited or fixed.edited)
