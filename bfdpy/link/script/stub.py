"""Scripts that stand in for a library, such as glibc's libm.a and libc.so.

Almost every link meets one, and starting the parser would take a tenth of its time. So their one
plain shape is recognised here; anything else is left to the parser.
"""

import re
from typing import NamedTuple

_COMMENT = r"/\*.*?\*/"
_FILES = r"(?:(?!AS_NEEDED)[\w/.+=:-]++|[\s,])*+"
_STUB = (
    r"\s*(?:OUTPUT_FORMAT\s*\([\w\s,\"-]*\)\s*)?"
    rf"(?:GROUP|INPUT)\s*\(({_FILES})(?:AS_NEEDED\s*\(({_FILES})\)\s*)?\)\s*"
)


class InputName(NamedTuple):
    """A file of INPUT or GROUP. The two are alike, since archives are searched until done."""

    name: str
    """A path or `-lname`."""
    script: str
    as_needed: bool = False


def read_stub(text: str, script: str) -> list[InputName] | None:
    heading = re.match(rf"\s*{_COMMENT}", text, re.DOTALL)
    match = re.fullmatch(_STUB, text[heading.end() if heading else 0 :])
    if not match:
        return None
    return [
        InputName(name, script, as_needed)
        for files, as_needed in ((match[1], False), (match[2] or "", True))
        for name in files.replace(",", " ").split()
    ]
