"""construct, the derived struct format and the derived dtype agree on every schema."""

import inspect
import itertools
import pkgutil
import typing
from importlib import import_module

import numpy as np
import pytest
from construct import Bytes, Int8sl, Int16ul, Struct
from hypothesis import given, settings
from hypothesis import strategies as st

import bfdpy
from bfdpy.codec.schema import new_record, pack, pack_rows
from bfdpy.codec.source import Source


def choices(parameter):
    if parameter.annotation is bool:
        return (False, True)
    if parameter.name == "bits" and parameter.annotation is int:
        return (32, 64)
    assert typing.get_origin(parameter.annotation) is typing.Literal, f"what can {parameter} be?"
    return typing.get_args(parameter.annotation)


def results(maker):
    """What a function or class gives for each combination of its required arguments."""
    parameters = inspect.signature(maker, eval_str=True).parameters.values()
    if any(each.kind == each.VAR_POSITIONAL for each in parameters):
        return []  # It only helps to spell the others.
    options = [choices(each) for each in parameters if each.default is each.empty]
    return [maker(*arguments) for arguments in itertools.product(*options)]


def schemas_in(value):
    if isinstance(value, Struct):
        yield value
    elif isinstance(value, dict | tuple | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from schemas_in(each)
    elif type(value).__module__.startswith("bfdpy."):
        yield from schemas_in([getattr(value, name) for name in dir(value) if name[0] != "_"])


def module_schemas(module):
    for name, value in vars(module).items():
        is_maker = callable(value) and getattr(value, "__module__", None) == module.__name__
        if not is_maker:
            yield from schemas_in(value)
        elif not name.startswith("_"):
            yield from schemas_in(results(value))


MODULES = [
    module.name
    for module in pkgutil.walk_packages(bfdpy.backends.__path__, "bfdpy.backends.")
    if "schemas" in module.name and not module.ispkg
]


def test_every_backend_has_schemas():
    assert {name.split(".")[2] for name in MODULES} >= {"archive", "elf", "macho", "pe"}


@pytest.mark.parametrize("module", MODULES)
def test_the_three_forms_agree(module):
    schemas = set(module_schemas(import_module(module)))
    assert schemas

    @settings(max_examples=10)
    @given(st.integers(0, 2**32))
    def check(seed):
        for schema in schemas:
            data = np.random.default_rng(seed).bytes(schema.sizeof())
            fields = {name: value for name, value in schema.parse(data).items() if name != "_io"}
            record, rows = Source(data).record(schema, 0, ""), Source(data).rows(schema, 0, 1, "")
            assert (
                vars(record) == fields == dict(zip(rows.dtype.names, rows[0].item(), strict=True))
            )
            assert bytes(record) == pack(schema, **fields) == schema.build(fields) == data
            assert pack_rows(schema, 1, {name: rows[name] for name in fields}) == data

    check()


SAMPLE = Struct("signed" / Int8sl, "word" / Int16ul, "tag" / Bytes(2))


@pytest.mark.parametrize(
    ("field", "value"), [("signed", 128), ("word", -1), ("word", "1"), ("tag", b"abc"), ("tag", 1)]
)
def test_a_record_refuses_what_its_field_cannot_hold(field, value):
    edits = []
    record = new_record(SAMPLE, lambda: edits.append(1))
    with pytest.raises(bfdpy.InvalidValueError, match=field):
        setattr(record, field, value)
    record.word = 0
    assert (bytes(record), edits) == (bytes(5), [])
    record.word = 0x102
    assert (bytes(record), edits) == (b"\0\2\1\0\0", [1])


@pytest.mark.parametrize("column", [[1 << 16], [-1], np.array([1 << 16]), np.array([-1])])
def test_packing_never_truncates(column):
    with pytest.raises(bfdpy.LayoutError):
        pack_rows(SAMPLE, 1, {"word": column})
    with pytest.raises(bfdpy.LayoutError):
        pack(SAMPLE, word=int(column[0]))
