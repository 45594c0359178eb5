"""Immutable nodes and arcs, with the indexes that ops compute from them cached beside them."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from gtnpy.core import index, memory
from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.origins import FramesToken, Origin

MAX_COUNT = 2**31 - 1  # Nodes and arcs are numbered in 32 bits.
# At the peak: what an op needs to visit a node, and what most need to make an arc.
NODE_BYTES = 32
ARC_BYTES = 64
_ALWAYS_FITS = 1 << 20
NO_ARCS = np.zeros(0, np.int32)
Result = TypeVar("Result")
_NOT_COMPUTED = object()


def most_arcs(arc_bytes: int = ARC_BYTES) -> int:
    """Where to stop counting or growing, since `check_size` refuses any more."""
    return min(max(memory.limit() // arc_bytes, _ALWAYS_FITS), MAX_COUNT)


def check_size(name: str, num_nodes: int, num_arcs: int, arc_bytes: int = ARC_BYTES) -> None:
    """Refuses a graph of at least this size, if it is too large to number or to hold."""
    if num_nodes + num_arcs <= _ALWAYS_FITS:
        return
    if num_nodes > MAX_COUNT or num_arcs > MAX_COUNT:
        raise ValueError(
            f"{name}(): a graph holds at most {MAX_COUNT:,} nodes and as many arcs, "
            f"and this one needs {num_nodes:,} nodes and {num_arcs:,} arcs"
        )
    if num_nodes * NODE_BYTES + num_arcs * arc_bytes > memory.limit():
        raise memory.exhausted(
            name, f"a graph of {num_nodes:,} nodes and {num_arcs:,} arcs or more"
        )


class Topology:
    """A graph without its weights. Nothing may write to its arrays.

    `arcs` is int32, with the rows SRC, DST, ILABEL and OLABEL. `node_flags` is uint8, with the bits
    START and ACCEPT. A node's arcs are visited in the order of the labels in row `sorted_by`, or of
    their numbers if that is 0. `sorted_flags` has bit 1 << row for each row that is said to be sorted,
    which decides how a composition is numbered, and nothing else. `has_failure_arcs` is None until
    it is known. `token` stands for these arcs in the `origin` of what is made from them.
    """

    __slots__ = (
        "__weakref__",
        "arcs",
        "cache",
        "has_failure_arcs",
        "node_flags",
        "origin",
        "sorted_by",
        "sorted_flags",
        "token",
    )

    def __init__(
        self,
        arcs: Array,
        node_flags: Array,
        sorted_by: int = 0,
        sorted_flags: int = 0,
        has_failure_arcs: bool | None = None,
    ) -> None:
        self.arcs = arcs
        self.node_flags = node_flags
        self.sorted_by = sorted_by
        self.sorted_flags = sorted_flags
        self.has_failure_arcs = has_failure_arcs
        self.token = object()
        self.origin: Origin | None = None
        # Threads may compute an entry at the same time. They get equal ones, so no lock is needed.
        self.cache: dict[Hashable, Any] = {}

    @property
    def num_nodes(self) -> int:
        return len(self.node_flags)

    @property
    def num_arcs(self) -> int:
        return int(self.arcs.shape[1])

    def cached(self, compute: Callable[..., Result], *options: Hashable) -> Result:
        """`compute(self, *options)`, computed once."""
        key = (compute, options) if options else compute
        result = self.cache.get(key, _NOT_COMPUTED)
        if result is _NOT_COMPUTED:
            result = compute(self, *options)
            self.cache[key] = result
        return result

    def has_failure(self) -> bool:
        """Whether any arc has the failure label. Makers that know the answer pass it in."""
        if self.has_failure_arcs is None:
            self.has_failure_arcs = bool(self.arcs[ILABEL:].min(initial=0) < EPSILON)
        return self.has_failure_arcs

    def reversed(self) -> "Topology":
        swapped = (self.node_flags >> 1 | self.node_flags << 1) & (START | ACCEPT)
        arcs = self.arcs.take([DST, SRC, ILABEL, OLABEL], axis=0)
        return Topology(arcs, swapped, has_failure_arcs=self.has_failure_arcs)

    def nodes_with(self, flag: int) -> Array:
        """The start nodes or the accept nodes, rising."""
        return np.flatnonzero(self.node_flags & flag).astype(np.int32)

    def visiting_order(self) -> Array:
        """All arcs, in an order that gives each node's visiting order. Empty means by number."""
        return self.cached(_label_order) if self.sorted_by else NO_ARCS

    def with_sorting(self, sorted_by: int, sorted_flags: int) -> "Topology":
        other = Topology(self.arcs, self.node_flags, sorted_by, sorted_flags, self.has_failure_arcs)
        return self._standing_for_it(other)

    def with_node_flags(self, node_flags: Array) -> "Topology":
        return self._standing_for_it(Topology(self.arcs, node_flags))

    def _standing_for_it(self, other: "Topology") -> "Topology":
        """Another topology of the same arcs, as one that `origins` cannot tell from this."""
        other.token = self.token
        other.origin = self.origin
        return other


