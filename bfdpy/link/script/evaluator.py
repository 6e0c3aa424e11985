"""Evaluates expressions and assignments, in one sweep over the script after another.

A forward reference gets the value of the sweep before, so sweeps repeat until nothing changes.
Only the last one's faults count.
"""

from collections.abc import Sequence

from bfdpy.link.job import Job
from bfdpy.link.layout import OutputSection
from bfdpy.link.script.data_segment import DataSegment
from bfdpy.link.script.memory import Memory
from bfdpy.link.script.symbols import Declarations, Definition
from bfdpy.link.script.syntax import (
    DOT,
    Assertion,
    Assignment,
    Call,
    Expression,
    Number,
    Query,
    Script,
)
from bfdpy.link.script.text import Place
from bfdpy.link.script.values import ABSOLUTE, MODULUS, UNARY, Value, align, combine
from bfdpy.link.tables import IMPORTED
from bfdpy.model.kinds import NO_ID

_COMMON_PAGE_SIZE = 4096


class Evaluator:
    def __init__(self, script: Script, job: Job) -> None:
        self.script = script
        self.job = job
        self.declared = Declarations(script, job)
        self._in_effect = set(map(id, self.declared.assignments))
        self.values: dict[str, Value] = {}
        self.data_segment = DataSegment()
        self.memory = Memory(script)
        self.use_outputs([])

    def use_outputs(self, outputs: Sequence[OutputSection]) -> None:
        self.values = {}
        self._outputs = outputs
        self._named = {output.name: output for output in reversed(outputs)}
        self._holders: dict[int, OutputSection] = {}

    def start_sweep(self) -> None:
        self.errors: list[str] = []
        self.dot = self.job.options.address or 0
        self.section = ABSOLUTE
        """The output section that the statement stands in."""
        self.place = Place("", 0)
        self._assigned: set[str] = set()
        self._target = ""
        self._measure_regions()
        self.memory.rewind()

    def _measure_regions(self) -> None:
        for area in self.memory.areas:
            self.place = area.region.place
            area.origin = self.address(area.region.origin)
            area.length = self.address(area.region.length)

    def fault(self, problem: str) -> Value:
        self.errors.append(f"{self.place}: {problem}")
        return Value(0)

    # Statements

    def takes_effect(self, statement: Assignment) -> bool:
        return id(statement) in self._in_effect

    def run(self, statement: Assignment | Assertion) -> None:
        self.place = statement.place
        if isinstance(statement, Assertion):
            if not self.value(statement.condition).offset:
                self.fault(statement.message)
        elif statement.name == DOT:
            self._move_dot(self._located(self.value(statement.value)).address)
        elif self.takes_effect(statement):
            self._target = statement.name
            self.values[statement.name] = self._located(self.value(statement.value))
            self._assigned.add(statement.name)
            self._target = ""

    def _located(self, value: Value) -> Value:
        """An assigned number is an offset into the section that the statement stands in."""
        return value._replace(section=value.section or self.section)

    def _move_dot(self, address: int) -> None:
        if address < self.dot and self.section is not ABSOLUTE:
            self.fault(f"cannot move the location counter back from {self.dot:#x} to {address:#x}")
        else:
            self.dot = address

    # Expressions

    def address(self, expression: Expression) -> int:
        """As outside any output section, which is how addresses and data are evaluated."""
        section, self.section = self.section, ABSOLUTE
        address = self.value(expression).address
        self.section = section
        return address

    def value(self, expression: Expression) -> Value:
        try:
            return self._value(expression)
        except RecursionError:
            raise self.place.error("this expression is nested too deeply") from None

    @property
    def _numbers(self) -> OutputSection | None:
        """Outside an output section, numbers count as absolute addresses."""
        is_absolute = self.section is ABSOLUTE and not self.script.absolute_is_number
        return ABSOLUTE if is_absolute else None

    def _here(self, address: int, follows_image: bool = True) -> Value:
        offset = (address - self.section.address) % MODULUS
        return Value(offset, self.section, follows_image=follows_image)

    def _value(self, expression: Expression) -> Value:
        match expression:
            case Number():
                return Value(expression.value % MODULUS, self._numbers)
            case Query():
                return self._query(expression)
            case Call("?", (condition, yes, no)):
                return self._value(yes if self._value(condition).offset else no)
            case Call("ASSERT", (condition, message)):
                value = self._value(condition)
                return value if value.offset else self.fault(str(message))
            case Call(function, arguments):
                return self._call(function, [self._value(each) for each in arguments])
        return self._here(self.dot) if expression == DOT else self._symbol(str(expression))

    def _call(self, function: str, arguments: list[Value]) -> Value:
        match function, arguments:
            case "SIZEOF_HEADERS", []:
                return Value(self.job.header_size)
            case "ALIGN" | "BLOCK", [alignment]:
                return self._here(align(self.dot, alignment.offset))
            case "NEXT", [alignment]:
                return Value(align(self.dot, alignment.address) % MODULUS, ABSOLUTE)
            case "ABSOLUTE", [value]:
                return Value(value.address, ABSOLUTE)
            case "LOG2CEIL", [value]:
                return Value(max(value.offset - 1, 0).bit_length())
            case "DATA_SEGMENT_ALIGN", [largest, common]:
                relro = self.job.options.relro
                return self._here(
                    self.data_segment.begin(self.dot, largest.offset, common.offset, relro)
                )
            case "DATA_SEGMENT_RELRO_END", [offset, end]:
                return self._here(self.data_segment.end_relro(offset.address, end.address))
            case "DATA_SEGMENT_END", [end]:
                self.data_segment.end = end.address
                return end
            case _, [value]:
                return Value(UNARY[function](value.offset) % MODULUS, value.section)
        left, right = arguments
        try:
            return combine(function, left, right, self._numbers)
        except ZeroDivisionError:
            return self.fault("division by zero")

    def _query(self, query: Query) -> Value:
        function, name = query.function, query.name
        if query.default is not None:
            chosen = self.job.options.address if name == "text-segment" else None
            return self._here(self._value(query.default).offset if chosen is None else chosen)
        if function == "DEFINED":
            return Value(int(self._is_defined(name)))
        if function == "CONSTANT":
            page = self.job.page_size
            sizes = {"MAXPAGESIZE": page, "COMMONPAGESIZE": min(page, _COMMON_PAGE_SIZE)}
            return Value(sizes[name]) if name in sizes else self.fault(f"unknown constant {name}")
        if function in ("ORIGIN", "LENGTH"):
            if not (area := self.memory.find(name)):
                return self.fault(f"there is no memory region {name}")
            return Value(area.length) if function == "LENGTH" else self._here(area.origin, False)
        if not (output := self._named.get(name)):
            return self.fault(f"there is no output section {name}")
        return {
            "ADDR": Value(0, output),
            "LOADADDR": Value(output.stored_at, ABSOLUTE),
            "SIZEOF": Value(output.size),
            "ALIGNOF": Value(output.alignment),
        }[function]

    # Symbols

    def _is_defined(self, name: str) -> bool:
        if name in self.declared.ids:
            return name in self._assigned or name in self.declared.overridden
        return self.job.is_defined(name)

    def _symbol(self, name: str) -> Value:
        is_own = name in self.declared.ids
        if is_own and (name in self._assigned or name != self._target):
            value = self.values.get(name, Value(0, ABSOLUTE))
        elif found := (self.declared.overridden.get if is_own else self.declared.definition)(name):
            value = self._defined_value(name, found)
        else:
            return self.fault(f"undefined symbol {name} in an expression")
        return value._replace(section=self._numbers) if value.section is ABSOLUTE else value

    def _defined_value(self, name: str, definition: Definition) -> Value:
        section, offset, kind = definition
        if section == IMPORTED:
            return self.fault(f"{name} is in a shared library, so it has no address yet")
        if section < 0:
            return Value(offset % MODULUS, ABSOLUTE, kind)
        if not self._holders:
            self._holders = {id: each for each in self._outputs for id in each.members.tolist()}
        if not (output := self._holders.get(section)):
            return self.fault(f"{name} is in a discarded section")
        address = int(self.job.sections.address[section]) + offset
        return Value((address - output.address) % MODULUS, output, kind)

    def publish(self) -> None:
        """Give the job the symbols' values."""
        job = self.job
        indexes = {output: index for index, output in enumerate(job.outputs)}
        for name, id in self.declared.ids.items():
            value = self.values[name]
            index = indexes.get(value.section or ABSOLUTE, NO_ID)
            if index == NO_ID and (value.follows_image or value.section is not ABSOLUTE):
                index = self._output_near(value.address)
            job.set_address(id, value.address % (1 << job.arch.bits), index)
            job.symbols.kind[id] = value.kind

    def _output_near(self, address: int) -> int:
        distances = (
            (max(output.address - address, address - output.end, 0), index)
            for index, output in enumerate(self.job.outputs)
            if output.takes_memory and output.size
        )
        return min(distances, default=(0, NO_ID))[1]
