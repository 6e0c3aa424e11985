"""The reading jobs, as each library does them best.

Each module has `JOBS`, from (format, job) to a function that opens a path and returns a row for
each item. Rows hold a section's name, address and size; a symbol's name and address; an import's
or export's name; a fixup's address.
"""
