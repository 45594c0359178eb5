"""The names in GTN's `rand` module."""

from gtnpy.ops.compare import rand_equivalent
from gtnpy.ops.sample import sample

__all__ = ["rand_equivalent", "sample"]
