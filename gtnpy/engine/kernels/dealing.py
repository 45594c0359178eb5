"""The first half of planning: which cell each node gets, and which slot each arc."""

from typing import NamedTuple

from gtnpy.core.constants import ACCEPT, EPSILON, START, Array
from gtnpy.core.index import empty_ints, filled_ints, group
from gtnpy.engine.kernels.plan import ADDED_ARC, GATHERS, KIND_BITS, ORIGIN, SAME_FRAME, padded
from gtnpy.jit.decorators import i64, inline, routine
from gtnpy.jit.lanes import LANES
from gtnpy.jit.spans import span

CYCLE = -1  # For the depth of epsilon arcs.
_GATHER_COST = 2  # Against 1 for a slot that loads.
_USUAL_WASTE = 4  # Slots that even a banded graph leaves mostly empty, at its two ends.


class Arcs(NamedTuple):
    sources: Array
    targets: Array
    labels: Array
    numbers: Array


class Deal(NamedTuple):
    cells: Array  # Of each node, and then of the origin and the sink.
    slots: Array  # Of each arc.
    kinds: Array  # Of each slot.
    bounds: Array  # Of each group's slots.
    cost: int


@inline
def _put(arcs: Arcs, place: int, source: int, target: int, label: int, number: int) -> int:
    arcs.sources[place] = source
    arcs.targets[place] = target
    arcs.labels[place] = label
    arcs.numbers[place] = number
    return place + 1


@inline
def _first_of(rows: Array, room: int, count: int) -> Arcs:
    return Arcs(
        span(rows, 0, count),
        span(rows, room, count),
        span(rows, 2 * room, count),
        span(rows, 3 * room, count),
    )


@inline
def list_arcs(
    sources: Array, targets: Array, labels: Array, node_flags: Array, num_classes: int, rows: Array
) -> Arcs:
    """The arcs that can be taken, and those of the origin and the sink, which follow the nodes.

    They lie in `rows`, which has four entries for each arc and eight for each node.
    """
    room = rows.size // 4
    arcs = _first_of(rows, room, room)
    origin = node_flags.size
    count = i64(0)
    for arc in range(labels.size):
        if labels[arc] < num_classes:
            count = _put(arcs, count, i64(sources[arc]), i64(targets[arc]), i64(labels[arc]), arc)
    for node in range(node_flags.size):
        if node_flags[node] & START:
            count = _put(arcs, count, origin, node, i64(EPSILON), i64(ADDED_ARC))
        if node_flags[node] & ACCEPT:
            count = _put(arcs, count, node, origin + 1, i64(EPSILON), i64(ADDED_ARC))
    return _first_of(rows, room, count)


@inline
def _is_own_epsilon(arcs: Arcs, arc: int) -> bool:
    return (arcs.labels[arc] == EPSILON) & (arcs.numbers[arc] != ADDED_ARC)


@routine
def find_levels(arcs: Arcs, levels: Array) -> int:
    """Raises each node's level to the most epsilon arcs in a row into it, by Kahn's algorithm.

    Returns the highest level, or CYCLE.
    """
    has_epsilons = False
    for arc in range(arcs.labels.size):
        has_epsilons |= _is_own_epsilon(arcs, arc)
    if not has_epsilons:
        return 0

    num_nodes = levels.size
    tails = filled_ints(arcs.labels.size, num_nodes)  # This key is for the other arcs.
    waiting = filled_ints(num_nodes, i64(0))
    for arc in range(arcs.labels.size):
        if _is_own_epsilon(arcs, arc):
            tails[arc] = arcs.sources[arc]
            waiting[arcs.targets[arc]] += 1
    bounds, leaving = group(tails, num_nodes + 1)
    queue = empty_ints(num_nodes)
    size = 0
    for node in range(num_nodes):
        if waiting[node] == 0:
            queue[size] = node
            size += 1
    depth = 0
    for done in range(num_nodes):
        if done == size:
            return CYCLE
        node = queue[done]
        depth = max(depth, levels[node])
        for place in range(bounds[node], bounds[node + 1]):
            head = arcs.targets[leaving[place]]
            levels[head] = max(levels[head], levels[node] + 1)
            waiting[head] -= 1
            if waiting[head] == 0:
                queue[size] = head
                size += 1
    return depth


@routine
def _assign_cells(order: Array, levels: Array, depth: int) -> Array:
    """Cells go level by level, and in `order` within one. Each level begins a group."""
    num_nodes = levels.size
    cursors = filled_ints(depth + 2, i64(0))
    for node in range(num_nodes):
        cursors[levels[node] + 1] += 1
    cursors[0] = LANES
    for level in range(depth + 1):
        cursors[level + 1] = cursors[level] + padded(i64(cursors[level + 1]))
    cells = empty_ints(num_nodes + 2)
    for place in range(num_nodes):
        node = order[place]
        cells[node] = cursors[levels[node]]
        cursors[levels[node]] += 1
    cells[num_nodes] = ORIGIN
    cells[num_nodes + 1] = cursors[depth + 1]
    return cells


