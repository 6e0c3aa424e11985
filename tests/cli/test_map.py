"""The map: its data, its drawing in a terminal, and its page in a real browser."""

from itertools import pairwise
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import bfdpy
from tests.cli.inputs import FORMATS, IMAGES, hostile, in_terminal, saved, succeed, universal
from tests.containers.inputs import FIRST, compiled
from tests.toolchain import tool

UNLOADED = ("gap", "header", "debug")


def assert_covers(blocks, start, size):
    assert [blocks[0].start, blocks[-1].start + blocks[-1].size] == [start, start + size]
    assert all(one.start + one.size == other.start for one, other in pairwise(blocks))


@pytest.mark.parametrize("format", IMAGES)
def test_blocks_cover_the_file_and_each_segment(format):
    data = IMAGES[format]()
    layout, binary = bfdpy.layout(data), bfdpy.open(data)
    assert_covers(layout.file, 0, len(data))
    for block in layout.file:
        assert block.kind != "gap" or set(data[block.start :][: block.size]) <= {0, 0xCC}
    mapped = [each for each in layout.memory if each.permissions]
    for drawn, segment in zip(mapped, binary.segments, strict=True):
        assert_covers(drawn.blocks, segment.address, segment.size)
        names = [block.name for block in drawn.blocks if block.kind not in UNLOADED]
        assert names == [section.name for section in segment.sections if section.size]


@pytest.mark.parametrize("format", FORMATS)
def test_an_objects_sections_are_gathered_by_permissions(format):
    memory = {each.permissions: each for each in bfdpy.layout(compiled(FIRST, format)).memory}
    assert {block.kind for block in memory["r-x"].blocks} == {"code"}
    assert {block.kind for block in memory["rw-"].blocks} == {"data", "bss"}


def test_the_drawing_joins_file_to_memory_and_fits_the_terminal():
    output = succeed("map", saved("a.dylib", IMAGES["macho"]()))
    assert output.isascii()
    assert "r-x __TEXT" in output
    assert any(line.count("__text") == 2 and "->" in line for line in output.splitlines())
    lines = in_terminal("map", "a.dylib", NO_COLOR="1").splitlines()
    assert len(lines) == len(output.splitlines())
    assert max(map(len, lines)) <= 80


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a file's page, which must raise no error and load nothing else."""
    page, events = browser.new_page(viewport={"width": 1400, "height": 900}), []
    for event in ("pageerror", "console", "dialog", "request"):
        page.on(event, lambda detail: events.append(getattr(detail, "url", detail)))

    def visit(contents):
        succeed("map", saved("file", contents), "-o", "page.html")
        page.goto(Path("page.html").absolute().as_uri())
        return page

    yield visit
    assert events == [page.url]
    page.close()


def area(locator):
    box = locator.bounding_box()
    return box["width"] * box["height"]


@pytest.mark.parametrize("format", IMAGES)
def test_the_page_draws_to_scale(format, visit):
    binary = bfdpy.open(IMAGES[format]())
    page, layout = visit(binary), bfdpy.layout(binary)
    assert page.locator("#file .block").count() == len(layout.file)
    assert page.locator("#memory .segment:not(.unmapped)").count() == len(binary.segments)
    key, code = next(each for each in enumerate(binary.sections) if each[1].kind == "code")
    whole = sum(x.size for x in binary.sections) + sum(
        x.size for x in layout.file if x.kind == "header"
    )
    share = area(page.locator(f'.tile[data-key="{key}"]')) / area(page.locator("#treemap"))
    assert share == pytest.approx(code.size / whole, rel=0.02)
    page.locator(f'#file [data-key="{key}"]').hover()
    assert page.locator(".lit").count() == 4  # Both blocks, their ribbon and the tile.
    assert f"{code.file_size:,} bytes" in page.locator("#tip").inner_text()


def test_the_page_enlarges_a_section_and_switches_between_binaries(visit):
    page = visit(universal())
    page.select_option("#picker", index=1)
    assert page.locator("#summary").inner_text() == "macho object, aarch64"
    page.locator(".tile.opens.data").click()
    assert page.locator(".tile.section").count() == 1
    assert "_table" in page.locator(".tile.symbol").first.inner_text()
    page.click("#back")
    assert page.locator(".tile.section").count() > 1


def test_names_stay_text_in_the_page(visit):
    page = visit(hostile())
    assert page.locator("img").count() == 0
    shown = page.locator(".tile.symbol").text_content()
    assert r"\x1b]0;x\x07</script><img src=x onerror=alert(1)>\t\n\udcff\u202e$digest" in shown
    assert bfdpy.map_page("file") == Path("page.html").read_text()
