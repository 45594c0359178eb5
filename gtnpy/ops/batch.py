"""List forms without Python's cost for each item, for emissions that lie in one array.

On such a list, `intersect`, `compose`, `forward_score`, `negate`, `add` and `subtract` only note what
was asked, and return promised graphs. `Totals.evaluate` can then do the whole batch in one kernel.
A promised graph that is used in any other way is computed by the ordinary op, so none behaves
differently for it.
"""

import contextvars
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gtnpy.core.constants import FLOAT32, ILABEL, INT32, OLABEL, Array
from gtnpy.core.threads import pool
from gtnpy.core.topology import Topology
from gtnpy.core.values import Value
from gtnpy.engine import batch as kernels
from gtnpy.graph import Graph, promised, snapshot, wrap
from gtnpy.tape.nodes import Node, recording

_MOST_ARCS = (
    100_000  # For a larger graph, Python's cost is nothing and a cached plan is worth more.
)
_DEEPEST = 32  # Promises are kept by recursion, so a long sum is computed as it goes.
_CELLS_A_CALL = 1 << 24  # Ctrl-C waits for one call.


class Batch:
    """Values that are each computed once, when first needed."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._values: dict[int, Value] = {}

    def compute(self, item: int) -> Value:
        raise NotImplementedError

    def value(self, item: int) -> Value:
        return self._values.get(item) or self._values.setdefault(item, self.compute(item))


Kind = TypeVar("Kind", bound=Batch)


def batch_of(graphs: Sequence[Graph], kind: type[Kind]) -> Kind | None:
    """The batch, if these are all of its graphs, in order, and still only promised."""
    batch = getattr(graphs[0], "_promise", (None,))[0] if graphs else None
    if not isinstance(batch, kind) or batch.size != len(graphs):
        return None
    try:
        for item, graph in enumerate(graphs):
            own, place = graph._promise
            if own is not batch or place != item:
                return None
    except AttributeError:
        return None
    return batch


class Frames(Batch):
    """Linear graphs whose weights are parts of one matrix: see engine/batch.py for `places`."""

    matrix: Array
    places: Array
    num_classes: int
    needs_gradient: bool


class Packed(Batch):
    """Graphs that need no gradient, end to end."""

    def __init__(self, arcs: Array, node_flags: Array, weights: Array, bounds: Array) -> None:
        super().__init__(bounds.shape[1] - 1)
        self.arcs, self.node_flags, self.weights, self.bounds = arcs, node_flags, weights, bounds

    def compute(self, item: int) -> Value:
        nodes, arcs = (slice(*row) for row in self.bounds[:, item : item + 2].tolist())
        return Value(
            Topology(self.arcs[:, arcs].copy(), self.node_flags[nodes], has_failure_arcs=False),
            self.weights[arcs],
            None,
        )


def _packed(graphs: Sequence[Graph], dtype: np.dtype[Any]) -> Packed | None:
    """The graphs end to end, if no gradient of theirs could reach the caller of `evaluate`."""
    if (packed := batch_of(graphs, Packed)) is not None:
        return packed if packed.arcs.shape[1] <= _MOST_ARCS * packed.size else None
    values = [snapshot(graph) for graph in graphs]
    for value in values:
        if not (
            type(value) is Value
            and type(value.topology) is Topology
            and not value.topology.has_failure()
            and len(value.weights) <= _MOST_ARCS
            and value.weights.dtype in (FLOAT32, dtype)
            and (value.node is None or (type(value.node) is Node and value.node.rule is None))
        ):
            return None
    node_flags, weights = (
        [value.topology.node_flags for value in values],
        [value.weights for value in values],
    )
    bounds = np.array(
        [[0, *itertools.accumulate(map(len, parts))] for parts in (node_flags, weights)]
    )
    arcs = np.concatenate([value.topology.arcs for value in values], axis=1)
    packed = Packed(arcs, np.concatenate(node_flags), np.concatenate(weights), bounds)
    packed._values = dict(enumerate(values))
    return packed


class _Applied(Batch):
    """An op on each item of other batches."""

    def __init__(self, function: Callable[..., Graph], *operands: Batch) -> None:
        super().__init__(operands[0].size)
        self.function, self.operands, self.context = function, operands, contextvars.copy_context()

    def compute(self, item: int) -> Value:
        graphs = [wrap(operand.value(item)) for operand in self.operands]
        return snapshot(self.context.copy().run(self.function, *graphs))


class _Products(_Applied):
    frames: Frames
    graphs: Packed
    side: int  # The row of the graphs' arcs that meets the frames.


class Posteriors(NamedTuple):
    """One term's gradient for its frames, in the columns that each item uses."""

    frames: Frames
    sign: int
    columns: Array
    offsets: Array
    values: Array

    def add_to(self, matrix: Array, is_zero: bool, seeds: Array) -> None:
        call = matrix, is_zero, self.frames.places, self.sign * seeds.astype(np.float64), *self[2:]
        _in_chunks(kernels.add_posteriors, call, (), self.frames.size, matrix.size)


