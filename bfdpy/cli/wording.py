"""The library's messages name its arguments. A command's have to name its flags."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from bfdpy.errors import InvalidValueError, UnsupportedError

_ADVICE = {
    "discard_certificate=True": "--discard-certificate",
    "allow_foreign_abi=True": "--allow-foreign-abi",
    "pass arch=": "pass --arch",
    "pass name=": "pass --name",
    "strip(debug_only=True)": "bfdpy strip --debug-only",
    "name them with add(..., symbols=[...])": "use llvm-ar",
    "choose one with arch=": "choose one with ld.bfdpy -arch",
    "the output's with format=": "the output's with bfdpy link --format",
    "link it with soname=": "give it one with bfdpy edit --set-soname",
    "pie=False, --disable-reloc-section": "ld.bfdpy --disable-reloc-section",
    'it can take strip="debug"': "only its debug data can be stripped",
}


def with_advice_for_shell(problem: str) -> str:
    for call, command in _ADVICE.items():
        problem = problem.replace(call, command)
    return problem


@contextmanager
def naming_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """Where a link refuses an option, names the flag that set it."""
    try:
        yield
    except (InvalidValueError, UnsupportedError) as error:
        problem = re.sub(
            r"the option (\w+)", lambda found: flags.get(found[1], found[0]), str(error)
        )
        raise type(error)(problem) from None
