"""What every command has in common."""

import json
import random
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from benchmarks.oracles.commands import output_of
from benchmarks.sweep_command import LOOKS
from bfdpy.cli.commands import COMMANDS
from bfdpy.cli.main import make_parser
from tests.cli.inputs import (
    FORMATS,
    HOSTILE,
    IMAGES,
    archive_of,
    as_json,
    hostile,
    in_terminal,
    saved,
    succeed,
    universal,
)
from tests.containers.inputs import FIRST, compiled, write
from tests.toolchain import run

BFDPY = (Path(sys.executable), "-m", "bfdpy")
INSTALLED = Path(sysconfig.get_path("scripts"), "bfdpy")


@pytest.mark.parametrize("command", LOOKS)
def test_each_look_takes_objects_images_and_containers(command):
    files = [saved(format + ".o", compiled(FIRST, format)) for format in FORMATS]
    files += [saved(format, make()) for format, make in IMAGES.items()]
    files.append(saved("fat.a", universal(lambda arch: archive_of("macho", arch))))
    assert "fat.a(arm64)(second.o)" in succeed(*command.split(), *files)
    names = [entry["file"] for entry in as_json(*command.split(), *files)]
    assert names[:6] == list(map(str, files[:6]))
    assert names[-1] == "fat.a(arm64)(second.o)"


def test_arch_chooses_a_slice():
    saved("fat.o", universal())
    assert [x["file"] for x in as_json("sections", "fat.o", "--arch", "arm64")] == ["fat.o(arm64)"]
    status, output, errors = output_of("sections", "--json", "fat.o", "--arch", "ppc")
    assert (status, json.loads(output)) == (1, [])
    assert errors == "bfdpy: fat.o has no slice named 'ppc'\n"


@pytest.mark.parametrize("command", [*LOOKS, "nm", "ar list", "check", "diff a.o"])
def test_names_cannot_drive_the_terminal(command):
    saved("a.o", compiled(FIRST))
    _, output, errors = output_of(*command.split(), saved("\x1b[2J.a", hostile()))
    assert re.sub("[\n\t]", "", output + errors).isprintable()
    assert "\\x1b" in output or command == "diff a.o"


def test_json_keeps_names_exactly():
    (entry,) = as_json("sections", saved("a.a", hostile()))
    assert HOSTILE in [section["name"] for section in entry["sections"]]


@pytest.mark.parametrize("command", ["info", "symbols", "nm", "size", "check", "map", "strip"])
def test_a_bad_file_gets_one_line_and_the_rest_go_on(command, tmp_path):
    write(tmp_path, a_txt=b"plain text", cut_o=compiled(FIRST)[:20], good_o=compiled(FIRST))
    bad = ["missing", ".", "a.txt", "cut.o"]
    status, output, errors = output_of(command, *bad, "good.o")
    assert status == 1
    assert [line.split(": ")[:2] for line in errors.splitlines()] == [["bfdpy", x] for x in bad]
    assert "good.o" in output or Path("good.o").read_bytes() != compiled(FIRST)


@pytest.mark.parametrize("kind", [*FORMATS, *(f"{format} image" for format in IMAGES)])
def test_damage_never_gives_a_traceback(kind):
    format, _, is_image = kind.partition(" ")
    original, chance = IMAGES[format]() if is_image else compiled(FIRST, format), random.Random(8)
    saved("whole", original)
    for _ in range(8):
        data = bytearray(original)
        for _ in range(6):
            data[chance.randrange(-min(len(data), 700), min(len(data), 700))] = chance.randrange(
                256
            )
        saved("damaged", bytes(data))
        for command in (*LOOKS, "nm -a", "check", "diff whole", "map -o page"):
            status, _, errors = output_of(*command.split(), "damaged")
            assert not status or errors or command == "diff whole"


def test_every_example_parses():
    parser = make_parser()
    for name, command in COMMANDS.items():
        for example in command.examples:
            assert parser.parse_args(shlex.split(example.partition(" > ")[0])).command == name


