"""Bytes in and out: bounded reading, records from schemas, strings, LEB128, atomic saving."""

import sys

if sys.maxsize < 1 << 32:  # numpy's indices are used as 64-bit columns throughout.
    raise ImportError("bfdpy needs a 64-bit Python")
