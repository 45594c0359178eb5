"""The records and arrays of a beam search through a graph.

A *candidate* is the best path into one node in the step in progress. Those that survive pruning are
*active* in the next step.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import INT32_MAX, Array

NEVER = INT32_MAX  # The frames that a node needs if it cannot reach an accept node.

# How a call of the kernel ends: with its steps done; for want of room; at a step with more than
# max_active nodes, if it has no look-ahead; at a step that no path gets through; or in a cycle of
# epsilon arcs that gains for ever.
FINISHED, NEEDS_CANDIDATES, NEEDS_ARCS, CROWDED, STUCK, ENDLESS = range(6)

# How the search tells that a node *can finish*: that it can consume the next frame and go on to
# accept, or accepts if no frame is left. It takes every node on trust; or those that are near enough
# to an accept node; or it looks in a table.
NO_LOOK_AHEAD, BY_DISTANCE, BY_TABLE = range(3)

NODE = np.dtype(
    [
        # Its arcs are in a row, with those that consume a frame first.
        ("first_emitting", np.uint32),
        ("first_epsilon", np.uint32),
        ("end", np.uint32),
        ("frames_needed", np.int32),  # The fewest on a way to accept whose first arc consumes one.
    ]
)

ARC = np.dtype([("label", np.uint32), ("dst", np.uint32), ("number", np.uint32)])

CANDIDATE = np.dtype(
    [
        ("score", np.float64),
        ("node", np.uint32),
        ("parent", np.int32),  # The candidate from which an epsilon arc brought it, or NOTHING.
        ("slot", np.uint32),  # In the hash table.
        ("can_finish", np.bool_),
        ("has_epsilons", np.bool_),
        ("is_queued", np.bool_),
    ],
    align=True,
)

# An emitting arc from an active node, with the score that it leads to.
MOVE = np.dtype([("score", np.float64), ("src", np.uint32), ("position", np.uint32)])

ACTIVE = np.dtype([("score", np.float64), ("node", np.uint32), ("lattice_node", np.uint32)])

# Until its step is pruned, an arc has a candidate's number for each end that lies in that step.
LATTICE_ARC = np.dtype([("src", np.uint32), ("dst", np.uint32), ("graph_arc", np.uint32)])

# Where a step's arcs are in the lattice.
STEP_ARCS = np.dtype(
    [("first_emitting", np.uint32), ("first_epsilon", np.uint32), ("end", np.uint32)]
)

COUNTS = np.dtype(
    [
        ("step", np.int64),  # The next one.
        ("num_active", np.int64),
        ("num_starts", np.int64),  # The lattice's start nodes are its first.
        ("num_nodes", np.int64),
        ("num_arcs", np.int64),
    ]
)


class GraphIndex(NamedTuple):
    """A topology's arcs that can meet the emissions, in the order in which the search reads them."""

    nodes: Array  # Of NODE.
    arcs: Array  # Of ARC.
    node_flags: Array
    start_nodes: Array


class Weights(NamedTuple):
    scores: Array  # Frames x classes.
    of_arcs: Array


class FinishTable(NamedTuple):
    """The nodes that can finish after each step."""

    rows: Array  # Each step's row of `bits`.
    bits: Array  # A row has a bit for each node, from the lowest bit of its first byte.


class Pruning(NamedTuple):
    beam: float
    max_active: int
    look_ahead: int


class Memory(NamedTuple):
    """What lasts from call to call."""

    active: Array  # Of ACTIVE. Its size, a power of two, is the search's *capacity*.
    arcs: Array  # Of LATTICE_ARC.
    steps: Array  # Of STEP_ARCS.
    counts: Array  # One COUNTS.


class Scratch(NamedTuple):
    """What lasts for one call. All but the table are of the size of the capacity."""

    moves: Array  # Of MOVE.
    candidates: Array  # Of CANDIDATE.
    table: Array  # A hash table from a node to its candidate. An empty slot holds NOTHING.
    queue: Array  # A ring of the candidates whose epsilon arcs are still to be followed.
    survivors: Array
    scores: Array  # For choosing the best.
    lattice_nodes: Array  # NOTHING for a candidate that the lattice does not keep.


class Context(NamedTuple):
    """All that the kernel works with."""

    graph: GraphIndex
    weights: Weights
    pruning: Pruning
    finish_table: FinishTable
    memory: Memory
    scratch: Scratch


class Progress(NamedTuple):
    """How far the step in progress has come."""

    num_candidates: int
    num_arcs: int  # In the whole lattice.
    best: float  # The highest score of a candidate that can finish.
