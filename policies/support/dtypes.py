"""bfloat16, which NumPy lacks. Its dtype is that of `ml_dtypes`, which is imported when the first one is met.

That dtype's `kind` is "V", as a record's is, and its `str` does not name it.
"""

import importlib
from typing import Any

import numpy as np

from . import forks


def dtype_of(named: Any) -> np.dtype[Any]:
    """As `np.dtype`, but "bfloat16" and PyTorch's dtypes are understood too."""
    if type(named).__module__ == "torch":
        named = str(named).removeprefix("torch.")
    if isinstance(named, str) and named == "bfloat16":
        with forks.held_off():
            named = importlib.import_module("ml_dtypes").bfloat16
    return np.dtype(named)


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ == "bfloat16"


def kind_of(dtype: np.dtype[Any]) -> str:
    """As `dtype.kind`, but bfloat16 is a float."""
    kind = dtype.kind
    return "f" if kind == "V" and is_bfloat16(dtype) else kind
