"""How gtnpy behaves under torch's compiler and transforms, and at the end of a backward pass."""

import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar, cast

import torch
from torch import Tensor

Entry = TypeVar("Entry", bound=Callable[..., Any])
Result = TypeVar("Result")


def eager(function: Entry) -> Entry:
    """Runs as it is inside a model that torch.compile has traced, which breaks the graph."""
    return cast(Entry, torch.compiler.disable(function))  # type: ignore[no-untyped-call]


def one_step(function: Entry) -> Entry:
    """Keeps a function of tensors whole in torch.compile's graph, with its own `autograd.Function`s."""
    return cast(Entry, torch.compiler.allow_in_graph(function))  # type: ignore[no-untyped-call]


def quick_to_bind(function: type[Result]) -> type[Result]:
    """At every call, torch binds a Function's arguments to the signature of its `forward`."""
    anything = inspect.Parameter("arguments", inspect.Parameter.VAR_POSITIONAL)
    function.forward.__signature__ = inspect.Signature([anything])  # type: ignore[attr-defined]
    return function


def slices(count: int, in_dims: Sequence[int | None], tensors: Sequence[Any]) -> list[list[Any]]:
    """For a `vmap` rule: the arguments of each call that it stands for."""
    pairs = list(zip(tensors, in_dims, strict=True))
    return [
        [tensor if dim is None else tensor.select(dim, index) for tensor, dim in pairs]
        for index in range(count)
    ]


def stacked(results: Sequence[Sequence[Tensor | None]]) -> tuple[Any, Any]:
    """What a `vmap` rule returns, from the tuples that its calls gave."""
    by_output: list[Any] = list(zip(*results, strict=True))
    outputs = tuple(None if each[0] is None else torch.stack(each) for each in by_output)
    return outputs, tuple(None if output is None else 0 for output in outputs)


def in_front(count: int, in_dims: Sequence[int | None], arguments: Sequence[Any]) -> list[Any]:
    """For a `vmap` rule of a function that takes any leading axes: tensors with the new axis first."""
    moved = []
    for argument, dim in zip(arguments, in_dims, strict=True):
        if dim is not None:
            argument = argument.movedim(dim, 0)
        elif isinstance(argument, Tensor):
            argument = argument.expand(count, *argument.shape)
        moved.append(argument)
    return moved


def refuse_vmap(*arguments: Any) -> NoReturn:
    raise RuntimeError(
        "a graph has one set of weights, so vmap cannot map over a tensor that goes into one; "
        "pass the whole batch to emissions_graphs, or call pack_graphs outside vmap"
    )


class _Plainly(torch.autograd.Function):
    vmap = staticmethod(refuse_vmap)

    @staticmethod
    def forward(work: Callable[..., None], *tensors: Tensor) -> Tensor:
        work(*tensors)
        return torch.empty(0, device="cpu")

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.mark_non_differentiable(output)


def plainly(work: Callable[..., Result], *tensors: Tensor) -> Result:
    """`work(*tensors)` outside any of torch.func's transforms, where tensors have NumPy views."""
    results = []
    _Plainly.apply(lambda *plain: results.append(work(*plain)), *tensors)  # type: ignore[no-untyped-call]
    return results.pop()


def keep_state(ctx: Any, state: Any) -> None:
    """Keeps a Python object for the backward pass. As with saved tensors, the last pass frees it."""
    keeper: Any = torch.empty(0, device="cpu")
    keeper.token = ctx.token = object()
    ctx.state = state
    ctx.save_for_backward(keeper)


def kept_state(ctx: Any) -> Any:
    """Torch tells a Function nothing of `retain_graph`, so the state lives as long as its keeper."""
    (keeper,) = ctx.saved_tensors
    state = ctx.state() if isinstance(ctx.state, weakref.ref) else ctx.state
    if getattr(keeper, "token", None) is ctx.token:  # A hook on saved tensors may have replaced it.
        keeper.state = state
        ctx.state = weakref.ref(state)
    return state
