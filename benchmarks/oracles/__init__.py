"""For each format, a comparison of what bfdpy reads and writes with what other tools see."""
