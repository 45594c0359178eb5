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

    Nodes go by depth and then in order of discovery, never by age: threads cannot affect the sums.
    """
    gradients = {root: seed}
    waiting = [(0, 0, root)]
    while waiting:
        node = heappop(waiting)[2]
        parents, rule = node.parents, node.rule  # The reverse of the order in which they are freed.
        if rule is None or node in stop:
            continue
        delta = gradients[node]
        if traced:
            shares = rule.trace(delta if rule.takes_lazy else tracked(delta), parents)
        else:
            if isinstance(delta, Lazy) and not rule.takes_lazy:
                delta = gradients[node] = delta.resolve()
            shares = rule.backward(delta, parents)
        for parent, share in zip(parents, shares):  # noqa: B905 (a keyword triples zip's cost)
            if parent is None or share is None:
                continue
            if parent in gradients:
                gradients[parent] = accumulate(gradients[parent], share)
            else:
                gradients[parent] = share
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


def release(nodes: dict[Node, Gradient]) -> None:
    """Makes each result forget its operands."""
    for node in nodes:
        if node.rule is not None:
            node.rule = RELEASED
            node.parents = ()
