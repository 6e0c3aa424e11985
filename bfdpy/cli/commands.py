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
    "nm": Command("List symbols as llvm-nm does.", ["nm -gC libfoo.a", "nm -Du libz.so"]),
    "dump": Command(
        "Show the format's own headers, or a section in hex.",
        ["dump app.exe", "dump --section .rodata main.o"],
    ),
    "size": Command(
        "Show sizes: in total, or by segment, section or symbol.",
        ["size *.o", "size --by symbol --top 20 -C app"],
    ),
    "diff": Command("Show what changed between two files.", ["diff old/app new/app"]),
    "check": Command(
        "Verify structure, signature hashes and the round trip.", ["check --quiet lib/*"]
    ),
}
