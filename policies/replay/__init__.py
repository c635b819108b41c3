"""The short path of a warm call: what one call was seen to do is done again, without its algorithm's Python.

A call's arguments are read into a *key* and *values* (signature.py). The key holds all that an algorithm or binding
may decide by: types, shapes, strides, places, writability and plain options. The values are addresses and numbers.
A call whose key comes again is watched (recording.py). If it was just one kernel on its operands, in place, that
becomes a `Shortcut` (shortcut.py), which later calls with the key take once its guards on their values hold.
dispatch.py is the way in.
"""
