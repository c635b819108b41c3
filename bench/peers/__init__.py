"""C++ libraries that pydpl is measured against, built on the spot and called through ctypes."""
