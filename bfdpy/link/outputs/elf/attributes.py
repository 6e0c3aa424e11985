"""`e_flags` and build attributes: ARM's "Addenda to the ABI", and the RISC-V psABI."""

import re
from collections.abc import Callable
from functools import reduce
from operator import or_

from bfdpy.backends.elf.file import ElfFile
from bfdpy.backends.elf.machines import USUAL_FLAGS
from bfdpy.codec import strings
from bfdpy.codec.arrays import Array
from bfdpy.codec.leb128 import Cursor, uleb
from bfdpy.codec.source import Source
from bfdpy.link.job import Job
from bfdpy.link.outputs.elf.cpus import SHT_ATTRIBUTES

Tags = dict[int, int | str]
Inputs = dict[int, Tags]
"""By an object that has them."""

_FORMAT, _TAG_FILE, _LENGTH_SIZE = b"A", 1, 4

_ARM_TEXTS, _ARM_COMPATIBILITY = (4, 5), 32  # Above the latter, odd tags are texts.
_ARM_CPU_ARCH, _ARM_FP_MODEL, _ARM_VFP_ARGS = 6, 23, 28
_ARM_V5T, _VFP_REGISTERS, _VFP_EITHER = 3, 1, 3
_EF_ARM_EABI, _EF_ARM_SOFT, _EF_ARM_HARD = 0xFF000000, 0x200, 0x400

_RISCV_STACK_ALIGN, _RISCV_ARCH, _RISCV_UNALIGNED = 4, 5, 6
_EF_RISCV_ABI = 0xE  # The float ABI and RVE. The other bits are features.
_RISCV_ORDER = "iemafdqlcbkjtpvnh"
_EXTENSION = re.compile(r"(.+?)([0-9]{1,9})p([0-9]{1,9})")


def merge(job: Job, sh_types: Array, files: list[int]) -> int:
    """Leave one section of attributes, and give the output's `e_flags`."""
    flags: dict[int, int] = {}
    for file in files:
        native = job.objects[file].binary.native
        assert isinstance(native, ElfFile)
        flags[file] = native.opened.header.e_flags
    if job.arch.name == "arm":
        inputs = _merge_sections(job, sh_types, "aeabi", _merge_arm)
        versions = {file: bits & _EF_ARM_EABI for file, bits in flags.items() if bits}
        _agreed(job, "EABI version", versions)
        is_hard = any(tags.get(_ARM_VFP_ARGS) == _VFP_REGISTERS for tags in inputs.values())
        float_abi = _EF_ARM_HARD if is_hard else _EF_ARM_SOFT
        return USUAL_FLAGS["arm"] | float_abi * (job.options.kind != "object")
    if job.arch.name.startswith("riscv"):
        _merge_sections(job, sh_types, "riscv", _merge_riscv)
        # An object of plain data is good for any ABI.
        with_code = set(job.sections.file[(job.sections.kind == "code") & (job.sections.size > 0)])
        abis = {file: flags[file] for file in files if file in with_code}
        abi = _agreed(job, "float ABI", {file: bits & _EF_RISCV_ABI for file, bits in abis.items()})
        return reduce(or_, (bits & ~_EF_RISCV_ABI for bits in flags.values()), abi)
    return _agreed(job, "e_flags", flags)


def _agreed(job: Job, what: str, values: dict[int, int]) -> int:
    """The value that every file has."""
    users = {value: file for file, value in values.items()}
    if len(users) > 1:
        details = "".join(
            f"\n  {job.file_name(file)} has {value:#x}" for value, file in users.items()
        )
        job.errors.append(f"the inputs differ in their {what}{details}")
    return next(iter(users), 0)


def _merge_sections(
    job: Job, sh_types: Array, vendor: str, combine: Callable[[Job, Inputs], Tags]
) -> Inputs:
    sections = job.sections
    ids = (sections.live & (sh_types == SHT_ATTRIBUTES)).nonzero()[0]
    if not len(ids):
        return {}
    distinct = dict(zip(map(bytes, sections.contents(ids)), sections.file[ids], strict=True))
    inputs = {
        file: _decode(Source(data, job.file_name(file)), vendor) for data, file in distinct.items()
    }
    sections.set_contents(ids[0], _encode(combine(job, inputs), vendor))
    sections.live[ids[1:]] = False
    return inputs


