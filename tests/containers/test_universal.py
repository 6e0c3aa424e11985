import pytest

import bfdpy
from tests.containers.inputs import FIRST, SECOND, compiled, write
from tests.toolchain import APPLE, run


def intel(source=FIRST):
    return compiled(source, "macho", "x86_64")


def arm(source=FIRST):
    return compiled(source, "macho", "aarch64")


def archived(*objects):
    archive = bfdpy.Archive.new()
    for data in objects:
        archive.add("a.o", data)
    return archive


def joined(**options):
    return bfdpy.Universal.new([intel(), bfdpy.open(arm())], **options).to_bytes()


def with_word(data, offset, value):
    return data[:offset] + value.to_bytes(4, "big") + data[offset + 4 :]


@pytest.mark.parametrize("wide", [False, True])
def test_slices_are_found_by_cpu(wide):
    data = joined(wide=wide)
    universal = bfdpy.open(data)
    assert data[3] == (0xBF if wide else 0xBE)
    assert universal.slices.names() == ["x86_64", "arm64"]
    assert universal.slices["aarch64"] is universal.slices["arm64"] is universal.slices[1]
    assert [binary.arch.name for binary in universal.binaries()] == ["x86_64", "aarch64"]
    assert universal.extract("arm64").to_bytes() == arm()
    assert universal.to_bytes(rebuild=True) == data
    with pytest.raises(bfdpy.NotFoundError):
        universal.extract("ppc")


def test_variants_of_one_cpu_are_told_apart():
    arm64e = arm()[:8] + (0x8000_0002).to_bytes(4, "little") + arm()[12:]
    slices = bfdpy.open(bfdpy.Universal.new([arm(), arm64e]).to_bytes()).slices
    assert (slices["arm64"].data, slices["arm64e"].data) == (arm(), arm64e)
    with pytest.raises(bfdpy.AmbiguousNameError):
        slices["aarch64"]


def test_replacing_removing_and_adding():
    universal = bfdpy.open(joined() + b"overlay")
    universal.replace(intel(SECOND) + bytes(20_000))
    saved = bfdpy.open(universal.to_bytes())
    assert [part.data for part in saved.slices] == [intel(SECOND) + bytes(20_000), arm()]
    assert saved.to_bytes().endswith(b"overlay")
    saved.remove("x86_64")
    saved.add(intel())
    assert [part.data for part in bfdpy.open(saved.to_bytes()).slices] == [arm(), intel()]


def test_wrong_slices_are_refused():
    universal = bfdpy.open(joined())
    for data in (arm(), compiled(FIRST), joined(), archived(intel(), arm()), archived()):
        with pytest.raises(bfdpy.InvalidValueError):
            universal.add(data)
    with pytest.raises(bfdpy.InvalidValueError, match="cannot hold"):
        universal.slices["arm64"].data = intel()
    assert not universal.edited
    with pytest.raises(bfdpy.LayoutError):
        bfdpy.Universal.new().to_bytes()


def test_unknown_data_between_slices_is_kept_or_blocks_the_edit():
    data = with_word(joined(), 100, 0xDEAD)
    universal = bfdpy.open(data)
    assert universal.to_bytes(rebuild=True) == data
    universal.remove("arm64")
    with pytest.raises(bfdpy.UnsupportedError, match="unknown data"):
        universal.to_bytes()


@pytest.mark.parametrize(("offset", "value"), [(4, 44), (16, 0), (20, 1 << 31), (36, 4100)])
def test_damage_is_refused(offset, value):
    with pytest.raises(bfdpy.FormatError, match="fat_arch"):
        bfdpy.open(with_word(joined(), offset, value)[: 100 if offset == 4 else None])


@pytest.mark.parametrize("version", ["0003002d", "00000034", "ffff0041"])
def test_a_java_class_is_not_one(version):
    with pytest.raises(bfdpy.FormatError, match="not in a known format"):
        bfdpy.open(bytes.fromhex("cafebabe" + version) + bytes(4000))


@pytest.mark.parametrize("options", [[], ["-fat64"]])
def test_editing_what_lipo_joins(options, tmp_path):
    write(tmp_path, intel_a=archived(intel()).to_bytes(), arm_a=archived(arm()).to_bytes())
    run(APPLE + "lipo", "-create", *options, "intel.a", "arm.a", "-output", "fat.a", cwd=tmp_path)
    universal = bfdpy.open(path := tmp_path / "fat.a")
    assert universal.to_bytes(rebuild=True) == path.read_bytes()
    for binary in universal.binaries():
        binary.symbols["_first"].name = "_renamed"
    universal.slices["arm64"].document.add("second.o", arm(SECOND))
    universal.save(path)
    run(APPLE + "lipo", "fat.a", "-thin", "arm64", "-output", "thin.a", cwd=tmp_path)
    listing = run("llvm-nm", "--print-armap", "thin.a", cwd=tmp_path)
    assert "_renamed in a.o" in listing
    assert "_second in second.o" in listing


@pytest.mark.parametrize("cpu", ["x86_64", "arm64"])
def test_ld64_takes_a_new_universal_library(cpu, tmp_path):
    bfdpy.Universal.new([archived(intel()), archived(arm())]).save(tmp_path / "fat.a")
    bfdpy.Universal.new([intel(SECOND), arm(SECOND)]).save(tmp_path / "fat.o")
    run(APPLE + "ld", "-arch", cpu, "-r", "fat.o", "fat.a", "-o", "out.o", cwd=tmp_path)
    assert " T _first" in run("llvm-nm", "out.o", cwd=tmp_path)
    assert run(APPLE + "lipo", "-archs", "fat.a", cwd=tmp_path).split() == ["x86_64", "arm64"]
