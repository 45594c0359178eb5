"""A lazy product as a *chain*: a row of graphs, one of which stands for the emissions.

Composing the product with another graph lengthens the chain at one end. Projecting, inverting or
relabelling it changes only which labels it *shows*: inside the chain, the original ones still meet.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import DST, EPSILON, ILABEL, OLABEL, SRC, Array
from gtnpy.core.distant import DistantValue
from gtnpy.core.renaming import Renaming
from gtnpy.core.topology import LinearTopology, Topology, is_acceptor
from gtnpy.core.values import Value
from gtnpy.ops.products.layers import Layers, layers_of
from gtnpy.ops.products.links import Link, arcs_by_factor, class_loops, composed, joined
from gtnpy.ops.products.reuse import reused


class LabelRow(NamedTuple):
    """One row of one factor's labels."""

    factor: int
    row: int


class Shown(NamedTuple):
    """The labels on one side of the product."""

    labels: LabelRow
    renamings: tuple[Renaming, ...] = ()

    def renamed(self, labels: Array) -> Array:
        for renaming in self.renamings:
            labels = renaming.applied(labels)
        return labels

    def key(self) -> tuple[object, ...]:
        return self.labels, *[renaming.key() for renaming in self.renamings]


def labels_of(topology: Topology, row: int, arcs: Array) -> Array:
    """Those of some arcs, of which -1 is none and has epsilon."""
    labels = np.full(len(arcs), EPSILON, np.int32)
    is_arc = arcs >= 0
    if isinstance(topology, LinearTopology):
        labels[is_arc] = arcs[is_arc] % max(topology.num_classes, 1)
    else:
        labels[is_arc] = topology.arcs[row].take(arcs[is_arc])
    return labels


def with_labels(topology: Topology, ilabels: Array, olabels: Array) -> Topology:
    arcs = np.stack((topology.arcs[SRC], topology.arcs[DST], ilabels, olabels))
    return Topology(arcs, topology.node_flags, has_failure_arcs=False)


def inverted(topology: Topology) -> Topology:
    """For a graph without failure arcs."""
    arcs = topology.arcs.take([SRC, DST, OLABEL, ILABEL], axis=0)
    return Topology(arcs, topology.node_flags, has_failure_arcs=False)


def _is_plain_acceptor(topology: Topology) -> bool:
    return is_acceptor(topology) and bool(topology.arcs[ILABEL].min(initial=0) >= 0)


def _renamed(link: Link, row: int, shown: Shown) -> Link:
    """The link at one end, with the labels that the product shows there."""
    if not shown.renamings:
        return link

    def rename() -> Topology:
        labels = list(link.topology.arcs[ILABEL:])
        labels[row - ILABEL] = shown.renamed(labels[row - ILABEL])
        return with_labels(link.topology, *labels)

    return Link(reused((_renamed, row, shown.key()), [link.topology], rename), link.source)


def _in_precision(factor: Value, dtype: np.dtype[Any]) -> Value:
    if isinstance(factor, DistantValue):
        return factor.changed(lambda weights: weights.astype(dtype), None)
    return Value(factor.topology, factor.weights.astype(dtype), None)


