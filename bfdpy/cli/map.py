"""The file's layout beside its memory layout, in the terminal or as a page."""

import argparse
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple

import bfdpy
from bfdpy.cli.inputs import Facts, add_file, add_inputs, each_binary, show_each
from bfdpy.cli.output import Failures, escaped, shortened, styled
from bfdpy.cli.saving import check_apart
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.save import save
from bfdpy.codec.source import Source
from bfdpy.report.blocks import GAP, Block, Layout, Mapped

_COLOURS = {
    "code": "red",
    "rodata": "green",
    **dict.fromkeys(("metadata", "unwind", "note", "other"), "magenta"),
    **dict.fromkeys(("data", "tls_data", "init_array", "fini_array"), "blue"),
    **dict.fromkeys(("bss", "tls_bss"), "cyan"),
    "debug": "yellow",
}
_PADDING = 256
"""A smaller gap only aligns what follows, and gets no line."""
_BAR, _SIZE = 8, 9
_FIXED_WIDTH = _BAR + 2 * _SIZE + 17


class _Glyphs(NamedTuple):
    bar: str
    """From the narrowest part of a cell to the whole."""
    arrow: str
    top: str
    side: str


_UNICODE, _ASCII = _Glyphs("▏▎▍▌▋▊▉█", "─▶", "┏", "┃"), _Glyphs("#", "->", "+", "|")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    add_file(parser, "-o", "--output", help="write an HTML page, with a treemap of sizes too")


def run(options: argparse.Namespace, failures: Failures) -> None:
    if not options.output:
        show_each(options, failures, _as_json if options.json else _as_layout, _render)
        return
    from bfdpy.report.page import page_of, picture

    check_apart("--output", options.output, options.files)
    pictures = []
    for binary in each_binary(options, failures):
        with failures.caught(binary.name):
            pictures.append(picture(binary))
    if pictures or not failures.status:
        save(options.output, Patchwork(Source(page_of(pictures).encode())), 0o666)


def _as_json(binary: bfdpy.Binary) -> Facts:
    return {"layout": bfdpy.layout(binary).as_data()}


def _as_layout(binary: bfdpy.Binary) -> Facts:
    return {"layout": bfdpy.layout(binary)}


def _render(facts: Facts) -> None:
    print("\n".join(_Drawing(facts["layout"]).lines()))


def _amount(size: int) -> str:
    for shift, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >> shift:
            scaled = size / (1 << shift)
            return f"{scaled:.{int(scaled < 100)}f} {unit}"
    return f"{size} B"


def _is_shown(block: Block) -> bool:
    return block.kind != GAP or block.size >= _PADDING


def _rows(layout: Layout) -> Iterator[tuple[Block | None, Block | Mapped | None]]:
    """A block of the file shares its row with its place in memory, where their orders agree."""
    stored = list(filter(_is_shown, layout.file))
    positions = {block.key: at for at, block in enumerate(stored)}
    done = 0

    def gap_beside(placed: Block | Mapped) -> Block | None:
        nonlocal done
        is_gap = placed.kind == GAP if isinstance(placed, Block) else not placed.permissions
        if not (is_gap and done < len(stored) and stored[done].kind == GAP):
            return None
        done += 1
        return stored[done - 1]

    for segment in layout.memory:
        heading = [(gap_beside(segment), segment)]
        for block in filter(_is_shown, segment.blocks):
            at = -1 if block.key is None else positions.get(block.key, -1)
            yield from ((skipped, None) for skipped in stored[done : max(at, 0)])
            yield from heading
            yield (stored[at] if at >= done else gap_beside(block)), block
            done, heading = max(done, at + 1), []
        yield from heading
    yield from ((block, None) for block in stored[done:])


class _Drawing:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        is_rich = sys.stdout.isatty() and sys.stdout.encoding.lower().startswith("utf")
        self.glyphs = _UNICODE if is_rich else _ASCII
        self.size = sum(block.size for block in layout.file)
        self.largest = max((block.size for block in layout.file), default=1)
        self.offset_width = len(f"{self.size:x}")
        self.address_width = max((len(f"{x.address + x.size:x}") for x in layout.memory), default=1)
        blocks = [*layout.file, *(block for each in layout.memory for block in each.blocks)]
        self.name_width = max([12, *(len(escaped(block.name)) for block in blocks)])
        if sys.stdout.isatty():
            spare = shutil.get_terminal_size().columns - self.offset_width - self.address_width
            self.name_width = min(self.name_width, max((spare - _FIXED_WIDTH) // 2, 12))
        self.left_width = self.offset_width + _BAR + _SIZE + self.name_width + 4

    def lines(self) -> Iterator[str]:
        mapped = sum(
            each.size for each in self.layout.memory if (each.permissions or "").strip("-")
        )
        file = f"file: {_amount(self.size)}".ljust(self.left_width + 4)
        yield styled(f"{file}memory: {_amount(mapped)}", "bold")
        for stored, placed in _rows(self.layout):
            left = self._stored(stored) if stored else " " * self.left_width
            is_loaded = stored and placed and stored.kind != GAP
            arrow = styled(self.glyphs.arrow, "dim") if is_loaded else "  "
            if isinstance(placed, Mapped):
                right = self._segment(placed)
            else:
                right = self._placed(placed) if placed else ""
            yield f"{left} {arrow} {right}".rstrip()

    def _name(self, block: Block) -> str:
        return shortened(escaped(block.name) if block.kind != GAP else "(gap)", self.name_width)

    def _stored(self, block: Block) -> str:
        steps, colour = len(self.glyphs.bar), _COLOURS.get(block.kind, "dim")
        whole, part = divmod(round(block.size / self.largest * _BAR * steps), steps)
        bar = self.glyphs.bar[-1] * whole + self.glyphs.bar[part - 1] * (part > 0)
        name = self._name(block).ljust(self.name_width)
        return (
            f"{block.start:{self.offset_width}x}  {styled(name, colour)} "
            f"{_amount(block.size):>{_SIZE}} {styled(bar.ljust(_BAR), colour)}"
        )

    def _placed(self, block: Block) -> str:
        name = styled(self._name(block).ljust(self.name_width + 2), _COLOURS.get(block.kind, "dim"))
        place = f"{self.glyphs.side} {block.start:{self.address_width}x}"
        return f"{place}  {name} {_amount(block.size):>{_SIZE}}"

    def _segment(self, segment: Mapped) -> str:
        is_mapped = segment.permissions is not None
        name = f"{segment.permissions} {escaped(segment.name)}" if is_mapped else "(no segment)"
        name = shortened(name, self.name_width + 2).ljust(self.name_width + 2)
        place = f"{self.glyphs.top if is_mapped else ' '} {segment.address:{self.address_width}x}"
        text = f"{place}  {name} {_amount(segment.size):>{_SIZE}}"
        return styled(text, "bold" if is_mapped else "dim")
