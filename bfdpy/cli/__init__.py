"""The commands: `main.py` is `bfdpy`, and `ld/` is `ld.bfdpy`."""
