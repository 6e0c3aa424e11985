"""GNU linker scripts. The parser is imported only when a link needs it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from bfdpy.link.options import Input, Options
from bfdpy.link.script.files import inputs_of

if TYPE_CHECKING:
    from bfdpy.link.layout import Layout

__all__ = ["inputs_of", "prepare"]


def prepare(
    inputs: list[Input], options: Options
) -> "tuple[list[Input], Options, Callable[[Layout], Layout]]":
    """The inputs and options as the scripts amend them, and what they make of the usual layout."""
    from bfdpy.link.script.commands import amended_inputs, amended_options, read_scripts
    from bfdpy.link.script.layouts import Scripted, SymbolsOnly

    script = read_scripts(options)
    options = amended_options(script, options)

    def layout(default: "Layout") -> "Layout":
        return Scripted(script) if script.has_layout else SymbolsOnly(script, default)

    return amended_inputs(script, inputs, options), options, layout
