"""The back ends. Each has a place, a queue, a stream and its kernels, and is loaded by name when it is needed."""
