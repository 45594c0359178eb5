"""Gradients of graphs: `backward`, `grad` and `no_grad`."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias, overload

import numpy as np

from gtnpy.core.arguments import ArgumentError, Flag, checked, instance_of, list_of
from gtnpy.core.constants import FLOAT32, FLOAT64, Array
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, snapshots, wrap
from gtnpy.list_forms import ListForm, batched, for_each, has_list_first
from gtnpy.tape import storage
from gtnpy.tape.arc_maps import IDENTITY, fitted
from gtnpy.tape.lockstep import columns_of, walk_in_step
from gtnpy.tape.nodes import Gradient, Node, Tracked, link, recording
from gtnpy.tape.sums import tracked
from gtnpy.tape.walk import RELEASED, release, walk

_ONE = {dtype.itemsize: np.ones(1, dtype) for dtype in (FLOAT32, FLOAT64)}


@contextlib.contextmanager
def grad_mode(enabled: bool) -> Iterator[None]:
    token = recording.set(enabled)
    try:
        yield
    finally:
        recording.reset(token)


def no_grad(function: Any = None, /) -> Any:
    """A context manager and decorator under which results have no history and `calc_grad` False.

    It covers this thread, and the work that it hands to `parallel_for` and the list forms.
    """
    return grad_mode(False) if function is None else grad_mode(False)(function)


class _Pass(NamedTuple):
    gradients: dict[Node, Gradient]
    keeps_history: bool


def _run_pass(output: Graph, seed: Graph | None, traced: bool) -> dict[Node, Gradient]:
    value = snapshot(output)
    if seed is None:
        return {} if value.node is None else walk(value.node, _ones_like(value.weights), traced)
    given = snapshot(seed)
    size = len(value.weights)
    if len(given.weights) != size:
        problem = f"has {len(given.weights)} arcs, but the graph to differentiate has {size}"
        raise ArgumentError(RuntimeError, problem, "grad")
    if value.node is None:
        return {}
    delta = fitted(Tracked(given.weights, given.node if traced else None), size, value.dtype)
    return walk(value.node, delta if traced else delta.weights, traced)


def _ones_like(weights: Array) -> Array:
    return _ONE[weights.itemsize] if len(weights) == 1 else np.ones_like(weights)


def _commit(gradients: dict[Node, Gradient], keeps_history: bool) -> None:
    """Only a pass that has succeeded changes anything."""
    storage.add_gradients(gradients.items())
    if not keeps_history:
        release(gradients)


def _commit_in_turn(outcome: _Pass) -> None:
    # Threads may all have walked a shared history before the first of them freed it.
    if any(node.rule is RELEASED for node in outcome.gradients):
        RELEASED.backward(None, ())
    _commit(*outcome)


def _backward_in_step(graphs: list[Graph], keeps_history: bool) -> bool:
    """False if the histories cannot go in step."""
    values = snapshots(graphs)
    roots = columns_of([value.node for value in values])
    if roots is None:
        return False
    for column, gradients in walk_in_step(roots, [_ones_like(value.weights) for value in values]):
        storage.add_gradients(zip(column.nodes, gradients, strict=True))
        if not (keeps_history or column.are_leaves):
            release(column.nodes)
    return True


def _seeded_pass(g: Graph, grad: Graph | None, retain_graph: bool, create_graph: bool) -> _Pass:
    return _Pass(_run_pass(g, grad, create_graph), retain_graph or create_graph)


def _backward_each(
    graphs: list[Graph],
    grads: Sequence[Graph | None],
    retain_graphs: list[bool],
    create_graph: bool,
) -> list[None]:
    is_plain = not create_graph and not any(grads) and len(set(retain_graphs)) == 1
    if not (is_plain and _backward_in_step(graphs, retain_graphs[0])):
        lists = (graphs, grads, retain_graphs)
        for_each(_seeded_pass, *lists, consume=_commit_in_turn, create_graph=create_graph)
    return []


def _backward_each_unseeded(graphs: list[Graph], retain_graphs: list[bool], **options: bool) -> Any:
    return _backward_each(graphs, [None] * len(graphs), retain_graphs, **options)


@batched(_backward_each_unseeded)
def _backward__unseeded(
    g: Graph, retain_graph: Flag = False, *, create_graph: Flag = False
) -> None:
    _commit(*_seeded_pass(g, None, retain_graph, create_graph))


@batched(_backward_each)
def _backward__seeded(
    g: Graph, grad: Graph | None, retain_graph: Flag = False, *, create_graph: Flag = False
) -> None:
    _commit(*_seeded_pass(g, grad, retain_graph, create_graph))


_unseeded = checked(_backward__unseeded)
_seeded = checked(_backward__seeded)
_unseeded_lists = ListForm(_backward__unseeded)
_seeded_lists = ListForm(_backward__seeded)


@overload
def backward(g: Graph, retain_graph: bool = False, *, create_graph: bool = False) -> None: ...
@overload
def backward(
    g: Graph, grad: Graph | None, retain_graph: bool = False, *, create_graph: bool = False
) -> None: ...
@overload
def backward(
    graphs: Sequence[Graph], retain_graphs: Sequence[int] = ..., *, create_graph: bool = False
) -> None: ...
@overload
def backward(
    graphs: Sequence[Graph],
    grads: Sequence[Graph],
    retain_graphs: Sequence[int] = ...,
    *,
    create_graph: bool = False,
) -> None: ...
def backward(*args: Any, **kwargs: Any) -> None:
    """Adds the gradient of `g` to the `grad()` of every graph in its history, and of `g` itself.

    The forms are `backward(g, retain_graph=False)` and `backward(g, grad, retain_graph=False)`.
    `g` is usually a scalar graph, or a list of them. The pass starts from a gradient of 1 on each of
    its arcs, or from the weights of `grad`, which is a graph with the same arcs.

    Without `retain_graph` the history is freed, and another pass through it is a ValueError.
    `create_graph=True` keeps the history and gives the gradients one too, so that they can be
    differentiated.
    """
    if len(args) == 1 and type(args[0]) is Graph and not kwargs:
        value = snapshot(args[0])  # The usual call has nothing to bind or to check.
        if value.node is not None:
            _commit(walk(value.node, _ones_like(value.weights)), keeps_history=False)
        return
    is_seeded = len(args) > 2 or "grad" in kwargs or "grads" in kwargs
    second = args[1] if len(args) > 1 else False
    if has_list_first(args, kwargs, "g"):
        if isinstance(second, list | tuple):
            is_seeded |= "retain_graphs" in kwargs or any(
                isinstance(each, Graph) for each in second
            )
        list_form = _seeded_lists if is_seeded else _unseeded_lists
        list_form(args, kwargs)
    elif is_seeded or second is None or isinstance(second, Graph):
        _seeded(*args, **kwargs)
    else:
        _unseeded(*args, **kwargs)


def _as_graphs(value: Any) -> Any:
    return [value] if isinstance(value, Graph) else list_of(instance_of(Graph))(value)


OneOrMoreGraphs: TypeAlias = Annotated[Any, _as_graphs, "Graph | Sequence[Graph]"]


@checked
def grad(
    output: Graph,
    inputs: OneOrMoreGraphs,
    grad: Graph | None = None,
    *,
    retain_graph: Flag = False,
    create_graph: Flag = False,
) -> list[Graph]:
    """The gradients of a result, without storing them on any graph.

    Args:
        output: The result, which is usually a scalar graph.
        inputs: The graphs to differentiate by.
        grad: The seed, as for `backward`.
        retain_graph: Whether the history stays, for another pass.
        create_graph: Whether the gradients get a history of their own, for second derivatives.

    Returns:
        For each input, a graph with its nodes and arcs whose weights are the derivatives. They are
        zeros if `output` does not depend on it.
    """
    values = snapshots(inputs)
    if not output.calc_grad:
        raise ArgumentError(RuntimeError, "has calc_grad=False, so it has no gradients", "output")
    for item, value in enumerate(values):
        if value.node is None:
            raise ArgumentError(RuntimeError, "has calc_grad=False", "inputs").at(item)
    gradients = _run_pass(output, grad, create_graph)
    results = []
    for value in values:
        assert value.node is not None
        found = gradients.get(value.node)
        total = tracked(np.zeros(0, value.dtype) if found is None else found)
        total = fitted(total, len(value.weights), value.dtype)
        # A constant gradient still gets a node, so that its own gradient is zero and not an error.
        node = (link(IDENTITY, (total.node,)) or Node()) if create_graph else None
        results.append(wrap(Value(value.topology, total.weights, node)))
    if not (retain_graph or create_graph):
        release(gradients)
    return results
