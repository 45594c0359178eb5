"""Whole sweeps, forward and backward, for many utterances in one call.

Row i of `places` says where utterance i lies in the matrix of scores: its first row, its number of
rows, and its first column. The graphs lie end to end, with their node and arc `bounds`.
"""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine import plan, sweep
from gtnpy.engine.plan import unpack
from gtnpy.engine.windows import block_length, count_blocks
from gtnpy.jit.decorators import as_routine, kernel, u32
from gtnpy.jit.lanes import LANES

_make_plan = as_routine(plan.make_plan)
_forward, _backward = as_routine(sweep.forward), as_routine(sweep.backward)

# Each item reuses the memory of the one before, so a far larger record than usual is worth keeping.
_WHOLE_BYTES, _BLOCK_BYTES = 1 << 23, 1 << 16


@kernel
def sweep_all(
    scores: Array,
    places: Array,
    num_classes: int,
    arcs: Array,
    side: int,
    node_flags: Array,
    weights: Array,
    bounds: Array,
    first: int,
    last: int,
    totals: Array,
    columns: Array,
    offsets: Array,
    posteriors: Array,
) -> bool:
    """Fills in the totals of items [first, last). False if one needs more care than it gets here.

    Unless `posteriors` is empty, each item's go there, a row to a frame, from an offset that is moved
    down to close the gaps. Its row of `columns` gets their number, then the columns of `scores`.
    """
    cursor = offsets[first]
    for item in range(first, last):
        row, frames, column = places[item, 0], places[item, 1], places[item, 2]
        low, high = bounds[1, item], bounds[1, item + 1]
        own = np.empty((4, high - low), np.int32)
        for field in range(4):
            for arc in range(high - low):
                own[field, arc] = arcs[field, u32(low + arc)]
        own_marks = node_flags[bounds[0, item] : bounds[0, item + 1]]
        packed = _make_plan(own, side, own_marks, num_classes if frames else 0)
        if not packed.size:
            return False
        layout = unpack(packed)
        for k in range(layout.columns.size):
            layout.columns[k] += column

        keep, size, cells = posteriors.size > 0, scores.itemsize, layout.num_cells
        step = layout.bounds[layout.bounds.size - 2] * LANES
        length = block_length(
            frames + 1, 2 * cells * size, step * size, keep, _WHOLE_BYTES, _BLOCK_BYTES
        )
        wide, windows = (
            np.empty(2 * layout.arcs.size, scores.dtype),
            np.empty((frames + 1, 2), np.int32),
        )
        saved = np.empty((count_blocks(frames + 1, length) if keep else 1, 2 * cells), scores.dtype)
        shares = np.empty((length - 1) * step + layout.arcs.size if keep else 0, scores.dtype)
        matrix = scores[row : row + frames]
        totals[item], exact = _forward(
            packed, weights[low:high], matrix, length, wide, windows, saved, shares
        )
        if not (exact and totals[item] < np.inf):
            return False
        if keep and totals[item] > -np.inf:
            width = columns[item, 0] = layout.num_columns
            for k in range(width):
                columns[item, 1 + k] = layout.columns[k]
            offsets[item], cursor = cursor, cursor + frames * width
            out = posteriors[offsets[item] : cursor].reshape(frames, width)
            _backward(packed, matrix, 1.0, out, wide[:0], length, wide, windows, saved, shares)
    return True


@kernel
def add_posteriors(
    out: Array,
    is_zero: bool,
    places: Array,
    seeds: Array,
    columns: Array,
    offsets: Array,
    posteriors: Array,
    first: int,
    last: int,
) -> None:
    """Adds seed * posteriors of items [first, last) to a matrix that is laid out like the scores."""
    for item in range(first, last):
        width, seed = columns[item, 0], out.dtype.type(seeds[item])
        for frame in range(places[item, 1]):
            row, start = np.uint64(places[item, 0] + frame), offsets[item] + frame * width
            for k in range(width):
                column, value = u32(columns[item, 1 + k]), seed * posteriors[np.uint64(start + k)]
                # Reading fresh memory before writing it would fault twice on each page.
                if is_zero:
                    out[row, column] = value
                else:
                    out[row, column] += value
