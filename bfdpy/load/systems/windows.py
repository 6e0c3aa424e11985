"""Windows: Microsoft's "Dynamic-link library search order", for a desktop program.

The root is the system drive. Manifests, and the working folder, are not searched.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence

from bfdpy.codec.lazy import lazy
from bfdpy.load.graph import Attempt, Dependency
from bfdpy.load.systems.api_sets import ApiSets, is_api_set
from bfdpy.load.systems.base import OUTSIDE, Found, Place, System, Use, in_folders
from bfdpy.model.kinds import Format
from bfdpy.model.loading import Key, Lookup, Need, NeedKind, Reference


def _dlls(names: str) -> frozenset[str]:
    return frozenset(name if "." in name else f"{name}.dll" for name in names.split())


# Taken from the system folder whatever the program's own holds: "KnownDLLs", and what they need.
_KNOWN = _dlls("""
    advapi32 bcrypt bcryptprimitives cfgmgr32 clbcatq combase comdlg32 coml2 crypt32 difxapi gdi32
    gdiplus imagehlp imm32 kernel32 kernelbase msctf msvcp_win msvcrt normaliz nsi ntdll ole32
    oleaut32 psapi rpcrt4 sechost setupapi shcore shell32 shlwapi ucrtbase user32 win32u wintrust
    wldap32 ws2_32
""")
_SHIPPED = _KNOWN | _dlls("""
    activeds authz avrt cabinet comctl32 credui cryptui d2d1 d3d9 d3d11 d3d12 dbgeng dbghelp dcomp
    dinput8 dnsapi dsound dwmapi dwrite dxgi dxva2 glu32 hid httpapi iphlpapi ktmw32 lz32 mf mfplat
    mpr mscoree msi msimg32 mswsock ncrypt netapi32 ntdsapi odbc32 oleacc opengl32 pdh powrprof
    propsys rasapi32 secur32 sfc sspicli urlmon userenv usp10 uxtheme version wevtapi winhttp
    wininet winmm winscard winspool.drv wlanapi wsock32 wtsapi32
""")
_WINDOWS = "/Windows"
_DRIVE = re.compile("^[A-Za-z]:")


class Windows(System):
    name = "windows"
    first_tls_id = 0
    format = Format.PE
    ignores_case = True
    is_depth_first = True

    def names_of(self, library: Dependency) -> Iterable[str | None]:
        return (posixpath.basename(library.name),)

    def canonical(self, name: str, user: Dependency) -> str:
        name = _DRIVE.sub("", name.replace("\\", "/"))
        if is_api_set(name):
            return self._api_sets.host(name, user.name) or name
        return name if "." in posixpath.basename(name) else f"{name}.dll"

    def is_system(self, name: str, tried: Sequence[Attempt]) -> bool:
        if is_api_set(name):
            return not self._api_sets.hosts
        return name.lower() in _SHIPPED and not self.root.has_folder(self._system_folder)

    def places(self, name: str, user: Dependency) -> Iterator[Place]:
        if name.startswith("/"):
            yield Place(name, "path")
            return
        if name.lower() in _KNOWN:
            yield from in_folders(name, [self._system_folder], "known DLL")
            yield from in_folders(name, self.library_paths, "library path")
            return
        # What is opened by its path looks beside itself, as with LOAD_WITH_ALTERED_SEARCH_PATH.
        first = next(each for each in user.chain if each is self.main or each.rule == "path")
        for image in dict.fromkeys([first, self.main]):
            folder = self.folder_of(image, follows_links=False)
            yield Place(
                posixpath.join(folder or "", name), "program folder", None if folder else OUTSIDE
            )
        yield from in_folders(
            name, [self._system_folder, f"{_WINDOWS}/System", _WINDOWS], "system folder"
        )
        yield from in_folders(name, self.library_paths, "library path")

    @lazy
    def _system_folder(self) -> str:
        own = self.folder_of(self.main, follows_links=False)
        if own and not self.root.has_folder(_WINDOWS) and self.root.file(f"{own}/ntdll.dll"):
            return own  # The image is among a system's DLLs, as in Wine's own folder.
        narrow = f"{_WINDOWS}/SysWOW64"
        is_redirected = self.main.image.arch.bits == 32 and self.root.has_folder(narrow)
        return narrow if is_redirected else f"{_WINDOWS}/System32"

    @lazy
    def _api_sets(self) -> ApiSets:
        folders = (f"{_WINDOWS}/System32", self._system_folder, *self.library_paths)
        paths = (self.root.file(f"{folder}/apisetschema.dll") for folder in folders)
        return ApiSets(next(filter(None, paths), None))

    # A forwarded export brings in the library that it names, once something uses it.

    def visit(self, image: Dependency) -> Iterator[Dependency]:
        for need in self.needs_of(image):
            yield (library := self.require(need, image))
            yield from self.reached_by(image, need.name, library)

    def reached_by(self, user: Dependency, name: str, library: Dependency) -> Iterator[Dependency]:
        imports = user.image.native.import_table
        for id in imports.where("library", name):
            yield from self.reach(library, user.loading.reference(id).key)

    def reach(self, library: Dependency, key: Key) -> Iterator[Dependency]:
        for each, offer in _forwards(library, key):
            if offer.forward:
                yield self.require(Need(offer.forward[0], NeedKind.FORWARD), each)

    def lookup(
        self, reference: Reference, use: Use, user: Dependency, scope: Sequence[Dependency]
    ) -> Found | None:
        if reference.lookup == Lookup.LIBRARY:
            edge = user.edges.get(reference.library or "")
            scope = [edge.library] if edge else []
        steps = (step for library in scope for step in _forwards(library, reference.key))
        return next((step for step in steps if step.offer.forward is None), None)


def _forwards(library: Dependency, key: Key) -> Iterator[Found]:
    """An export, and each that it leads on to. A cycle leads nowhere."""
    seen = set()
    while library.binary and (library, key) not in seen and (offers := library.loading.offers(key)):
        seen.add((library, key))
        yield Found(library, offers[0])
        if offers[0].forward is None or offers[0].forward[0] not in library.edges:
            return
        library, key = library.edges[offers[0].forward[0]].library, offers[0].forward[1]
