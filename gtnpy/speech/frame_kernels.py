"""Finding the frames whose scores cannot be taken as they are."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import kernel


@kernel
def find_silent_columns(scores: Array, blank: int, specials: Array, columns: Array) -> int:
    """Fills in each frame's likeliest column that writes nothing, or -1 if its scores are all equal.

    Returns how many frames have any other answer than the blank.
    """
    num_columns = scores.shape[1]
    count = 0
    for frame in range(len(scores)):
        best = blank
        for column in specials:
            if scores[frame, column] > scores[frame, best]:
                best = column
        column = 0
        while column < num_columns and scores[frame, column] == scores[frame, blank]:
            column += 1
        all_are_equal = column == num_columns
        if all_are_equal and num_columns > 1 and scores[frame, blank] < np.inf:
            best = -1
        columns[frame] = best
        if best != blank:
            count += 1
    return count
