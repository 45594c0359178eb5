"""CTC on tensors, forward and backward, beside torch's and optax's."""

import contextlib
import os
import sys

import numpy as np

import gtnpy
from benchmarks import programs
from benchmarks.harness import Row, peer


def ctc_inputs(batch, frames, length, classes):
    scores = np.stack([programs.log_probs(frames, classes, item) for item in range(batch)], axis=1)
    return scores, np.array([programs.labels(length, classes, item) for item in range(batch)])


def use_threads(threads):
    torch = peer("torch")
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
    gtnpy.set_num_threads(threads)


def with_torch(loss, threads, scores, *rest, normalised_gradient=False):
    torch = peer("torch")
    scores, rest = torch.from_numpy(scores).requires_grad_(), [torch.from_numpy(x) for x in rest]

    def work():
        total = loss(scores, *rest, reduction="sum")
        (gradient,) = torch.autograd.grad(total, scores)
        return lambda: (
            total.item(),
            gradient[:, 0] + normalised_gradient * scores[:, 0].detach().exp(),
        )

    return lambda: use_threads(threads) or work


def on_cores(cores):
    """XLA has no setting for its number of threads, so the process is kept to that many cores."""
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


def with_jax(module, threads, scores, targets):
    jax = peer("jax")
    logits, labels = jax.numpy.asarray(scores.swapaxes(0, 1)), jax.numpy.asarray(targets)
    paddings = jax.numpy.zeros(logits.shape[:2]), jax.numpy.zeros(labels.shape)
    step = jax.jit(
        jax.value_and_grad(lambda x: module.ctc_loss(x, paddings[0], labels, paddings[1]).sum())
    )
    cores = sorted(os.sched_getaffinity(0))

    def work():
        total, gradient = jax.block_until_ready(step(logits))
        on_cores(cores)
        return lambda: (float(total), gradient[0])

    def prepare():
        gtnpy.set_num_threads(threads)
        on_cores(cores[:threads])
        return work

    return prepare


def ctc_row(shape, against, target, threads):
    def make(ours):
        scores, targets = ctc_inputs(*shape)
        if not ours and against == "optax":
            return with_jax(peer("optax"), threads, scores, targets)
        loss = peer("gtnpy.torch" if ours else "torch.nn.functional").ctc_loss
        lengths = np.full(shape[0], shape[1]), np.full(shape[0], shape[2])
        return with_torch(loss, threads, scores, targets, *lengths, normalised_gradient=ours)

    name = "`torch.ctc_loss`, batch {}, {} frames, {} labels, {:,} classes".format(*shape)
    return Row(f"{name}, {threads} thread{'s' * (threads > 1)}", against, target, make, 1e-2)


def jax_row(shape, target):
    def make(ours):
        return with_jax(peer("gtnpy.jax" if ours else "optax"), 1, *ctc_inputs(*shape))

    name = "`jax.ctc_loss` under `jit`, batch {}, {} frames, {} labels, {:,} classes".format(*shape)
    return Row(name, "optax", target, make, 1e-2)


# Each rival's target on one thread, and on two.
TARGETS = {
    (8, 1000, 100, 28): {"torch": (10, 10), "optax": (5, 5)},
    (32, 250, 44, 80): {"torch": (12, 12), "optax": (2.5, 2.5)},
    (32, 150, 35, 10_001): {"torch": (4, 4), "optax": (2, 2)},
    (64, 30, 6, 40): {"torch": (4, 3)},
}
ROWS = [
    ctc_row(shape, against, targets[against][threads - 1], threads)
    for against in ("torch", "optax")
    for threads in (1, 2)
    for shape, targets in TARGETS.items()
    if against in targets and (against == "torch" or sys.platform == "linux")
]
if sys.platform == "linux":
    ROWS += [jax_row(shape, target) for shape, target in zip(TARGETS, (8, 3, 3), strict=False)]
