"""The sums of many small products, composed and summed as if they were one graph.

Each side's operands are set side by side. Item i is entered from a new start node, and left for an
accept node of its own, by arcs with a label that only item i of the other side has too. The product
then has an accept node for each item, which only that item's paths reach.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, ILABEL, INT32_MAX, START, Array
from gtnpy.core.topology import Topology
from gtnpy.engine import DagPaths, is_acyclic
from gtnpy.engine.kernels.sweep import scaled
from gtnpy.ops.products.build import build_product
from gtnpy.ops.products.lazy import LazyProduct
from gtnpy.tape.arc_maps import Gather
from gtnpy.tape.nodes import Gradients


class _Side(NamedTuple):
    """Operands end to end, with their nodes numbered throughout."""

    arcs: Array
    weights: Array
    node_flags: Array
    owners: Array  # The item of each node.
    bounds: list[int]  # Of each item's arcs.


def _side_by_side(products: list[LazyProduct], side: int) -> _Side:
    operands = [product.operands[side] for product in products]
    topologies = [operand.topology for operand in operands]
    weights = [operand.weights for operand in operands]
    node_flags = [topology.node_flags for topology in topologies]
    num_nodes = np.fromiter(map(len, node_flags), np.int32)
    num_arcs = np.fromiter(map(len, weights), np.int32)
    arcs = np.concatenate([topology.arcs for topology in topologies], axis=1)
    arcs[:ILABEL] += (num_nodes.cumsum(dtype=np.int32) - num_nodes).repeat(num_arcs)
    owners = np.arange(len(products), dtype=np.int32).repeat(num_nodes)
    bounds = [0, *num_arcs.cumsum().tolist()]
    return _Side(arcs, np.concatenate(weights), np.concatenate(node_flags), owners, bounds)


def _joined(side: _Side, num_items: int, first_label: int) -> tuple[Topology, Array]:
    """With the new nodes and arcs, which come after the operands' own."""
    start = len(side.node_flags)
    entered = np.flatnonzero(side.node_flags & START)
    left = np.flatnonzero(side.node_flags & ACCEPT)
    sources = np.concatenate((np.full(len(entered), start), left))
    targets = np.concatenate((entered, start + 1 + side.owners[left]))
    labels = first_label + side.owners[np.concatenate((entered, left))]
    added = np.array((sources, targets, labels, labels), np.int32)
    node_flags = np.zeros(start + 1 + num_items, np.uint8)
    node_flags[start] = START
    node_flags[start + 1 :] = ACCEPT
    topology = Topology(np.hstack((side.arcs, added)), node_flags, has_failure_arcs=False)
    return topology, np.concatenate((side.weights, np.zeros(len(labels), side.weights.dtype)))


class SmallSums:
    is_quick = True

    def __init__(
        self, totals: Array, paths: DagPaths, arc_map: Gather, bounds: list[list[int]]
    ) -> None:
        self.totals = totals
        self._paths = paths
        self._arc_map = arc_map
        self._bounds = bounds
        self._by_item: list[tuple[Array, Array]] | None = None

    def gradients(self, index: int, seed: float) -> Gradients:
        if self._by_item is None:
            wholes = self._arc_map.transposed(self._paths.posteriors(1.0)[0], 2)
            firsts, seconds = map(_parted, wholes, self._bounds)
            self._by_item = list(zip(firsts, seconds, strict=True))
        parts = self._by_item[index]
        if seed == 1 or self.totals[index] == -math.inf:
            return parts
        return [scaled(part, seed) for part in parts]


def _parted(whole: Array, bounds: list[int]) -> list[Array]:
    return [whole[start:end] for start, end in itertools.pairwise(bounds)]


def small_sums(products: list[LazyProduct]) -> SmallSums | None:
    """None if an item needs the care of its own sum: for a cycle, NaN or inf."""
    sides = [_side_by_side(products, side) for side in (0, 1)]
    first_label = 1 + max(int(side.arcs[ILABEL:].max(initial=0)) for side in sides)
    if first_label + len(products) > INT32_MAX:
        return None
    first, first_weights = _joined(sides[0], len(products), first_label)
    second, second_weights = _joined(sides[1], len(products), first_label)
    product, arc_map = build_product(first, second)
    if not is_acyclic(product):
        return None
    paths = DagPaths(product, arc_map.forward(first_weights, second_weights))
    weights_are_finite = (paths.weights[0] < np.inf).all()
    if not (weights_are_finite and paths.total(keep=True) < math.inf):
        return None
    paths.weigh_accept_nodes_alike()
    exits = product.arcs[:, product.node_flags[product.arcs[DST]] & ACCEPT > 0]
    totals = np.full(len(products), -np.inf)
    totals[exits[ILABEL] - first_label] = paths.totals_by_node()[exits[DST]]
    return SmallSums(totals, paths, arc_map, [side.bounds for side in sides])
