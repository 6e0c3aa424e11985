"""Small objects, and archives spelled out by hand."""

from tests.toolchain import compile_object, zig_target

FIRST = "int first(void) { return 40; } int table[3] = {1}; static int hidden; int *use = &hidden;"
SECOND = "int first(void); int second(void) { return first() + 2; }"
MAIN = "int second(void); int main(void) { return second(); }"
LONG_NAME = "a name much longer than sixteen bytes.o"


def compiled(source, format="elf", arch="x86_64"):
    return compile_object(source, zig_target(format, arch), "-O1")


def entry(name, data=b"", size=None):
    header = f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data) if size is None else size:<10}`\n"
    return header.encode() + data + b"\n" * (len(data) % 2)


def crafted(*entries, magic=b"!<arch>\n"):
    return magic + b"".join(entries)


def write(folder, **files):
    """`a_o=...` makes the file a.o."""
    for name, data in files.items():
        (folder / ".".join(name.rsplit("_", 1))).write_bytes(data)


def index_of(archive, **options):
    return {name: member.name for name, member in archive.symbol_index(**options).items()}
