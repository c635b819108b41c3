"""Benchmarks. Each times pydpl beside a peer in the same run, and checks that the two agree."""
