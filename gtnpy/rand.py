"""GTN's `rand` module: sampling paths, and comparing graphs by sampled paths."""

from gtnpy.ops.equivalence.compare import rand_equivalent
from gtnpy.ops.listing.sample import sample

__all__ = ["rand_equivalent", "sample"]
