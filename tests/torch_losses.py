"""Every ready-made loss, as a function of one tensor of numbers and some tensors of integers."""

from typing import NamedTuple

import torch

import gtnpy as gtn
import gtnpy.torch as gt


class Case(NamedTuple):
    loss: object  # Gives a value for each item.
    scores: torch.Tensor
    integers: tuple


def _integers(batch, frames, labels, classes, generator):
    targets = torch.randint(1, classes, (batch, labels), generator=generator)
    return targets, frames - torch.arange(batch) % 2, labels - torch.arange(batch) % 2


def _pruned(kind):
    def loss(both, symbols, frames, labels):
        width = symbols.shape[1] + 1
        lm = both[:, :width]
        am = both[:, width:]
        boundary = torch.stack([0 * labels, 0 * labels, labels, frames], 1)
        options = {
            "boundary": boundary,
            "rnnt_type": kind,
            "delay_penalty": 0.1,
            "reduction": "none",
        }
        simple, posteriors = gt.rnnt_loss_smoothed(lm, am, symbols, 0, return_grad=True, **options)
        ranges = gt.get_rnnt_prune_ranges(*posteriors, boundary, 2)
        logits = torch.add(*gt.do_rnnt_pruning(am, lm, ranges))
        return simple + gt.rnnt_loss_pruned(logits, symbols, ranges, 0, **options)

    return loss


def _tdt(joint, *integers):
    return gt.tdt_loss(joint[..., :-3], joint[..., -3:], *integers, 0, [0, 1, 2], 0.1, "none")


def _rnnt(**options):
    return lambda *batch: gt.rnnt_loss(*batch, 0, reduction="none", **options)


def _mwer(scores, targets, *_):
    return gt.mwer_loss(scores[:, 0, : targets.shape[1]], errors=targets, reduction="none")


def _with_some_weights(module):
    for weights in module.parameters():
        weights.data = torch.arange(weights.numel()).sin()
    return lambda scores, *integers: module(scores, *integers)


def _mmi():
    module = gt.MMILoss(gtn.criterion.ngram_graph(3, 2), reduction="none", batch_first=True)

    def loss(scores, frames, *numerators):
        return module(scores, gt.GraphTensors(*numerators), frames)

    return loss


OPTIONS = {"reduction": "none", "batch_first": True}
ON_FRAMES = {
    "ctc": lambda classes: lambda x, *rest: gt.ctc_loss(x.transpose(0, 1), *rest, 0, "none"),
    "delayed ctc": lambda classes: (
        lambda x, *rest: gt.ctc_loss(x.transpose(0, 1), *rest, 0, "none", delay_penalty=0.1)
    ),
    "stc": lambda classes: gt.STCLoss(**OPTIONS),
    "otc": lambda classes: gt.OTCLoss(**OPTIONS),
    "asg": lambda classes: _with_some_weights(gt.ASGLoss(classes, **OPTIONS)),
    "pieces": lambda classes: gt.TransducerLoss([[k] for k in range(1, classes)], **OPTIONS),
    "mwer": lambda classes: _mwer,
}
ON_CELLS = {
    "rnnt": _rnnt(),
    "constrained rnnt": _rnnt(rnnt_type="constrained", delay_penalty=0.1),
    "unfused rnnt": _rnnt(fused_log_softmax=False),
    "tdt": _tdt,
}
PRUNED = {"pruned": _pruned("regular"), "modified pruned": _pruned("modified")}
NAMES = [*ON_FRAMES, *ON_CELLS, *PRUNED, "mmi"]


def case(name, batch=2, frames=5, labels=2, classes=20, dtype=torch.float64, seed=0):
    generator = torch.Generator().manual_seed(seed)
    integers = _integers(batch, frames, labels, classes, generator)
    shape = (batch, frames, classes)
    if name in ON_FRAMES:
        loss = ON_FRAMES[name](classes)
    elif name in ON_CELLS:
        loss = ON_CELLS[name]
        shape = (batch, frames, labels + 1, classes + 3 * (name == "tdt"))
    elif name in PRUNED:
        loss = PRUNED[name]
        shape = (batch, labels + 1 + frames, classes)
    else:
        loss = _mmi()
        targets = (integers[0] % 2 + 1).tolist()
        integers = (
            integers[1],
            *gt.pack_graphs([gtn.criterion.ctc_graph(each, 0) for each in targets]),
        )
    return Case(loss, torch.randn(shape, generator=generator).to(dtype), integers)


def results(loss, scores, integers):
    """The values, and their gradient for seeds that differ."""
    scores = scores.detach().requires_grad_()
    values = loss(scores, *integers)
    seeds = torch.arange(1, len(values) + 1).to(values)
    (gradient,) = torch.autograd.grad(values, scores, seeds)
    return torch.cat([values.detach().cpu(), gradient.cpu().ravel()]).double().numpy()
