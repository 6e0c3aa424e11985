"""Resources, against a resource compiler and the loader's own lookup."""

import io

import lief
import pytest

import bfdpy
from bfdpy.backends.pe.resources import ResourceType
from bfdpy.backends.pe.version_info import VersionInfo, encode_version
from tests.pe.inputs import clang, dlltool, link, program, reopened, wine
from tests.toolchain import run

SCRIPT = """
1 ICON "a.ico"
Blob RCDATA { "blob" }
1 24 { "<assembly/>" }
1 VERSIONINFO FILEVERSION 1,2,3,4 PRODUCTVERSION 5,6,7,8 {
    BLOCK "StringFileInfo" { BLOCK "040904b0" { VALUE "CompanyName", "Odd" VALUE "X", "Even" } }
    BLOCK "VarFileInfo" { VALUE "Translation", 0x409, 1200 }
}
"""
READER = """
__declspec(dllimport) void *FindResourceA(void *, char *, long long);
__declspec(dllimport) char *LoadResource(void *, void *);
static int first(char *name) { return *LoadResource(0, FindResourceA(0, name, 10)); }
int start(void) { return first("zebra") + first("Apple") + first("_x") + first((char *)7); }
"""


def icon(*sizes):
    """An .ico file of blank 32-bit images."""
    entries, images = b"", b""
    for size in sizes:
        fields = [(40, 4), (size, 4), (2 * size, 4), (1, 2), (32, 2)]
        image = b"".join(value.to_bytes(width, "little") for value, width in fields)
        image = image.ljust(40 + 4 * size * size + 4 * size, b"\0")
        offset = 6 + 16 * len(sizes) + len(images)
        entries += bytes([size, size, 0, 0, 1, 0, 32, 0])
        entries += len(image).to_bytes(4, "little") + offset.to_bytes(4, "little")
        images += image
    return bytes([0, 0, 1, 0, len(sizes), 0]) + entries + images


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rc")
    (folder / "a.rc").write_text(SCRIPT)
    (folder / "a.ico").write_bytes(icon(16, 32))
    run("llvm-rc", "-no-preprocess", "a.rc", cwd=folder)
    resources = (folder / "a.res").read_bytes()
    return link(clang("void *p = &p; int start(void) { return 0; }"), resources)


def test_reads_what_a_resource_compiler_wrote(compiled):
    resources = reopened(bfdpy.open_binary(compiled)).native.resources
    assert resources.get(ResourceType.RCDATA, "blob") == b"blob"
    assert (resources.manifest, resources.icon) == (b"<assembly/>", icon(16, 32))
    version = resources.version
    assert (version.file_version, version.product_version) == ((1, 2, 3, 4), (5, 6, 7, 8))
    assert version.strings == {"CompanyName": "Odd", "X": "Even"}
    assert encode_version(version) == resources.get(ResourceType.VERSION)


@pytest.mark.parametrize("sizes", [(8,), (16, 24, 32)])
def test_replaced_resources_are_seen_by_lief(compiled, sizes):
    binary = bfdpy.open_binary(compiled)
    resources = binary.native.resources
    resources.icon, resources.manifest = icon(*sizes), "<new/>"
    resources.remove(ResourceType.RCDATA)
    again = reopened(binary)
    assert again.sections.names().count(".rsrc") == 1
    assert list(again.native.resources) == list(resources)
    theirs = lief.PE.parse(io.BytesIO(again.to_bytes()))
    manager = theirs.resources_manager
    assert (manager.manifest, tuple(each.width for each in manager.icons)) == ("<new/>", sizes)


def test_the_loader_finds_added_resources(tmp_path):
    kernel32 = dlltool("LIBRARY kernel32.dll\nEXPORTS\nFindResourceA\nLoadResource\n")
    binary = bfdpy.open_binary(link(clang(READER), kernel32))
    for value, name in enumerate(["Zebra", 7, "apple", "_x"]):
        binary.native.resources.set(ResourceType.RCDATA, name, bytes([1 << value]) * 3000)
    wine(tmp_path, {"a.exe": binary}, 15)


def test_bad_values_are_refused():
    binary = bfdpy.open_binary(program())
    resources = binary.native.resources
    with pytest.raises(bfdpy.FormatError, match="ico file"):
        resources.icon = b"\x89PNG\r\n\x1a\n"
    with pytest.raises(bfdpy.InvalidValueError):
        resources.version = VersionInfo((1, 2, 3, 4, 5))
    with pytest.raises(bfdpy.InvalidValueError):
        resources.set(10, 1 << 16, b"")
    assert not binary.edited
