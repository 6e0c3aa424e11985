"""One package for each format. Each imports its reader only once a file needs it."""

from bfdpy.backends import archive, elf, macho, pe, raw

# COFF objects have no magic number, so they are tried last.
BUILT_IN = (*elf.BACKENDS, *macho.BACKENDS, *archive.BACKENDS, *raw.BACKENDS, *pe.BACKENDS)
