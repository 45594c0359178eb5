"""Tape nodes, and the rules that carry a gradient from one to its parents."""

import itertools
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, Protocol, TypeAlias

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.tape.lazy import Block, Lazy, resolve

recording: ContextVar[bool] = ContextVar("recording", default=True)
serials = itertools.count()


class View(Protocol):
    """A gradient that the user holds, and may edit."""

    def read(self) -> "Tracked": ...

    def write(self, total: "Tracked") -> None: ...


class GradientStorage:
    """Where a graph's gradient collects. Once `grad()` has made a `view`, that holds it."""

    __slots__ = ("gradient", "view")
    gradient: "Gradient | None"
    view: View | None


class Node(GradientStorage):
    """A graph's place on the tape. A leaf has no rule; a parent is None if it needs no gradient.

    `depth` is the most steps back to a leaf, and `serial` rises with each node that is made.
    """

    __slots__ = ("__weakref__", "depth", "parents", "rule", "serial")

    def __init__(self, rule: "Rule | None" = None, parents: "Parents" = (), depth: int = 0) -> None:
        self.rule = rule
        self.parents = parents
        self.depth = depth
        self.serial = next(serials)
        self.gradient = None
        self.view = None


class Tracked:
    """Weights that nothing may write to, and their node if they need a gradient."""

    __slots__ = ("node", "weights")

    def __init__(self, weights: Array, node: Node | None) -> None:
        self.weights = weights
        self.node = node


Gradient: TypeAlias = Array | Lazy | Tracked
Gradients: TypeAlias = Sequence[Gradient | None]
Parents: TypeAlias = Sequence[Node | None]


class Rule:
    """How one op's gradient reaches its operands. It must not write to `delta`."""

    __slots__ = ()
    name = "this op"
    takes_lazy = False  # Whether `delta` may arrive unresolved.
    # Whether `backward` is too quick to be worth a thread, and gives every parent a gradient.
    goes_in_step = False

    def backward(self, delta: Any, parents: Parents) -> Gradients:
        """A gradient for each parent. That of a parent which is None is never read."""
        raise NotImplementedError

    def trace(self, delta: Any, parents: Parents) -> Gradients:
        """Like `backward`, from a Tracked delta to gradients that are themselves on the tape."""
        reason = (
            f"{self.name} has no second derivative; detach() its gradient to use it as a constant"
        )
        node = link(NoGradient(reason), (delta.node, *parents))
        return [
            None if parent is None or gradient is None else Tracked(resolve(gradient), node)
            for parent, gradient in zip(parents, self.backward(delta.weights, parents), strict=True)
        ]


class NoGradient(Rule):
    """Stops a backward pass with an error, where silence would give a wrong zero."""

    __slots__ = ("reason",)
    takes_lazy = True

    def __init__(self, reason: str) -> None:
        self.reason = reason

    def backward(self, delta: Any, parents: Parents) -> Gradients:
        raise RuntimeError(self.reason)

    trace = backward


def record(rule: Rule, parents: Parents, always: bool = False) -> Node | None:
    """A node for an op's result. None if no parent needs a gradient, or under `no_grad`."""
    depth = 0
    for parent in parents:
        if parent is not None and parent.depth >= depth:
            depth = parent.depth + 1
    return Node(rule, parents, depth) if depth and (always or recording.get()) else None


def link(rule: Rule, parents: Parents) -> Node | None:
    """For gradients under `create_graph`, which `no_grad` does not concern."""
    return record(rule, parents, True)


class _Outlet(Rule):
    """One output of a node that has several: entries [start, stop) of them all, end to end."""

    __slots__ = ("start", "stop", "total")

    def __init__(self, start: int, stop: int, total: int) -> None:
        self.start = start
        self.stop = stop
        self.total = total

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return (Block(self.total, self.start, delta),)

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        padded = Block(self.total, self.start, delta.weights).resolve()
        return (Tracked(padded, link(_Inlet(self), (delta.node,))),)


class _Inlet(Rule):
    """The rule of an outlet's gradient, for second derivatives."""

    __slots__ = ("outlet",)

    def __init__(self, outlet: _Outlet) -> None:
        self.outlet = outlet

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        return (delta[self.outlet.start : self.outlet.stop],)

    def trace(self, delta: Tracked, parents: Parents) -> Gradients:
        part = delta.weights[self.outlet.start : self.outlet.stop]
        return (Tracked(part, link(self.outlet, (delta.node,))),)


def outputs_of(node: Node | None, arrays: Sequence[Array]) -> list[Tracked]:
    """Several results of one node, whose rule gets their deltas joined end to end."""
    if len(arrays) == 1:
        return [Tracked(arrays[0], node)]
    ends = list(itertools.accumulate(map(len, arrays), initial=0))
    return [
        Tracked(array, link(_Outlet(start, stop, ends[-1]), (node,)))
        for array, (start, stop) in zip(arrays, itertools.pairwise(ends), strict=True)
    ]


def split(joined: Array, sizes: Sequence[int]) -> list[Array]:
    """Arrays that lie end to end, apart again."""
    return np.split(joined, list(itertools.accumulate(sizes[:-1])))
