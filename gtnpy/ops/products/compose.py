"""Composition and intersection."""

import functools
from itertools import repeat
from typing import Annotated

from gtnpy.core.arguments import as_int
from gtnpy.core.constants import ILABEL, OLABEL
from gtnpy.core.topology import LinearTopology, Topology
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshots
from gtnpy.list_forms import batched, operation
from gtnpy.ops.beam.pruned import pruned_product
from gtnpy.ops.products.budget import unless_cheaper
from gtnpy.ops.products.build import SortedRows, build_product
from gtnpy.ops.products.chains import Chain, chain_of_pair
from gtnpy.ops.products.failure import check_failure_arcs, with_failures_spelt_out
from gtnpy.ops.products.layers import FEWEST_ARCS, layered_side
from gtnpy.ops.products.lazy import Build, LazyValue, extendable_product, lazy_pair, swept_product
from gtnpy.ops.products.linear import has_linear_product, linear_product
from gtnpy.ops.prune import Beam
from gtnpy.ops.results import from_arc_map, refuse_failure, two_operands

_EITHER_ROW = 1 << ILABEL | 1 << OLABEL
_COMPOSE = functools.partial(build_product, sorted_rows=SortedRows(1 << OLABEL, 1 << ILABEL))
_INTERSECT = functools.partial(build_product, sorted_rows=SortedRows(_EITHER_ROW, _EITHER_ROW))
_MaxActive = Annotated[int, lambda count: as_int(count, 1)]
_SMALL = 64  # Arcs, or nodes.
_FEWEST_SMALL_ITEMS = 32


def _merged(chain: Chain, second: Value) -> Chain | None:
    """A chain followed by a lazy pair, if the pair's emissions only add to the chain's."""
    pair = swept_product(second)
    if pair is None or pair.chain is not None:
        return None
    longer: Chain | None = chain
    for operand in pair.operands:
        if longer is None or operand.topology.has_failure():
            return None
        longer = longer.lengthened(operand, 0)
    has_more_frames = longer is not None and len(longer.frames) > len(chain.frames)
    return longer if has_more_frames else None


def _built(value: Value) -> Value:
    return Value(value.topology, value.weights, value.node) if type(value) is LazyValue else value


def _lengthened(first: Value, second: Value, build: Build) -> Graph | None:
    """If an operand is a lazy product, and can stay so, its chain with the other operand."""
    side = 0 if swept_product(first) else 1
    product = extendable_product(second if side else first)
    if product is None:
        return None
    other = first if side else second
    merged = None if side else _merged(product.as_chain(), other)
    if merged is not None:
        return lazy_pair(first, second, 0, build, merged)
    other = _built(other)
    if side:
        refuse_failure(other.topology, "g1")
    else:
        check_failure_arcs(other.topology)
    operands = (other, second) if side else (first, other)
    chain = unless_cheaper(
        lambda: product.as_chain().lengthened(other.with_node(None), side),
        lambda: build(*[operand.topology for operand in operands]),
    )
    return None if chain is None else lazy_pair(*operands, side, build, chain)


def _frames_side(first: Value, second: Value) -> int | None:
    """Which operand can be swept as frames, if either."""
    if type(first.topology) is LinearTopology:
        return 0
    if type(second.topology) is LinearTopology:
        return 1
    if len(first.weights) + len(second.weights) > FEWEST_ARCS:
        return layered_side(first.topology, second.topology)
    return None


def _product(g1: Graph, g2: Graph, build: Build, beam: float | None, max_active: int) -> Graph:
    first, second = two_operands(g1, g2)
    if type(first) is LazyValue or type(second) is LazyValue:
        lengthened = _lengthened(first, second, build) if beam is None else None
        if lengthened is not None:
            return lengthened
        first = _built(first)
        second = _built(second)
    left = first.topology
    right = second.topology
    if left.has_failure_arcs is not False or right.has_failure_arcs is not False:
        refuse_failure(left, "g1")
        check_failure_arcs(right)
    if beam is not None:
        return pruned_product(first, with_failures_spelt_out(second, left), beam, max_active)
    if type(left) is LinearTopology is type(right) and has_linear_product(left, right):
        return linear_product(first, second)
    side = _frames_side(first, second)
    if side is None:
        return from_arc_map(*build(left, right), first, second)
    if right.has_failure_arcs:
        chain = chain_of_pair((first.with_node(None), second.with_node(None)), side)
        return lazy_pair(first, second, side, build, chain)
    return lazy_pair(first, second, side, build)


