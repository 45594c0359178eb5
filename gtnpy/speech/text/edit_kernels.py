"""The Levenshtein distance, with the kinds of edit that make it up."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import kernel
from gtnpy.jit.gil import interrupted

_EDIT = 1 << 32  # A cost counts all edits above this bit, and the insertions below it.
_INSERTION = _EDIT + 1


@kernel
def count_edits(wanted: Array, found: Array) -> tuple[int, int]:
    """The fewest edits that make one list the other, and the fewest of those that can be insertions."""
    costs = np.arange(found.size + 1) * _INSERTION  # From the words so far, to each prefix.
    for word in wanted:
        diagonal = costs[0]
        costs[0] += _EDIT
        for place in range(found.size):
            substituting = diagonal + _EDIT * (found[place] != word)
            diagonal = costs[place + 1]
            costs[place + 1] = min(substituting, diagonal + _EDIT, costs[place] + _INSERTION)
        if found.size > 1000 and interrupted():
            break
    return costs[-1] // _EDIT, costs[-1] % _EDIT
