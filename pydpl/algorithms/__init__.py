"""The algorithms, one family to a file. Each is written once, over the primitives, and knows no back end."""
