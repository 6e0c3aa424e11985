"""What the commands report, as data for scripts."""
