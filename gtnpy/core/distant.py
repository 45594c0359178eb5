"""Emissions whose scores lie on another device, from which only the classes in use are fetched."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.threads import on_calling_thread
from gtnpy.core.topology import LinearTopology, Topology
from gtnpy.core.values import Value
from gtnpy.tape.nodes import Node


class DistantScores:
    """Batch x frames x classes. `array` has the columns that were fetched, and zeros elsewhere."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.array = np.zeros(shape, dtype)
        self.is_fetched = np.zeros((shape[0], shape[2]), bool)

    def _copy_all(self) -> Array:
        raise NotImplementedError

    def _copy_columns(self, items: Array, classes: Array) -> Array:
        """A row of frames for each pair of an item and a class."""
        raise NotImplementedError

    def fetch(self, is_wanted: Array | bool) -> None:
        """Takes a mask of items x classes, or True for all."""
        if (is_wanted & ~self.is_fetched).any():
            on_calling_thread(lambda: self._fetch(is_wanted))

    def _fetch(self, is_wanted: Array | bool) -> None:
        items, classes = (is_wanted & ~self.is_fetched).nonzero()
        if 2 * len(items) > self.is_fetched.size:
            self.array[...] = self._copy_all()
            self.is_fetched[...] = True
        elif len(items):
            self.array[items, :, classes] = self._copy_columns(items, classes)
            self.is_fetched[items, classes] = True


class DistantValue(Value):
    """One item of such scores. Reading its weights fetches the whole batch, but a sweep does not."""

    __slots__ = ("_dtype", "_weights", "changes", "item", "scores")
    topology: LinearTopology

    def __init__(
        self,
        topology: LinearTopology,
        scores: DistantScores,
        item: int,
        node: Node | None,
        changes: tuple[Callable[[Array], Array], ...] = (),
    ) -> None:
        self.topology = topology
        self.scores = scores
        self.item = item
        self.node = node
        self.changes = changes  # Each acts on every weight alone, as scaling does.
        self._dtype = self._with_changes(np.zeros(0, scores.array.dtype)).dtype
        self._weights: Array | None = None

    def _with_changes(self, weights: Array) -> Array:
        for change in self.changes:
            weights = change(weights)
        return weights

    def fetched_weights(self) -> Array:
        own = self.scores.array[self.item, : self.topology.num_frames]
        return self._with_changes(own.reshape(-1))

    @property
    def weights(self) -> Array:  # type: ignore[override]
        if self._weights is None:
            self.scores.fetch(True)
            self._weights = self.fetched_weights()
        return self._weights

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def changed(self, change: Callable[[Array], Array], node: Node | None) -> "DistantValue":
        return DistantValue(self.topology, self.scores, self.item, node, (*self.changes, change))

    def with_node(self, node: Node | None) -> Value:
        return DistantValue(self.topology, self.scores, self.item, node, self.changes)

    def with_topology(self, change: Callable[[Topology], Topology]) -> Value:
        topology = change(self.topology)
        if not isinstance(topology, LinearTopology):
            return Value(topology, self.weights, self.node)
        return DistantValue(topology, self.scores, self.item, self.node, self.changes)


def fetch_classes(requests: Iterable[tuple[DistantValue, Array]]) -> None:
    """Fetches the classes that some labels name, with one transfer for each batch."""
    masks: dict[DistantScores, Array] = {}
    for value, labels in requests:
        if value.scores not in masks:
            masks[value.scores] = np.zeros_like(value.scores.is_fetched)
        classes = labels[(labels >= 0) & (labels < value.topology.num_classes)]
        masks[value.scores][value.item, classes] = True
    for scores, is_wanted in masks.items():
        scores.fetch(is_wanted)
