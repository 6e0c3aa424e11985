"""Generated files mean the same to bfdpy, LIEF, llvm-readobj and lld, whatever is done to them.

`python -m tests.strategies.planted` shows that these properties notice faults.
"""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bfdpy
from bfdpy import strategies
from tests.strategies.meaning import meaning, normal
from tests.strategies.oracles import check_with_lief, check_with_readobj, readobj
from tests.strategies.programs import check_image, link_with_bfdpy, link_with_lld, whole_program

FORMATS = ("elf", "coff", "macho")
each_format = pytest.mark.parametrize("format", FORMATS)
each_image_format = pytest.mark.parametrize("format", ["elf", "pe", "macho"])
fewer = settings(max_examples=settings.default.max_examples // 3)


def check_sound(data):
    assert bfdpy.check(bfdpy.open(data)) == []
    assert bfdpy.open(data).to_bytes(rebuild=True) == data
    check_with_lief(data)
    check_with_readobj(data)


def check_written(binary, expected):
    data = binary.to_bytes()
    assert meaning(binary) == expected
    assert meaning(bfdpy.open(data)) == expected
    assert binary.to_bytes() == data
    check_sound(data)


@each_format
@given(st.data())
def test_what_is_written_is_read_back(format, data):
    plan = data.draw(strategies.plans(format))
    check_written(plan.build(), normal(plan))


@each_format
@fewer
@given(st.data())
def test_oddities_are_valid(format, data):
    check_sound(data.draw(strategies.objects(format, oddities=strategies.ODDITIES)).to_bytes())


@each_format
@given(st.data())
def test_order_has_no_meaning(format, data):
    plan = data.draw(strategies.plans(format))
    binary = plan.open()
    for items in (binary.sections, binary.symbols):
        items.reorder(data.draw(st.permutations(list(items))))
    assert meaning(bfdpy.open(binary.to_bytes())) == normal(plan)


def try_edits(binary, edits):
    for edit in edits:
        before = binary.to_bytes()
        try:
            edit.apply(binary)
        except bfdpy.Error:
            assert binary.to_bytes() == before


@each_format
@fewer
@given(st.data(), st.booleans(), strategies.edits())
def test_edits_are_saved_or_refused_whole(format, data, is_opened, edits):
    plan = data.draw(strategies.plans(format))
    binary = plan.open() if is_opened else plan.build()
    try_edits(binary, edits)
    check_written(binary, meaning(binary))


def linkage(image):
    exports = {(each.name, each.address) for each in image.exports}
    return image.entry, exports, set(image.imports.names()), [*image.libraries], [*image.rpaths]


@each_image_format
@fewer
@given(st.data(), strategies.edits("image"))
def test_edits_of_images_are_saved_and_move_no_code(format, data, edits):
    image = data.draw(strategies.images(format, oddities=strategies.ODDITIES))
    check_sound(image.to_bytes())
    code = {each.address: each.data for each in image.sections if each.kind == "code"}
    try_edits(image, edits)
    saved = bfdpy.open(image.to_bytes())
    assert linkage(saved) == linkage(image)
    check_sound(saved.to_bytes())
    if not any(edit.action.__name__ in ("resize_section", "remove_section") for edit in edits):
        assert {address: saved.read(address, len(code[address])) for address in code} == code


@each_format
@fewer
@given(st.data())
def test_linking_keeps_the_meaning(format, data):
    plan = whole_program(data.draw(strategies.plans(format, portable=True)))
    check_image(plan, link_with_bfdpy(plan.open()))
    check_image(plan, link_with_lld(plan.open()))


@each_format
@fewer
@given(st.data())
def test_converting_keeps_the_meaning(format, data):
    plan = whole_program(data.draw(strategies.plans(format, portable=True)))
    for target in [each for each in FORMATS if each != format]:
        check_image(plan, link_with_lld(bfdpy.convert(plan.open(), target, allow_foreign_abi=True)))


@given(strategies.archives() | strategies.universals())
def test_containers_are_valid(container):
    data = container.to_bytes()
    assert bfdpy.check(container) == []
    if container.format == "archive":
        assert len(list(container.binaries())) == sum(
            not each.data.startswith(b"text") for each in container.members
        )
        for each in [each for each in container.members if not each.binary]:
            container.remove(each)  # llvm-readobj stops at a member that is not an object.
        is_big = any(each.arch.byteorder == "big" for each in container.binaries())
        if container.flavor == "bsd" and (is_big or not container.symbol_index()):
            # LLVM knows this index only by Darwin's spelling of its name, which GNU's tools do not
            # know. It skips it as a member, but takes one that starts with zeros for COFF.
            container.flavor = "darwin"
        data = container.to_bytes()
    assert readobj(data, "--file-headers").count("\nFormat: ") == len(list(container.binaries()))


def use_everything(data):
    """Each step by itself, since damage to one table leaves the others readable."""
    document = bfdpy.open(data)
    assert document.to_bytes() == data
    bfdpy.check(document)
    for binary in document.binaries():
        for step in (lambda each: each.symbols.add("added"), bfdpy.Binary.strip):
            with contextlib.suppress(bfdpy.Error):
                step(binary)
    document.to_bytes()


@pytest.mark.parametrize("files", ["objects", "images", "archives"])
@fewer
@given(st.data())
def test_damaged_files_raise_only_our_errors(files, data):
    damaged = strategies.damaged(data.draw(getattr(strategies, files)()))
    for _ in range(4):
        with contextlib.suppress(bfdpy.Error):
            use_everything(data.draw(damaged).data)
