"""Making plans: once the arcs are dealt, writing down all that a sweep looks up."""

from gtnpy.core.constants import DST, EPSILON, SRC, Array
from gtnpy.core.index import empty_ints, filled_ints, with_room
from gtnpy.engine.kernels.dealing import CYCLE, Arcs, Deal, cheapest_deal, find_levels, list_arcs
from gtnpy.engine.kernels.plan import (
    EPSILON_DEPTH,
    GATHERS,
    MOST_LANES,
    NEW_LABELS,
    NO_ARC,
    NUM_ARCS,
    NUM_CELLS,
    NUM_COLUMNS,
    NUM_CROWDED,
    NUM_SLOTS,
    ORIGIN,
    SAME_FRAME,
    STEP_LANES,
    THREE_BANDS,
    Plan,
    packed_size,
    padded,
    unpack,
)
from gtnpy.jit.decorators import i64, inline, kernel, routine
from gtnpy.jit.lanes import LANES
from gtnpy.jit.spans import span

FIRST_NODE, FIRST_ARC = range(2)  # The columns of the bounds of graphs that lie end to end.
_UNUSED = -1  # For the column of a label, or of a lane.


@routine
def _number_columns(labels: Array) -> tuple[Array, int]:
    """The column of each label up to the highest, and how many columns there are."""
    highest = EPSILON
    for arc in range(labels.size):
        highest = max(highest, labels[arc])
    columns = filled_ints(highest + 1, i64(_UNUSED))
    for arc in range(labels.size):
        if labels[arc] != EPSILON:
            columns[labels[arc]] = 0
    count = 0
    for label in range(columns.size):
        if columns[label] != _UNUSED:
            columns[label] = count
            count += 1
    return columns, count


@inline
def _place_arcs(plan: Plan, arcs: Arcs, deal: Deal, column_of: Array) -> None:
    for slot in range(plan.kinds.size):
        plan.kinds[slot] = deal.kinds[slot]
    for place in range(plan.arcs.size):
        plan.sources[place] = place & (LANES - 1)  # Empty lanes gather from cells of their own.
        plan.arcs[place] = NO_ARC
        plan.columns[place] = _UNUSED
    for arc in range(arcs.labels.size):
        lane = deal.cells[arcs.targets[arc]] & (LANES - 1)
        place = deal.slots[arc] * LANES + lane
        plan.sources[place] = deal.cells[arcs.sources[arc]]
        plan.arcs[place] = arcs.numbers[arc]
        if arcs.labels[arc] != EPSILON:
            plan.columns[place] = column_of[arcs.labels[arc]]
    for label in range(column_of.size):
        if column_of[label] != _UNUSED:
            plan.labels[column_of[label]] = label
    for column in range(plan.num_columns, plan.labels.size):
        plan.labels[column] = column_of.size - 1


@inline
def _can_share(plan: Plan, slot: int, leader: int) -> bool:
    agrees = (plan.kinds[slot] ^ plan.kinds[leader]) & SAME_FRAME == 0
    for lane in range(LANES):
        own = plan.columns[slot * LANES + lane]
        shared = plan.columns[leader * LANES + lane]
        agrees &= (own == _UNUSED) | (shared == _UNUSED) | (own == shared)
    return agrees


@inline
def _share_labels(plan: Plan, group: int) -> None:
    """Lets slots in a row share the first one's emissions, wherever their lanes' labels agree."""
    first = i64(plan.bounds[group])
    end = i64(plan.bounds[group + 1])
    leader = first
    for slot in range(first, end):
        if slot == first or not _can_share(plan, slot, leader):
            leader = slot
            plan.kinds[slot] |= NEW_LABELS
        else:
            for lane in range(LANES):
                place = leader * LANES + lane
                plan.columns[place] = max(plan.columns[place], plan.columns[slot * LANES + lane])


@inline
def _note_bands(plan: Plan, group: int) -> None:
    first = i64(plan.bounds[group])
    end = i64(plan.bounds[group + 1])
    if end < first + 3:
        return
    followers = plan.kinds[first + 1] | plan.kinds[first + 2]
    if (plan.kinds[first] | followers) & (GATHERS | SAME_FRAME) or followers & NEW_LABELS:
        return
    for place in range((first + 3) * LANES, end * LANES):
        if plan.arcs[place] != NO_ARC and plan.sources[place] != ORIGIN:
            return
    plan.kinds[first] |= THREE_BANDS


@inline
def _assign_tallies(plan: Plan, scratch: Array) -> int:
    """See `count_tallies`. `scratch` has a zero for each column. Returns how many are crowded."""
    total = 0
    for place in range(plan.columns.size):
        if plan.columns[place] != _UNUSED:
            scratch[plan.columns[place]] += 1
            total += 1
    spare = padded(plan.num_columns)
    num_crowded = 0
    for column in range(plan.num_columns):
        count = i64(scratch[column])
        scratch[column] = column
        if count > LANES and count * LANES > total:
            plan.crowded[num_crowded] = column
            num_crowded += 1
            scratch[column] = spare + num_crowded * LANES
    for place in range(plan.columns.size):
        column = plan.columns[place]
        if column == _UNUSED:
            plan.columns[place] = plan.num_columns
        tally = spare if column == _UNUSED else scratch[column]
        plan.tallies[place] = tally if tally < spare else tally + (place & (LANES - 1))
    return num_crowded


