"""Special labels, the layout of a topology's arrays, and array types."""

from typing import Any, TypeAlias

import numpy as np

EPSILON = -1
FAILURE = -3  # Not -2, which is more likely a slip than meant.
SRC, DST, ILABEL, OLABEL = range(4)  # The rows of a topology's `arcs`.
START, ACCEPT = 1, 2  # The bits of its `node_flags`.

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
INT32 = np.dtype(np.int32)
INT32_MAX = 2**31 - 1
