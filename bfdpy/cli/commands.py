"""Every command. Its module is imported only when it runs."""

from typing import NamedTuple


class Command(NamedTuple):
    summary: str
    examples: list[str]
    module: str | None = None
    """By default the command's own name."""


COMMANDS = {
    "info": Command("Summarise files.", ["info libz.so", "info --json app.exe libfoo.a"]),
    "sections": Command("List sections.", ["sections main.o"], "lists"),
    "segments": Command("List what the loader maps.", ["segments --arch arm64 app"], "lists"),
    "symbols": Command("List symbols.", ["symbols -C main.o", "symbols -D libz.so"], "lists"),
    "relocs": Command(
        "List relocations, and the fixups that the loader applies.",
        ["relocs main.o", "relocs --json libz.so"],
        "lists",
    ),
    "imports": Command("List what an image takes from others.", ["imports app.exe"], "lists"),
    "exports": Command("List what an image gives to others.", ["exports -C foo.dll"], "lists"),
}