@inline
def _find_reach(plan: Plan, arcs: Arcs, cells: Array) -> None:
    lowest_source, highest_source, highest_target = plan.reach
    sink = plan.num_cells - LANES
    for cell in range(plan.num_cells):
        lowest_source[cell] = sink
        highest_source[cell] = ORIGIN
        highest_target[cell] = ORIGIN
    for arc in range(arcs.labels.size):
        source = cells[arcs.sources[arc]]
        target = cells[arcs.targets[arc]]
        if source != ORIGIN:
            lowest_source[target] = min(lowest_source[target], source)
            highest_source[target] = max(highest_source[target], source)
        if target != sink:
            highest_target[source] = max(highest_target[source], target)
    for cell in range(1, plan.num_cells):
        highest_source[cell] = max(highest_source[cell], highest_source[cell - 1])
        highest_target[cell] = max(highest_target[cell], highest_target[cell - 1])
    for cell in range(plan.num_cells - 2, -1, -1):
        lowest_source[cell] = min(lowest_source[cell], lowest_source[cell + 1])


@inline
def _write_plan(
    packed: Array, start: int, arcs: Arcs, deal: Deal, column_of: Array, scratch: Array
) -> None:
    """Fills in all that follows the header."""
    plan = unpack(packed, start)
    for group in range(deal.bounds.size):
        plan.bounds[group] = deal.bounds[group]
    _place_arcs(plan, arcs, deal, column_of)
    for group in range(plan.bounds.size - 1):
        _share_labels(plan, group)
        _note_bands(plan, group)
    packed[start + NUM_CROWDED] = _assign_tallies(plan, scratch)
    _find_reach(plan, arcs, deal.cells)


@routine
def _append_plan(
    packed: Array, start: int, arcs: Arcs, num_nodes: int, num_arcs: int
) -> tuple[Array, int]:
    """The array, or a longer copy, and the plan's size. That is 0 if there can be no plan."""
    levels = filled_ints(num_nodes, i64(0))
    depth = find_levels(arcs, levels)
    if depth == CYCLE:
        return packed, i64(0)
    deal = cheapest_deal(arcs, levels, depth)
    num_groups = deal.bounds.size - 1
    num_slots = i64(deal.bounds[num_groups])
    if num_slots * LANES > MOST_LANES:
        return packed, i64(0)
    column_of, num_columns = _number_columns(arcs.labels)
    size = packed_size(num_groups * LANES, num_slots, num_columns)
    packed = with_room(packed, start + size)
    packed[start + NUM_CELLS] = num_groups * LANES
    packed[start + NUM_SLOTS] = num_slots
    packed[start + NUM_COLUMNS] = num_columns
    packed[start + NUM_ARCS] = num_arcs
    packed[start + EPSILON_DEPTH] = depth
    packed[start + STEP_LANES] = deal.bounds[num_groups - 1] * LANES
    _write_plan(packed, start, arcs, deal, column_of, filled_ints(num_columns, i64(0)))
    return packed, size


@routine
def _append_plans(
    arcs: Array, row: int, node_flags: Array, bounds: Array, num_classes: int, scratch: Array
) -> Array:
    packed = empty_ints(i64(0))
    used = i64(0)
    width = arcs.shape[1]
    for graph in range(len(bounds) - 1):
        first_arc = bounds[graph, FIRST_ARC]
        num_arcs = bounds[graph + 1, FIRST_ARC] - first_arc
        num_nodes = bounds[graph + 1, FIRST_NODE] - bounds[graph, FIRST_NODE]
        listed = list_arcs(
            span(arcs, SRC * width + first_arc, num_arcs),
            span(arcs, DST * width + first_arc, num_arcs),
            span(arcs, row * width + first_arc, num_arcs),
            span(node_flags, bounds[graph, FIRST_NODE], num_nodes),
            num_classes,
            scratch,
        )
        packed, size = _append_plan(packed, used, listed, num_nodes, num_arcs)
        if not size:
            return empty_ints(i64(0))
        used += size
    return packed


@kernel
def make_plans(arcs: Array, row: int, node_flags: Array, bounds: Array, num_classes: int) -> Array:
    """The plans of graphs that lie end to end, for the labels in `row`. Spare room may follow them.

    Each row of `bounds` has the first node and the first arc of a graph, and the last row ends them.
    The result is empty if a graph has a cycle of epsilons, or needs too many lanes.
    """
    room = 0
    for graph in range(len(bounds) - 1):
        num_nodes = bounds[graph + 1, FIRST_NODE] - bounds[graph, FIRST_NODE]
        room = max(room, bounds[graph + 1, FIRST_ARC] - bounds[graph, FIRST_ARC] + 2 * num_nodes)
    return _append_plans(arcs, row, node_flags, bounds, num_classes, empty_ints(4 * room))
