"""Reads arguments into types and leaves: arrays, views, functions, orders and folds."""