def _label_order(topology: Topology) -> Array:
    return index.order_by_label(topology.arcs[topology.sorted_by])


class LinearTopology(Topology):
    """An arc for each frame and class. The arrays are made only if something asks for them."""

    __slots__ = ("num_classes", "num_frames")

    def __init__(self, num_frames: int, num_classes: int) -> None:
        self.num_frames = num_frames
        self.num_classes = num_classes
        self.sorted_by = 0
        self.has_failure_arcs = False
        self.sorted_flags = 1 << ILABEL | 1 << OLABEL
        self.token = FramesToken(num_frames, num_classes)
        self.origin = None
        self.cache = {}

    def with_sorting(self, sorted_by: int, sorted_flags: int) -> Topology:
        """Its arcs are in the order of their labels already."""
        other = LinearTopology(self.num_frames, self.num_classes)
        other.sorted_flags = sorted_flags
        return self._standing_for_it(other)

    @property
    def arcs(self) -> Array:  # type: ignore[override]
        return self.cached(_linear_arcs)

    @property
    def node_flags(self) -> Array:  # type: ignore[override]
        return chain_flags(self.num_frames)

    @property
    def num_nodes(self) -> int:
        return self.num_frames + 1

    @property
    def num_arcs(self) -> int:
        return self.num_frames * self.num_classes


def _linear_arcs(linear: LinearTopology) -> Array:
    check_size("linear_graph", linear.num_nodes, linear.num_arcs, 24)
    arcs = np.empty((4, linear.num_frames, linear.num_classes), np.int32)
    if arcs.size:
        arcs[SRC] = np.arange(linear.num_frames)[:, None]
        arcs[DST] = arcs[SRC] + 1
        arcs[ILABEL:] = np.arange(linear.num_classes)
    return arcs.reshape(4, linear.num_arcs)


def is_acceptor(topology: Topology) -> bool:
    return type(topology) is LinearTopology or np.array_equal(*topology.arcs[ILABEL:])


def epsilon_arcs(src: Any, dst: Any) -> Array:
    """From nodes, or arrays of them that broadcast."""
    rows = np.broadcast_arrays(src, dst, EPSILON, EPSILON)
    return np.array(rows, np.int32).reshape(4, -1)


def chain_flags(length: int) -> Array:
    node_flags = np.zeros(length + 1, np.uint8)
    node_flags[0] = START
    node_flags[length] |= ACCEPT
    return node_flags


def chain(ilabels: Any, olabels: Any) -> Topology:
    length = len(ilabels)
    arcs = np.empty((4, length), np.int32)
    nodes = np.arange(length + 1, dtype=np.int32)
    arcs[SRC] = nodes[:-1]
    arcs[DST] = nodes[1:]
    arcs[ILABEL] = ilabels
    arcs[OLABEL] = olabels
    return Topology(arcs, chain_flags(length))


def empty_topology() -> Topology:
    """A new one, which can be given an origin."""
    return Topology(np.zeros((4, 0), np.int32), np.zeros(0, np.uint8), has_failure_arcs=False)


EMPTY = empty_topology()
SCALAR = chain([EPSILON], [EPSILON])
SCORE = chain([0], [0])
