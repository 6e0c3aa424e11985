"""Converting one object: read, a series of passes, write.

No pass knows a format. Each compares what the two `Platform`s say, and notes any obstacle
without stopping, so that one error can list them all.
"""

from collections.abc import Mapping
from typing import Any

from bfdpy import api
from bfdpy.convert import dwarf, hazards, relocations, sections, slots, symbols
from bfdpy.convert.call_lists import carry_call_lists
from bfdpy.convert.draft import Draft
from bfdpy.convert.reading import read
from bfdpy.convert.results import Converted
from bfdpy.convert.unwind import carry_unwind_tables
from bfdpy.convert.weak import isolate_weak_symbols
from bfdpy.convert.writing import write
from bfdpy.errors import InvalidValueError, LayoutError, RelocationError, UnsupportedError
from bfdpy.model.binary import Binary
from bfdpy.model.obstacles import Obstacle, ObstacleError


def convert_object(
    source: Binary, format: str, allow_foreign_abi: bool, options: Mapping[str, Any]
) -> Converted:
    try:
        draft = Draft(source, api.new(format, source.arch, **options))
    except UnsupportedError as error:
        obstacle = Obstacle(str(error), "choose a format that has this CPU")
        raise ObstacleError(source.name, format, [obstacle]) from None
    _transform(draft, allow_foreign_abi)
    if not draft.obstacles:
        try:
            write(draft)
        except (InvalidValueError, LayoutError, RelocationError, UnsupportedError) as error:
            draft.refuse(str(error), "change that in the source, or through the model")
    if draft.obstacles:
        raise ObstacleError(source.name, format, draft.obstacles)
    return Converted(draft.result, list(dict.fromkeys(draft.left_out)))


def _transform(draft: Draft, allow_foreign_abi: bool) -> None:
    read(draft)
    relocations.simplify_differences(draft)
    slots.count_from_got(draft)
    hazards.check_names(draft)
    hazards.check_stack(draft)
    hazards.check_thread_locals(draft)
    hazards.check_exceptions(draft)
    if not allow_foreign_abi:
        hazards.check_abi(draft)

    # After these, every reference has a relocation, and it is final what is left out.
    dwarf.recover_references(draft)
    carry_unwind_tables(draft)
    carry_call_lists(draft)
    symbols.choose_symbols(draft)
    symbols.check_references(draft)

    # After these, sections and symbols have their names and their places.
    slots.define_import_slots(draft)
    slots.define_small_got(draft)
    symbols.carry_groups(draft)
    isolate_weak_symbols(draft)
    symbols.rename_symbols(draft)
    sections.name_sections(draft)
    dwarf.simplify_units(draft)
    slots.define_got_slots(draft)
    sections.join_sections(draft)

    # After these, the target can write every relocation.
    dwarf.restate_references(draft)
    relocations.choose_kinds(draft)
    relocations.choose_targets(draft)
    relocations.fit_addends(draft)
