"""Pruning a step's candidates, and dropping from the lattice the arcs into those that are pruned."""

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import i64, inline, u32
from gtnpy.ops.beam.graphs.expansion import cutoff_below
from gtnpy.ops.beam.graphs.records import Context, Progress, Scratch
from gtnpy.ops.beam.interface import NOTHING

_KEPT = 0  # In `lattice_nodes`, until the kept candidates are numbered.


@inline
def list_within_beam(scratch: Scratch, progress: Progress, beam: float) -> int:
    """Lists as survivors the candidates in the beam that can finish, and returns their count.

    The same pass empties the hash table, which has done its work for this step.
    """
    cutoff = cutoff_below(progress.best, beam)
    count = 0
    for number in range(progress.num_candidates):
        candidate = scratch.candidates[number]
        scratch.table[candidate.slot] = NOTHING
        scratch.survivors[u32(count)] = number
        scratch.scores[u32(count)] = candidate.score
        if (candidate.score >= cutoff) & candidate.can_finish:
            count += 1
    return count


@inline
def _select(scores: Array, count: int, rank: int) -> tuple[float, int]:
    """Quickselect: the lowest of the `rank` highest scores, and how many of those equal it.

    It overwrites scores[:count].
    """
    while True:
        first = scores[0]
        middle = scores[u32(count // 2)]
        pivot = max(min(first, middle), min(max(first, middle), scores[u32(count - 1)]))
        num_higher = 0
        num_lower = 0
        for index in range(count):
            if scores[index] > pivot:
                num_higher += 1
            if scores[index] < pivot:
                num_lower += 1
        if num_higher < rank <= count - num_lower:
            return pivot, rank - num_higher

        direction = 1.0  # Go on with the higher scores, or with the lower.
        if rank > num_higher:
            direction = -1.0
            rank -= count - num_lower
        num_left = 0
        for index in range(count):
            score = scores[index]
            scores[u32(num_left)] = score
            if direction * score > direction * pivot:
                num_left += 1
        count = num_left


@inline
def keep_best(scratch: Scratch, count: int, limit: int) -> None:
    """Leaves the best `limit` of `count` survivors, in their order. Of ties, the first stay."""
    lowest, num_ties = _select(scratch.scores, count, limit)
    num_kept = 0
    for rank in range(count):
        number = scratch.survivors[rank]
        score = scratch.candidates[u32(number)].score
        scratch.survivors[u32(num_kept)] = number
        if score > lowest:
            num_kept += 1
        if score == lowest and num_ties > 0:
            num_kept += 1
            num_ties -= 1


@inline
def _keep_with_best_path(scratch: Scratch, number: int) -> None:
    while number != NOTHING and scratch.lattice_nodes[u32(number)] == NOTHING:
        scratch.lattice_nodes[u32(number)] = _KEPT
        number = i64(scratch.candidates[u32(number)].parent)


@inline
def choose_lattice_nodes(
    context: Context, progress: Progress, first_epsilon: int, num_survivors: int
) -> None:
    """Keeps the survivors, and the candidates that lead to them by epsilon arcs.

    Each survivor's best path stays. Of the other ways to them, `max_active` at most do.
    """
    scratch = context.scratch
    lattice_nodes = scratch.lattice_nodes
    for rank in range(num_survivors):
        _keep_with_best_path(scratch, i64(scratch.survivors[rank]))

    room = context.pruning.max_active
    room_before = room + 1
    while room < room_before:
        room_before = room
        for position in range(progress.num_arcs - 1, first_epsilon - 1, -1):
            arc = context.memory.arcs[u32(position)]
            if lattice_nodes[arc.dst] == _KEPT and lattice_nodes[arc.src] == NOTHING and room > 0:
                _keep_with_best_path(scratch, i64(arc.src))
                room -= 1


@inline
def number_lattice_nodes(context: Context, num_candidates: int) -> None:
    lattice_nodes = context.scratch.lattice_nodes
    counts = context.memory.counts[0]
    num_nodes = counts.num_nodes
    for number in range(num_candidates):
        is_kept = lattice_nodes[number] == _KEPT
        lattice_nodes[number] |= num_nodes  # NOTHING has every bit set, so it stays.
        if is_kept:
            num_nodes += 1
    counts.num_nodes = num_nodes
    if counts.step == 0:  # The start nodes are the first candidates.
        for number in range(context.graph.start_nodes.size):
            if lattice_nodes[number] != NOTHING:
                counts.num_starts += 1


@inline
def drop_pruned_arcs(context: Context, first_epsilon: int, end: int) -> None:
    """Leaves the step's arcs whose ends are both in the lattice, and renumbers those ends."""
    memory = context.memory
    lattice_nodes = context.scratch.lattice_nodes
    counts = memory.counts[0]
    step_arcs = memory.steps[counts.step]
    num_arcs = counts.num_arcs

    step_arcs.first_emitting = num_arcs
    for position in range(counts.num_arcs, first_epsilon):
        arc = memory.arcs[u32(position)]
        dst = lattice_nodes[arc.dst]
        kept = memory.arcs[u32(num_arcs)]
        kept.src = arc.src
        kept.dst = dst
        kept.graph_arc = arc.graph_arc
        if dst != NOTHING:
            num_arcs += 1

    step_arcs.first_epsilon = num_arcs
    for position in range(first_epsilon, end):
        arc = memory.arcs[u32(position)]
        src = lattice_nodes[arc.src]
        dst = lattice_nodes[arc.dst]
        kept = memory.arcs[u32(num_arcs)]
        kept.src = src
        kept.dst = dst
        kept.graph_arc = arc.graph_arc
        if src != NOTHING and dst != NOTHING:
            num_arcs += 1

    step_arcs.end = num_arcs
    counts.num_arcs = num_arcs


@inline
def activate(context: Context, num_survivors: int, best: float) -> None:
    """The best comes first, so that the next step's beam is tight from the start."""
    scratch = context.scratch
    next_rank = 1
    has_best = False
    for survivor in range(num_survivors):
        number = u32(scratch.survivors[survivor])
        candidate = scratch.candidates[number]
        if candidate.score == best and not has_best:
            rank = 0
            has_best = True
        else:
            rank = next_rank
            next_rank += 1
        active = context.memory.active[u32(rank)]
        active.score = candidate.score
        active.node = candidate.node
        active.lattice_node = scratch.lattice_nodes[number]
    context.memory.counts[0].num_active = num_survivors
