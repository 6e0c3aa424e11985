"""The neutral model: what users see of a binary, and what a backend fills in to provide it."""
