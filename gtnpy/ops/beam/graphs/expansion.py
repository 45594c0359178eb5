"""Token passing: a step's candidates are made from the active nodes, and merged by node."""

import sys

import numpy as np

from gtnpy.core.constants import ACCEPT
from gtnpy.jit.decorators import i64, inline, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted
from gtnpy.ops.beam.graphs.records import (
    BY_DISTANCE,
    ENDLESS,
    FINISHED,
    NEEDS_ARCS,
    NEEDS_CANDIDATES,
    NO_LOOK_AHEAD,
    STUCK,
    Context,
    Progress,
    Scratch,
)
from gtnpy.ops.beam.interface import NOTHING

_LOWEST = -sys.float_info.max


@inline
def cutoff_below(best: float, beam: float) -> float:
    """The lowest score within the beam. It is finite, so that -inf never reaches it."""
    return max(best - beam, _LOWEST)


@inline
def _can_finish(context: Context, node: int, step: int) -> bool:
    look_ahead = context.pruning.look_ahead
    if look_ahead == NO_LOOK_AHEAD:
        return True
    if look_ahead == BY_DISTANCE:
        frames_left = len(context.weights.scores) - step
        if frames_left == 0:
            return context.graph.node_flags[node] & ACCEPT != 0
        return context.graph.nodes[node].frames_needed <= frames_left
    table = context.finish_table
    return table.bits[table.rows[step], node >> 3] >> (node & 7) & 1 != 0


@inline
def _slot_of(scratch: Scratch, node: int) -> int:
    """The slot that holds a node's candidate, or else the free one for it, by linear probing."""
    mask = scratch.table.size - 1
    slot = u32(i64(node) * 0x9E3779B1 >> 24 & mask)
    while scratch.table[slot] != NOTHING:
        if scratch.candidates[u32(scratch.table[slot])].node == node:
            break
        slot = u32((slot + 1) & mask)
    return slot


@inline
def _candidate_for(context: Context, node: int, step: int, count: int) -> tuple[int, int]:
    """A node's candidate, and the count of candidates, which it may raise.

    A new candidate has the score -inf, so the caller's arc will improve it.
    """
    scratch = context.scratch
    slot = _slot_of(scratch, node)
    if scratch.table[slot] != NOTHING:
        return u32(scratch.table[slot]), count
    scratch.table[slot] = count
    arcs = context.graph.nodes[node]
    candidate = scratch.candidates[u32(count)]
    candidate.score = -np.inf
    candidate.node = node
    candidate.parent = NOTHING
    candidate.slot = slot
    candidate.can_finish = _can_finish(context, node, step)
    candidate.has_epsilons = arcs.first_epsilon < arcs.end
    candidate.is_queued = False
    return u32(count), count + 1


@inline
def enter_start_nodes(context: Context) -> Progress:
    count = 0
    best = -np.inf
    for node in context.graph.start_nodes:
        number, count = _candidate_for(context, u32(node), i64(0), i64(count))
        candidate = context.scratch.candidates[number]
        candidate.score = 0.0
        if candidate.can_finish:
            best = 0.0
    return Progress(count, 0, best)


@inline
def follow_emitting_arcs(context: Context, step: int) -> tuple[int, int, Progress]:
    """Consumes a frame. Returns an outcome, the number of arcs tried and the progress made."""
    graph, weights, pruning, _, memory, scratch = context
    frame = u32(step - 1)
    count = 0
    num_arcs = memory.counts[0].num_arcs
    num_tried = 0
    best = -np.inf
    cutoff = _LOWEST
    for rank in range(memory.counts[0].num_active):
        source = memory.active[rank]
        score_before = source.score
        node = graph.nodes[source.node]
        degree = i64(node.first_epsilon) - i64(node.first_emitting)
        if count + degree > len(scratch.candidates):
            return NEEDS_CANDIDATES, num_tried, Progress(count, num_arcs, best)
        if num_arcs + degree > len(memory.arcs):
            return NEEDS_ARCS, num_tried, Progress(count, num_arcs, best)
        num_tried += degree

        for position in range(node.first_emitting, node.first_epsilon):
            arc = graph.arcs[position]
            score = score_before + weights.scores[frame, arc.label]
            if score + weights.highest < cutoff:  # Most arcs fail here, with their weights unread.
                continue
            score += weights.of_arcs[arc.number]
            if score < cutoff:
                continue
            target, count = _candidate_for(context, arc.dst, step, i64(count))
            candidate = scratch.candidates[target]
            candidate.score = max(candidate.score, score)
            if score > best and candidate.can_finish:
                best = score
                cutoff = cutoff_below(best, pruning.beam)
            lattice_arc = memory.arcs[u32(num_arcs)]
            lattice_arc.src = source.lattice_node
            lattice_arc.dst = target
            lattice_arc.graph_arc = arc.number
            num_arcs += 1
    return FINISHED, num_tried, Progress(count, num_arcs, best)


