"""A graph's two states: an immutable `Value`, and the `Draft` that collects changes to one."""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.topology import Topology
from gtnpy.tape.arc_maps import Grown
from gtnpy.tape.nodes import Node, Tracked
from gtnpy.tape.walk import RELEASED

# Packing checks the types and ranges of all five numbers in one call.
pack_arc = struct.Struct("IIiid").pack
_RECORD_INTS = 6  # A packed arc is its four integers, and then its weight as a float64.


class Value(Tracked):
    """What an op sees of a graph. Nothing that happens to the graph later can change it."""

    __slots__ = ("topology",)

    def __init__(self, topology: Topology, weights: Array, node: Node | None) -> None:
        self.topology = topology
        self.weights = weights
        self.node = node

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.weights.dtype

    def fetched_weights(self) -> Array:
        """The weights, for a sweep. Distant emissions have 0 for the classes that none has used."""
        return self.weights

    def with_node(self, node: Node | None) -> "Value":
        return Value(self.topology, self.weights, node)

    def with_topology(self, change: Callable[[Topology], Topology]) -> "Value":
        """For a change that keeps the nodes and arcs."""
        return Value(change(self.topology), self.weights, self.node)

    def summary(self) -> str | None:
        """What to print, if it is too costly to look at the arcs."""
        return None


class Draft:
    """A topology and weights, with the nodes and arcs that have been added since.

    `private` says that no Value shares the weights. `exposed` says that the user has their address.
    """

    __slots__ = (
        "exposed",
        "has_failure_arcs",
        "last_arc",
        "new_arcs",
        "new_node_flags",
        "node",
        "num_nodes",
        "private",
        "topology",
        "weights",
    )

    def __init__(
        self, topology: Topology, weights: Array, node: Node | None, private: bool
    ) -> None:
        self.topology = topology
        self.weights = weights
        self.node = node
        self.private = private
        self.exposed = False
        self.has_failure_arcs = topology.has_failure_arcs
        self.new_node_flags = bytearray()
        self.new_arcs: list[bytes] = []
        self.num_nodes = topology.num_nodes
        self.last_arc = len(weights) - 1  # Before the new ones.

    def num_arcs(self) -> int:
        return self.last_arc + 1 + len(self.new_arcs)

    def flush(self) -> None:
        """Moves the new nodes and arcs into the arrays."""
        if not (self.new_arcs or self.new_node_flags):
            return
        # Arcs are read first, so that each has its nodes even if another thread is adding more.
        records = np.frombuffer(b"".join(self.new_arcs), np.int32).reshape(-1, _RECORD_INTS)
        new_flags = np.frombuffer(bytes(self.new_node_flags), np.uint8)
        node_flags = np.concatenate((self.topology.node_flags, new_flags))
        arcs = self._append_arcs(records) if len(records) else self.topology.arcs
        self.topology = Topology(arcs, node_flags, has_failure_arcs=self.has_failure_arcs)
        self.new_arcs = []
        self.new_node_flags = bytearray()
        self.num_nodes = len(node_flags)
        self.last_arc = len(self.weights) - 1

    def _append_arcs(self, records: Array) -> Array:
        """Lengthens the weights, and returns all the arcs."""
        num_old = len(self.weights)
        arcs = _longer(self.topology.arcs, len(records))
        arcs[:, num_old:] = records[:, :4].T
        weights = _longer(self.weights, len(records))
        with np.errstate(over="ignore"):
            weights[num_old:] = records.view(np.float64)[:, -1]
        self.weights = weights
        self.private = True
        node = self.node
        if node is not None and not (node.rule in (None, RELEASED) or type(node.rule) is Grown):
            node.rule = Grown(node.rule, num_old)
        return arcs

    def own_weights(self, keep: bool) -> Array:
        """The weights, in an array that is safe to write to."""
        self.flush()
        if not self.private:
            self.weights = self.weights.copy() if keep else np.empty_like(self.weights)
            self.private = True
        return self.weights

    def set_weights(self, values: Array) -> None:
        """Copies from an array of any layout that has enough values."""
        weights = self.own_weights(keep=False)
        if values.size > len(weights):
            values = values.reshape(-1)[: len(weights)]
        if values.dtype == weights.dtype:
            weights.reshape(values.shape)[...] = values
        else:
            with np.errstate(over="ignore"):
                weights.reshape(values.shape)[...] = values

    def read_weights(self, address: int) -> None:
        """Copies from raw memory at once, before allocating more if it can: it may be freed."""
        memory: Any = (ctypes.c_float * self.num_arcs()).from_address(address)
        values = np.frombuffer(memory, np.float32)
        self.set_weights(values.copy() if self.new_arcs or self.new_node_flags else values)


def _longer(array: Array, extra: int) -> Array:
    length = array.shape[-1]
    result = np.empty((*array.shape[:-1], length + extra), array.dtype)
    if length:
        result[..., :length] = array
    return result
