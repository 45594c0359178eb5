"""Lays a graph out so that a sweep advances eight of its nodes with each instruction.

Each node gets a *cell*, and eight cells in a row are a *group*. The arcs into a group are dealt
into *slots*, with at most one arc to each lane. Where a slot's arcs come from eight cells in a row,
as in banded and dense graphs, one load fetches them; otherwise the slot gathers.

Two cells are added. The origin has an epsilon arc to each start node, and the sink, alone in the
last group, has one from each accept node. Epsilon arcs always come from an earlier group.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, SRC, START, Array
from gtnpy.core.index import empty_ints, filled_ints, group
from gtnpy.jit.decorators import kernel, routine
from gtnpy.jit.lanes import LANES

ORIGIN = LANES - 1  # The cells before it are padding, for loads that hang over the edge.

# A slot's `kind` is these flags, above which lies its first source cell unless it gathers.
GATHERS, SAME_FRAME, NEW_LABELS = 1, 2, 4
THREE_BANDS = 8  # On a group's first slot: the group is three loads that share their labels.
KIND_BITS = 4

ADDED = -2  # For the number of an arc that is not the graph's own, and weighs 0.
# Past these, a plan's 32-bit offsets could overflow.
MOST_NODES = (1 << 24) - 4
MOST_LANES = 1 << 28
_HEADER = 4
_GATHER_COST = 2  # Against 1 for a slot that loads.


class Plan(NamedTuple):
    num_cells: int
    num_columns: int  # This number itself is the column of arcs that consume no frame.
    depth: int  # The most epsilon arcs in a row.
    bounds: Array  # Group g has slots bounds[g] to bounds[g + 1].
    kinds: Array
    sources: Array  # This and the next two have an entry for each lane of each slot.
    tallies: Array  # column * LANES + lane, so that lanes never add to the same place.
    arcs: Array  # -1 for an empty lane, or ADDED.
    emitted: Array  # The column of each lane.
    columns: Array  # The label of each column, padded to whole lanes with the last.
    reach: Array  # Three numbers a cell: see _find_reach.


@routine
def padded(count: int) -> int:
    return (count + LANES - 1) // LANES * LANES


@routine
def unpack(packed: Array) -> Plan:
    """Views of the one array in which a plan travels."""
    cells, slots, columns = int(packed[0]), int(packed[1]), int(packed[2])
    kinds = _HEADER + cells // LANES + 1
    lanes, size = kinds + slots, slots * LANES
    labels = lanes + 4 * size
    reach = labels + padded(columns)
    return Plan(
        cells,
        columns,
        int(packed[3]),
        packed[_HEADER:kinds],
        packed[kinds:lanes],
        packed[lanes : lanes + size],
        packed[lanes + size : lanes + 2 * size],
        packed[lanes + 2 * size : lanes + 3 * size],
        packed[lanes + 3 * size : labels],
        packed[labels:reach],
        packed[reach:],
    )


@kernel
def summary(packed: Array) -> tuple[int, int, int, int, int]:
    """The cells, the lanes with and without the sink's, and the span of `packed` for the columns."""
    plan = unpack(packed)
    start = packed.size - plan.reach.size - plan.columns.size
    step_lanes = plan.bounds[plan.bounds.size - 2] * LANES
    return plan.num_cells, plan.arcs.size, step_lanes, start, start + plan.num_columns


@routine
def _list_arcs(arcs: Array, labels: Array, node_flags: Array, num_classes: int) -> Array:
    """Rows (src, dst, label, arc number) of the arcs that can be taken, the added ones included."""
    nodes = node_flags.size
    size = 0
    for arc in range(labels.size):
        size += labels[arc] < num_classes
    for node in range(nodes):
        size += (node_flags[node] & 1) + (node_flags[node] >> 1)
    rows = np.empty((4, size), np.int32)
    i = 0
    for arc in range(labels.size):
        if labels[arc] < num_classes:
            rows[0, i], rows[1, i] = arcs[SRC, arc], arcs[DST, arc]
            rows[2, i], rows[3, i] = labels[arc], arc
            i += 1
    for node in range(nodes):
        for mark in (START, ACCEPT):
            if node_flags[node] & mark:
                rows[0, i] = nodes if mark == START else node
                rows[1, i] = node if mark == START else nodes + 1
                rows[2, i], rows[3, i] = EPSILON, ADDED
                i += 1
    return rows


