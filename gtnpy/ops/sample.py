"""Random paths."""

import random
from typing import Annotated

import numpy as np

from gtnpy import topology
from gtnpy.arguments import Count, as_int
from gtnpy.draft import Value
from gtnpy.graph import Graph, leaf
from gtnpy.kernels import sample as kernels
from gtnpy.kernels.index import ILABEL
from gtnpy.kernels.jit import Array
from gtnpy.ops.results import mapped
from gtnpy.parallel import operation
from gtnpy.tape.linear import Gather

Seed = Annotated[int, lambda value: as_int(value, 0, 2**64 - 1)]
_seeds = random.Random(0)  # As in GTN, each process draws the same sequence.


def _choices(shape: topology.Topology) -> Array:
    return kernels.list_choices(shape.arcs, shape.marks, shape.visiting_order())


def random_walk(shape: topology.Topology, max_length: int, seeds: random.Random) -> Array | None:
    """The arcs of a walk that ends on an accept node, or None."""
    walk = (shape.arcs, shape.marks, shape.cached(_choices), seeds.getrandbits(63), max_length)
    path = np.empty(min(max_length, 1024), np.int32)
    length = kernels.walk(*walk, path)
    if length > len(path):
        path = np.empty(length, np.int32)
        kernels.walk(*walk, path)
    return path[:length] if length >= 0 else None


def path_graph(value: Value, arcs: Array) -> Graph:
    """These arcs of a graph, as a chain."""
    shape = topology.chain(*value.topology.arcs[ILABEL:, arcs])
    return mapped(shape, Gather(arcs[None], len(value.weights)), value)


@operation
def sample(g: Graph, max_length: Count = 1000, *, seed: Seed | None = None) -> Graph:
    """A random accepting path, as a chain. It ignores the weights.

    Each step picks evenly among a node's arcs and, on an accept node, stopping. A walk that reaches
    `max_length` arcs is cut back to its last accept node. One that fails gives a graph of no nodes.
    """
    value = g._snapshot()
    arcs = random_walk(value.topology, max_length, _seeds if seed is None else random.Random(seed))
    if arcs is None:
        return leaf(topology.EMPTY, np.zeros(0, value.dtype), calc_grad=True)
    return path_graph(value, arcs)
