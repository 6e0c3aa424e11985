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
    "disasm": Command(
        "Disassemble, with relocations, imports and strings.",
        ["disasm main.o", "disasm --symbol inflate libz.so", "disasm -C --section .text app.exe"],
    ),
    "size": Command(
        "Show sizes: in total, or by segment, section or symbol.",
        ["size *.o", "size --by symbol --top 20 -C app"],
    ),
    "diff": Command("Show what changed between two files.", ["diff old/app new/app"]),
    "check": Command(
        "Verify structure, signature hashes and the round trip.", ["check --quiet lib/*"]
    ),
    "map": Command(
        "Draw the file's layout beside its memory layout.", ["map app", "map app -o app.html"]
    ),
    "deps": Command(
        "List the libraries that a program loads, without running it.",
        ["deps /bin/ls", "deps app.exe -L dlls", "deps --root sysroot sysroot/bin/sh"],
    ),
    "edit": Command(
        "Change files. The flags combine, and apply in order.",
        [
            "edit libfoo.so --set-soname libbar.so --add-rpath '$ORIGIN'",
            "edit app.exe --replace-library zlib1.dll zlib1-3f2a.dll -o new.exe",
            "edit libfoo.a --rename-symbol parse foo_parse --localize-symbol helper",
        ],
    ),
    "strip": Command(
        "Remove debug data and the symbols that nothing needs.",
        ["strip app", "strip --debug-only libfoo.a", "strip app --split-debug app.debug"],
    ),
    "sign": Command("Sign Mach-O files ad hoc.", ["sign app", "sign --identifier org.me app"]),
    "convert": Command(
        "Convert an object, archive or image to another format.",
        ["convert main.o --to macho -o main-mac.o", "convert firmware.elf --to ihex -o rom.hex"],
    ),
    "embed": Command(
        "Wrap any file in an object.", ["embed logo.png --to coff --arch x86_64 -o logo.obj"]
    ),
    "link": Command(
        "Link objects and archives. ld.bfdpy takes GNU ld's flags.",
        ["link start.o main.o -o app", "link boot.o -T board.ld --kind flat -o boot.bin"],
    ),
    "ar": Command(
        "List, make, change and unpack archives.",
        ["ar add libfoo.a a.o b.o", "ar list libfoo.a", "ar extract libfoo.a -C objects"],
    ),
    "lipo": Command(
        "List, make, change and split universal files.",
        ["lipo create intel.dylib arm.dylib -o both.dylib", "lipo extract app arm64 -o app-arm"],
    ),
    "implib": Command(
        "Make a Windows import library.",
        ["implib foo.dll -o foo.lib", "implib foo.def --arch x86_64 -o foo.lib"],
    ),
    "fuzz": Command(
        "Find the smallest file that crashes or hangs a parser.",
        ["fuzz --format elf -- ./my-parser {}", "fuzz --input app.exe --seed 1 -- ./scanner {}"],
    ),
    "completion": Command(
        "Print a shell's completion script.",
        ["completion bash > ~/.local/share/bash-completion/completions/bfdpy"],
    ),
}
