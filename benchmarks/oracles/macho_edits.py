"""Make every kind of edit to a Mach-O image, and ask other tools whether the result is sound."""

import hashlib
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import lief

import bfdpy
from benchmarks.oracles.macho import differences

APPLE = "arm64-apple-darwin20.0.0-"
_LC_CODE_SIGNATURE, _CODE_DIRECTORY = 0x1D, 0xFADE0C02
_HASHES = {1: "sha1", 2: "sha256", 3: "sha256", 4: "sha384"}
_APPLE_CPUS = {"aarch64": "arm64"}
_COMPLAINT = re.compile(r"warning|error|malformed|truncated|past end|bad |inconsistent", re.I)


def long_name(start: str) -> str:
    return start.ljust(200, "x")


# Each edit returns a test of the reopened binary, or None if it does not apply.


def add_rpath(binary):
    binary.rpaths.append(name := long_name("@loader_path/"))
    return lambda new: new.rpaths[-1] == name


def add_library(binary):
    binary.libraries.append(name := long_name("/lib/"))
    return lambda new: name in new.libraries


def replace_library(binary):
    old, name = binary.libraries[0], long_name("@rpath/")
    users = [one.name for one in binary.imports if one.library == old]
    binary.libraries.replace(old, name)
    return lambda new: [one.name for one in new.imports if one.library == name] == users


def renumber_libraries(binary):
    before = [(one.name, one.library) for one in binary.imports]
    binary.libraries.insert(0, name := long_name("/first/"))
    saved = bfdpy.open_binary(binary.to_bytes(discard_certificate=True))
    assert saved.libraries[0] == name and not differences(saved, saved.to_bytes())
    saved.libraries.remove(name)
    after = bfdpy.open_binary(saved.to_bytes())
    return lambda new: all(
        [(one.name, one.library) for one in each.imports] == before for each in (new, after)
    )


def set_soname(binary):
    if binary.soname is None:
        return None
    binary.soname = name = long_name("@rpath/")
    return lambda new: new.soname == name


def set_entry_and_interpreter(binary):
    if binary.entry is None or binary.interpreter is None:
        return None
    binary.entry = entry = binary.sections["__text"].address
    binary.interpreter = name = long_name("/usr/lib/")
    return lambda new: (new.entry, new.interpreter) == (entry, name)


def add_sections(binary):
    data = bytes(range(256)) * 70
    plans = {"__NEW,__loaded": "rodata", "__DATA,__more": "data", "__INFO,__unloaded": "other"}
    addresses = {
        name: binary.sections.add(name, data, kind).address for name, kind in plans.items()
    }
    return lambda new: all(
        (new.sections[name].address, new.sections[name].data) == (address, data)
        and new.read(address, len(data)) == data
        for name, address in addresses.items()
    )


def add_small_section(binary):
    address = binary.sections.add("__TEXT,__small", b"abc", "rodata").address
    return lambda new: new.read(address, 3) == new.sections["__TEXT,__small"].data == b"abc"


def remove_section(binary):
    section = binary.sections.get("__unwind_info")
    if section is None:
        return None
    binary.sections.remove(section)
    return lambda new: "__unwind_info" not in new.sections


def patch(binary):
    text = binary.sections["__text"]
    address = text.address + text.size // 2
    binary.write(address, data := bytes(byte ^ 0xFF for byte in binary.read(address, 1)))
    return lambda new: new.read(address, 1) == data


def edit_exports(binary):
    plain = [one for one in binary.exports if one.address]
    # Weak ones are the harder case, since the image binds to them. A classic one cannot hide them.
    exports = sorted(plain, key=lambda one: one.weak == binary.native.is_classic)
    expected = {one.name: one.address for one in binary.exports}
    for export in exports[:1]:
        expected[long_name("_renamed")] = expected.pop(export.name)
        export.name = long_name("_renamed")
    for export in exports[1:2]:
        del expected[export.name]
        binary.exports.remove(export)
    expected[long_name("_added")] = binary.sections["__text"].address
    binary.exports.add(long_name("_added"), expected[long_name("_added")])
    return lambda new: {one.name: one.address for one in new.exports} == expected


