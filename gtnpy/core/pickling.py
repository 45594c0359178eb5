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
_BYTES_PER_ARC = 32  # The columns that were given, and their stacked copy.
_UNSORTED = 0


def topology_from_arrays(
    src: Array,
    dst: Array,
    ilabels: Array,
    olabels: Array,
    start: Array,
    accept: Array,
    num_nodes: int | None,
) -> Topology:
    """Builds a topology from int32 vectors with no negative node, and checks that they agree.

    If `num_nodes` is None, the last node is the highest that the vectors name.
    """
    for name, column in (("dst", dst), ("ilabels", ilabels), ("olabels", olabels)):
        if len(column) != len(src):
            raise ArgumentError(
                ValueError, f"has {len(column)} entries, but src has {len(src)}", name
            )
    limit = MAX_COUNT if num_nodes is None else num_nodes
    needed = 0
    for name, nodes in (("src", src), ("dst", dst), ("start", start), ("accept", accept)):
        needed = max(needed, int(nodes.max(initial=-1)) + 1)
        if needed > limit:
            problem = f"is {needed - 1}, but the graph has {limit} nodes"
            raise ArgumentError(RangeError, problem, name).at(int(nodes.argmax()))
    if num_nodes is None:
        num_nodes = needed
    check_size("from_arrays", num_nodes, len(src), _BYTES_PER_ARC)
    node_flags = np.zeros(num_nodes, np.uint8)
    node_flags[start] = START
    node_flags[accept] |= ACCEPT
    return Topology(np.stack((src, dst, ilabels, olabels)), node_flags)


def to_state(value: Value) -> dict[str, Any]:
    """What pickle stores: only built-in types and arrays, so that it does not depend on our classes.

    The keys are part of the stored format, and cannot be renamed.
    """
    return {
        "format": PICKLE_FORMAT,
        "calc_grad": value.node is not None,
        **_topology_to_state(value.topology),
        "weights": value.weights.copy(),
    }


def _topology_to_state(topology: Topology) -> dict[str, Any]:
    if isinstance(topology, LinearTopology):
        return {"frames": topology.num_frames, "classes": topology.num_classes}
    return {
        "arcs": topology.arcs.copy(),
        "num_nodes": topology.num_nodes,
        "start": topology.nodes_with(START),
        "accept": topology.nodes_with(ACCEPT),
        "sorted_by": topology.sorted_by,
        "claims": topology.sorted_flags,
    }


def from_state(state: dict[str, Any]) -> Value:
    """The inverse of `to_state`. It checks every field, since kernels trust what they are given."""
    try:
        return _value_from_state(state)
    except ArgumentError as error:
        raise ValueError(f"this pickled graph is damaged: one field {error.problem}") from None
    except KeyError as error:
        raise ValueError(f"this pickled graph is damaged: it lacks the field {error}") from None


def _value_from_state(state: dict[str, Any]) -> Value:
    version = as_count(state["format"])
    if version != PICKLE_FORMAT:
        raise ValueError(f"this graph was pickled in format {version}, by a newer gtnpy")
    topology = _topology_from_state(state)
    stored_weights = as_numbers(state["weights"])
    # The pickle may come from a machine with the other byte order.
    dtype = as_dtype(stored_weights.dtype.newbyteorder("="))
    weights = own_floats(stored_weights, dtype)
    if len(weights) != topology.num_arcs or topology.sorted_by not in (_UNSORTED, ILABEL, OLABEL):
        raise ArgumentError(ValueError, "does not match the arcs")
    node = Node() if as_flag(state["calc_grad"]) else None
    return Value(topology, weights, node)


def _topology_from_state(state: dict[str, Any]) -> Topology:
    if "frames" in state:
        linear = LinearTopology(as_count(state["frames"]), as_count(state["classes"]))
        check_size("linear_graph", linear.num_nodes, 0)  # Its arcs are not stored.
        return linear
    arcs = as_numbers(state["arcs"])
    if arcs.ndim == 0 or len(arcs) != 4:
        raise ArgumentError(ValueError, "must have four rows")
    src, dst, ilabels, olabels = arcs
    topology = topology_from_arrays(
        as_ints(src),
        as_ints(dst),
        as_labels(ilabels),
        as_labels(olabels),
        as_ints(state["start"]),
        as_ints(state["accept"]),
        as_count(state["num_nodes"]),
    )
    return topology.with_sorting(as_count(state["sorted_by"]), as_count(state["claims"]))
