"""Errors from the commands name flags, not the library's arguments."""

import pytest

from bfdpy.cli import ld
from tests.cli.inputs import FORMATS, fail, saved, universal
from tests.containers.inputs import FIRST, compiled


@pytest.fixture(autouse=True)
def _inputs(_in_a_folder):
    for format in FORMATS:
        saved(f"{format}.o", compiled(FIRST, format))
    saved("fat.o", universal())
    saved("a.def", b"EXPORTS\nf\n")
    saved("a.bc", b"BC\xc0\xde" + bytes(20))


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("implib a.def -o a.lib", "pass --arch"),
        ("implib a.def -o a.lib --arch x86_64", "pass --name"),
        ("ar add a.a a.bc", "use llvm-ar"),
        ("link elf.o coff.o -o a", "with bfdpy link --format"),
        ("link fat.o -o a", "with ld.bfdpy -arch"),
        ("link elf.o --kind object --strip all -o a", "only its debug data can be stripped"),
        ("link elf.o --kind object --map m -o a", "cannot take --map"),
        ("link macho.o --define a=1 -o a", "--define does not apply"),
    ],
)
def test_the_command(words, advice):
    assert advice in fail(*words.split())


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("-r elf.o --gc-sections -s", "cannot take --gc-sections"),
        ("elf.o --hash-style=fast", "--hash-style=fast: choose from gnu, sysv, both"),
        ("-m i386pep coff.o -n", "-n does not apply"),
        ("-arch x86_64 macho.o -dylib -stack_size 4000", "-stack_size does not apply"),
    ],
)
def test_the_linker(words, advice, capsys):
    assert ld.run(words.split()) == 1
    assert advice in capsys.readouterr().err
