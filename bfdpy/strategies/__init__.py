"""Hypothesis strategies for binaries: strange but valid ones, edits to them, and damage."""

from importlib.util import find_spec

if not find_spec("hypothesis"):
    raise ModuleNotFoundError(
        "bfdpy.strategies needs Hypothesis: pip install 'bfdpy[hypothesis]'", name="hypothesis"
    )

from bfdpy.strategies.damage import Change, Damaged, damaged, records
from bfdpy.strategies.drawing import plans
from bfdpy.strategies.editing import Edit, edits
from bfdpy.strategies.files import archives, images, objects, universals
from bfdpy.strategies.oddities import ODDITIES
from bfdpy.strategies.plan import Plan
from bfdpy.strategies.survey import Region, regions

__all__ = [
    "ODDITIES",
    "Change",
    "Damaged",
    "Edit",
    "Plan",
    "Region",
    "archives",
    "damaged",
    "edits",
    "images",
    "objects",
    "plans",
    "records",
    "regions",
    "universals",
]