@dataclasses.dataclass(frozen=True, slots=True)
class Chain:
    factors: tuple[Value, ...]
    scales: tuple[float, ...]  # What each factor's weights are multiplied by.
    frames: tuple[int, ...]  # The factors that are emissions. Any but the first just add to it.
    layers: Layers | None  # If the emissions only have the shape of frames.
    links: tuple[Link, ...]
    # The first link's input, and the last one's output, if a graph can meet them.
    left: LabelRow | None
    right: LabelRow | None
    input: Shown
    output: Shown

    @property
    def linear(self) -> LinearTopology:
        linear = (
            self.factors[self.frames[0]].topology if self.layers is None else self.layers.linear
        )
        assert isinstance(linear, LinearTopology)
        return linear

    def graph_factors(self) -> list[Value]:
        return [factor for number, factor in enumerate(self.factors) if number not in self.frames]

    def shown_labels(self, shown: Shown, arcs_by_factor: dict[int, Array] | Array) -> Array:
        factor, row = shown.labels
        return shown.renamed(labels_of(self.factors[factor].topology, row, arcs_by_factor[factor]))

    def showing(self, input_row: int, output_row: int) -> "Chain":
        """Projected or inverted: with the labels that these rows show now."""
        shown = {ILABEL: self.input, OLABEL: self.output}
        return dataclasses.replace(self, input=shown[input_row], output=shown[output_row])

    def renamed(self, for_input: Renaming | None, for_output: Renaming | None) -> "Chain":
        return dataclasses.replace(
            self,
            input=_with_renaming(self.input, for_input),
            output=_with_renaming(self.output, for_output),
        )

    def scaled(self, factor: float) -> "Chain":
        return dataclasses.replace(self, scales=tuple(scale * factor for scale in self.scales))

    def in_precision(self, dtype: np.dtype[Any]) -> "Chain":
        factors = tuple(_in_precision(factor, dtype) for factor in self.factors)
        return dataclasses.replace(self, factors=factors)

    def lengthened(self, value: Value, side: int) -> "Chain | None":
        """Composed with a built graph, with the chain as operand number `side`.

        The graph joins whichever end has the labels that it meets, which after a projection or an
        inversion need not be its own side. None if that needs the lattice.
        """
        grown = dataclasses.replace(
            self, factors=(*self.factors, value), scales=(*self.scales, 1.0)
        )
        if self._adds_to_frames(value.topology):
            return dataclasses.replace(grown, frames=(*self.frames, len(self.factors)))
        meets = self.input if side else self.output
        if meets.labels == self.right:
            return grown._linked(side, meets, is_on_right=True)
        # Failure arcs work only on the right.
        if meets.labels == self.left and not value.topology.has_failure():
            return grown._linked(side, meets, is_on_right=False)
        if self.layers:
            return None
        one_link = dataclasses.replace(grown, links=(self._as_one_link(),), left=None, right=None)
        return one_link._linked(side, Shown(meets.labels), is_on_right=not side)

    def _adds_to_frames(self, topology: Topology) -> bool:
        """Whether a graph is emissions too, and the product's labels are still those of its frames."""
        if not isinstance(topology, LinearTopology) or self.layers:
            return False
        if (topology.num_frames, topology.num_classes) != (
            self.linear.num_frames,
            self.linear.num_classes,
        ):
            return False
        if self.input.renamings or self.output.renamings:
            return False
        return all(
            isinstance(link.source, int) and link.topology.cached(_is_plain_acceptor)
            for link in self.links
        )

    def _as_one_link(self) -> Link:
        """Composed now, into a link whose two ends have the labels that the product shows."""
        whole = composed(self.links)
        arcs = arcs_by_factor(whole.source, np.arange(whole.topology.num_arcs, dtype=np.int32))
        ilabels = self.shown_labels(self.input, arcs)
        olabels = self.shown_labels(self.output, arcs)
        return Link(with_labels(whole.topology, ilabels, olabels), whole.source)

    def _linked(self, side: int, meets: Shown, is_on_right: bool) -> "Chain":
        """With the last factor as a link at one end. It is inverted if it comes from the other side."""
        number = len(self.factors) - 1
        topology = self.factors[number].topology
        beyond = LabelRow(number, ILABEL if side else OLABEL)
        if is_on_right == bool(side) and not topology.cached(is_acceptor):
            topology = topology.cached(inverted)
        link = Link(topology, number)

        if is_on_right:
            end = _renamed(self.links[-1], OLABEL, meets)
            # A graph with failure arcs must not be regrouped with what comes after it.
            last_links = (joined(end, link),) if topology.has_failure() else (end, link)
            links = (*self.links[:-1], *last_links)
        else:
            links = (link, _renamed(self.links[0], ILABEL, meets), *self.links[1:])
        return dataclasses.replace(
            self,
            links=links,
            left=self.left if is_on_right else beyond,
            right=beyond if is_on_right else self.right,
            input=Shown(beyond) if side else self.input,
            output=self.output if side else Shown(beyond),
        )


def _with_renaming(shown: Shown, renaming: Renaming | None) -> Shown:
    return shown if renaming is None else Shown(shown.labels, (*shown.renamings, renaming))


def chain_of_pair(operands: Sequence[Value], frames_side: int) -> Chain:
    """For two built graphs, of which the one on `frames_side` is the emissions."""
    emissions = operands[frames_side].topology
    left: LabelRow | None = LabelRow(0, ILABEL)
    right: LabelRow | None = LabelRow(1, OLABEL)
    if isinstance(emissions, LinearTopology):
        layers = None
        stand_in = class_loops(emissions.num_classes if emissions.num_frames else 0)
    else:
        layers = layers_of(emissions, frames_side)
        assert layers is not None
        stand_in = layers.columns
        # Their columns know only the labels on the side that has been met.
        left, right = (left, None) if frames_side else (None, right)
    first = Link(operands[0].topology if frames_side else stand_in, 0)
    second = Link(stand_in if frames_side else operands[1].topology, 1)
    return Chain(
        factors=tuple(operands),
        scales=(1.0, 1.0),
        frames=(frames_side,),
        layers=layers,
        links=(joined(first, second),) if second.topology.has_failure() else (first, second),
        left=left,
        right=right,
        input=Shown(LabelRow(0, ILABEL)),
        output=Shown(LabelRow(1, OLABEL)),
    )