def test_help_shows_examples_and_misuse_gets_one_line(capsys):
    with pytest.raises(SystemExit, match="0"):
        make_parser(["edit"]).parse_args(["edit", "--help"])
    assert "examples:\n  bfdpy edit libfoo.so" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="2"):
        make_parser(["edit"]).parse_args(["edit", "a", "--write", "0", "xyz"])
    assert capsys.readouterr().err == (
        "bfdpy edit: --write takes HEX, not 'xyz' (see bfdpy edit --help)\n"
    )


def test_it_runs_as_a_module_on_an_ascii_terminal_and_reads_a_pipe():
    saved("é.o", compiled(FIRST))
    with open("é.o") as file:
        output = run(*BFDPY, "info", "é.o", "-", env={"PYTHONIOENCODING": "ascii"}, stdin=file)
    assert r"\xe9.o: elf" in output
    assert "<stdin>: elf" in output


def test_version():
    assert re.fullmatch(r"bfdpy \d+\.\d+\S*\n", run(*BFDPY, "--version"))


def test_deps_reads_a_pipe():
    with open(saved("a.dll", IMAGES["pe"]())) as file:
        done = subprocess.run([INSTALLED, "deps", "--json", "-"], stdin=file, capture_output=True)
    assert [each["file"] for each in json.loads(done.stdout)] == ["<stdin>"]


def test_a_closed_pipe_ends_it_quietly():
    command = [INSTALLED, "dump", *[saved("a.so", IMAGES["elf"]())] * 100]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def in_a_shell(program, words):
    done = subprocess.run(["sh", "-c", f'"$0" {words}', program], capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        ("info a.so >&-", 1, "bfdpy: standard output: Bad file descriptor\n"),
        ("info - <&-", 1, "bfdpy: -: Bad file descriptor\n"),
        ("info missing 2>&-", 1, ""),
        ("strip a.so -o b.so <&- >&-", 0, ""),
    ],
)
def test_a_closed_stream_is_an_error_only_if_it_is_used(words, status, complaint):
    saved("a.so", IMAGES["elf"]())
    assert in_a_shell(INSTALLED, words) == (status, "", complaint)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        ("--version >&-", 1, "ld.bfdpy: error: standard output: Bad file descriptor\n"),
        ("--help >&-", 1, "ld.bfdpy: error: standard output: Bad file descriptor\n"),
        ("missing.o 2>&-", 1, ""),
        ("-r a.o -o b.o <&- >&- 2>&-", 0, ""),
    ],
)
def test_the_linker_treats_closed_streams_likewise(words, status, complaint):
    saved("a.o", compiled(FIRST))
    assert in_a_shell(INSTALLED.with_name("ld.bfdpy"), words) == (status, "", complaint)


def test_a_terminal_gets_aligned_columns_and_colour_unless_refused():
    saved("a.a", hostile())
    coloured, plain = in_terminal("symbols", "a.a"), in_terminal("symbols", "a.a", NO_COLOR="1")
    assert coloured != plain == re.sub(r"\x1b\[\d+m", "", coloured)
    assert plain.replace("\n", "").isprintable()
    _, heading, *rows = plain.splitlines()
    assert {row.index("global") for row in rows} == {heading.index("binding")}


def test_long_work_shows_progress_beside_redirected_output():
    files = [saved("a.o", compiled(FIRST))] * 3
    script = "bfdpy.cli.output._PATIENCE = 0"
    assert "0/3" in in_terminal("size", *files, script=script, output=subprocess.DEVNULL)


def test_bash_completes_commands_flags_and_paths():
    Path("script").write_text(succeed("completion", "bash"))
    Path("library.so").touch()

    def offers(*words):
        line = f"COMP_WORDS=(bfdpy {' '.join(words)}); COMP_CWORD={len(words)}"
        return run("bash", "-c", f'. ./script; {line}; _shtab_bfdpy; echo "${{COMPREPLY[@]}}"')

    assert "segments" in offers("se")
    assert "--add-rpath" in offers("edit", "--add")
    assert "library.so" in offers("info", "lib")
