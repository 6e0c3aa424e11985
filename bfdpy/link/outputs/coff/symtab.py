"""The COFF symbol table of an image, which MinGW's debugger and binutils read."""

import numpy as np

from bfdpy.backends.pe import constants as c
from bfdpy.backends.pe import schemas
from bfdpy.backends.pe.names import NameWriter
from bfdpy.codec.arrays import ascending
from bfdpy.codec.schema import pack_rows
from bfdpy.link.job import Job
from bfdpy.model.kinds import NO_ID, Binding, SymbolKind

_LISTED_KINDS = (SymbolKind.FUNCTION, SymbolKind.DATA, SymbolKind.TLS)


def symbol_table(job: Job, names: NameWriter) -> bytes:
    symbols, outputs = job.symbols, job.symbol_outputs()
    is_local = symbols.binding == Binding.LOCAL
    ids = (is_local & (outputs != NO_ID) & (not job.options.discard_locals)).nonzero()[0]
    rows = zip(symbols.name[ids].tolist(), symbols.kind[ids].tolist(), strict=True)
    is_listed = [kind in _LISTED_KINDS and name[:1] not in ("", ".", "$") for name, kind in rows]
    ids = np.concatenate([ids[np.array(is_listed, np.bool_)], ascending(job.global_ids())])
    ids = ids[outputs[ids] != NO_ID]
    starts = np.array([output.address for output in job.outputs], np.int64)
    columns = {
        "Name": names.symbol_fields(symbols.name[ids].tolist()),
        "Value": (job.symbol_addresses()[ids] - starts[outputs[ids]]) & c.LARGEST_WORD,
        "SectionNumber": outputs[ids] + 1,
        "Type": (symbols.kind[ids] == SymbolKind.FUNCTION) * c.SYM_TYPE_FUNCTION,
        "StorageClass": np.where(is_local[ids], c.CLASS_STATIC, c.CLASS_EXTERNAL),
    }
    return pack_rows(schemas.symbol(False), len(ids), columns)
