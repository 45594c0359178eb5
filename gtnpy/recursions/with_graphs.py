"""The recursions that own graphs: ASG, the word-piece transducer, MMI and the forward score."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from gtnpy import criterion
from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import ACCEPT, ILABEL, INT32_MAX, START, Array
from gtnpy.core.topology import Topology
from gtnpy.criterion.checks import LossInputError
from gtnpy.criterion.pieces import Blank, WordPieces
from gtnpy.engine import PackedGraphs
from gtnpy.graph import Graph, snapshot
from gtnpy.ops.products.compose import intersect
from gtnpy.ops.scores import forward_score
from gtnpy.recursions.base import Inputs
from gtnpy.recursions.batches import checked_targets
from gtnpy.recursions.columns import columns_of, used_classes
from gtnpy.recursions.on_graphs import GraphRecursion, Weights
from gtnpy.recursions.transcripts import Transcripts


class Asg(GraphRecursion):
    def __init__(self, transitions: Graph) -> None:
        super().__init__()
        self.transitions = snapshot(transitions).topology

    def values(self, emissions: list[Graph], weights: list[Weights], inputs: Inputs) -> list[Graph]:
        given = Transcripts(*inputs.integers)
        batch, _, num_classes = inputs.floats[0].shape
        targets = checked_targets(given.targets, given.target_lengths, batch, num_classes, None)
        return criterion.asg_loss(emissions, weights[0].on([self.transitions]), targets.separate())


class PieceOptions(NamedTuple):
    batch: float
    are_texts: float  # Whether the targets hold the code points of letters.


class PieceTransducer(GraphRecursion):
    def __init__(self, pieces: WordPieces, blank: Blank, transitions: Graph | None) -> None:
        super().__init__()
        self.pieces = pieces
        self.blank = blank
        self.num_classes = pieces.num_classes(blank)
        self.transitions = None if transitions is None else snapshot(transitions).topology

    def _texts(self, given: Transcripts, options: PieceOptions) -> list[Sequence[Hashable]]:
        batch = int(options.batch)
        targets = checked_targets(given.targets, given.target_lengths, batch, INT32_MAX, None)
        as_letter = chr if options.are_texts else int
        return [list(map(as_letter, target.tolist())) for target in targets.separate()]

    def plan(self, integers: Sequence[Array], options: Sequence[float], width: int) -> Array:
        labels = []
        for item, text in enumerate(self._texts(Transcripts(*integers), PieceOptions(*options))):
            try:
                labels.append(np.append(self.pieces.splits(text).ilabels, self.pieces.blank_idx))
            except ArgumentError as error:
                error.name = "targets"
                raise error.at(item) from None
        return columns_of(used_classes(labels, self.num_classes), width)

    def columns(self, inputs: Inputs) -> tuple[Array, int] | None:
        columns = Transcripts(*inputs.integers).columns
        return None if columns is None else (columns, self.num_classes)

    def values(self, emissions: list[Graph], weights: list[Weights], inputs: Inputs) -> list[Graph]:
        return criterion.transducer_loss(
            emissions,
            self._texts(Transcripts(*inputs.integers), PieceOptions(*inputs.options)),
            pieces=self.pieces,
            blank=self.blank,
            transitions=None if self.transitions is None else weights[0].on([self.transitions]),
        )


class _Numerators(NamedTuple):
    """MMI's integers."""

    input_lengths: Array
    arcs: Array
    node_flags: Array
    bounds: Array
    columns: Array | None = None

    def topologies(self) -> list[Topology]:
        """They are checked as a user's arrays are."""
        packed = PackedGraphs(self.arcs, self.node_flags, self.bounds)
        topologies = []
        for item in range(len(self.bounds) - 1):
            node_flags = self.node_flags[packed.nodes_of(item)]
            graph = Graph.from_arrays(
                *self.arcs[:, packed.arcs_of(item)],
                start=np.flatnonzero(node_flags & START),
                accept=np.flatnonzero(node_flags & ACCEPT),
                num_nodes=len(node_flags),
            )
            topologies.append(snapshot(graph).topology)
        return topologies


class Mmi(GraphRecursion):
    """The weights are the numerators' and the denominator's. The option is the number of classes."""

    def __init__(self, denominator: Graph) -> None:
        super().__init__()
        self.denominator = snapshot(denominator).topology

    def plan(self, integers: Sequence[Array], options: Sequence[float], width: int) -> Array:
        labels = [topology.arcs[ILABEL] for topology in _Numerators(*integers).topologies()]
        num_classes = int(options[0])
        shared = used_classes([self.denominator.arcs[ILABEL]], num_classes)
        return columns_of(used_classes(labels, num_classes) | shared, width)

    def columns(self, inputs: Inputs) -> tuple[Array, int] | None:
        columns = _Numerators(*inputs.integers).columns
        return None if columns is None else (columns, int(inputs.options[0]))

    def values(self, emissions: list[Graph], weights: list[Weights], inputs: Inputs) -> list[Graph]:
        of_numerators, of_denominator = weights
        numerators = _Numerators(*inputs.integers).topologies()
        if max(topology.num_arcs for topology in numerators) > of_numerators.rows.shape[1]:
            raise ArgumentError(LossInputError, "has fewer weights than arcs", "numerators")
        denominators = of_denominator.on([self.denominator])
        return criterion.mmi_loss(emissions, of_numerators.on(numerators), denominators)


class ForwardScore(GraphRecursion):
    """For a graph of each item, or one for all. It takes the scores of `gathered`, if there is one."""

    lengths_name = "lengths"

    def __init__(self, graphs: Sequence[Graph], batch: int, num_classes: int) -> None:
        super().__init__()
        self.topologies = [snapshot(graph).topology for graph in graphs]
        self.num_classes = num_classes
        is_used = used_classes([each.arcs[ILABEL] for each in self.topologies], num_classes)
        width = int(is_used.sum(axis=1).max(initial=0))
        self.gathered = None
        if 2 * width <= num_classes:
            self.gathered = np.broadcast_to(columns_of(is_used, width), (batch, width))

    def columns(self, inputs: Inputs) -> tuple[Array, int] | None:
        return None if self.gathered is None else (self.gathered, self.num_classes)

    def values(self, emissions: list[Graph], weights: list[Weights], inputs: Inputs) -> list[Graph]:
        return forward_score(intersect(emissions, weights[0].on(self.topologies)))
