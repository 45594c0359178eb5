"""A batch's arrays as leaves of the tape, and the gradients that reach them from some results."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.threads import pool
from gtnpy.core.topology import LinearTopology, check_size
from gtnpy.core.values import Value
from gtnpy.graph import Graph, wrap
from gtnpy.tape.arc_maps import converted, fitted
from gtnpy.tape.lazy import Partial, resolve
from gtnpy.tape.lockstep import columns_of, walk_in_step
from gtnpy.tape.nodes import Gradient, Node, Tracked
from gtnpy.tape.sums import accumulate, tracked
from gtnpy.tape.walk import walk, walk_from


def check_batch_size(shape: Sequence[int]) -> None:
    size, num_frames, num_classes = shape
    check_size("emissions_graphs", num_frames + 1, max(num_frames, size) * num_classes, 8)


class Leaf(Node):
    __slots__ = ("item", "source")

    def __init__(self, source: "Source", item: int) -> None:
        super().__init__()
        self.source = source
        self.item = item


class Source:
    """An array of batch x frames x classes, of which item i has the first `lengths[i]` frames."""

    def __init__(self, array: Array, lengths: Array, needs_gradient: bool) -> None:
        self.array = array
        self.lengths: list[int] = lengths.tolist()
        self.needs_gradient = needs_gradient

    def node(self, item: int) -> Node | None:
        return Leaf(self, item) if self.needs_gradient else None

    def value(self, item: int) -> Value:
        scores = self.array[item, : self.lengths[item]]
        return Value(LinearTopology(*scores.shape), scores.reshape(-1), self.node(item))

    def graphs(self) -> list[Graph]:
        return [wrap(self.value(item)) for item in range(len(self.lengths))]

    def zeros(self) -> Array:
        return np.zeros(self.array.shape, self.array.dtype)

    def part(self, array: Array, item: int) -> Array:
        """One item's entries, flat, of a contiguous array that has the source's shape."""
        return array[item, : self.lengths[item]].reshape(-1)

    def add_gradient(self, total: Array, item: int, gradient: Gradient) -> None:
        own = self.part(total, item)
        if isinstance(gradient, Partial) and gradient.size == own.size:
            gradient.add_to(own)
        else:
            own += converted(resolve(gradient), own.size, own.dtype)


Totals: TypeAlias = dict[Source, Array]  # Each source's gradient so far.


def _survey(values: Sequence[Tracked]) -> tuple[Iterable[Node], set[Node]]:
    """All nodes in the values' histories, and those at which one history runs into another."""
    first_seen_from: dict[Node, int] = {}
    shared: set[Node] = set()
    for index, value in enumerate(values):
        waiting = [value.node]
        while waiting:
            node = waiting.pop()
            if node in first_seen_from:
                if first_seen_from[node] != index:
                    shared.add(node)
            elif node is not None:
                first_seen_from[node] = index
                waiting += node.parents
    return first_seen_from, shared


def _add_to_source(totals: Totals, node: Node, gradient: Gradient) -> None:
    if type(node) is Leaf and node.source in totals:
        node.source.add_gradient(totals[node.source], node.item, gradient)


class History:
    """The way back from some values to the sources behind them. It changes no graph's gradient."""

    def __init__(self, values: Sequence[Tracked]) -> None:
        self.values = values
        self.nodes, self.shared = _survey(values)

    def sources(self) -> list[Source]:
        return list(dict.fromkeys(node.source for node in self.nodes if type(node) is Leaf))

    def gradients(self, seeds: Sequence[Array], sources: Iterable[Source]) -> list[Array]:
        """For each source, given a seed for each value in its own precision."""
        totals = {source: source.zeros() for source in sources}
        if not self._add_in_step(seeds, totals):
            self._add_one_by_one(seeds, totals)
        return list(totals.values())

    def _add_in_step(self, seeds: Sequence[Array], totals: Totals) -> bool:
        roots = columns_of([value.node for value in self.values])
        if roots is None:
            return False
        by_leaf: dict[Node, list[Gradient]] = {}
        for column, gradients in walk_in_step(roots, seeds):
            if column.are_leaves:
                for node, gradient in zip(column.nodes, gradients, strict=True):
                    by_leaf.setdefault(node, []).append(gradient)

        def add_all(leaf: Node) -> None:
            for gradient in by_leaf[leaf]:
                _add_to_source(totals, leaf, gradient)

        pool.run(add_all, list(by_leaf), lambda _: None, Source.add_gradient)
        return True

    def _add_one_by_one(self, seeds: Sequence[Array], totals: Totals) -> None:
        """Each value's own history goes on a thread. What several share is then walked once."""
        at_shared: dict[Node, Gradient] = {}

        def walk_own_part(index: int) -> list[tuple[Node, Gradient]]:
            root = self.values[index].node
            found = {} if root is None else walk(root, seeds[index], stop=self.shared)
            for node, gradient in found.items():
                if node not in self.shared:
                    _add_to_source(totals, node, gradient)
            return [(node, gradient) for node, gradient in found.items() if node in self.shared]

        def add_shared(pairs: list[tuple[Node, Gradient]]) -> None:
            for node, gradient in pairs:
                at_shared[node] = accumulate(at_shared.get(node), gradient)

        pool.run(walk_own_part, range(len(self.values)), add_shared, History)
        for node, gradient in walk_from(at_shared.items()).items():
            _add_to_source(totals, node, gradient)

    def traced_gradients(self, seeds: Sequence[Gradient | None]) -> dict[Leaf, Tracked]:
        """The leaves' gradients, on the tape so that they can be differentiated again."""
        roots = [
            (value.node, fitted(tracked(seed), len(value.weights), value.weights.dtype))
            for value, seed in zip(self.values, seeds, strict=True)
            if seed is not None
        ]
        by_leaf = {}
        for node, gradient in walk_from(roots, traced=True).items():
            if type(node) is Leaf:
                array = node.source.array
                size = node.source.lengths[node.item] * array.shape[2]
                by_leaf[node] = fitted(tracked(gradient), size, array.dtype)
        return by_leaf
