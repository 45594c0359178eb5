"""What the losses require of their classes and targets, on graphs and on tensors alike."""

from collections.abc import Sequence

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import ILABEL, Array
from gtnpy.core.topology import LinearTopology, Topology
from gtnpy.graph import Graph, snapshot


class LossInputError(ValueError, RuntimeError):
    """Input that a loss cannot take. Torch's own losses raise RuntimeError, so it is that too."""


def count_classes(emissions: Graph) -> int | None:
    """A linear graph's classes. None for any other, which may rightly lack some of them."""
    topology = snapshot(emissions).topology
    if isinstance(topology, LinearTopology):
        return topology.num_classes
    return None


def check_classes(found: int | None, expected: int | None, name: str) -> None:
    """Two counts of classes must be equal, if both are known."""
    if found is not None and expected is not None and found != expected:
        raise ArgumentError(LossInputError, f"has {found} classes, not {expected}", name)


def check_shape(shape: Sequence[int], name: str, axes: str, *sizes: int | None) -> None:
    """A size of None may be any."""
    pairs = zip(shape, sizes, strict=False)
    if len(shape) != len(sizes) or any(size is not None and own != size for own, size in pairs):
        expected = " x ".join("any" if size is None else str(size) for size in sizes)
        known = f" ({expected})" if any(size is not None for size in sizes) else ""
        raise ArgumentError(LossInputError, f"must be {axes}{known}, not {tuple(shape)}", name)


def counted_from_end(blank: int, num_classes: int) -> int:
    """A negative blank as a class, if it is one."""
    return blank + num_classes if -num_classes <= blank < 0 else blank


def check_blank(blank: int, num_classes: int | None, name: str) -> None:
    if blank < 0 or (num_classes is not None and blank >= num_classes):
        problem = f"is {blank}, but there are {num_classes} classes"
        raise ArgumentError(LossInputError, problem, name)


def check_tokens(
    tokens: Array, num_classes: int | None, blank: int | None, name: str, ends: Array | None = None
) -> None:
    """Each token must be a class, and not the blank.

    The tokens may be a batch's targets end to end, with `ends` saying where each ends. An error
    then names the target, and otherwise the token's position.
    """
    wrong = tokens < 0
    if num_classes is not None:
        wrong |= tokens >= num_classes
    if blank is not None:
        wrong |= tokens == blank
    if not np.count_nonzero(wrong):
        return

    position = int(wrong.argmax())
    token = tokens[position]
    reason = "which is the blank" if token == blank else f"but there are {num_classes} classes"
    if ends is None:
        raise ArgumentError(LossInputError, f"is {token}, {reason}", name).at(position)
    item = int(ends.searchsorted(position, "right"))
    raise ArgumentError(LossInputError, f"holds {token}, {reason}", name).at(item)


def check_target(target: Array, blank: int, num_classes: int | None) -> None:
    """Checks the arguments `target` and `blank_idx` of a loss on graphs."""
    check_blank(blank, num_classes, "blank_idx")
    check_tokens(target, num_classes, blank, "target")


def _count_ngram_classes(topology: Topology) -> int | None:
    """The classes of a graph whose arcs are laid out as in `ngram_graph`. None for any other."""
    if topology.num_arcs == 0 or topology.num_arcs % topology.num_nodes != 0:
        return None
    num_classes = topology.num_arcs // topology.num_nodes
    labels = topology.arcs[ILABEL].reshape(topology.num_nodes, num_classes)
    if (labels == np.arange(num_classes)).all():
        return num_classes
    return None


def check_transitions(emissions: Graph, transitions: Graph) -> None:
    """A full n-gram model must be over the emissions' classes. A sparser one may lack some."""
    expected = snapshot(transitions).topology.cached(_count_ngram_classes)
    check_classes(count_classes(emissions), expected, "emissions")
