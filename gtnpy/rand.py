"""The names in GTN's `rand` module."""

from gtnpy.ops.equivalence.compare import rand_equivalent
from gtnpy.ops.listing.sample import sample

__all__ = ["rand_equivalent", "sample"]