def _in_chunks(
    kernel: Callable[..., Any],
    before: tuple[Any, ...],
    after: tuple[Any, ...],
    size: int,
    work: int,
) -> list[Any]:
    count = min(size, max(1 if pool.size() == 1 else 2 * pool.size(), work // _CELLS_A_CALL))
    spans = list(itertools.pairwise(size * chunk // count for chunk in range(count + 1)))
    results: list[Any] = []
    pool.run(
        lambda span: kernel(*before, *span, *after),
        spans,
        results.append,
        (kernel, work.bit_length()),
    )
    return results


class Totals(_Applied):
    """For each item, a signed sum of the forward scores of products."""

    terms: list[tuple[int, _Products]]
    depth = 1

    def evaluate(self) -> tuple[Array, list[Posteriors]] | None:
        """Every item's weight, and the gradients. None if some item needs the ordinary ops."""
        dtype = np.result_type(*(products.frames.matrix for _, products in self.terms))
        total, gradients = np.zeros(self.size), []
        for sign, products in self.terms:
            frames, graphs, scores = products.frames, products.graphs, np.empty(self.size)
            sizes, lengths = graphs.bounds[1, 1:] - graphs.bounds[1, :-1], frames.places[:, 1]
            width = min(frames.num_classes, int(sizes[sizes.argmax()]))
            ends = (lengths * width).cumsum()
            values = np.empty(ends[-1] + 1 if frames.needs_gradient else 0, frames.matrix.dtype)
            found = np.zeros((self.size, 1 + width), INT32), ends - lengths * width, values
            weights = graphs.weights.astype(values.dtype, copy=False)
            call = frames.matrix, frames.places, frames.num_classes, graphs.arcs, products.side
            call += graphs.node_flags, weights, graphs.bounds  # type: ignore[assignment]
            if not all(
                _in_chunks(
                    kernels.sweep_all, call, (scores, *found), self.size, int(sizes @ lengths)
                )
            ):
                return None
            with np.errstate(invalid="ignore"):
                total += sign * scores
            if frames.needs_gradient:
                gradients.append(Posteriors(frames, sign, *found))
        with np.errstate(over="ignore"):
            return total.astype(dtype), gradients


def products(function: Callable[..., Graph], *arguments: Any) -> list[Graph] | None:
    """The shortcut for `compose` and `intersect`."""
    *lists, beam = arguments
    for side in (
        (0, 1) if beam is None and recording.get() and len(lists[0]) == len(lists[1]) else ()
    ):
        frames = batch_of(lists[side], Frames)
        graphs = frames and _packed(lists[1 - side], frames.matrix.dtype)
        if frames and graphs:
            batch = _Products(function, *((graphs, frames) if side else (frames, graphs)))
            batch.frames, batch.graphs, batch.side = frames, graphs, OLABEL if side else ILABEL
            return promised(batch)
    return None


def totals(
    function: Callable[..., Graph], graphs: Sequence[Graph], allow_cycles: bool
) -> list[Graph] | None:
    """The shortcut for `forward_score`."""
    operand = batch_of(graphs, _Products)
    if operand is None or allow_cycles or not recording.get():
        return None
    batch = Totals(function, operand)
    batch.terms = [(1, operand)]
    return promised(batch)


def combination(*signs: int) -> Callable[..., list[Graph] | None]:
    """The shortcut for an op that adds up its operands with these signs."""

    def shortcut(function: Callable[..., Graph], *lists: Sequence[Graph]) -> list[Graph] | None:
        operands = [operand for graphs in lists if (operand := batch_of(graphs, Totals))]
        if len(operands) < len(lists) or len(lists[0]) != len(lists[-1]) or not recording.get():
            return None
        batch = Totals(function, *operands)
        pairs = zip(signs, operands, strict=True)
        batch.terms = [(sign * own, term) for sign, operand in pairs for own, term in operand.terms]
        batch.depth = 1 + sum(operand.depth for operand in operands)
        return promised(batch) if batch.depth < _DEEPEST else None

    return shortcut
