"""NumPy's files of floating-point numbers."""

import io
import math
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from gtnpy.core.constants import Array

_SUFFIXES = (".npy", ".npy.gz")


def is_npy_name(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES)


def stem_of(path: Path) -> str:
    """A file's name without its extension, which may be .npy.gz."""
    if path.name.lower().endswith(".npy.gz"):
        return Path(path.stem).stem
    return path.stem


def parse_npy(data: bytes) -> Array:
    """The array in a file's bytes. Errors do not name the file.

    Unlike `np.load`, this does not trust the header with how much memory to allocate.
    """
    if not data.startswith(npy.MAGIC_PREFIX):
        raise ValueError("this is not a .npy file; write one with numpy.save")
    file = io.BytesIO(data)
    try:
        if npy.read_magic(file) == (1, 0):
            shape, is_fortran, dtype = npy.read_array_header_1_0(file)
        else:
            shape, is_fortran, dtype = npy.read_array_header_2_0(file)
    except Exception:  # The header is Python source, which can fail to parse in many ways.
        raise ValueError("the .npy header is damaged") from None
    if dtype.kind != "f":
        raise ValueError(f"the array holds {dtype}, not floating-point numbers")
    size = len(data) - file.tell()
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != size:
        raise ValueError(
            f"the header says {dtype} of shape {shape}, which does not fit {size} bytes; "
            "the file is cut short or damaged"
        )
    array = np.frombuffer(data, dtype, offset=file.tell())
    return array.reshape(shape, order="F" if is_fortran else "C")
