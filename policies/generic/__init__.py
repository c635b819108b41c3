"""Kernels and primitives that assume nothing of a device."""
