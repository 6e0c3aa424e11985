"""The manual's examples run, and what it repeats from elsewhere is still true."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import bfdpy
from tests.docs import pages
from tests.docs.inputs import example, make_inputs
from tests.docs.pages import PAGES, ROOT, blocks, commands
from tests.toolchain import need, run

WITH_EXAMPLES = [
    page for page in PAGES if commands(page) or any(b.language == "python" for b in blocks(page))
]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    code = "".join(block.text for block in blocks(page) if block.language == "python")
    for path in re.findall(r'"(/(?:usr|lib)/[^"]+)"', code):
        need(path)
    make_inputs(page, tmp_path)
    if code:
        path = {"PYTHONPATH": os.pathsep.join(map(str, (ROOT, ROOT / "examples")))}
        run(Path(sys.executable), pages.__file__, page, cwd=tmp_path, env=path)
    for program, *arguments in commands(page):
        run(Path(sysconfig.get_path("scripts"), program), *arguments, cwd=tmp_path)


def test_the_tutorial_shows_the_files_that_it_compiles():
    shown = {b.title: b.text for b in blocks(ROOT / "docs/tutorial.md") if b.language == "c"}
    for name in ("main.c", "shapes.c"):
        assert shown[name].splitlines() == example(f"tutorial/{name}").decode().splitlines()


def test_ci_runs_the_command_that_the_readme_gives():
    _, test = blocks(ROOT / "README.md")[0].text.splitlines()
    assert f"\n{test} " in (ROOT / ".ci/run").read_text(encoding="utf-8")


def test_a_32_bit_python_is_refused():
    code = "import sys, numpy; sys.maxsize = 2**31 - 1; import bfdpy"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.endswith("ImportError: bfdpy needs a 64-bit Python\n")


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    listed = {*re.findall(r"^::: .*\.(\w+)$", text, re.MULTILINE), *vars(bfdpy.errors)}
    assert not set(bfdpy.__all__) - listed
