"""Places, the arrays in them, and moving data from one to another."""