@routine
def _epsilon_levels(rows: Array, levels: Array) -> int:
    """Fills in the most epsilon arcs in a row into each node. Gives the highest, -1 for a cycle."""
    nodes = levels.size
    tails, waiting = empty_ints(rows.shape[1]), filled_ints(nodes, 0)
    found = False
    for i in range(tails.size):
        tails[i] = nodes
        if rows[2, i] == EPSILON and rows[3, i] >= 0:
            tails[i], found = rows[0, i], True
            waiting[rows[1, i]] += 1
    if not found:
        return 0
    bounds, leaving = group(tails, nodes + 1)
    queue = empty_ints(nodes)
    size = depth = 0
    for node in range(nodes):
        if waiting[node] == 0:
            queue[size] = node
            size += 1
    for done in range(nodes):
        if done == size:
            return -1
        node = queue[done]
        depth = max(depth, levels[node])
        for i in range(bounds[node], bounds[node + 1]):
            head = rows[1, leaving[i]]
            levels[head] = max(levels[head], levels[node] + 1)
            waiting[head] -= 1
            if waiting[head] == 0:
                queue[size] = head
                size += 1
    return depth


@routine
def _assign_cells(order: Array, levels: Array, depth: int) -> Array:
    """Each node's cell, then the origin's and the sink's: level by level, in `order` within one."""
    cursors = filled_ints(depth + 2, 0)
    for node in range(levels.size):
        cursors[levels[node] + 1] += 1
    cursors[0] = LANES
    for level in range(depth + 1):
        cursors[level + 1] = cursors[level] + padded(cursors[level + 1])
    cells = empty_ints(levels.size + 2)
    for i in range(levels.size):
        node = order[i] if order.size else i
        cells[node] = cursors[levels[node]]
        cursors[levels[node]] += 1
    cells[levels.size], cells[levels.size + 1] = ORIGIN, cursors[depth + 1]
    return cells


@routine
def _deal(rows: Array, cells: Array) -> tuple[Array, Array, Array, int]:
    """Deals arcs into slots: each arc's slot, each slot's kind, the groups' bounds, and the cost."""
    size, groups = rows.shape[1], cells[cells.size - 1] // LANES + 1
    keys = empty_ints(size)
    for i in range(size):
        keys[i] = cells[rows[1, i]] // LANES * 2 + (rows[2, i] == EPSILON)
    bundles, members = group(keys, 2 * groups)
    slots, kinds, bounds = keys, empty_ints(size), empty_ints(groups + 1)
    slot_of_diagonal = filled_ints(groups * LANES, -1)
    taken, degrees = empty_ints(size), empty_ints(LANES)
    first = cost = 0
    for bundle in range(2 * groups):
        frame = SAME_FRAME * (bundle & 1)
        if not frame:
            bounds[bundle >> 1] = first
        for lane in range(LANES):
            degrees[lane] = 0
        end, widest = first, 0
        for k in range(bundles[bundle], bundles[bundle + 1]):
            i = members[k]
            lane = cells[rows[1, i]] & (LANES - 1)
            diagonal = cells[rows[0, i]] - lane
            slot, kind = slot_of_diagonal[diagonal], diagonal << KIND_BITS | frame
            if not first <= slot < end or kinds[slot] != kind or taken[slot] >> lane & 1:
                slot = slot_of_diagonal[diagonal] = end
                kinds[slot], taken[slot] = kind, 0
                end += 1
            slots[i] = slot
            taken[slot] |= 1 << lane
            degrees[lane] += 1
            widest = max(widest, degrees[lane])
        cost += min(end - first, _GATHER_COST * widest)
        if end - first > _GATHER_COST * widest:
            end = first + widest
            for k in range(bundles[bundle], bundles[bundle + 1]):
                i = members[k]
                lane = cells[rows[1, i]] & (LANES - 1)
                degrees[lane] -= 1
                slots[i] = first + degrees[lane]
                kinds[slots[i]] = GATHERS | frame
        first = end
    bounds[groups] = first
    return slots, kinds, bounds, cost


@routine
def _by_degree(rows: Array, nodes: int) -> Array:
    degrees = filled_ints(nodes + 2, 0)
    highest = 0
    for i in range(rows.shape[1]):
        degrees[rows[1, i]] += 1
        highest = max(highest, degrees[rows[1, i]])
    return group(degrees[:nodes], highest + 1)[1]


@routine
def _number_columns(labels: Array) -> tuple[Array, int]:
    """The column of each label that is used, or -1, and how many there are."""
    highest = -1
    for i in range(labels.size):
        highest = max(highest, labels[i])
    columns = filled_ints(highest + 1, -1)
    for i in range(labels.size):
        if labels[i] != EPSILON:
            columns[labels[i]] = 0
    count = 0
    for label in range(columns.size):
        if columns[label] == 0:
            columns[label] = count
            count += 1
    return columns, count


