"""How the bridge behaves under torch's compiler, and at the end of torch's backward pass."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

Entry = TypeVar("Entry", bound=Callable[..., Any])

# Torch has no public way to tell a Function about `retain_graph`. Without this one, state is kept.
_is_retained = getattr(torch._C._autograd, "_get_current_graph_task_keep_graph", lambda: True)


def eager(function: Entry) -> Entry:
    """Runs as it is inside a model that torch.compile has traced."""
    return cast(Entry, torch.compiler.disable(function))  # type: ignore[no-untyped-call]


def kept_state(ctx: Any) -> Any:
    """`ctx.state`, in a backward pass. As with torch's saved tensors, the last pass frees it."""
    state = ctx.state
    if state is None:
        raise RuntimeError(
            "backward has freed this loss's history; give that pass retain_graph=True, "
            "or detach() the loss"
        )
    if not _is_retained():
        ctx.state = None
    return state
