"""The nodes and arcs of the result of `remove`, in GTN's order.

The *survivors* are the start nodes, and the nodes that an arc which is not removable enters. Each in
turn is the root of a search over removable arcs, and gets a copy of every other arc that leaves a
node it reaches.
"""

from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.index import at, empty_ints, filled_ints, group_by
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted
from gtnpy.ops.distances.relaxation import is_better
from gtnpy.ops.epsilons.route_kernels import ARC, EMPTY_ROUTE, PREVIOUS
from gtnpy.ops.epsilons.search_kernels import (
    FINISHED,
    INTERRUPTED,
    UNRECORDED,
    WASTEFUL,
    Search,
    find_best_routes,
    order_by_depth,
)

DROPPED = -1  # The new number of a node that does not survive.
# The rows after a topology's four: the arc that a new arc copies, and the route that leads to that.
COPIED = 4
ROUTE = 5
_WORK_FOR_AN_ARC = 8  # Each arc of the result justifies this much searching.
_NO_NODE = -1


class Operand(NamedTuple):
    """The graph to search."""

    arcs: Array
    node_flags: Array
    visiting_order: Array
    weights: Array
    removable: Array  # This and `new_numbers` are from `survey`.
    new_numbers: Array
    has_shortcuts: bool
    lengths: Array  # If it has, how many of the original's arcs each arc stands for.


class Bypassed(NamedTuple):
    """The result of the searches."""

    rows: Array  # A column for each arc: SRC, DST, ILABEL, OLABEL, COPIED and ROUTE.
    steps: Array  # The forest of routes: see route_kernels.py.
    node_flags: Array
    endings: Array  # Each survivor's best route to acceptance, if it has one, or EMPTY_ROUTE.


@kernel
def survey(
    arcs: Array, node_flags: Array, ilabel: int, olabel: int, removable: Array, new_numbers: Array
) -> tuple[int, int]:
    """Marks the removable arcs, and numbers the survivors. Returns how many of each there are."""
    for node in range(node_flags.size):
        new_numbers[node] = DROPPED
    num_removable = 0
    for arc in range(removable.size):
        is_removable = (arcs[ILABEL, arc] == ilabel) & (arcs[OLABEL, arc] == olabel)
        removable[arc] = is_removable
        if is_removable:
            num_removable += 1
        else:
            new_numbers[u32(arcs[DST, arc])] = 0  # Anything but DROPPED, until the next loop.
    num_survivors = 0
    for node in range(node_flags.size):
        if new_numbers[node] != DROPPED or node_flags[node] & START:
            new_numbers[node] = num_survivors
            num_survivors += 1
    return num_removable, num_survivors


@kernel
def arcs_of_survivors(
    sources: Array, visiting_order: Array, new_numbers: Array, num_survivors: int
) -> Array:
    """The arcs that leave each survivor in turn."""
    bounds, leaving = group_by(sources, new_numbers.size, visiting_order)
    if num_survivors == new_numbers.size:
        return leaving
    count = 0
    for node in range(new_numbers.size):
        if new_numbers[node] != DROPPED:
            for i in range(u32(bounds[node]), u32(bounds[node + 1])):
                leaving[u32(count)] = leaving[i]
                count += 1
    return leaving[:count]


@inline
def _record_route(search: Search, node: int, steps: Array, num_steps: int) -> int:
    """Adds the steps of the best route to `node` that are not there yet. Returns their new count."""
    stack = search.scratch
    height = 0
    while at(search.route, node) == UNRECORDED:
        stack[height] = node
        height += 1
        node = search.arcs[SRC, at(search.via, node)]
    for k in range(height - 1, -1, -1):
        next_node = stack[k]
        if num_steps < len(steps):
            steps[num_steps, PREVIOUS] = search.route[node]
            steps[num_steps, ARC] = search.via[next_node]
        search.route[next_node] = num_steps
        num_steps += 1
        node = next_node
    return num_steps


