"""The longest chain of matches that rises in both the speech and the text."""

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints
from gtnpy.jit.decorators import kernel


@kernel
def longest_rising(values: Array) -> Array:
    """The places of a longest strictly rising subsequence, by patience sorting."""
    previous = empty_ints(values.size)
    tails = empty_ints(values.size)  # For each length, the place of the lowest value that ends one.
    longest = 0
    for place in range(values.size):
        low = 0
        high = longest
        while low < high:
            middle = (low + high) >> 1
            if values[tails[middle]] < values[place]:
                low = middle + 1
            else:
                high = middle
        if low == longest or values[place] < values[tails[low]]:
            previous[place] = tails[low - 1] if low else -1
            tails[low] = place
            longest = max(longest, low + 1)
    chain = empty_ints(longest)
    for rank in range(longest - 1, -1, -1):
        chain[rank] = tails[longest - 1] if rank == longest - 1 else previous[chain[rank + 1]]
    return chain