def _decode(source: Source, vendor: str) -> Tags:
    """The attributes of the whole file. The ABIs have given up those of single sections."""
    stream, tags = Cursor(source, 0, source.size, "build attributes"), Tags()
    stream.position = len(_FORMAT)
    while stream:
        end = stream.position + _length(stream)
        if stream.string() == vendor and stream.byte() == _TAG_FILE:
            last = stream.position - 1 + _length(stream)
            while stream.position < last:
                tag = stream.uleb()
                tags[tag] = stream.string() if _is_text(tag, vendor) else stream.uleb()
                if vendor == "aeabi" and tag == _ARM_COMPATIBILITY:
                    del tags[tag]
                    stream.string()
        stream.position = max(end, stream.position)
    return tags


def _length(stream: Cursor) -> int:
    return int.from_bytes(bytes(stream.byte() for _ in range(_LENGTH_SIZE)), "little")


def _is_text(tag: int, vendor: str) -> bool:
    return tag in _ARM_TEXTS if vendor == "aeabi" and tag < _ARM_COMPATIBILITY else tag % 2 == 1


def _encode(tags: Tags, vendor: str) -> bytes:
    def measured(head: bytes, body: bytes) -> bytes:
        return head + (len(head) + _LENGTH_SIZE + len(body)).to_bytes(_LENGTH_SIZE, "little") + body

    body = b"".join(
        uleb(tag) + (strings.encode(value) + b"\0" if isinstance(value, str) else uleb(value))
        for tag, value in sorted(tags.items())
    )
    return _FORMAT + measured(b"", vendor.encode() + b"\0" + measured(uleb(_TAG_FILE), body))


def _merge_arm(job: Job, inputs: Inputs) -> Tags:
    """Each tag comes from the input for the newest architecture that has it."""
    conventions = {
        file: int(tags.get(_ARM_VFP_ARGS, 0))
        for file, tags in inputs.items()
        if tags.get(_ARM_FP_MODEL) and tags.get(_ARM_VFP_ARGS) != _VFP_EITHER
    }
    merged: Tags = {}
    for tags in sorted(inputs.values(), key=lambda tags: tags.get(_ARM_CPU_ARCH, 0)):
        merged |= tags
    if conventions:
        merged[_ARM_VFP_ARGS] = _agreed(job, "float ABI (Tag_ABI_VFP_args)", conventions)
    is_old = int(merged.get(_ARM_CPU_ARCH, _ARM_V5T)) < _ARM_V5T
    if is_old and job.options.kind != "object" and "$t" in {n[:2] for n in job.symbols.name}:
        job.errors.append("cannot link Thumb code for ARMv4T, which has no BLX")
    return merged


def _merge_riscv(job: Job, inputs: Inputs) -> Tags:
    def values(tag: int) -> dict[int, int]:
        return {file: int(tags[tag]) for file, tags in inputs.items() if tag in tags}

    merged: Tags = {}
    if alignments := values(_RISCV_STACK_ALIGN):
        merged[_RISCV_STACK_ALIGN] = _agreed(job, "stack alignment", alignments)
    if any(values(_RISCV_UNALIGNED).values()):
        merged[_RISCV_UNALIGNED] = 1
    base = f"rv{job.arch.bits}"
    texts = (str(tags.get(_RISCV_ARCH, "")).removeprefix(base) for tags in inputs.values())
    found = filter(None, (_EXTENSION.fullmatch(part) for text in texts for part in text.split("_")))
    newest = {m[1]: m[0] for m in sorted(found, key=lambda m: (len(m[2]), m[2], len(m[3]), m[3]))}
    if newest:
        merged[_RISCV_ARCH] = base + "_".join(newest[n] for n in sorted(newest, key=_canonical))
    return merged


def _canonical(extension: str) -> tuple[int, int, str]:
    """Single letters come first, then the Z, S and X extensions."""
    family = "zsx".find(extension[0]) if len(extension) > 1 else -1
    letter = extension[0] if family < 0 else extension[1] if family == 0 else ""
    return family, _RISCV_ORDER.find(letter), extension
