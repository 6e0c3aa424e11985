"""Text stubs, versions 1 to 4: YAML that lists a dylib's exports. See LLVM's TextStub.cpp."""

from collections.abc import Iterator
from typing import Any

import yaml

from bfdpy.arch import named_arch
from bfdpy.backends.macho.versions import version_number
from bfdpy.codec.limits import limits
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError, LinkError
from bfdpy.link.options import Options
from bfdpy.link.outputs.macho.dylib import THREAD_LOCAL, WEAK, Dylib, StubFile, Target
from bfdpy.model.binary import Binary

Node = dict[str, Any]

# Best first. Apple's SDKs describe only arm64e, whose libraries serve arm64 programs too.
_CPUS = {"x86_64": ("x86_64",), "aarch64": ("arm64", "arm64e")}
_OLD_PLATFORMS = {"macosx": ["macos"], "iosmac": ["maccatalyst"]}
_OLD_PLATFORMS |= {"zippered": ["macos", "maccatalyst"]}
_OLD_PLATFORMS |= {name: [name, f"{name}-simulator"] for name in ("ios", "tvos", "watchos")}
_SYMBOL_LISTS = {
    "symbols": (("",), 0),
    "weak-symbols": (("",), WEAK),
    "weak-def-symbols": (("",), WEAK),
    "thread-local-symbols": (("",), THREAD_LOCAL),
    "objc-classes": (("_OBJC_CLASS_$_", "_OBJC_METACLASS_$_"), 0),
    "objc-eh-types": (("_OBJC_EHTYPE_$_",), 0),
    "objc-ivars": (("_OBJC_IVAR_$_",), 0),
}
"""By key: what goes before each name, and its flags."""
_UNDERSCORED_CLASSES = (None, "!tapi-tbd-v1", "!tapi-tbd-v2")
_TAG = "!"
"""The key under which a mapping keeps its tag."""


def open_stub(source: Source, options: Options) -> Binary:
    if options.arch is None:
        raise LinkError(f"{source.name} is a stub for a Mach-O library, and this is no such link")
    target = Target(named_arch(options.arch).name, options.platform or "macos")
    try:
        documents = _documents(source.read(0, source.size, "text stub"))
        main, *others = [_dylib(document, target) for document in documents] or [None]
    except (yaml.YAMLError, InvalidValueError) as error:
        problem = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise LinkError(f"{source.name} is not a valid text stub: {problem}") from None
    if main is None:
        raise LinkError(f"{source.name} has nothing for {target.arch} on {target.platform}")
    inlined = {each.name: each for each in others if each and each.name}
    return Binary(StubFile(source.name, target, main, inlined))


def _documents(text: bytes) -> list[Any]:
    """Built from the parser's events, so that all scalars stay text and nesting is bounded."""
    stack: list[list[Any]] = [[]]
    for event in iter(yaml.CBaseLoader(text).get_event, None):
        if type(event) is yaml.ScalarEvent:
            stack[-1].append(event.value)
        elif isinstance(event, yaml.CollectionStartEvent) and len(stack) < limits.depth:
            stack.append([_TAG, event.tag] if isinstance(event, yaml.MappingStartEvent) else [])
        elif isinstance(event, yaml.CollectionEndEvent):
            items = stack.pop()
            is_list = isinstance(event, yaml.SequenceEndEvent)
            pairs = zip(map(str, items[::2]), items[1::2], strict=False)
            stack[-1].append(items if is_list else dict(pairs))
        elif isinstance(event, yaml.NodeEvent):
            raise InvalidValueError("it has an alias, or is nested too deeply")
    return stack[0]


def _list(node: Node, key: str, kind: type = str) -> list[Any]:
    items = node.get(key) or []
    if not isinstance(items, list) or not set(map(type, items)) <= {kind}:
        raise InvalidValueError(f"{key} is not a list of {'names' if kind is str else 'mappings'}")
    return items


def _dylib(document: Any, target: Target) -> Dylib | None:
    if isinstance(document, dict) and "tapi_tbd_version" in document:
        raise InvalidValueError("versions 1 to 4 are read, and this is a later one")
    if not isinstance(document, dict) or not isinstance(document.get("install-name"), str):
        raise InvalidValueError("a document has no install-name")
    symbols: dict[str, int] = {}
    reexports = []
    if (chosen := _choice(document, target)) is None:
        return None
    for part in _parts(document, chosen):
        reexports += _list(part, "libraries") + _list(part, "re-exports")
        for key, (prefixes, flags) in _SYMBOL_LISTS.items():
            if key not in part:
                continue
            names = _list(part, key)
            if key.startswith("objc") and document[_TAG] in _UNDERSCORED_CLASSES:
                names = [name.removeprefix("_") for name in names]
            for prefix in prefixes:
                symbols |= dict.fromkeys(map(prefix.__add__, names), flags)
    current, compatible = (
        version_number(str(document.get(f"{kind}-version", 1)))
        for kind in ("current", "compatibility")
    )
    return Dylib(document["install-name"], current, compatible, symbols, reexports)


def _choice(document: Node, target: Target) -> str | None:
    """The target, or before version 4 the CPU, under which to look."""
    platform, cpus = target.platform.replace("simulator", "-simulator"), _CPUS.get(target.arch, ())
    if "targets" in document:
        wanted = [f"{cpu}-{platform.replace('visionos', 'xros')}" for cpu in cpus]
        return next((each for each in wanted if each in _list(document, "targets")), None)
    theirs = str(document.get("platform"))
    if platform not in _OLD_PLATFORMS.get(theirs, [theirs]):
        return None
    return next((cpu for cpu in cpus if cpu in _list(document, "archs")), None)


def _parts(document: Node, chosen: str) -> Iterator[Node]:
    for key in ("exports", "reexports", "reexported-libraries"):
        for part in _list(document, key, dict):
            if chosen in _list(part, "targets") + _list(part, "archs"):
                yield part