def _are_small(values: list[Value]) -> bool:
    """Whether Python would cost more than the kernels, if each item were composed alone."""
    if max([len(value.weights) for value in values]) > _SMALL:
        return False
    return max([len(value.topology.node_flags) for value in values]) <= _SMALL


def _products(
    graphs1: list[Graph], graphs2: list[Graph], build: Build, beam: float | None
) -> list[Graph] | None:
    """Lazy products with no more ado, if just one list is emissions or both are small graphs."""
    firsts = snapshots(graphs1)
    seconds = snapshots(graphs2)
    values = firsts + seconds
    if beam is not None or LazyValue in set(map(type, values)):
        return None
    if len({value.dtype.itemsize for value in values}) > 1:
        return None
    if any(map(Topology.has_failure, [value.topology for value in values])):
        return None
    kinds = [{type(value.topology) for value in side} for side in (firsts, seconds)]
    if kinds == [{LinearTopology}, {Topology}] or kinds == [{Topology}, {LinearTopology}]:
        side = kinds.index({LinearTopology})
    elif (
        kinds == [{Topology}, {Topology}]
        and len(firsts) >= _FEWEST_SMALL_ITEMS
        and _are_small(values)
    ):
        side = None
    else:
        return None
    return list(map(lazy_pair, firsts, seconds, repeat(side), repeat(build)))


@operation
@batched(lambda graphs1, graphs2, beam, max_active: _products(graphs1, graphs2, _COMPOSE, beam))
def compose(
    g1: Graph, g2: Graph, *, beam: Beam | None = None, max_active: _MaxActive = 10_000
) -> Graph:
    """Feeds one graph's output to another's input.

    The result has one path for each pair of paths in which the output string of `g1` is the input
    string of `g2`. That path has the input of the first, the output of the second, and the sum of
    their scores. Epsilons are ignored in matching, cycles are allowed, and nothing needs sorting.
    Only nodes on an accepting path are kept. Gradients of any order reach both operands.

    A product with emissions is lazy. Scoring it never builds it, and nor does composing it further,
    however the compositions are grouped.

    Args:
        g1: Any graph without failure arcs.
        g2: Any graph. An arc of it that is labelled `failure` is followed only to match a label
            that its node lacks.
        beam: If given, one graph must be emissions, and the result holds only what stays within
            this much of the best score at each frame. The beam is widened if it would leave no
            path.
        max_active: With a beam, the most nodes that go on from each frame.

    Raises:
        ValueError: If `g1` has failure arcs, or there is a beam but no emissions.
        MemoryError: If the result would not fit in memory.
    """
    return _product(g1, g2, _COMPOSE, beam, max_active)


@operation
@batched(lambda graphs1, graphs2, beam, max_active: _products(graphs1, graphs2, _INTERSECT, beam))
def intersect(
    g1: Graph, g2: Graph, *, beam: Beam | None = None, max_active: _MaxActive = 10_000
) -> Graph:
    """The graph of the strings that two acceptors both accept, each with the sum of its scores.

    Like `compose`, it matches the output labels of `g1` with the input labels of `g2`. Epsilons
    are ignored in matching, a product with emissions is lazy, and gradients of any order reach
    both operands.

    Args:
        g1: An acceptor without failure arcs, such as emissions.
        g2: An acceptor, which may have failure arcs.
        beam: As for `compose`.
        max_active: As for `compose`.
    """
    return _product(g1, g2, _INTERSECT, beam, max_active)