class _Table(NamedTuple):
    """What dealing works on. A *bundle* is a group's arcs that take a frame, or those that do not."""

    cells: Array
    slots: Array
    kinds: Array
    taken: Array  # For each slot, a bit for each lane that has an arc.
    slot_of_diagonal: Array  # The latest slot that loads from a cell on.
    degrees: Array  # The bundle's arcs in each lane.


@inline
def _deal_diagonals(arcs: Arcs, bundle: Array, flags: int, first: int, table: _Table) -> int:
    """Gives the bundle slots that load, from slot `first` on. Returns the one past the last."""
    end = first
    for place in range(bundle.size):
        arc = bundle[place]
        lane = table.cells[arcs.targets[arc]] & (LANES - 1)
        diagonal = table.cells[arcs.sources[arc]] - lane
        kind = diagonal << KIND_BITS | flags
        slot = table.slot_of_diagonal[diagonal]
        if not first <= slot < end or table.kinds[slot] != kind or table.taken[slot] >> lane & 1:
            slot = end
            end += 1
            table.slot_of_diagonal[diagonal] = slot
            table.kinds[slot] = kind
            table.taken[slot] = 0
        table.slots[arc] = slot
        table.taken[slot] |= 1 << lane
        table.degrees[lane] += 1
    return end


@inline
def _deal_bundle(
    arcs: Arcs, bundle: Array, flags: int, first: int, table: _Table
) -> tuple[int, int]:
    """Gives the bundle slots that load, or that gather if that is cheaper: how many, and the cost."""
    for lane in range(LANES):
        table.degrees[lane] = 0
    num_loads = _deal_diagonals(arcs, bundle, flags, first, table) - first
    num_gathers = 0
    for lane in range(LANES):
        num_gathers = max(num_gathers, table.degrees[lane])
    if num_loads <= _GATHER_COST * num_gathers:
        return num_loads, num_loads
    for place in range(bundle.size):
        arc = bundle[place]
        lane = table.cells[arcs.targets[arc]] & (LANES - 1)
        table.degrees[lane] -= 1
        table.slots[arc] = first + table.degrees[lane]
        table.kinds[table.slots[arc]] = GATHERS | flags
    return num_gathers, _GATHER_COST * num_gathers


@routine
def _deal_bundles(arcs: Arcs, starts: Array, members: Array, deal: Deal, scratch: Array) -> int:
    num_arcs = arcs.labels.size
    num_groups = deal.bounds.size - 1
    table = _Table(
        span(deal.cells, 0, deal.cells.size),
        span(deal.slots, 0, num_arcs),
        span(deal.kinds, 0, num_arcs),
        taken=span(scratch, 0, num_arcs),
        slot_of_diagonal=span(scratch, num_arcs, num_groups * LANES),
        degrees=span(scratch, scratch.size - LANES, LANES),
    )
    num_slots = i64(0)
    total_cost = 0
    for key in range(2 * num_groups):
        bundle = span(members, starts[key], starts[key + 1] - starts[key])
        if bundle.size:
            flags = SAME_FRAME if key & 1 else 0
            count, cost = _deal_bundle(arcs, bundle, flags, num_slots, table)
            num_slots += count
            total_cost += cost
        deal.bounds[key // 2 + 1] = num_slots
    return total_cost


@routine
def _deal(arcs: Arcs, cells: Array) -> Deal:
    num_arcs = arcs.labels.size
    num_groups = cells[cells.size - 1] // LANES + 1
    keys = empty_ints(num_arcs)
    for arc in range(num_arcs):
        is_epsilon = arcs.labels[arc] == EPSILON
        keys[arc] = cells[arcs.targets[arc]] // LANES * 2 + is_epsilon
    starts, members = group(keys, 2 * num_groups)
    slots = keys  # They have served.
    deal = Deal(cells, slots, empty_ints(num_arcs), filled_ints(num_groups + 1, i64(0)), i64(0))
    scratch = filled_ints(num_arcs + (num_groups + 1) * LANES, i64(-1))
    cost = _deal_bundles(arcs, starts, members, deal, scratch)
    return Deal(cells, slots, deal.kinds, deal.bounds, cost)


@routine
def _by_degree(arcs: Arcs, num_nodes: int) -> Array:
    degrees = filled_ints(num_nodes, i64(0))
    highest = 0
    for arc in range(arcs.targets.size):
        node = arcs.targets[arc]
        if node < num_nodes:
            degrees[node] += 1
            highest = max(highest, degrees[node])
    return group(degrees, highest + 1)[1]


@routine
def cheapest_deal(arcs: Arcs, levels: Array, depth: int) -> Deal:
    """Keeps the nodes' order if it has bands. If not, nodes of like degree fill the lanes better."""
    order = empty_ints(levels.size)
    for node in range(levels.size):
        order[node] = node
    in_order = _deal(arcs, _assign_cells(order, levels, depth))
    if (in_order.cost - _USUAL_WASTE) * LANES <= _GATHER_COST * arcs.labels.size:
        return in_order
    by_degree = _deal(arcs, _assign_cells(_by_degree(arcs, levels.size), levels, depth))
    return by_degree if by_degree.cost < in_order.cost else in_order
