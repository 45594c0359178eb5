"""CTC, RNN-T and the forward score of any graphs, on JAX's arrays."""

from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from gtnpy.autograd import OneOrMoreGraphs
from gtnpy.core.arguments import ArgumentError, Count, Finite, as_int, checked, wrong_type
from gtnpy.criterion.checks import LossInputError, check_blank, check_shape, counted_from_end
from gtnpy.criterion.transducers import RNNT_TYPES, RnntType
from gtnpy.graph import Graph, snapshots
from gtnpy.jax.evaluation import Call, evaluate
from gtnpy.recursions import transcripts, transducers
from gtnpy.recursions.with_graphs import ForwardScore

# XLA's scatter is slow, so gathering must leave at most one in this many classes.
_WORTH_GATHERING = 2


def _as_array(value: Any) -> jax.Array:
    try:
        return jnp.asarray(value)
    except (TypeError, ValueError):
        raise wrong_type("an array of numbers", value) from None


def _as_scores(value: Any) -> jax.Array:
    array = _as_array(value)
    if not jnp.issubdtype(array.dtype, jnp.floating):
        raise ArgumentError(TypeError, f"must hold floating-point numbers, not {array.dtype}")
    return array


def _as_integers(value: Any) -> jax.Array:
    array = _as_array(value)
    if array.size and not jnp.issubdtype(array.dtype, jnp.integer):
        raise ArgumentError(TypeError, f"must hold integers, not {array.dtype}")
    return array.astype(jnp.int32)


Scores: TypeAlias = Annotated[Any, _as_scores, "ArrayLike"]
Integers: TypeAlias = Annotated[Any, _as_integers, "ArrayLike"]
Paddings: TypeAlias = Annotated[Any, lambda value: _as_array(value) != 0, "ArrayLike"]


def _widened(array: jax.Array) -> jax.Array:
    """XLA fuses this with what follows, so half precision is never widened whole."""
    return array.astype(jnp.promote_types(array.dtype, jnp.float32))


def _log_softmax_at(logits: jax.Array, index: jax.Array | None, is_used: jax.Array) -> jax.Array:
    """At all classes if there is no index. A row that is not used may hold anything."""
    logits = jnp.where(is_used[..., None], logits, 0)
    wide = _widened(logits)
    tops = jax.lax.stop_gradient(wide.max(-1, keepdims=True).clip(min=np.finfo(wide.dtype).min))
    totals = jnp.exp(wide - tops).sum(-1, keepdims=True)
    if index is not None:
        wide = _widened(jnp.take_along_axis(logits, index, -1, mode="clip"))
    return wide - tops - jnp.log(jnp.where(totals == 0, 1, totals))


@checked
def ctc_loss(
    logits: Scores,
    logit_paddings: Paddings,
    labels: Integers,
    label_paddings: Paddings,
    *,
    blank_id: Count = 0,
    delay_penalty: Finite = 0.0,
) -> jax.Array:
    """The CTC loss, with the arguments of `optax.ctc_loss`.

    Args:
        logits: Batch x frames x classes.
        logit_paddings: Batch x frames, with 1 at the frames to leave out.
        labels: Batch x labels.
        label_paddings: Batch x labels, with 1 at the labels to leave out.
        blank_id: The blank's class.
        delay_penalty: As for `gtnpy.torch.ctc_loss`.

    Returns:
        A loss for each item. One that cannot be aligned gives inf and a zero gradient, where optax
        gives about 1e5.
    """
    check_shape(logits.shape, "logits", "batch x frames x classes", None, None, None)
    batch, num_frames, num_classes = logits.shape
    check_shape(logit_paddings.shape, "logit_paddings", "batch x frames", batch, num_frames)
    check_shape(labels.shape, "labels", "batch x labels", batch, None)
    check_shape(label_paddings.shape, "label_paddings", "batch x labels", *labels.shape)
    check_blank(blank_id, num_classes, "blank_id")
    integers = [logit_paddings, labels, label_paddings]
    index = None
    if _WORTH_GATHERING * (labels.shape[1] + 1) <= num_classes:
        tokens = jnp.where(label_paddings, blank_id, labels)
        columns = jnp.pad(tokens, ((0, 0), (1, 0)), constant_values=blank_id)
        integers.append(columns)
        index = columns[:, None]
    scores = _log_softmax_at(logits, index, ~logit_paddings)
    options = transcripts.Options(batch, num_classes, blank_id, delay_penalty)
    call = Call("ctc_loss", transcripts.MASKED_CTC, options, (("targets", "labels"),))
    return evaluate(call, [scores], integers)


