"""What the losses require of their classes and targets, on graphs and on tensors alike."""

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import ILABEL, Array
from gtnpy.core.topology import LinearTopology, Topology
from gtnpy.graph import Graph, snapshot


class LossInputError(ValueError, RuntimeError):
    """Torch raises the second of these for such input."""


def count_classes(emissions: Graph) -> int | None:
    """None unless it is a linear graph: any other may rightly lack some of the classes."""
    topology = snapshot(emissions).topology
    return topology.num_classes if isinstance(topology, LinearTopology) else None


def check_classes(found: int | None, expected: int | None, name: str) -> None:
    if found is not None and expected is not None and found != expected:
        raise ArgumentError(LossInputError, f"has {found} classes, not {expected}", name)


def check_blank(blank: int, num_classes: int | None, name: str) -> None:
    if blank < 0 or (num_classes is not None and blank >= num_classes):
        raise ArgumentError(
            LossInputError, f"is {blank}, but there are {num_classes} classes", name
        )


def check_tokens(
    tokens: Array, num_classes: int | None, blank: int | None, name: str, ends: Array | None = None
) -> None:
    """Each must be a class, and not the blank. `ends` parts them into a batch's targets."""
    wrong = tokens < 0
    if num_classes is not None:
        wrong |= tokens >= num_classes
    if blank is not None:
        wrong |= tokens == blank
    if not np.count_nonzero(wrong):
        return
    place = int(wrong.argmax())
    why = "which is the blank" if tokens[place] == blank else f"but there are {num_classes} classes"
    if ends is None:
        raise ArgumentError(LossInputError, f"is {tokens[place]}, {why}", name).at(place)
    item = int(ends.searchsorted(place, "right"))
    raise ArgumentError(LossInputError, f"holds {tokens[place]}, {why}", name).at(item)


def check_target(target: Array, blank: int, num_classes: int | None) -> None:
    """For the losses on graphs that have a blank."""
    check_blank(blank, num_classes, "blank_idx")
    check_tokens(target, num_classes, blank, "target")


def _classes_of_ngrams(topology: Topology) -> int:
    """The classes of a graph that is laid out as `ngram_graph` does it. 0 for any other."""
    if not topology.num_arcs or topology.num_arcs % topology.num_nodes:
        return 0
    labels = topology.arcs[ILABEL].reshape(topology.num_nodes, -1)
    return labels.shape[1] if (labels == np.arange(labels.shape[1])).all() else 0


def check_transitions(emissions: Graph, transitions: Graph) -> None:
    """A full n-gram model must be over the emissions' classes. A sparser one may lack some."""
    expected = snapshot(transitions).topology.cached(_classes_of_ngrams)
    check_classes(count_classes(emissions), expected or None, "emissions")
