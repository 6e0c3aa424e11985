"""Errors about symbols. Each starts at the margin, and its details are indented."""

import string
from collections.abc import Iterator

import numpy as np

from bfdpy.codec.arrays import Array, groups
from bfdpy.link.job import Job
from bfdpy.link.tables import IMPORTED
from bfdpy.model.demangle import demangle
from bfdpy.model.kinds import UNDEFINED, Binding, SectionFlag, SectionKind, SymbolKind

_SHOWN_REFERENCES = 3
_DETAILED = 50
"""Symbols that get details. Finding those takes a pass over the whole job."""
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_"
_LONGEST_GUESS = 200


def report_duplicates(job: Job, winners: Array, rivals: Array) -> None:
    symbols = job.symbols
    is_same = symbols.section[winners] == symbols.section[rivals]
    is_same &= symbols.offset[winners] == symbols.offset[rivals]
    winners, rivals = winners[~is_same], rivals[~is_same]
    for winner, rows in groups(winners):
        places = "".join(f"\n  defined at {_place(job, id)}" for id in (winner, *rivals[rows]))
        job.errors.append(f"duplicate symbol: {_shown(symbols.name[winner])}{places}")


def report_undefined(job: Job, are_allowed: bool) -> None:
    """Only what the remaining sections refer to has to exist."""
    symbols, relocations = job.symbols, job.relocations
    for name in job.options.required:
        if not job.is_defined(name):
            job.errors.append(f"required symbol is undefined: {_shown(name)}{hint(job, name)}")
    is_missing = (symbols.section == UNDEFINED) & (not are_allowed)
    is_missing[is_missing] = symbols.binding[is_missing] != Binding.WEAK
    is_faulty = is_missing | ~job.by_symbol(job.sections.live, True)
    targets = np.where(
        is_faulty[relocations.subtrahend], relocations.subtrahend, relocations.symbol
    )
    rows = is_faulty[targets].nonzero()[0]
    rows = rows[is_missing[targets[rows]] | ~_only_describes(job, relocations.section[rows])]
    for count, (id, within) in enumerate(groups(targets[rows])):
        name, is_detailed = job.symbol_name(id), count < _DETAILED
        details = _references(job, rows[within]) if is_detailed else ""
        if is_missing[id]:
            details += hint(job, name) if is_detailed else ""
            job.errors.append(f"undefined symbol: {_shown(name)}{details}")
        else:
            home = f"\n  defined at {_place(job, id)}"
            job.errors.append(f"symbol in a discarded section: {_shown(name)}{home}{details}")


def _only_describes(job: Job, ids: Array) -> Array:
    """Compilers put the exception tables of discarded functions beside those of others."""
    sections = job.sections
    is_table = [name.startswith(".gcc_except_table") for name in sections.name[ids].tolist()]
    return np.array(is_table, np.bool_) | (sections.kind[ids] == SectionKind.UNWIND)  # type: ignore[no-any-return]


def report_mismatched_tls(job: Job) -> None:
    """A thread-local variable and an ordinary one cannot stand in for each other."""
    symbols, relocations = job.symbols, job.relocations
    is_tls = job.by_symbol(job.sections.having(SectionFlag.TLS), False)
    is_known, imports = symbols.section >= 0, (symbols.section == IMPORTED).nonzero()[0]
    is_tls[imports] = symbols.kind[imports] == SymbolKind.TLS
    is_known[imports] = symbols.kind[imports] != SymbolKind.NONE
    wants_tls = job.is_kind(job.kinds_using("TP", "DTP", "G_TP", "G_GD", "G_DESC"))
    wants_plain = job.is_kind(job.kinds_using("S", "G")) & ~wants_tls
    is_wrong = np.where(is_tls[relocations.symbol], wants_plain, wants_tls)
    rows = (is_wrong & is_known[relocations.symbol]).nonzero()[0]
    for id, within in list(groups(relocations.symbol[rows]))[:_DETAILED]:
        problem = "is thread-local, but is not used" if is_tls[id] else "is wrongly used"
        job.errors.append(
            f"{_shown(job.symbol_name(id))} {problem} as a thread-local variable"
            f"\n  defined at {_place(job, id)}{_references(job, rows[within])}"
        )


def report_references(job: Job, rows: Array, problem: str) -> None:
    """An error for each symbol of those relocations. `problem` has {} in place of its name."""
    for count, (id, within) in enumerate(groups(job.relocations.symbol[rows])):
        details = _references(job, rows[within]) if count < _DETAILED else ""
        job.errors.append(problem.format(_shown(job.symbol_name(id))) + details)


def _shown(name: str) -> str:
    text = demangle(name)
    return text if text.isprintable() else repr(text)


def _place(job: Job, symbol: int) -> str:
    section, symbols = job.symbols.section[symbol], job.symbols
    if section == IMPORTED and symbols.name[symbol] in job.imports:
        return job.imports[symbols.name[symbol]].binary.name
    if section < 0:
        return job.file_name(symbols.file[symbol])
    return job.describe(section, symbols.offset[symbol])


def _references(job: Job, rows: Array) -> str:
    shown = rows[:_SHOWN_REFERENCES]
    places = zip(job.relocations.section[shown], job.relocations.offset[shown], strict=True)
    text = "".join(f"\n  referenced by {describe_site(job, *place)}" for place in places)
    more = len(rows) - len(shown)
    return text + f"\n  referenced {more} more times" * (more > 0)


def describe_site(job: Job, section: int, offset: int) -> str:
    """The place, with the function or variable that it is in and the file that was compiled."""
    symbols, text = job.symbols, job.describe(section, offset)
    ids = ((symbols.section == section) & (symbols.offset <= offset + 1)).nonzero()[0]
    ids = ids[(symbols.kind[ids] == SymbolKind.FUNCTION) | (symbols.kind[ids] == SymbolKind.DATA)]
    if len(ids):
        text += f" in {_shown(symbols.name[ids[symbols.offset[ids].argmax()]])}"
    ids = (symbols.file == job.sections.file[section]).nonzero()[0]
    sources = symbols.name[ids[symbols.kind[ids] == SymbolKind.FILE]]
    sources = sources[sources != ".file"]  # COFF keeps the source's name in a further record.
    return f"{text}, from {_shown(sources[0])}" if len(sources) == 1 else text


def hint(job: Job, name: str) -> str:
    """A definition that was probably meant."""
    for guess, remark in _guesses(job, name):
        members = (index.get(guess) for index in job.archive_indexes)
        home = next((member.source.name for member in members if member), "")
        if job.is_defined(guess):
            home = job.file_name(job.symbols.file[job.globals[guess]])
        if home and guess != name:
            return f"\n  did you mean: {remark}{_shown(guess)}\n  defined in {home}"
    return ""


def _guesses(job: Job, name: str) -> Iterator[tuple[str, str]]:
    plain = demangle(name).partition("(")[0]
    yield plain, 'extern "C" '
    for at in range(min(len(name), _LONGEST_GUESS) + 1):
        head, tail = name[:at], name[at:]
        yield head + tail[1:], ""
        yield head + tail[1:2] + tail[:1] + tail[2:], ""
        for character in _NAME_CHARACTERS:
            yield head + character + tail[1:], ""
            yield head + character + tail, ""
    overload, lower = f"_Z{len(plain)}{plain}", name.lower()
    for other in job.globals:
        if other.startswith(overload) or other.lower() == lower:
            yield other, ""
