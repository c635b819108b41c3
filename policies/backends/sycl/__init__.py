"""The SYCL back end: generated OpenCL C, built and launched through dpctl."""
