"""Gradients of graphs: `backward`, `grad` and `no_grad`."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, TypeAlias, overload

import numpy as np

from gtnpy.core.arguments import ArgumentError, Flag, checked, instance_of, list_of
from gtnpy.core.constants import FLOAT32, FLOAT64
from gtnpy.core.signature import Signature
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.parallel import ListForm, has_list_first
from gtnpy.tape import storage
from gtnpy.tape.arc_maps import IDENTITY, fitted
from gtnpy.tape.nodes import Gradient, Node, Tracked, link, recording
from gtnpy.tape.sums import tracked
from gtnpy.tape.walk import RELEASED, release, walk

Pass: TypeAlias = tuple[dict[Node, Gradient], bool]  # Its gradients, and whether it keeps the tape.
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


def _run_pass(output: Graph, seed: Graph | None, traced: bool) -> dict[Node, Gradient]:
    value = snapshot(output)
    if seed is None:
        if value.node is None:
            return {}
        weights = value.weights
        ones = _ONE[weights.itemsize] if len(weights) == 1 else np.ones_like(weights)
        return walk(value.node, ones, traced)
    given, size = snapshot(seed), len(value.weights)
    if len(given.weights) != size:
        problem = f"has {len(given.weights)} arcs, but the graph that it seeds has {size}"
        raise ArgumentError(RuntimeError, problem, "grad")
    if value.node is None:
        return {}
    delta = fitted(Tracked(given.weights, given.node if traced else None), size, value.dtype)
    return walk(value.node, delta if traced else delta.weights, traced)


def _commit(outcome: Pass) -> None:
    """Only a pass that has succeeded changes anything."""
    gradients, retained = outcome
    storage.add_gradients(gradients.items())
    if not retained:
        release(gradients)


def _commit_in_turn(outcome: Pass) -> None:
    # Threads may all have walked a shared history before the first of them freed it.
    if any(node.rule is RELEASED for node in outcome[0]):
        RELEASED.backward(None, ())
    _commit(outcome)


def _backward__plain(g: Graph, retain_graph: Flag = False, *, create_graph: Flag = False) -> Pass:
    return _run_pass(g, None, create_graph), retain_graph or create_graph


def _backward__seeded(
    g: Graph, grad: Graph | None, retain_graph: Flag = False, *, create_graph: Flag = False
) -> Pass:
    return _run_pass(g, grad, create_graph), retain_graph or create_graph


_PLAIN, _SEEDED = (
    ListForm(form, Signature(form)) for form in (_backward__plain, _backward__seeded)
)
_plain, _seeded = checked(_backward__plain), checked(_backward__seeded)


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
    The seed is 1 on each arc of `g`, or the weights of `grad`. Without `retain_graph` the history
    is freed, and another pass through it is a ValueError. `create_graph=True` keeps the history
    and gives the gradients one too, so that they can be differentiated.
    """
    if len(args) == 1 and type(args[0]) is Graph and not kwargs:
        _commit((_run_pass(args[0], None, False), False))
        return
    seeded = len(args) > 2 or "grad" in kwargs or "grads" in kwargs
    second = args[1] if len(args) > 1 else False
    if has_list_first(args, kwargs, "g"):
        if isinstance(second, list | tuple):
            seeded |= "retain_graphs" in kwargs or any(isinstance(x, Graph) for x in second)
        (_SEEDED if seeded else _PLAIN).run(args, kwargs, _commit_in_turn)
    else:
        seeded |= second is None or isinstance(second, Graph)
        _commit(_seeded(*args, **kwargs) if seeded else _plain(*args, **kwargs))


def _as_graphs(value: Any) -> Any:
    return [value] if isinstance(value, Graph) else list_of(instance_of(Graph))(value)


OneOrMoreGraphs: TypeAlias = Annotated[Any, _as_graphs]


@checked
def grad(
    output: Graph,
    inputs: OneOrMoreGraphs,
    grad: Graph | None = None,
    *,
    retain_graph: Flag = False,
    create_graph: Flag = False,
) -> list[Graph]:
    """The gradient of `output` for each graph in `inputs`. No graph's own `grad()` changes.

    The other arguments are those of `backward`. An input that `output` does not depend on gets zeros.
    """
    values = [snapshot(graph) for graph in inputs]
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
