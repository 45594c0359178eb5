"""Special labels, the layout of a topology's arrays, and array types."""

from typing import Any, TypeAlias

import numpy as np

EPSILON = -1
FAILURE = -3  # Not -2, which is more likely a slip than meant.

# The rows of a topology's `arcs`.
SRC = 0
DST = 1
ILABEL = 2
OLABEL = 3

# The bits of a topology's `node_flags`.
START = 1
ACCEPT = 2

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
INT32_MAX = 2**31 - 1
