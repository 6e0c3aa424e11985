"""Applies relocations of any format and CPU, one kind at a time, as whole columns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bfdpy.codec.arrays import Array, ByteOrder, groups
from bfdpy.errors import RelocationError
from bfdpy.reloc.expression import Expression
from bfdpy.reloc.faults import Misfit, MisfitError, Site
from bfdpy.reloc.field import Field, mask
from bfdpy.reloc.howto import UNKNOWN, Howto, Range, Role


class Cpu(Protocol):
    @property
    def bits(self) -> int: ...
    @property
    def byteorder(self) -> ByteOrder: ...
    @property
    def howtos(self) -> Sequence[Howto]: ...


class Job(Protocol):
    """What only the caller knows about its rows."""

    def term(self, name: str, rows: Array) -> Array:
        """A term of `bfdpy.reloc.expression` for those rows, as int64 or uint64."""

    def site(self, row: int) -> Site:
        """Asked for only to report an error."""


class _Patch(NamedTuple):
    field: Field
    range: Range | None
    rows: Array
    values: Array


def relocate(
    cpu: Cpu, data: bytearray, positions: Array, ends: Array, howtos: Array, job: Job
) -> None:
    """Patch `data`, which may hold any number of sections. After an error it is unchanged.

    A row's field is at its position, must stop short of its end, and is described by its index
    into `cpu.howtos`. All three are int64 columns. `MisfitError` lists every value that is out of
    range or misaligned.
    """
    run = _Run(cpu, data, positions, job)
    kinds = [(cpu.howtos[index], rows) for index, rows in groups(howtos)]
    for howto, rows in kinds:
        run.check_places(howto, rows, ends)
    patches = list(run.evaluate(kinds))
    if misfits := [misfit for patch in patches for misfit in run.misfits(patch)]:
        raise MisfitError(sorted(misfits, key=lambda misfit: misfit.row))
    for field, _, rows, values in patches:
        field.write(data, positions[rows], cpu.byteorder, values)


class _Run:
    def __init__(self, cpu: Cpu, data: bytearray, positions: Array, job: Job) -> None:
        self.cpu, self.data, self.positions, self.job = cpu, data, positions, job
        self.anchors: list[_Patch] = []

    def check_places(self, howto: Howto, rows: Array, ends: Array) -> None:
        if howto is UNKNOWN:
            raise self.error(rows, "bfdpy cannot apply this type")
        if howto.field:
            at = self.positions[rows]
            outside = (at < 0) | (at > ends[rows] - howto.field.size)
            if outside.any():
                raise self.error(rows[outside], "the field lies outside the bytes that it patches")

    def evaluate(self, kinds: list[tuple[Howto, Array]]) -> Iterator[_Patch]:
        sums: dict[Field, list[tuple[Role, _Patch]]] = {}
        for howto, rows in sorted(kinds, key=lambda kind: kind[0].role != Role.ANCHOR):
            if not (howto.expression and howto.field):
                continue
            values = self.compute(howto.expression, howto.field, rows)
            patch = _Patch(howto.field, howto.range, rows, values)
            if howto.role in (Role.ADD, Role.SET):
                sums.setdefault(howto.field, []).append((howto.role, patch))
                continue
            if howto.role == Role.ANCHOR:
                self.anchors.append(patch)
            yield patch
        for field, parts in sums.items():
            yield self.total(field, parts)

    def compute(self, expression: Expression, field: Field, rows: Array) -> Array:
        names = sorted(expression.terms)  # So that the same input always gives the same error.
        return expression.evaluate({name: self.term(name, field, rows) for name in names})

    def term(self, name: str, field: Field, rows: Array) -> Array:
        match name:
            case "STORED":
                values = field.read(self.data, self.positions[rows], self.cpu.byteorder, False)
            case "PREVIOUS":
                at = self.positions[rows]
                values = np.where(at > 0, np.frombuffer(self.data, np.uint8)[at - 1], np.int64(0))
            case "ANCHOR":
                values = self.anchor_values(field, rows)
            case _:
                values = self.job.term(name, rows)
        return values.view(np.uint64)

    def anchor_values(self, field: Field, rows: Array) -> Array:
        # By position, since the sections of an object may share addresses.
        distances = self.term("S", field, rows) - self.term("P", field, rows)
        wanted = self.positions[rows] + distances.view(np.int64)
        values, missing = np.zeros(len(rows), np.uint64), np.ones(len(rows), np.bool_)
        for anchor in self.anchors:
            places = self.positions[anchor.rows]
            order = np.argsort(places)
            nearest = order[np.searchsorted(places, wanted, sorter=order).clip(max=len(order) - 1)]
            found = places[nearest] == wanted
            values[found] = anchor.values[nearest[found]]
            missing &= ~found
        if missing.any():
            raise self.error(rows[missing], "its symbol is not at the high part of an address")
        return values

    def total(self, field: Field, parts: list[tuple[Role, _Patch]]) -> _Patch:
        """One value for each place, reported under its first row."""
        rows = np.concatenate([patch.rows for _, patch in parts])
        is_set = np.concatenate([np.full(len(p.rows), role == Role.SET) for role, p in parts])
        _, first, place = np.unique(self.positions[rows], return_index=True, return_inverse=True)
        totals = self.term("STORED", field, rows[first])
        totals[place[is_set]] = 0
        np.add.at(totals, place, np.concatenate([patch.values for _, patch in parts]))
        return _Patch(field, None, rows[first], totals)

    def misfits(self, patch: _Patch) -> Iterator[Misfit]:
        field, fits, rows, values = patch
        capacity = field.capacity(self.data, self.positions[rows])
        if fits is None and capacity is None and field.alignment == 1:
            return
        # Addresses wrap at the CPU's width, and so does the distance from the lowest value.
        wrap = mask(self.cpu.bits)
        bad = values & field.alignment - 1 != 0
        if fits:
            bad |= values - np.uint64(fits.low % (1 << 64)) & wrap > fits.high - fits.low
        if capacity is not None:
            bad |= values & wrap > capacity
        for index in np.flatnonzero(bad).tolist():
            row, value = int(rows[index]), _as_signed(int(values[index]), self.cpu.bits)
            permitted = fits if capacity is None else Range(0, int(capacity[index]))
            yield Misfit(row, self.job.site(row), value, permitted, field.alignment)

    def error(self, rows: Array, problem: str) -> RelocationError:
        return RelocationError(f"{self.job.site(int(rows[0]))}: {problem}")


def _as_signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half
