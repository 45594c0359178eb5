"""The arcs out of one node of a product: the pairs of its operands' arcs that meet.

Each function lists pairs of places from entry `size` of `pairs` on, and returns the new size. It
counts on when the room runs out, so that its caller learns how much is needed.
"""

from typing import NamedTuple

from gtnpy.core.constants import ACCEPT, EPSILON, Array
from gtnpy.core.index import sort_range
from gtnpy.jit.decorators import i64, inline
from gtnpy.ops.products.index_kernels import Index, first_at_least, has_failure_arc

NO_ARC = -1
ROW = 4  # The entries that a product's arc, or a node, has in its table.
_LOPSIDED = 4  # With this many times the other node's arcs, most of a node's can meet none.


class Side(NamedTuple):
    """One operand's node."""

    index: Index  # type: ignore[assignment]
    first: int  # Of its places.
    end: int
    column: int  # Where its place goes in a row of `pairs`.


@inline
def _meet(outer: Side, place: int, inner: Side, label: int, pairs: Array, size: int) -> int:
    """Pairs one outer arc with each inner one that has its label."""
    labels = inner.index.labels
    other = first_at_least(labels, inner.first, inner.end, label)
    while other < inner.end and labels[other] == label:
        if size * ROW >= pairs.size:
            return size + first_at_least(labels, other, inner.end, label + 1) - other
        pairs[size * ROW + outer.column] = place
        pairs[size * ROW + inner.column] = other
        size += 1
        other += 1
    return size


@inline
def _candidates(outer: Side, inner: Side, ranks: Array) -> int:
    """Lists the ranks of the outer arcs that can meet an inner one, rising. Returns how many."""
    labels = outer.index.labels
    count = i64(0)
    place = outer.first
    for other in range(inner.first, inner.end):
        label = i64(inner.index.labels[other])
        place = first_at_least(labels, place, outer.end, label)
        while place < outer.end and labels[place] == label:
            ranks[count] = outer.index.ranks[place]
            count += 1
            place += 1
    sort_range(ranks, i64(0), count)
    return count


@inline
def match(
    outer: Side, inner: Side, with_epsilons: bool, scratch: Array, pairs: Array, size: int
) -> int:
    """The outer arcs come in visiting order. Two epsilons meet only `with_epsilons`."""
    count = outer.end - outer.first
    is_lopsided = count > _LOPSIDED * (inner.end - inner.first)
    if is_lopsided:
        count = _candidates(outer, inner, scratch)
    for turn in range(count):
        rank = scratch[turn] if is_lopsided else outer.first + turn
        place = i64(outer.index.visited[rank])
        label = i64(outer.index.labels[place])
        if with_epsilons or label != EPSILON:
            size = _meet(outer, place, inner, label, pairs, size)
    return size


@inline
def match_with_failures(
    first: Side, second: Side, node: int, with_epsilons: bool, pairs: Array, size: int
) -> int:
    """Like `match`, but a label that the second's `node` lacks is looked for along its failure arc."""
    index = second.index
    for rank in range(first.first, first.end):
        place = i64(first.index.visited[rank])
        label = i64(first.index.labels[place])
        if label == EPSILON and not with_epsilons:
            continue
        before = size
        backed_off = node
        while True:
            inner = Side(
                index,
                i64(index.bounds[backed_off]),
                i64(index.bounds[backed_off + 1]),
                second.column,
            )
            size = _meet(first, place, inner, label, pairs, size)
            if size > before or label == EPSILON or not has_failure_arc(index, backed_off):
                break
            backed_off = i64(index.heads[inner.first])
    return size


@inline
def move_alone(mover: Side, other: Side, other_node: int, pairs: Array, size: int) -> int:
    """The mover's epsilon arcs, while the other operand stays where it is.

    That bars the other's epsilons. If it has no other way on, this is a dead end and is left out:
    two chains of epsilons would have one for every pair of their nodes.
    """
    place = mover.first
    if place == mover.end or mover.index.labels[place] != EPSILON:
        return size
    index = other.index
    first = index.bounds[other_node]
    has_only_epsilons = first == other.end or (
        index.labels[first] == EPSILON and index.labels[other.end - 1] == EPSILON
    )
    if has_only_epsilons and not index.node_flags[other_node] & ACCEPT:
        return size
    while place < mover.end and mover.index.labels[place] == EPSILON:
        if size * ROW < pairs.size:
            pairs[size * ROW + mover.column] = place
            pairs[size * ROW + other.column] = NO_ARC
        size += 1
        place += 1
    return size
