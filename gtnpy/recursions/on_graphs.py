"""A recursion made from a function of graphs, whose derivatives come from the tape."""

from collections.abc import Sequence

import numpy as np

from gtnpy.autograd import grad_mode
from gtnpy.core.constants import Array
from gtnpy.core.topology import Topology
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshots, wrap
from gtnpy.recursions.base import Evaluation, Inputs, Recursion
from gtnpy.recursions.batches import checked_lengths
from gtnpy.recursions.columns import expanded, narrowed
from gtnpy.recursions.histories import History, Source, check_batch_size


class Weights(Source):
    """Weights for a graph of each item. Even if they are shared, each item has its own gradient."""

    def __init__(self, rows: Array, batch: int, needs_gradient: bool) -> None:
        self.rows = np.require(rows, requirements=["C", "W"])
        by_item = np.broadcast_to(self.rows[:, None], (batch, 1, rows.shape[1]))
        super().__init__(by_item, np.ones(batch, int), needs_gradient)

    def on(self, topologies: Sequence[Topology]) -> list[Graph]:
        """The graphs: one topology for each row of weights, which takes the row's first entries."""
        pairs = [
            (topology, row[: topology.num_arcs])
            for topology, row in zip(topologies, self.rows, strict=True)
        ]
        if len(pairs) == 1:
            pairs *= len(self.lengths)
        return [wrap(Value(*pair, self.node(item))) for item, pair in enumerate(pairs)]


class GraphRecursion(Recursion):
    """The floats are emissions and then any `Weights`, and the first integers count the frames."""

    lengths_name = "input_lengths"

    def values(self, emissions: list[Graph], weights: list[Weights], inputs: Inputs) -> list[Graph]:
        """A scalar graph for each item."""
        raise NotImplementedError

    def columns(self, inputs: Inputs) -> tuple[Array, int] | None:
        """If the scores were gathered but `values` needs all classes: the columns, and that number."""
        return None

    def _expanded(self, inputs: Inputs, like_scores: Array) -> Array:
        columns = self.columns(inputs)
        if columns is None:
            return np.require(like_scores, requirements=["C", "W"])
        return expanded(like_scores, *columns)

    def _record(self, inputs: Inputs, wanted: Sequence[bool]) -> tuple[list[Source], History]:
        scores = self._expanded(inputs, inputs.floats[0])
        check_batch_size(scores.shape)
        batch, num_frames, _ = scores.shape
        lengths = checked_lengths(inputs.integers[0], batch, num_frames, self.lengths_name)
        emissions = Source(scores, lengths, wanted[0])
        weights = [
            Weights(rows, batch, is_wanted)
            for rows, is_wanted in zip(inputs.floats[1:], wanted[1:], strict=True)
        ]
        with grad_mode(True):
            values = self.values(emissions.graphs(), weights, inputs) if batch else []
        return [emissions, *weights], History(snapshots(values))

    def _like_float(self, inputs: Inputs, source: Source, gradient: Array) -> Array:
        if isinstance(source, Weights):
            return gradient[:, 0]
        columns = self.columns(inputs)
        return gradient if columns is None else narrowed(gradient, columns[0])

    def evaluate(self, inputs: Inputs, wanted: Sequence[bool]) -> Evaluation:
        sources, history = self._record(inputs, wanted)
        trained = [source for source in sources if source.needs_gradient]
        found = history.gradients(_ones(history), trained) if trained else []
        gradients = {
            source: self._like_float(inputs, source, gradient)
            for source, gradient in zip(trained, found, strict=True)
        }
        values = np.array([value.weights.item() for value in history.values])
        return Evaluation(values, [gradients.get(source) for source in sources])

    def hvp(self, inputs: Inputs, directions: Sequence[Array]) -> Sequence[Array]:
        sources, history = self._record(inputs, [True] * len(directions))
        arrays = [
            self._expanded(inputs, directions[0]),
            *[each[:, None] for each in directions[1:]],
        ]
        along = dict(zip(sources, arrays, strict=True))
        slopes = history.traced_gradients(_ones(history))
        seeds = [leaf.source.part(along[leaf.source], leaf.item).copy() for leaf in slopes]
        movements = History(list(slopes.values())).gradients(seeds, sources)
        return [self._like_float(inputs, *pair) for pair in zip(sources, movements, strict=True)]


def _ones(history: History) -> list[Array]:
    return [np.ones_like(value.weights) for value in history.values]
