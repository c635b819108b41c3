"""The host back end: kernels written in Python, compiled through LLVM, on native threads."""
