"""Bytes in and out: bounded reading, records from schemas, strings, LEB128, atomic saving."""
