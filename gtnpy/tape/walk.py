"""The backward pass."""

from collections.abc import Container, Iterable
from heapq import heappop, heappush
from typing import Any

from gtnpy.tape.lazy import Lazy
from gtnpy.tape.nodes import Gradient, Gradients, Node, Parents, Rule
from gtnpy.tape.sums import accumulate, tracked


class _Released(Rule):
    takes_lazy = True

    def backward(self, delta: Any, parents: Parents) -> Gradients:
        raise ValueError(
            "backward(): an earlier pass has already gone through this graph and freed its "
            "history; give that pass retain_graph=True to go through it again, or detach() a graph "
            "that is made once and used in every step"
        )

    trace = backward


RELEASED = _Released()


def walk(
    root: Node, seed: Gradient, traced: bool = False, stop: Container[Node] = ()
) -> dict[Node, Gradient]:
    """This pass's gradient at each node from `root` back to the leaves or `stop`. It changes none.

    With `traced`, the gradients are themselves on the tape.

    Nodes go by depth and then in order of discovery, never by age: threads cannot affect the sums.
    """
    gradients = {root: seed}
    waiting = [(0, 0, root)]
    while waiting:
        _, _, node = heappop(waiting)
        parents = node.parents  # First, since another thread's `release` changes it last.
        rule = node.rule
        if rule is None or node in stop:
            continue
        delta = gradients[node]
        if traced:
            by_parent = rule.trace(delta if rule.takes_lazy else tracked(delta), parents)
        else:
            if isinstance(delta, Lazy) and not rule.takes_lazy:
                delta = delta.resolve()
                gradients[node] = delta
            by_parent = rule.backward(delta, parents)
        for parent, gradient in zip(parents, by_parent):  # noqa: B905 (strict= is slow)
            if parent is None or gradient is None:
                continue
            if parent in gradients:
                gradients[parent] = accumulate(gradients[parent], gradient)
            else:
                gradients[parent] = gradient
                if parent.depth:
                    heappush(waiting, (-parent.depth, len(gradients), parent))
    return gradients


class _Seeds(Rule):
    takes_lazy = True

    def __init__(self, seeds: Gradients) -> None:
        self.seeds = seeds

    def backward(self, delta: Any, parents: Parents) -> Gradients:
        return self.seeds

    trace = backward


def walk_from(
    seeds: Iterable[tuple[Node | None, Gradient]], traced: bool = False, stop: Container[Any] = ()
) -> dict[Node, Gradient]:
    """`walk`, from several nodes at once."""
    pairs = list(seeds)
    root = Node(_Seeds([seed for _, seed in pairs]), [node for node, _ in pairs])
    gradients = walk(root, Lazy(), traced, stop)
    del gradients[root]
    return gradients


def release(nodes: Iterable[Node]) -> None:
    """Makes each result forget its operands."""
    for node in nodes:
        if node.rule is not None:
            node.rule = RELEASED
            node.parents = ()