@routine
def _share_labels(plan: Plan) -> None:
    """Lets slots in a row share one fetch of the emissions, wherever their lanes' labels agree."""
    emitted = plan.emitted
    for g in range(plan.bounds.size - 1):
        leader = -1
        for slot in range(plan.bounds[g], plan.bounds[g + 1]):
            agrees = leader >= 0 and not (plan.kinds[slot] ^ plan.kinds[leader]) & SAME_FRAME
            for lane in range(LANES if agrees else 0):
                mine, theirs = emitted[slot * LANES + lane], emitted[leader * LANES + lane]
                agrees &= (mine < 0) | (theirs < 0) | (mine == theirs)
            if not agrees:
                leader = slot
                plan.kinds[slot] |= NEW_LABELS
            for lane in range(LANES):
                place = leader * LANES + lane
                emitted[place] = max(emitted[place], emitted[slot * LANES + lane])
        first = plan.bounds[g]
        if plan.bounds[g + 1] == first + 3 and leader == first:
            flags = plan.kinds[first] | plan.kinds[first + 1] | plan.kinds[first + 2]
            plan.kinds[first] |= 0 if flags & (GATHERS | SAME_FRAME) else THREE_BANDS
    for place in range(emitted.size):
        if emitted[place] < 0:
            emitted[place] = plan.num_columns
        plan.tallies[place] = emitted[place] * LANES + (place & (LANES - 1))


@routine
def _find_reach(plan: Plan, rows: Array, cells: Array) -> None:
    """How far one frame can move, from which a sweep knows what cells it may skip.

    For cell c: the lowest source of arcs into cells from c up, the highest source of arcs into
    cells up to c, and the highest destination of arcs from cells up to c.
    """
    reach, sink = plan.reach, plan.num_cells - LANES
    for cell in range(plan.num_cells):
        reach[3 * cell] = sink
        reach[3 * cell + 1] = reach[3 * cell + 2] = ORIGIN
    for i in range(rows.shape[1]):
        src, dst = cells[rows[0, i]], cells[rows[1, i]]
        if src != ORIGIN:
            reach[3 * dst] = min(reach[3 * dst], src)
            reach[3 * dst + 1] = max(reach[3 * dst + 1], src)
        if dst != sink:
            reach[3 * src + 2] = max(reach[3 * src + 2], dst)
    for cell in range(1, plan.num_cells):
        reach[3 * cell + 1] = max(reach[3 * cell + 1], reach[3 * cell - 2])
        reach[3 * cell + 2] = max(reach[3 * cell + 2], reach[3 * cell - 1])
        down = plan.num_cells - 1 - cell
        reach[3 * down] = min(reach[3 * down], reach[3 * down + 3])


@kernel
def make_plan(arcs: Array, side: int, node_flags: Array, num_classes: int) -> Array:
    """The packed plan for the labels in row `side`. Empty for an epsilon cycle or too many lanes."""
    rows = _list_arcs(arcs, arcs[side], node_flags, num_classes)
    levels = filled_ints(node_flags.size, 0)
    depth = _epsilon_levels(rows, levels)
    if depth < 0:
        return levels[:0]
    cells = _assign_cells(levels[:0], levels, depth)
    slots, kinds, bounds, cost = _deal(rows, cells)
    if cost * LANES > _GATHER_COST * rows.shape[1]:
        # There are no bands to keep, so put nodes of like degree together, to fill the lanes.
        other_cells = _assign_cells(_by_degree(rows, node_flags.size), levels, depth)
        other = _deal(rows, other_cells)
        if other[3] < cost:
            cells = other_cells
            slots, kinds, bounds, cost = other

    column_of, num_columns = _number_columns(rows[2])
    num_cells, num_slots = (bounds.size - 1) * LANES, bounds[bounds.size - 1]
    if num_slots * LANES > MOST_LANES:
        return levels[:0]
    size = _HEADER + bounds.size + num_slots * (1 + 4 * LANES) + padded(num_columns) + 3 * num_cells
    packed = filled_ints(size, -1)
    packed[0], packed[1], packed[2], packed[3] = num_cells, num_slots, num_columns, depth
    plan = unpack(packed)
    for g in range(bounds.size):
        plan.bounds[g] = bounds[g]
    for slot in range(num_slots):
        plan.kinds[slot] = kinds[slot]
        for lane in range(LANES):
            plan.sources[slot * LANES + lane] = lane
    for i in range(rows.shape[1]):
        place = slots[i] * LANES + (cells[rows[1, i]] & (LANES - 1))
        plan.sources[place], plan.arcs[place] = cells[rows[0, i]], rows[3, i]
        if rows[2, i] != EPSILON:
            plan.emitted[place] = column_of[rows[2, i]]
    for label in range(column_of.size):
        if column_of[label] >= 0:
            plan.columns[column_of[label]] = label
    for column in range(num_columns, plan.columns.size):
        plan.columns[column] = column_of.size - 1
    _share_labels(plan)
    _find_reach(plan, rows, cells)
    return packed