@inline
def _add_survivor(
    operand: Operand, search: Search, reached: int, out: Bypassed, num_arcs: int, num_steps: int
) -> tuple[int, int]:
    """Writes the arcs and flags of the root just searched. Returns the counts of arcs and steps."""
    arcs = search.arcs
    root = u32(search.queue[0])
    survivor = u32(operand.new_numbers[root])
    best_end = _NO_NODE
    for k in range(reached):
        node = u32(search.queue[k])
        if operand.node_flags[node] & ACCEPT and (
            best_end == _NO_NODE or is_better(search.best[node], search.best[best_end], 0.0)
        ):
            best_end = i64(node)
        for i in range(u32(search.bounds[node]), u32(search.bounds[node + 1])):
            arc = u32(search.leaving[i])
            if search.removable[arc]:
                continue
            num_steps = _record_route(search, i64(node), out.steps, num_steps)
            if num_arcs < out.rows.shape[1]:
                column = u32(num_arcs)
                out.rows[SRC, column] = survivor
                out.rows[DST, column] = at(operand.new_numbers, arcs[DST, arc])
                out.rows[ILABEL, column] = arcs[ILABEL, arc]
                out.rows[OLABEL, column] = arcs[OLABEL, arc]
                out.rows[COPIED, column] = arc
                out.rows[ROUTE, column] = search.route[node]
            num_arcs += 1

    out.node_flags[survivor] = operand.node_flags[root] & START
    out.endings[survivor] = EMPTY_ROUTE
    if best_end != _NO_NODE:
        num_steps = _record_route(search, best_end, out.steps, num_steps)
        out.node_flags[survivor] |= ACCEPT
        out.endings[survivor] = search.route[best_end]
    return num_arcs, num_steps


@inline
def _search_from_survivors(
    operand: Operand, search: Search, out: Bypassed, most: int, spare_work: int
) -> tuple[int, int, int]:
    """The loop of `bypass`. It is a function of its own so that it counts no references."""
    num_arcs = 0
    num_steps = 0
    work = 0
    next_poll = POLL_EVERY
    for root in range(operand.new_numbers.size):
        if operand.new_numbers[root] == DROPPED:
            continue
        outcome, reached, search_work = find_best_routes(search, root)
        if outcome != FINISHED:
            return outcome, num_arcs, num_steps
        if operand.has_shortcuts and reached > 2:
            order_by_depth(search, reached, operand.lengths)
        num_arcs, num_steps = _add_survivor(operand, search, reached, out, num_arcs, num_steps)

        work += search_work
        if work - _WORK_FOR_AN_ARC * num_arcs > spare_work:
            return WASTEFUL, num_arcs, num_steps
        if max(num_arcs, num_steps) > most:
            break
        if work > next_poll:
            next_poll = work + POLL_EVERY
            if interrupted():
                return INTERRUPTED, num_arcs, num_steps
    return FINISHED, num_arcs, num_steps


@kernel
def bypass(
    operand_fields: tuple[Any, ...], out_fields: tuple[Any, ...], most: int, spare_work: int
) -> tuple[int, int, int]:
    """Fills in `out`. Returns the outcome, and how many arcs and steps there are.

    It goes on counting those when it has no room for them, until either is above `most`. It gives up,
    as WASTEFUL, once it has done `spare_work` more than the result's arcs justify.
    Its records come as plain tuples, which Numba takes some microseconds sooner.
    """
    operand = Operand(*operand_fields)
    out = Bypassed(*out_fields)
    num_nodes = operand.node_flags.size
    bounds, leaving = group_by(operand.arcs[SRC], num_nodes, operand.visiting_order)
    search = Search(
        arcs=operand.arcs,
        weights=operand.weights,
        removable=operand.removable,
        bounds=bounds,
        leaving=leaving,
        queue=empty_ints(num_nodes),
        sorted_queue=empty_ints(num_nodes),
        root_of=filled_ints(num_nodes, _NO_NODE),
        best=np.empty(num_nodes),
        via=empty_ints(num_nodes),
        route=empty_ints(num_nodes),
        scratch=empty_ints(num_nodes),
    )
    return _search_from_survivors(operand, search, out, most, spare_work)