def rename_imports(binary):
    def binds(image):
        return sorted((one.address, one.symbol.name) for one in image.fixups if one.symbol)

    before, names = binds(binary), {}
    for number, one in enumerate(binary.imports[:: max(len(binary.imports) // 8, 1)]):
        old = one.name
        one.name = names[old] = long_name(f"_import{number}")
    expected = sorted((address, names.get(name, name)) for address, name in before)
    return lambda new: (
        binds(new) == expected and all(name in new.imports for name in names.values())
    )


def strip(binary):
    linkage = (binary.imports.names(), binary.exports.names(), binary.native.indirect_symbols)
    binary.strip()
    return lambda new: (
        (new.imports.names(), new.exports.names(), new.native.indirect_symbols) == linkage
        and "debug" not in new.symbols.columns()["kind"].tolist()
    )


def sign(binary):
    binary.native.minimum_os = "12.3"
    binary.native.sign(name := long_name("org.example."))
    return lambda new: (new.native.signature.identifier, new.native.minimum_os) == (name, "12.3")


EDITS = (
    *(add_rpath, add_library, replace_library, renumber_libraries, set_soname),
    *(set_entry_and_interpreter, add_sections, add_small_section, remove_section, patch),
    *(edit_exports, rename_imports, strip, sign),
)
_LARGEST_GROWTH = 1024  # Of the load commands, by any one edit.


def edit_faults(path) -> list[str]:
    """What goes wrong when each image in the file takes each edit on its own."""
    faults = []
    for binary in bfdpy.open(path).binaries():
        if binary.format == "macho" and binary.kind in ("executable", "library"):
            data = binary.to_bytes()
            known = set(complaints(data))
            for edit in EDITS:
                found = _faults(data, edit, known)
                faults += [f"{binary.arch}, {edit.__name__}: {fault}" for fault in found]
    return faults


def _faults(data: bytes, edit, known: set[str]) -> list[str]:
    old, binary = bfdpy.open_binary(data), bfdpy.open_binary(data)
    try:
        holds = edit(binary)
        if holds is None:
            return []
        saved = binary.to_bytes(discard_certificate=True)
    except bfdpy.Error as error:
        # A file linked without header padding has no room, and refusing is the right answer.
        first = min(one.file_offset for one in old.sections if one.file_size)
        is_full = first - old.native.commands_end < _LARGEST_GROWTH
        return [] if is_full and "-headerpad" in str(error) else [f"refused: {error}"]
    new = bfdpy.open_binary(saved)
    faults = [] if holds(new) else ["the edit did not take"]
    if edit not in (patch, edit_exports):
        faults += _changed_contents(old, new)
    faults += _moves(old, new)
    if old.native.signature and not new.native.signature:
        faults.append("the signature is gone")
    return faults + [line for line in complaints(saved) if line not in known]


def _changed_contents(old, new) -> list[str]:
    loaded = (one for one in old.sections if "alloc" in one.flags)
    return [
        f"{one.name} changed" for one in loaded if one.data != new.read(one.address, len(one.data))
    ]


def _moves(old, new) -> list[str]:
    places = [
        {(one.name, one.address, one.size) for one in each.sections if "alloc" in one.flags}
        for each in (old, new)
    ]
    faults = [f"{name} moved" for name, *_ in places[0] - places[1] if name in new.sections]
    if set(old.fixups.columns()["address"].tolist()) != set(
        new.fixups.columns()["address"].tolist()
    ):
        faults.append("fixups moved")
    return faults


def complaints(data: bytes) -> list[str]:
    """What LIEF, a check of the page hashes, and whichever other tools are installed object to."""
    binary = bfdpy.open_binary(data)
    found = differences(binary, data) + signature_faults(data) + _naming_faults(binary)
    found += _layout_faults(data)
    cpu = _APPLE_CPUS.get(binary.arch.name, binary.arch.name)
    tables = ["--chained-fixups"] if binary.native.table_span("chained_fixups")[1] else []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "image").write_bytes(data)
        for tool, *arguments in (
            ("llvm-readobj", "--sections", "--macho-dysymtab", "--macho-indirect-symbols", "image"),
            ("llvm-objdump", "-m", "--rebase", "--bind", "--lazy-bind", "--weak-bind", "image"),
            ("llvm-objdump", "-m", "--exports-trie", *tables, "image"),
            (f"{APPLE}otool", "-l", "image"),
            (f"{APPLE}codesign_allocate", "-i", "image", "-a", cpu, "4096", "-o", "out"),
        ):
            found += _tool_complaints(tool, arguments, folder)
    return found


def _layout_faults(data: bytes) -> list[str]:
    """LIEF mirrors dyld's checks. It also dislikes the gap that a removed section has to leave."""
    slices = lief.MachO.parse(data)
    is_sound, fault = lief.MachO.check_layout(slices.at(0)) if slices else (True, "")
    return [] if is_sound or "is not at the expected offset" in fault else [f"LIEF: {fault}"]


def _naming_faults(binary) -> list[str]:
    """Recent versions of dyld refuse these, and no tool outside macOS reports them all."""
    names = [segment.name for segment in binary.segments]
    faults = [f"two segments are named {name}" for name in names if names.count(name) > 1]
    return faults + [
        f"{section.name} does not name its segment"
        for segment in binary.segments
        for section in segment.sections
        if "alloc" in section.flags and section.native.segment_name != segment.name
    ]


def _tool_complaints(tool: str, arguments: list[str], folder: str) -> list[str]:
    program = shutil.which(f"{tool}-19") or shutil.which(tool)
    if program is None:
        return []
    result = subprocess.run(
        [program, *arguments], cwd=folder, capture_output=True, errors="replace", check=False
    )
    lines = result.stderr.splitlines() + [f"exit status {result.returncode}"] * bool(
        result.returncode
    )
    if tool.endswith("otool"):
        remarks = re.findall(r"\(.*\)", result.stdout)
        lines += filter(_COMPLAINT.search, remarks)
    # On a full header, only codesign_allocate's own new command fails to fit.
    return [
        f"{tool}: {line}" for line in lines if "larger updated load commands" not in result.stderr
    ]


def signature_faults(data: bytes) -> list[str]:
    """Checks every hash of a little-endian image's signature, with none of bfdpy's code."""
    magic, _, _, _, count = struct.unpack_from("<5L", data)
    if magic not in (0xFEEDFACE, 0xFEEDFACF):
        return []
    at = 32 if magic == 0xFEEDFACF else 28
    for _ in range(count):
        cmd, size, *place = struct.unpack_from("<2L", data, at) + struct.unpack_from(
            "<2L", data, at + 8
        )
        if cmd == _LC_CODE_SIGNATURE:
            return _blob_faults(data, *place)
        at += size
    return []


def _blob_faults(data: bytes, start: int, size: int) -> list[str]:
    _, length, count = struct.unpack_from(">3L", data, start)
    faults = [] if length <= size and not start % 16 else ["the signature does not fit its place"]
    blobs = {}
    for slot, offset in struct.iter_unpack(">2L", data[start + 12 : start + 12 + 8 * count]):
        (blob_size,) = struct.unpack_from(">L", data, start + offset + 4)
        blobs[slot] = data[start + offset : start + offset + blob_size]
    directories = [blob for blob in blobs.values() if blob[:4] == _CODE_DIRECTORY.to_bytes(4)]
    for directory in directories:
        at, _, specials, pages, limit, width, kind, _, bits = struct.unpack_from(
            ">5L4B", directory, 16
        )
        hashed = {-slot: blobs[slot] for slot in range(1, specials + 1) if slot in blobs}
        view = memoryview(data)[:limit]
        hashed |= {page: view[page << bits : page + 1 << bits] for page in range(pages)}
        if limit != start or pages != -(-limit >> bits):
            faults.append("the signature does not cover the file")
        wrong = [
            slot
            for slot, part in hashed.items()
            if hashlib.new(_HASHES[kind], part).digest()[:width]
            != directory[at + slot * width : at + slot * width + width]
        ]
        faults += [f"{len(wrong)} hashes are wrong, as in slot {wrong[0]}"] if wrong else []
    return faults if directories else ["the signature has no code directory"]
