"""Puts the file together: the header, the segments, __LINKEDIT, the UUID and the signature."""

import hashlib
import os
import uuid
from collections.abc import Mapping

from bfdpy.backends.macho import constants as c
from bfdpy.backends.macho import linkedit, signature
from bfdpy.backends.macho.commands import LoadCommand, encode_commands
from bfdpy.backends.macho.file import MachOFile
from bfdpy.backends.macho.magic import MH_MAGIC
from bfdpy.backends.macho.new import CPUS
from bfdpy.codec.arrays import align_up
from bfdpy.codec.patchwork import Patchwork
from bfdpy.codec.schema import new_record
from bfdpy.codec.source import Source
from bfdpy.link.job import Job
from bfdpy.link.outputs.macho.headers import SCHEMAS
from bfdpy.model.binary import Binary


def assemble(
    job: Job,
    segments: bytearray,
    commands: list[LoadCommand],
    tables: Mapping[str, bytes],
    **header_fields: int,
) -> Binary:
    """`segments` has the contents of all but the last, __LINKEDIT, which `tables` fill."""
    options, out = job.options, Patchwork(Source(segments))
    padded = {
        name: data if name == "indirect_symbols" else linkedit.padded(data, SCHEMAS.pointer_size)
        for name, data in tables.items()
    }
    commands = linkedit.append_tables(out, commands, padded)
    seal = signature.adhoc_signature(
        options.identifier or os.path.basename(options.soname or options.output_name)
    )
    code_size = end = out.size
    if options.sign:
        code_size = align_up(end, signature.ALIGNMENT)
        end = code_size + align_up(signature.sealed_size(seal, code_size), signature.ALIGNMENT)
        commands = linkedit.repointed(commands, {"signature": (code_size, end - code_size)})
    out.resize(code_size)
    *_, last = places = [at for at, each in enumerate(commands) if each.cmd == c.LC_SEGMENT_64]
    size = end - len(segments)
    commands[last] = commands[last].replace(filesize=size, vmsize=align_up(size, job.page_size))

    cputype, cpusubtype = CPUS[job.arch.name, job.arch.bits, job.arch.byteorder]
    identity = {"magic": MH_MAGIC[64], "cputype": cputype, "cpusubtype": cpusubtype}
    header = new_record(SCHEMAS.header, None, **identity, **header_fields)
    out.write(0, encode_commands(header, commands))
    is_program = header.filetype == c.MH_EXECUTE
    text = signature.Text(0, commands[places[is_program]].filesize, is_program)
    # The pages are hashed once, for both the UUID and the signature.
    unnamed = Source(out.read(0, code_size))
    sealed, out = signature.seal(seal, Patchwork(unnamed), text), Patchwork(unnamed)
    out.write(0, encode_commands(header, _with_uuid(commands, sealed)))
    if options.sign:
        out.append(signature.seal(signature.decode_signature(Source(sealed)), out, text, unnamed))
        out.resize(end)
    return Binary(MachOFile(Source(out.read(0, end), "<linked>")))


def _with_uuid(commands: list[LoadCommand], sealed: bytes) -> list[LoadCommand]:
    """A name-based UUID, from the signature that the file has with zeros in its place."""
    digest = hashlib.sha256(sealed).digest()
    value = uuid.UUID(bytes=digest[: len(uuid.NAMESPACE_OID.bytes)], version=5).bytes
    return [each.replace(uuid=value) if each.cmd == c.LC_UUID else each for each in commands]
