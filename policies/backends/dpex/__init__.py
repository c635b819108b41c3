"""The SYCL back end with numba-dpex as its compiler."""
