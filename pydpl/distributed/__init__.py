"""Distributed ranges: arrays cut into segments, and policies that work on each segment where it lives."""

from .array import DistributedArray
from .policy import distributed_policy, from_segments, mpi_policy

__all__ = ["DistributedArray", "distributed_policy", "from_segments", "mpi_policy"]
