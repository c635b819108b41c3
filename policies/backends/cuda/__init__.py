"""The CUDA back end: pydpl's own kernels, compiled by NVRTC and launched through the driver."""
