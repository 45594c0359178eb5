"""Token passing: a step's candidates are made from the active nodes, and merged by node."""

import sys

import numpy as np

from gtnpy.core.constants import ACCEPT
from gtnpy.jit.decorators import i64, inline, u32
from gtnpy.jit.gil import POLL_EVERY, interrupted
from gtnpy.jit.prefetch import prefetch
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
_NODES_AT_A_TIME = 64  # Their moves are all listed before any is taken.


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
def _candidate_for(scratch: Scratch, node: int, count: int) -> tuple[int, int]:
    """A node's candidate, and the count of candidates, which it may raise.

    A new candidate has the score -inf, so the caller's arc will improve it.
    """
    slot = _slot_of(scratch, node)
    if scratch.table[slot] != NOTHING:
        return u32(scratch.table[slot]), count
    scratch.table[slot] = count
    candidate = scratch.candidates[u32(count)]
    candidate.score = -np.inf
    candidate.node = node
    candidate.parent = NOTHING
    candidate.slot = slot
    candidate.is_queued = False
    scratch.lattice_nodes[u32(count)] = NOTHING
    return u32(count), count + 1


@inline
def enter_start_nodes(context: Context) -> Progress:
    count = 0
    best = -np.inf
    for node in context.graph.start_nodes:
        number, count = _candidate_for(context.scratch, u32(node), i64(count))
        context.scratch.candidates[number].score = 0.0
        if _can_finish(context, u32(node), i64(0)):
            best = 0.0
    return Progress(count, 0, best)


@inline
def _list_moves(context: Context, step: int, rank: int, cutoff: float, num_moves: int) -> int:
    """Adds the emitting arcs from an active node that reach `cutoff`. Returns the new count."""
    graph, weights, _, _, memory, scratch = context
    source = memory.active[u32(rank)]
    score_before = source.score
    lattice_node = source.lattice_node
    node = graph.nodes[source.node]
    for position in range(node.first_emitting, node.first_epsilon):
        arc = graph.arcs[position]
        score = score_before + weights.scores[u32(step - 1), arc.label]
        score += weights.of_arcs[arc.number]
        move = scratch.moves[u32(num_moves)]
        move.score = score
        move.src = lattice_node
        move.position = position
        if score >= cutoff:
            num_moves += 1
    return num_moves


@inline
def _take_moves(context: Context, step: int, num_moves: int, progress: Progress) -> Progress:
    """Makes or improves a candidate, and adds an arc to the lattice, for each move in the beam."""
    graph, _, pruning, _, memory, scratch = context
    count, num_arcs, best = progress
    for index in range(num_moves):
        move = scratch.moves[index]
        score = move.score
        if score < best - pruning.beam:
            continue
        arc = graph.arcs[move.position]
        prefetch(graph.nodes, arc.dst)
        target, count = _candidate_for(scratch, arc.dst, count)
        candidate = scratch.candidates[target]
        candidate.score = max(candidate.score, score)
        if score > best and _can_finish(context, arc.dst, step):
            best = score
        lattice_arc = memory.arcs[u32(num_arcs)]
        lattice_arc.src = move.src
        lattice_arc.dst = target
        lattice_arc.graph_arc = arc.number
        num_arcs += 1
    return Progress(count, num_arcs, best)


@inline
def follow_emitting_arcs(context: Context, step: int) -> tuple[int, int, Progress]:
    """Consumes a frame. Returns an outcome, the number of arcs tried and the progress made."""
    graph, _, pruning, _, memory, scratch = context
    num_active = memory.counts[0].num_active
    progress = Progress(0, memory.counts[0].num_arcs, -np.inf)
    num_tried = 0
    rank = 0
    end = 1  # The best node goes alone, to set the cutoff for the others.
    while rank < num_active:
        cutoff = cutoff_below(progress.best, pruning.beam)
        num_moves = 0
        while rank < end:
            node = graph.nodes[memory.active[u32(rank)].node]
            degree = i64(node.first_epsilon) - i64(node.first_emitting)
            if progress.num_candidates + num_moves + degree > len(scratch.candidates):
                return NEEDS_CANDIDATES, num_tried, progress
            num_moves = _list_moves(context, step, i64(rank), cutoff, i64(num_moves))
            num_tried += degree
            rank += 1
        if progress.num_arcs + num_moves > len(memory.arcs):
            return NEEDS_ARCS, num_tried, progress
        progress = _take_moves(context, step, i64(num_moves), progress)
        end = min(end + _NODES_AT_A_TIME, num_active)
    return FINISHED, num_tried, progress


@inline
def _describe(context: Context, step: int, number: int) -> None:
    """Fills in what the graph says of a new candidate."""
    graph = context.graph
    candidate = context.scratch.candidates[number]
    node = graph.nodes[candidate.node]
    candidate.can_finish = _can_finish(context, candidate.node, step)
    candidate.has_epsilons = node.first_epsilon < node.end
    prefetch(graph.arcs, node.first_emitting)
    prefetch(graph.arcs, node.first_epsilon)
    # Arcs are mostly numbered by source, and then their weights lie at the same positions.
    prefetch(context.weights.of_arcs, node.first_emitting)
    prefetch(context.weights.of_arcs, node.first_epsilon)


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
        _describe(context, step, u32(number))
        candidate = scratch.candidates[number]
        candidate.is_queued = candidate.has_epsilons
        scratch.queue[u32(num_queued)] = number
        if candidate.has_epsilons:
            num_queued += 1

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
            target, count = _candidate_for(scratch, arc.dst, count)
            candidate = scratch.candidates[target]
            if candidate.score == -np.inf:
                _describe(context, step, target)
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
    num_sources = 0
    for number in range(progress.num_candidates):
        scratch.queue[u32(num_sources)] = number
        if scratch.candidates[number].has_epsilons:
            num_sources += 1

    num_arcs = progress.num_arcs
    for index in range(num_sources):
        number = u32(scratch.queue[index])
        source = scratch.candidates[number]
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
