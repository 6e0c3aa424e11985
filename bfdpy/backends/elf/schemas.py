"""Record layouts: gABI chapters 4 and 5, and the LSB's "Symbol Versioning".

Each takes the file's width and byte order, so one declaration serves all four variants.
"""

from functools import cache
from typing import Any, Literal

from construct import Bytes, FormatField, Struct

from bfdpy.codec.schema import Schema

Bits = Literal[32, 64]
Order = Literal["<", ">"]
Shape = tuple[Bits, Order]


def _record(bits: Bits, order: Order, **fields: str | int) -> Schema:
    """Fields are named by their gABI type, or by a count of bytes. `addr` follows the width."""
    codes = {"byte": "B", "half": "H", "word": "L", "xword": "Q"}
    codes |= {"addr": "L", "saddr": "l"} if bits == 32 else {"addr": "Q", "saddr": "q"}
    members: dict[str, Any] = {
        name: Bytes(kind) if isinstance(kind, int) else FormatField(order, codes[kind])
        for name, kind in fields.items()
    }
    return Struct(**members)


# fmt: off
@cache
def ident() -> Schema:
    return _record(32, "<", ei_mag=4, ei_class="byte", ei_data="byte")


@cache
def ehdr(bits: Bits, order: Order) -> Schema:
    return _record(
        bits, order,
        ei_mag=4, ei_class="byte", ei_data="byte", ei_version="byte", ei_osabi="byte",
        ei_abiversion="byte", ei_pad=7,
        e_type="half", e_machine="half", e_version="word", e_entry="addr", e_phoff="addr",
        e_shoff="addr", e_flags="word", e_ehsize="half", e_phentsize="half", e_phnum="half",
        e_shentsize="half", e_shnum="half", e_shstrndx="half",
    )


@cache
def shdr(bits: Bits, order: Order) -> Schema:
    return _record(
        bits, order,
        sh_name="word", sh_type="word", sh_flags="addr", sh_addr="addr", sh_offset="addr",
        sh_size="addr", sh_link="word", sh_info="word", sh_addralign="addr", sh_entsize="addr",
    )


@cache
def phdr(bits: Bits, order: Order) -> Schema:
    extent = dict.fromkeys(("p_offset", "p_vaddr", "p_paddr", "p_filesz", "p_memsz"), "addr")
    if bits == 32:
        return _record(bits, order, p_type="word", **extent, p_flags="word", p_align="addr")
    return _record(bits, order, p_type="word", p_flags="word", **extent, p_align="addr")


@cache
def sym(bits: Bits, order: Order) -> Schema:
    extent = {"st_value": "addr", "st_size": "addr"}
    details = {"st_info": "byte", "st_other": "byte", "st_shndx": "half"}
    fields = extent | details if bits == 32 else details | extent
    return _record(bits, order, st_name="word", **fields)


@cache
def rel(bits: Bits, order: Order) -> Schema:
    return _record(bits, order, r_offset="addr", r_info="addr")


@cache
def rela(bits: Bits, order: Order) -> Schema:
    return _record(bits, order, r_offset="addr", r_info="addr", r_addend="saddr")


@cache
def dyn(bits: Bits, order: Order) -> Schema:
    return _record(bits, order, d_tag="addr", d_val="addr")


@cache
def chdr(bits: Bits, order: Order) -> Schema:
    reserved = {"ch_reserved": "word"} if bits == 64 else {}
    return _record(bits, order, ch_type="word", **reserved, ch_size="addr", ch_addralign="addr")


@cache
def nhdr(bits: Bits, order: Order) -> Schema:
    return _record(bits, order, n_namesz="word", n_descsz="word", n_type="word")


@cache
def verneed(bits: Bits, order: Order) -> Schema:
    return _record(
        bits, order,
        vn_version="half", vn_cnt="half", vn_file="word", vn_aux="word", vn_next="word",
    )


@cache
def vernaux(bits: Bits, order: Order) -> Schema:
    return _record(
        bits, order,
        vna_hash="word", vna_flags="half", vna_other="half", vna_name="word", vna_next="word",
    )


@cache
def verdef(bits: Bits, order: Order) -> Schema:
    return _record(
        bits, order,
        vd_version="half", vd_flags="half", vd_ndx="half", vd_cnt="half", vd_hash="word",
        vd_aux="word", vd_next="word",
    )


@cache
def verdaux(bits: Bits, order: Order) -> Schema:
    return _record(bits, order, vda_name="word", vda_next="word")


@cache
def gnu_hash(bits: Bits, order: Order) -> Schema:
    return _record(
        bits, order, nbuckets="word", symoffset="word", bloom_size="word", bloom_shift="word"
    )
# fmt: on


# The elements of plain arrays: versions, groups, hash buckets, RELR and so on.


@cache
def half(bits: Bits, order: Order) -> Schema:
    return _record(bits, order, value="half")


@cache
def word(bits: Bits, order: Order) -> Schema:
    return _record(bits, order, value="word")


@cache
def addr(bits: Bits, order: Order) -> Schema:
    return _record(bits, order, value="addr")
