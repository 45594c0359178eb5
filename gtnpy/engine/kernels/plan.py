"""A *plan*: a graph laid out so that a sweep advances eight of its nodes with each instruction.

Each node has a *cell*, and eight cells in a row are a *group*. The arcs into a group are dealt
into *slots*, with at most one arc to each lane. Where a slot's arcs come from eight cells in a row,
as in banded and dense graphs, one load fetches them. Otherwise the slot gathers.

Two cells are added. The *origin* has an epsilon arc to each start node, and the *sink*, alone in the
last group, has one from each accept node. Epsilon arcs always come from an earlier group.

A sweep reads only the classes that the graph uses. These are its *columns*, in order of label.
"""

from typing import NamedTuple

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import i64, inline
from gtnpy.jit.lanes import LANES
from gtnpy.jit.spans import span

ORIGIN = LANES - 1  # The cells before it are padding, for loads that hang over the edge.

# A slot's kind is these flags, above which lies its first source cell unless it gathers.
GATHERS = 1
SAME_FRAME = 2  # Its arcs are epsilons.
NEW_LABELS = 4  # Its lanes' labels are not those of the slot before it.
# On a group's first slot: after step 0, the group is just three loads that share their labels.
THREE_BANDS = 8
KIND_BITS = 4

# For the arc in a lane:
NO_ARC = -1
ADDED_ARC = -2  # One that is not the graph's own, and weighs 0.

# Past these, a plan's 32-bit offsets could overflow.
MOST_NODES = (1 << 24) - 4
MOST_LANES = 1 << 28

# A plan travels as one int32 array, which begins with these numbers. The labels follow them.
NUM_CELLS, NUM_SLOTS, NUM_COLUMNS, NUM_CROWDED, NUM_ARCS, EPSILON_DEPTH, STEP_LANES = range(7)
HEADER = 8


class Reach(NamedTuple):
    """How far one frame can move, from which a sweep knows what cells it may skip."""

    lowest_source: Array  # Of the arcs into this cell or a higher one.
    highest_source: Array  # Of the arcs into this cell or a lower one.
    highest_target: Array  # Of the arcs from this cell or a lower one.


class Plan(NamedTuple):
    size: int  # Of the array that holds it.
    num_cells: int
    num_columns: int  # This number itself is the column of lanes that consume no frame.
    num_crowded: int
    num_arcs: int
    epsilon_depth: int  # The most epsilon arcs in a row.
    step_lanes: int  # The lanes of all groups but the sink's, which only the last step visits.
    bounds: Array  # Group g has slots bounds[g] to bounds[g + 1].
    kinds: Array
    # These four have an entry for each lane of each slot.
    sources: Array
    arcs: Array
    columns: Array
    tallies: Array  # Where its posterior is added up: see `count_tallies`.
    labels: Array  # Of each column, padded to whole lanes with the last.
    crowded: Array  # The columns that have a large share of the lanes, such as CTC's blank.
    reach: Reach


@inline
def padded(count: int) -> int:
    """The next multiple of the number of lanes."""
    return (count + LANES - 1) & -LANES


@inline
def count_tallies(num_columns: int, num_crowded: int) -> int:
    """How many sums a frame's posteriors are added into.

    First comes one for each column. Each lane then has one for the flow that it throws away, and
    one for each crowded column, so that additions seldom have to wait for one another.
    """
    return padded(num_columns) + (1 + num_crowded) * LANES


@inline
def is_banded(plan: Plan, group: int, step: int) -> bool:
    first = plan.bounds[group]
    return step > 0 and first < plan.bounds[group + 1] and plan.kinds[first] & THREE_BANDS != 0


@inline
def packed_size(num_cells: int, num_slots: int, num_columns: int) -> int:
    by_group = num_cells // LANES + 1
    by_slot = num_slots * (1 + 4 * LANES)
    return HEADER + by_group + by_slot + padded(num_columns) + LANES + 3 * num_cells


@inline
def unpack(packed: Array, start: int) -> Plan:
    """The plan that begins at `start`."""
    num_cells = i64(packed[start + NUM_CELLS])
    num_slots = i64(packed[start + NUM_SLOTS])
    num_columns = i64(packed[start + NUM_COLUMNS])
    num_groups = num_cells // LANES
    lanes = num_slots * LANES
    labels = start + HEADER
    bounds = labels + padded(num_columns)
    kinds = bounds + num_groups + 1
    sources = kinds + num_slots
    crowded = sources + 4 * lanes
    reach = crowded + LANES
    return Plan(
        size=reach + 3 * num_cells - start,
        num_cells=num_cells,
        num_columns=num_columns,
        num_crowded=i64(packed[start + NUM_CROWDED]),
        num_arcs=i64(packed[start + NUM_ARCS]),
        epsilon_depth=i64(packed[start + EPSILON_DEPTH]),
        step_lanes=i64(packed[start + STEP_LANES]),
        bounds=span(packed, bounds, num_groups + 1),
        kinds=span(packed, kinds, num_slots),
        sources=span(packed, sources, lanes),
        arcs=span(packed, sources + lanes, lanes),
        columns=span(packed, sources + 2 * lanes, lanes),
        tallies=span(packed, sources + 3 * lanes, lanes),
        labels=span(packed, labels, padded(num_columns)),
        crowded=span(packed, crowded, LANES),
        reach=Reach(
            span(packed, reach, num_cells),
            span(packed, reach + num_cells, num_cells),
            span(packed, reach + 2 * num_cells, num_cells),
        ),
    )
