"""Graphs to and from plain arrays: for `Graph.from_arrays`, and for pickle."""

from typing import Any

import numpy as np

from gtnpy.core.arguments import (
    ArgumentError,
    RangeError,
    as_count,
    as_dtype,
    as_flag,
    as_ints,
    as_labels,
    as_numbers,
    own_floats,
)
from gtnpy.core.constants import ACCEPT, ILABEL, OLABEL, START, Array
from gtnpy.core.topology import MAX_COUNT, LinearTopology, Topology, check_size
from gtnpy.core.values import Value
from gtnpy.tape.nodes import Node

PICKLE_FORMAT = 1


def topology_from_arrays(
    src: Array,
    dst: Array,
    ilabels: Array,
    olabels: Array,
    start: Array,
    accept: Array,
    num_nodes: int | None,
) -> Topology:
    """From int32 vectors without negative nodes. Checks that they agree with each other."""
    for name, column in (("dst", dst), ("ilabels", ilabels), ("olabels", olabels)):
        if len(column) != len(src):
            raise ArgumentError(
                ValueError, f"has {len(column)} entries, but src has {len(src)}", name
            )
    limit, needed = MAX_COUNT if num_nodes is None else num_nodes, 0
    for name, nodes in (("src", src), ("dst", dst), ("start", start), ("accept", accept)):
        needed = max(needed, int(nodes.max(initial=-1)) + 1)
        if needed > limit:
            problem = f"is {needed - 1}, but the graph has {limit} nodes"
            raise ArgumentError(RangeError, problem, name).at(int(nodes.argmax()))
    num_nodes = needed if num_nodes is None else num_nodes
    check_size("from_arrays", num_nodes, len(src), 32)
    node_flags = np.zeros(num_nodes, np.uint8)
    node_flags[start] = START
    node_flags[accept] |= ACCEPT
    return Topology(np.stack((src, dst, ilabels, olabels)), node_flags)


def to_state(value: Value) -> dict[str, Any]:
    """Only built-in types and arrays, so that a pickle does not depend on our classes."""
    topology = value.topology
    state = {"format": PICKLE_FORMAT, "calc_grad": value.node is not None}
    if isinstance(topology, LinearTopology):
        shape: dict[str, Any] = {"frames": topology.num_frames, "classes": topology.num_classes}
    else:
        shape = {
            "arcs": topology.arcs.copy(),
            "num_nodes": topology.num_nodes,
            "start": topology.nodes_with(START),
            "accept": topology.nodes_with(ACCEPT),
            "sorted_by": topology.sorted_by,
            "claims": topology.sorted_flags,
        }
    return state | shape | {"weights": value.weights.copy()}


def from_state(state: dict[str, Any]) -> Value:
    try:
        if (version := as_count(state["format"])) != PICKLE_FORMAT:
            raise ValueError(f"this graph was pickled in format {version}, by a newer gtnpy")
        topology = _topology_from_state(state)
        weights = as_numbers(state["weights"])
        weights = own_floats(weights, as_dtype(weights.dtype.newbyteorder("=")))
        if len(weights) != topology.num_arcs or topology.sorted_by not in (0, ILABEL, OLABEL):
            raise ArgumentError(ValueError, "does not match the arcs")
        return Value(topology, weights, Node() if as_flag(state["calc_grad"]) else None)
    except ArgumentError as error:
        raise ValueError(f"this pickled graph is damaged: one field {error.problem}") from None
    except KeyError as error:
        raise ValueError(f"this pickled graph is damaged: it lacks the field {error}") from None


def _topology_from_state(state: dict[str, Any]) -> Topology:
    if "frames" in state:
        linear = LinearTopology(as_count(state["frames"]), as_count(state["classes"]))
        check_size("linear_graph", linear.num_nodes, 0)
        return linear
    arcs = as_numbers(state["arcs"])
    if arcs.shape[:1] != (4,):
        raise ArgumentError(ValueError, "must have four rows")
    src, dst, ilabels, olabels = arcs
    return topology_from_arrays(
        as_ints(src),
        as_ints(dst),
        as_labels(ilabels),
        as_labels(olabels),
        as_ints(state["start"]),
        as_ints(state["accept"]),
        as_count(state["num_nodes"]),
    ).with_sorting(as_count(state["sorted_by"]), as_count(state["claims"]))
