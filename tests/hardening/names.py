"""Mangled names whose text, or the work of finding it, grows exponentially with `levels`."""

import string

import bfdpy

_BASE_36 = string.digits + string.ascii_uppercase
_BASE_62 = string.digits + string.ascii_letters


def object_with(*names):
    binary = bfdpy.new("elf", "x86_64")
    text = binary.sections.add(".text", b"\xc3" * len(names), kind="code")
    for offset, name in enumerate(names):
        binary.symbols.add(name, section=text, offset=offset, size=1)
    return binary.to_bytes()


def substitutions(levels):
    """Each template argument is a pair of the one before."""
    return "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in _BASE_36[:levels])


def template_parameters(levels):
    """Each function has the one before as its template argument, and as a parameter."""
    return "_Z" + "1fIL_Z" * levels + "1gv" + "EEvT_" * levels


def pack_expansions(levels):
    return "_Z1fIJiiiiEEv" + "DpFvT_" * levels + "E" * levels


def empty_pack(levels):
    """The pattern is printed, and then taken back."""
    pairs = "".join(f"S1_IS{digit}_S{digit}_E" for digit in _BASE_36[2:][:levels])
    return f"_Z1fIJEEvDpFvT_1AIiiE{pairs}E"


def msvc_names(levels):
    return "?f@@YAX" + "V?$A@" * levels + "VB@@" + "V1@@@" * levels + "@Z"


def msvc_conversions(levels):
    return "??BA@@QAEV?$C@$E" * levels + "?x@@3HA" + "@@XZ" * levels


def rust_references(levels):
    body = "INvC1a1f" + "T" * levels + "u"
    for at in reversed(range(8, 8 + levels)):
        body += f"B{_BASE_62[at]}_E"
    return f"_R{body}E"


def rust_loop(levels):
    """The last reference leads back to the start."""
    return rust_references(levels)[:-1] + "B_E"


def nesting(levels):
    return "_Z" + "Z" * 3000 * levels


GROWING = (substitutions, template_parameters, pack_expansions)
GROWING += (msvc_names, msvc_conversions, rust_references)
HOSTILE = (*GROWING, empty_pack, rust_loop, nesting)
