"""A backward pass for each item of a list, all in step.

List forms give every item a history of the same shape. Going through those a whole *column* of nodes
at a time spares each item the table and the queue of a pass of its own.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gtnpy.tape.lazy import resolve
from gtnpy.tape.nodes import Gradient, Node

_DEEPEST = 8  # A history that uses its results twice over can have 2**depth columns.


class Column(NamedTuple):
    """The nodes at one place in the items' histories."""

    nodes: Sequence[Node]
    are_leaves: bool
    parents: list["Column | None"]


def _column(nodes: Sequence[Any], results: list[Node], depth: int) -> Column | None:
    """None unless all are leaves, or all have quick rules of one kind and parents that are alike."""
    if None in nodes:
        return None
    kinds = {type(node.rule) for node in nodes}
    if kinds == {type(None)}:
        return Column(nodes, True, [])
    if len(kinds) > 1 or not nodes[0].rule.goes_in_step or depth > _DEEPEST:
        return None
    results += nodes
    parents: list[Column | None] = []
    for operands in zip(*[node.parents for node in nodes], strict=True):
        is_constant = not any(operands)
        column = None if is_constant else _column(operands, results, depth + 1)
        if column is None and not is_constant:
            return None
        parents.append(column)
    return Column(nodes, False, parents)


def columns_of(roots: Sequence[Node | None]) -> Column | None:
    """The histories, if they can go in step. They may share leaves, but no result."""
    results: list[Node] = []
    column = _column(roots, results, 0) if roots else None
    return column if len(set(results)) == len(results) else None


def walk_in_step(column: Column, deltas: Sequence[Any]) -> list[tuple[Column, Sequence[Gradient]]]:
    """Each column, with this pass's gradient at its nodes. It changes none."""
    reached = [(column, deltas)]
    if not column.are_leaves:
        pairs: Any = zip(column.nodes, deltas, strict=True)
        by_item = [
            node.rule.backward(delta if node.rule.takes_lazy else resolve(delta), node.parents)
            for node, delta in pairs
        ]
        for parent, by_parent in zip(column.parents, zip(*by_item, strict=True), strict=True):
            if parent is not None:
                reached += walk_in_step(parent, by_parent)
    return reached
