"""The simple joiner, log_softmax(am[t] + lm[u]), without its tensor of frames x labels x classes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gtnpy.torch.columns import take_columns
from gtnpy.torch.modes import in_front, one_step
from gtnpy.torch.softmax import log_probs_at
from gtnpy.torch.tensors import full_precision
from gtnpy.torch.transducers import blank_and_label

_FEWEST_PARTS = 8
_LARGEST_PART_ON_CPU = 1 << 18  # Entries, which then stay in the cache.


def _parts(am: Tensor) -> Iterator[tuple[slice, slice]]:
    """Items and frames, so that only a part of the scores is ever widened."""
    # Here torch 2.5 shows that it is compiling only by its symbolic sizes.
    if torch.compiler.is_compiling() or isinstance(am.numel(), torch.SymInt) or not am.numel():
        yield slice(None), slice(None)
        return
    batch, num_frames, _ = am.shape[-3:]
    count = max(_FEWEST_PARTS, am.numel() // _LARGEST_PART_ON_CPU if am.is_cpu else 0)
    num_items = max(batch // count, 1)
    step = max(num_frames // max(_FEWEST_PARTS // batch, 1), 1)
    for item in range(0, batch, num_items):
        for frame in range(0, num_frames, step):
            yield slice(item, item + num_items), slice(frame, frame + step)


class _Scaled(NamedTuple):
    exponentials: Tensor  # Of the scores less the tops.
    tops: Tensor


def _scaled(scores: Tensor) -> _Scaled:
    """In float64, since in float32 a sum underflows once `am` and `lm` disagree by 87."""
    wide = scores.to(torch.float32 if scores.is_mps else torch.float64)
    tops = wide.detach().amax(-1, keepdim=True).clamp(min=torch.finfo(wide.dtype).min)
    return _Scaled((wide - tops).exp_(), tops)


def _sums(of_am: Tensor, of_lm: Tensor) -> Tensor:
    return (of_am @ of_lm.mT).clamp(min=torch.finfo(of_am.dtype).tiny)


class _Normalisers(torch.autograd.Function):
    """logsumexp(am[t] + lm[u]) as batch x frames x positions, which is one matrix product."""

    @staticmethod
    def forward(am: Tensor, lm: Tensor) -> Tensor:
        result = am.new_empty((*am.shape[:-1], lm.shape[-2]), dtype=lm.dtype)
        for items, frames in _parts(am):
            of_am = _scaled(am[..., items, frames, :])
            of_lm = _scaled(lm[..., items, :, :])
            log_sums = _sums(of_am.exponentials, of_lm.exponentials).log()
            result[..., items, frames, :] = log_sums + of_am.tops + of_lm.tops.mT
        return result

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, *deltas: Tensor) -> Any:
        am, lm = ctx.saved_tensors
        # Made from the delta and the inputs, so that vmap maps over them if it does over any of those.
        origin = (
            deltas[0].detach()[..., :0].sum()
            + am.detach()[..., :0].sum()
            + lm.detach()[..., :0].sum()
        )
        for_am = origin.new_empty(am.shape, dtype=am.dtype)
        for_lm = origin.new_zeros(lm.shape, dtype=lm.dtype)
        for items, frames in _parts(am):
            # Padding has no delta, but may hold anything.
            of_am = _scaled(am[..., items, frames, :].nan_to_num(0, 0)).exponentials
            of_lm = _scaled(lm[..., items, :, :].nan_to_num(0, 0)).exponentials
            ratios = deltas[0][..., items, frames, :] / _sums(of_am, of_lm)
            for_am[..., items, frames, :] = of_am * (ratios @ of_lm)
            for_lm[..., items, :, :] += of_lm * (ratios.mT @ of_am)
        return for_am, for_lm

    @staticmethod
    def vmap(info: Any, in_dims: Any, *arguments: Any) -> Any:
        return _Normalisers.apply(*in_front(info.batch_size, in_dims, arguments)), 0  # type: ignore[no-untyped-call]


@one_step
def _normalisers(am: Tensor, lm: Tensor) -> Tensor:
    return _Normalisers.apply(am, lm)  # type: ignore[no-untyped-call]


def _joined(am_at: Tensor, lm_at: Tensor, normalisers: Tensor) -> Tensor:
    """An impossible cell's normaliser is as low as a number can be, and its scores stay -inf."""
    floor = torch.finfo(normalisers.dtype).min
    return am_at + lm_at[:, None] - normalisers.clamp(min=floor)[..., None]


def smoothed_scores(
    am: Tensor, lm: Tensor, labels: Tensor, blank: int, lm_only_scale: float, am_only_scale: float
) -> Tensor:
    """The scores of each cell's blank and next label, as batch x frames x positions x 2."""
    lm = lm.to(torch.promote_types(full_precision(am), lm.dtype))
    batch, width, _ = lm.shape
    index = blank_and_label(labels, blank)
    am_at = torch.unflatten(take_columns(am, index.flatten(1)), 2, (width, 2)).to(lm.dtype)
    rows = lm
    if am_only_scale:
        unigram = lm.softmax(-1).mean((0, 1))
        log_unigram = (unigram + torch.finfo(lm.dtype).tiny).log()
        rows = torch.cat([lm, log_unigram.expand(batch, 1, -1)], 1)
    normalisers = _normalisers(am, rows)

    scores = _joined(am_at, lm.gather(2, index), normalisers[:, :, :width])
    joint_scale = 1 - lm_only_scale - am_only_scale
    if joint_scale != 1:
        scores = scores * joint_scale if joint_scale else torch.zeros_like(scores)
    if lm_only_scale:
        scores = scores + lm_only_scale * log_probs_at(lm, index, None)[:, None]
    if am_only_scale:
        scores = scores + am_only_scale * _joined(
            am_at, log_unigram[index], normalisers[:, :, width:]
        )
    return scores