@checked
def rnnt_loss(
    logits: Scores,
    labels: Integers,
    logit_lengths: Integers,
    label_lengths: Integers,
    *,
    blank_id: Annotated[int, as_int] = 0,
    rnnt_type: RnntType = "regular",
    delay_penalty: Finite = 0.0,
    fastemit_lambda: Finite = 0.0,
) -> jax.Array:
    """The RNN-T loss.

    Args:
        logits: The joiner's output, as batch x frames x (labels + 1) x classes.
        labels: Batch x labels, with any padding.
        logit_lengths: Each item's number of frames.
        label_lengths: Each item's number of labels.
        blank_id: The blank's class. A negative one counts from the end.
        rnnt_type: A "regular" label stays on its frame, a "modified" one moves to the next, and a
            "constrained" one also pays for the blank that would follow it.
        delay_penalty: With a penalty of d, a label at frame t, of the item's T, gains d * ((T - 1)
            / 2 - t).
        fastemit_lambda: The gradient of the labels' log-probabilities is multiplied by 1 plus this.
            The loss stays as it is.

    Returns:
        A loss for each item. An item with no path gives inf and a zero gradient.
    """
    check_shape(logits.shape, "logits", "batch x frames x (labels + 1) x classes", *[None] * 4)
    batch, num_frames, width, num_classes = logits.shape
    check_shape(labels.shape, "labels", "batch x labels", batch, width - 1)
    check_shape(logit_lengths.shape, "logit_lengths", "one for each item", batch)
    check_shape(label_lengths.shape, "label_lengths", "one for each item", batch)
    blank = counted_from_end(blank_id, num_classes)
    check_blank(blank, num_classes, "blank_id")
    has_frame = jnp.arange(num_frames) < logit_lengths[:, None]
    has_position = jnp.arange(width) <= label_lengths[:, None]
    next_labels = jnp.pad(labels, ((0, 0), (0, 1)))
    index = jnp.stack([jnp.full_like(next_labels, blank), next_labels], -1)[:, None]
    scores = _log_softmax_at(logits, index, has_frame[:, :, None] & has_position[:, None])
    variant = (RNNT_TYPES.index(rnnt_type), delay_penalty, fastemit_lambda)
    options = transducers.Options(batch, num_classes, blank, *variant)
    names = (("targets", "labels"), ("target_lengths", "label_lengths"))
    call = Call("rnnt_loss", transducers.WITH_LENGTHS, options, names)
    return evaluate(call, [scores], [logit_lengths, labels, label_lengths])


def _weight_rows(graphs: Sequence[Graph], weights: Any) -> jax.Array:
    """A padded row for each graph."""
    values = snapshots(graphs)
    width = max(len(value.weights) for value in values)
    if weights is None:
        return jnp.asarray(
            [np.pad(each.weights, (0, width - len(each.weights))) for each in values]
        )
    if len(graphs) == 1 and not (isinstance(weights, list | tuple) and len(weights) == 1):
        weights = [weights]
    if not isinstance(weights, list | tuple) and jnp.ndim(weights) == 0:
        raise ArgumentError(TypeError, "must be a list with an array for each graph", "weights")
    if len(weights) != len(graphs):
        problem = f"has {len(weights)} entries for {len(graphs)} graphs"
        raise ArgumentError(LossInputError, problem, "weights")
    rows = []
    for item, (value, own) in enumerate(zip(values, weights, strict=True)):
        row = jnp.ravel(jnp.asarray(value.weights if own is None else own))
        if len(row) != len(value.weights):
            problem = f"has {len(row)} entries, but the graph has {len(value.weights)} arcs"
            raise ArgumentError(LossInputError, problem, "weights").at(item)
        rows.append(jnp.pad(row, (0, width - len(row))))
    return jnp.stack(rows)


@checked
def forward_score(
    scores: Scores, lengths: Integers | None, graphs: OneOrMoreGraphs, weights: Any = None
) -> jax.Array:
    """For each item, `gtnpy.forward_score` of the product of its frames with its graph.

    Args:
        scores: Batch x frames x classes, which are not normalised.
        lengths: Each item's number of frames, or None for all.
        graphs: One for each item, or one for all. They may have epsilon arcs, but no cycle of them.
            They are constants of a compiled function, so a function of other graphs is compiled
            again.
        weights: In place of the graphs' own: an array with one for each arc, or a list of those for
            a list of graphs.

    Returns:
        A score for each item, which is differentiable in `scores` and `weights`. With no path it is
        -inf, and the gradient is zero.
    """
    check_shape(scores.shape, "scores", "batch x frames x classes", None, None, None)
    batch, num_frames, num_classes = scores.shape
    if lengths is None:
        lengths = jnp.full(batch, num_frames)
    if len(graphs) not in (1, batch):
        problem = f"has {len(graphs)} graphs for a batch of {batch}"
        raise ArgumentError(LossInputError, problem, "graphs")
    if not batch:
        return _widened(scores.sum((1, 2)))
    recursion = ForwardScore(graphs, batch, num_classes)
    if recursion.gathered is not None:
        scores = jnp.take_along_axis(scores, recursion.gathered[:, None].clip(min=0), -1)
    scores = _widened(scores)
    rows = _weight_rows(graphs, weights).astype(scores.dtype)
    return evaluate(Call("forward_score", recursion, ()), [scores, rows], [lengths])
