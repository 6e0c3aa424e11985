"""What the options, the .def files and the objects' directives ask of an image."""

import os
import re
from collections.abc import Iterator

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe.constants import DllFlag, Subsystem
from bfdpy.backends.pe.definitions import Definition, read_definitions, read_export
from bfdpy.backends.pe.directives import directives_in, options_in
from bfdpy.backends.pe.object import ObjectFile
from bfdpy.codec.source import Source
from bfdpy.errors import InvalidValueError, LinkError
from bfdpy.link.options import Input, Options
from bfdpy.model import checks

SUBSYSTEMS = {each.name.lower(): each for each in Subsystem} | {
    "console": Subsystem.WINDOWS_CUI,
    "windows": Subsystem.WINDOWS_GUI,
}
USUAL_FIELDS = {
    "TimeDateStamp": 0,
    "Characteristics": c.FILE_EXECUTABLE_IMAGE | c.FILE_LARGE_ADDRESS_AWARE,
    "DllCharacteristics": DllFlag.DYNAMIC_BASE | DllFlag.HIGH_ENTROPY_VA | DllFlag.NX_COMPAT,
    **{f"Major{part}Version": 6 for part in ("OperatingSystem", "Subsystem")},
    **{f"Minor{part}Version": 0 for part in ("OperatingSystem", "Subsystem", "Image")},
    "MajorImageVersion": 0,
    "SizeOfStackReserve": 0x200000,
    "SizeOfStackCommit": 0x1000,
    "SizeOfHeapReserve": 0x100000,
    "SizeOfHeapCommit": 0x1000,
}
_PROGRAM_BASE, _DLL_BASE, _BASE_ALIGNMENT = 0x140000000, 0x180000000, 0x10000
_STACK = ("SizeOfStackReserve", "SizeOfStackCommit")
_HEAP = ("SizeOfHeapReserve", "SizeOfHeapCommit")
_NUMBERED = {
    **dict.fromkeys(("stack", "STACKSIZE"), _STACK),
    **dict.fromkeys(("heap", "HEAPSIZE"), _HEAP),
    "VERSION": ("MajorImageVersion", "MinorImageVersion"),
    "BASE": ("ImageBase",),
}
_ATTRIBUTES = {
    **dict.fromkeys(("R", "READ"), c.SCN_MEM_READ),
    **dict.fromkeys(("W", "WRITE"), c.SCN_MEM_WRITE),
    **dict.fromkeys(("E", "EXECUTE"), c.SCN_MEM_EXECUTE),
    **dict.fromkeys(("S", "SHARED"), c.SCN_MEM_SHARED),
    "D": c.SCN_MEM_DISCARDABLE,
}
_PERMISSIONS = c.SCN_MEM_READ | c.SCN_MEM_WRITE | c.SCN_MEM_EXECUTE
_NUMBER = re.compile(r"0[xX][0-9a-fA-F]{1,16}|[0-9]{1,19}")
# The model has read the first two. The others ask for checks, savings or a manifest.
# fmt: off
_WITHOUT_EFFECT = (
    "aligncomm", "exclude-symbols", "disallowlib", "editandcontinue", "guardsym", "throwingnew",
    "inferasanlibs", "manifestdependency", "release",
)
# fmt: on


