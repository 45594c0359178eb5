"""Moving numbers between a plan's lanes and cells, the frames and the arcs: what all passes share."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine.kernels.plan import ADDED_ARC, GATHERS, KIND_BITS, Plan
from gtnpy.jit.decorators import inline
from gtnpy.jit.lanes import (
    LANES,
    Lanes,
    as_lanes,
    gather,
    if_greater,
    load,
    max_of,
    maximum,
    scatter_add,
    store,
    sum_of,
)
from gtnpy.jit.spans import span


class Frames(NamedTuple):
    scores: Array  # From the first frame's first class on.
    stride: int  # From one frame to the next.


@inline
def take(memory: Array, count: int) -> tuple[Array, Array]:
    """The first `count` entries, and the rest."""
    return span(memory, 0, count), span(memory, count, memory.size - count)


@inline
def fill(array: Array, value: float) -> None:
    """Like `copy`, for whole lanes."""
    for start in range(0, array.size, LANES):
        store(array, start, value)


@inline
def copy(source: Array, target: Array) -> None:
    """For a whole number of lanes."""
    for start in range(0, source.size, LANES):
        store(target, start, load(source, start))


@inline
def fetch(cells: Array, kind: int, sources: Array, slot: int) -> Lanes:
    """What `cells` holds for the sources of a slot's arcs."""
    if kind & GATHERS:
        return gather(cells, sources, slot * LANES)
    return load(cells, kind >> KIND_BITS)


@inline
def send(cells: Array, kind: int, sources: Array, slot: int, value: Lanes) -> None:
    """Adds to what `cells` holds for the sources of a slot's arcs."""
    if kind & GATHERS:
        scatter_add(cells, sources, slot * LANES, value)
    else:
        store(cells, kind >> KIND_BITS, load(cells, kind >> KIND_BITS) + value)


@inline
def to_lanes(arcs: Array, by_arc: Array, if_empty: float, by_lane: Array) -> float:
    """Puts each arc's number in its lane. Returns the highest or 0, or inf if one is NaN."""
    highest = 0.0
    for place in range(arcs.size):
        arc = arcs[place]
        if arc >= 0:
            by_lane[place] = by_arc[arc]
        else:
            by_lane[place] = 0.0 if arc == ADDED_ARC else if_empty
        highest = max(highest, by_lane[place] if by_lane[place] < np.inf else np.inf)
    return highest


@inline
def from_lanes(arcs: Array, by_lane: Array, by_arc: Array) -> None:
    """The reverse of `to_lanes`. An arc that has no lane gets 0."""
    for arc in range(by_arc.size):
        by_arc[arc] = 0
    for place in range(arcs.size):
        if arcs[place] >= 0:
            by_arc[arcs[place]] = by_lane[place]


@inline
def read_frame(labels: Array, frames: Frames, frame: int, row: Array) -> float:
    """Copies a frame's columns into `row`. Returns the highest, or inf if one is NaN."""
    start = frame * frames.stride
    scores = span(frames.scores, start, frames.scores.size - start)
    highest = as_lanes(-np.inf, scores)
    for column in range(0, labels.size, LANES):
        values = gather(scores, labels, column)
        store(row, column, values)
        highest = maximum(if_greater(np.inf, values, values, np.inf), highest)
    return max_of(highest)


@inline
def gather_tallies(plan: Plan, tallies: Array) -> float:
    """Leaves each column's sum in its first tally, and returns the sum of them all."""
    spare = plan.labels.size
    total = as_lanes(0, tallies)
    for column in range(0, spare, LANES):
        total = total + load(tallies, column)
    for rank in range(plan.num_crowded):
        lanes = load(tallies, spare + (rank + 1) * LANES)
        tallies[plan.crowded[rank]] = sum_of(lanes)
        total = total + lanes
    return sum_of(total)
