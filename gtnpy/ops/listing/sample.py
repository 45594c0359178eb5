"""Random paths."""

import random
import weakref
from typing import Annotated

import numpy as np

from gtnpy.core import topology
from gtnpy.core.arguments import Count, Flag, as_int
from gtnpy.core.constants import DST, ILABEL, Array
from gtnpy.core.values import Value
from gtnpy.graph import Graph, leaf
from gtnpy.ops.distances.distances import Distances
from gtnpy.ops.listing import sample_kernels as kernels
from gtnpy.ops.results import checked_operand, finite_operand, from_arc_map
from gtnpy.parallel import operation
from gtnpy.tape.arc_maps import Gather

Seed = Annotated[int, lambda value: as_int(value, 0, 2**64 - 1)]
_EVEN = np.zeros(0)
_seeds = random.Random(0)  # As in GTN, each process draws the same sequence.


def _choices(shape: topology.Topology) -> Array:
    topology.check_size("sample", 0, 3 * shape.num_nodes + 2 + shape.num_arcs, 8)
    return kernels.list_choices(shape.arcs, shape.node_flags, shape.visiting_order())


def _cumulative(value: Value) -> Array:
    """Running totals of each choice's share of the paths that go on from its node."""
    shape, remembered = value.topology, value.topology.cache.get(_cumulative)
    if remembered and remembered[0]() is value.weights:
        return remembered[1]
    choices, nodes = shape.cached(_choices), shape.num_nodes
    onward = Distances(shape, value.weights, "log", to_accept=True).weights
    chosen, first_start = choices[nodes + 2 :], choices[nodes] - nodes - 2
    with np.errstate(over="ignore"):
        by_arc = np.append(value.weights + onward[shape.arcs[DST]], 0)  # The last is for stopping.
    scores = np.concatenate((by_arc[chosen[:first_start]], onward[chosen[first_start:]]))
    # Each node's best choice is the yardstick: with huge weights, rounding puts its total far off.
    tops = np.maximum.reduceat(np.append(scores, -np.inf), choices[: nodes + 1] - nodes - 2)
    tops = np.where(tops > -np.inf, tops, np.inf).repeat(np.diff(choices[: nodes + 2]))
    probabilities = np.concatenate((np.zeros(nodes + 2), np.exp(scores - tops)))
    kernels.add_up_choices(choices, nodes, probabilities)
    shape.cache[_cumulative] = weakref.ref(value.weights), probabilities
    return probabilities


def random_walk(
    shape: topology.Topology, max_length: int, seeds: random.Random, cumulative: Array = _EVEN
) -> Array | None:
    """The arcs of a walk that ends on an accept node, or None."""
    walk = (
        shape.arcs,
        shape.node_flags,
        shape.cached(_choices),
        cumulative,
        seeds.getrandbits(63),
        max_length,
    )
    path = np.empty(min(max_length, 1024), np.int32)
    length = kernels.walk(*walk, path)
    if length > len(path):
        topology.check_size("sample", length + 1, length, 32)
        path = np.empty(length, np.int32)
        kernels.walk(*walk, path)
    return path[:length] if length >= 0 else None


def path_graph(value: Value, arcs: Array) -> Graph:
    """These arcs of a graph, as a chain."""
    shape = topology.chain(*value.topology.arcs[ILABEL:, arcs])
    return from_arc_map(shape, Gather(arcs[None], len(value.weights)), value)


@operation
def sample(
    g: Graph, max_length: Count = 1000, *, weighted: Flag = False, seed: Seed | None = None
) -> Graph:
    """A random accepting path, as a chain. The same `seed` gives the same path.

    By default each step picks evenly among a node's arcs and, on an accept node, stopping. With
    `weighted`, a path is drawn in proportion to exp(its weight). A walk that reaches `max_length`
    arcs is cut back to its last accept node. One that fails gives a graph of no nodes.
    """
    value, seeds = (
        (finite_operand if weighted else checked_operand)(g),
        _seeds if seed is None else random.Random(seed),
    )
    arcs = random_walk(value.topology, max_length, seeds, _cumulative(value) if weighted else _EVEN)
    if arcs is None:
        return leaf(topology.EMPTY, np.zeros(0, value.dtype), calc_grad=True)
    return path_graph(value, arcs)