@inline
def _enqueue(scratch: Scratch, number: int, num_queued: int) -> int:
    """Queues a candidate that has epsilon arcs and is not waiting. Returns the new `num_queued`."""
    candidate = scratch.candidates[number]
    if candidate.is_queued or not candidate.has_epsilons:
        return num_queued
    scratch.queue[u32(num_queued & (scratch.queue.size - 1))] = number
    candidate.is_queued = True
    return num_queued + 1


@inline
def follow_epsilon_arcs(context: Context, step: int, progress: Progress) -> tuple[int, Progress]:
    """The Bellman-Ford algorithm: a candidate follows its epsilon arcs again whenever it improves."""
    graph, weights, pruning, _, _, scratch = context
    count, num_arcs, best = progress
    num_queued = 0
    for number in range(count):
        num_queued = _enqueue(scratch, u32(number), i64(num_queued))

    turn = 0
    while turn < num_queued:
        number = u32(scratch.queue[u32(turn & (scratch.queue.size - 1))])
        source = scratch.candidates[number]
        source.is_queued = False
        score_before = source.score  # A loop may change the source itself.
        node = graph.nodes[source.node]
        if count + i64(node.end) - i64(node.first_epsilon) > len(scratch.candidates):
            return NEEDS_CANDIDATES, progress
        # Unless a cycle gains, none of n candidates is queued more than n times.
        if turn > count * count + 16:
            return ENDLESS, progress
        turn += 1
        if turn % POLL_EVERY == 0 and interrupted():
            return STUCK, progress

        for position in range(node.first_epsilon, node.end):
            arc = graph.arcs[position]
            score = score_before + weights.of_arcs[arc.number]
            if score < cutoff_below(best, pruning.beam):
                continue
            target, count = _candidate_for(context, arc.dst, step, count)
            candidate = scratch.candidates[target]
            if score > candidate.score:
                candidate.score = score
                candidate.parent = number
                num_queued = _enqueue(scratch, target, i64(num_queued))
                if candidate.can_finish:
                    best = max(best, score)
    return FINISHED, Progress(count, num_arcs, best)


@inline
def record_epsilon_arcs(context: Context, progress: Progress, cutoff: float) -> tuple[int, int]:
    """Adds the epsilon arcs between candidates to the lattice, once each, if they reach `cutoff`.

    Returns an outcome, and the number of arcs in the lattice.
    """
    graph, weights, _, _, memory, scratch = context
    num_arcs = progress.num_arcs
    for number in range(progress.num_candidates):
        source = scratch.candidates[number]
        if not source.has_epsilons:
            continue
        node = graph.nodes[source.node]
        for position in range(node.first_epsilon, node.end):
            arc = graph.arcs[position]
            if source.score + weights.of_arcs[arc.number] < cutoff:
                continue
            target = scratch.table[_slot_of(scratch, arc.dst)]
            if target == NOTHING:
                continue
            if num_arcs == len(memory.arcs):
                return NEEDS_ARCS, num_arcs
            lattice_arc = memory.arcs[u32(num_arcs)]
            lattice_arc.src = number
            lattice_arc.dst = target
            lattice_arc.graph_arc = arc.number
            num_arcs += 1
    return FINISHED, num_arcs
