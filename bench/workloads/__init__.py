"""Whole programs by topic, each timed beside its peers. `test_programs.py` collects them."""