class Settings:
    """Options beat .def files, which beat directives."""

    def __init__(self, options: Options) -> None:
        self.options, self.is_dll = options, options.kind == "library"
        is_named = options.output_name != Options.output_name
        self.name = options.soname or (options.output_name if is_named else None)
        self.exports: list[Definition] = []
        self.included: list[str] = []
        self.alternates: dict[str, str] = {}
        """What a name means if nothing defines it."""
        self.merges: dict[str, str] = {}
        """By section, the one that it is to join."""
        self._pairs = {"alternatename": self.alternates, "merge": self.merges, "failifmismatch": {}}
        self._libraries: dict[str, list[str]] = {"defaultlib": [], "nodefaultlib": []}
        self._section_bits: dict[str, int] = {}
        self._fields: dict[str, int] = {}
        subsystem = options.subsystem
        if not isinstance(subsystem, int) and subsystem not in SUBSYSTEMS:
            raise InvalidValueError(f"subsystem is a number or one of {', '.join(SUBSYSTEMS)}")
        self.subsystem = subsystem if isinstance(subsystem, int) else SUBSYSTEMS[subsystem]
        for name, value in options.header_fields.items():
            checks.unsigned(value)
            if name not in USUAL_FIELDS:
                raise InvalidValueError(
                    f"header_fields takes {', '.join(USUAL_FIELDS)}: not {name}"
                )
        for path in options.def_files:
            self._read_def_file(os.fsdecode(path))
        usual = self._fields.pop("ImageBase", _DLL_BASE if self.is_dll else _PROGRAM_BASE)
        self.base = usual if options.address is None else options.address
        if self.base % _BASE_ALIGNMENT or self.base >> 63:
            raise InvalidValueError(
                f"a base is a multiple of {_BASE_ALIGNMENT:#x} below 2**63: not {self.base:#x}"
            )

    def header_fields(self, *, is_movable: bool) -> dict[str, int]:
        options = self.options
        stack = {_STACK[0]: options.stack_size} if options.stack_size else {}
        fields = USUAL_FIELDS | self._fields | stack | dict(options.header_fields)
        fields["Characteristics"] |= c.FILE_DLL * self.is_dll
        if not is_movable:
            fields["Characteristics"] |= c.FILE_RELOCS_STRIPPED
            fields["DllCharacteristics"] &= ~(DllFlag.DYNAMIC_BASE | DllFlag.HIGH_ENTROPY_VA)
        return fields | {"Subsystem": self.subsystem, "ImageBase": self.base}

    def amended_bits(self, section: str, bits: int) -> int:
        """Permissions that are named take the place of the inputs'."""
        named = self._section_bits.get(section, 0)
        return (bits & ~_PERMISSIONS if named & _PERMISSIONS else bits) | named

    def _read_def_file(self, path: str) -> None:
        try:
            source = Source.from_path(path)
        except OSError as error:
            raise LinkError(f"cannot open an input: {error}") from None
        module = read_definitions(source.read(0, source.size, "text"), path)
        self.name = module.library or self.name
        self.exports += module.exports
        for keyword, words in module.statements:
            if keyword in _NUMBERED:
                self._set_numbers(path, keyword, "".join(words).removeprefix("="))
            elif keyword in ("SECTIONS", "SEGMENTS"):
                self._set_attributes(path, words[0], [word for word in words[1:] if word != ","])
            elif keyword != "DESCRIPTION":
                raise LinkError(f"{path}: {keyword} is not supported")

    def read_directives(self, file: ObjectFile) -> Iterator[str]:
        """Gives the symbols that they need."""
        name = file.source.name
        for option, value in options_in(directives_in(file)):
            plain = value.replace('"', "")
            if option == "export":
                self.exports.append(export := read_export(value, name))
                yield export.target or export.name
            elif option == "include":
                self.included.append(plain)
                yield plain
            elif option in self._pairs:
                self._set_pair(name, option, plain)
            elif option in self._libraries:
                self._libraries[option].append(plain)
            elif option == "section":
                section, _, letters = plain.partition(",")
                self._set_attributes(name, section, list(letters))
            elif option in _NUMBERED:
                self._set_numbers(name, option, plain)
            elif option not in _WITHOUT_EFFECT:
                raise LinkError(f"{name}: the directive {option!r} is not supported")

    def default_libraries(self) -> list[Input]:
        """A bare "nodefaultlib" rules them all out."""
        barred = {name.lower().removesuffix(".lib") for name in self._libraries["nodefaultlib"]}
        return [
            Input(f":{name}" if name.endswith(".a") else name.removesuffix(".lib"), search=True)
            for name in self._libraries["defaultlib"]
            if barred.isdisjoint(("", name.lower().removesuffix(".lib")))
        ]

    def _set_pair(self, file: str, option: str, text: str) -> None:
        key, equals, value = text.partition("=")
        if not equals:
            raise LinkError(f"{file}: {option} takes NAME=VALUE, not {text!r}")
        if (earlier := self._pairs[option].setdefault(key, value)) != value:
            raise LinkError(f"{file}: {option} gives {key!r} as {value!r}, after {earlier!r}")

    def _set_numbers(self, file: str, keyword: str, text: str) -> None:
        fields, numbers = _NUMBERED[keyword], re.split("[,.]", text)
        if len(numbers) > len(fields) or not all(map(_NUMBER.fullmatch, numbers)):
            raise LinkError(f"{file}: {keyword} takes {' and '.join(fields)}, not {text!r}")
        for field, number in zip(fields, numbers, strict=False):
            self._fields.setdefault(field, int(number, 16 if "x" in number.lower() else 10))

    def _set_attributes(self, file: str, section: str, words: list[str]) -> None:
        for word in words:
            if word.upper() not in _ATTRIBUTES:
                raise LinkError(f"{file}: a section cannot be given the attribute {word!r}")
            name = section.strip('"')
            self._section_bits[name] = self._section_bits.get(name, 0) | _ATTRIBUTES[word.upper()]
