"""A transducer's forward and backward pass, written once for gtnpy and its peer.

Each takes the module that has the loss, and gives the summed loss and one of its gradients.
"""

import torch


def _with_gradient(total, *inputs):
    return total, torch.autograd.grad(total, inputs)[0]


def rnnt(module, logits, *rest):
    return _with_gradient(module.rnnt_loss(logits.requires_grad_(), *rest, reduction="sum"), logits)


def pruned(module, am, lm, symbols, boundary):
    """As icefall's recipes do it, with a joiner that only adds."""
    inputs = am.requires_grad_(), lm.requires_grad_()
    options = {"termination_symbol": 0, "boundary": boundary, "reduction": "sum"}
    simple, posteriors = module.rnnt_loss_smoothed(
        lm, am, symbols, lm_only_scale=0.25, am_only_scale=0.1, return_grad=True, **options
    )
    ranges = module.get_rnnt_prune_ranges(*posteriors, boundary, 5)
    am_pruned, lm_pruned = module.do_rnnt_pruning(am, lm, ranges)
    total = simple + module.rnnt_loss_pruned(am_pruned + lm_pruned, symbols, ranges, **options)
    return _with_gradient(total, *inputs)


def tdt(module, token_logits, duration_logits, *rest):
    inputs = token_logits.requires_grad_(), duration_logits.requires_grad_()
    blank = token_logits.shape[3] - 1
    total = module.tdt_loss(*inputs, *rest, blank, [0, 1, 2, 3, 4], 0.02, "sum")
    return _with_gradient(total, *inputs)


def log_softmax_at(module, logits, index):
    """Without a module, it is done as a user would in torch."""
    logits.requires_grad_()
    if module is None:
        picked = logits.gather(-1, index) - logits.logsumexp(-1, keepdim=True)
    else:
        picked = module.log_softmax_at(logits, index)
    return _with_gradient(picked.sum(), logits)
