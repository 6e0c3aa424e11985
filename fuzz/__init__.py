"""Long runs on damaged input. See docs/untrusted-input.md."""
