"""A relocation is data: an expression, the field that stores it, and a check on its range."""
