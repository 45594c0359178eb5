"""The transducers on one thread, forward and backward, beside torchaudio's, k2's and transformers'."""

import os
import pickle
import subprocess
from pathlib import Path

import numpy as np

from benchmarks import programs
from benchmarks.against_torch import use_threads
from benchmarks.harness import Missing, Row, peer


def in_this_python(module, step, inputs):
    torch = peer("torch")
    function = getattr(peer("benchmarks.torch_steps"), step)
    tensors = [torch.from_numpy(array) for array in inputs]

    def work():
        total, gradient = function(module, *tensors)
        return lambda: (total.item(), gradient[:, 0])

    return lambda: use_threads(1) or work


def in_old_python(module, step, inputs):
    """torchaudio and k2 need an older torch, so they run in the Python that TORCHAUDIO_PYTHON names."""
    if not os.environ.get("TORCHAUDIO_PYTHON"):
        raise Missing("TORCHAUDIO_PYTHON is not set")
    script = Path(__file__).with_name("old_torch_server.py")
    command = [os.environ["TORCHAUDIO_PYTHON"], script, module, step]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def ask(message):
        pickle.dump(message, server.stdin, protocol=4)
        server.stdin.flush()
        return pickle.load(server.stdout)

    ask([(array.tobytes(), array.dtype.str, array.shape) for array in inputs])
    return lambda: lambda: ask("run") and (lambda: ask("answer"))


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def targets_and_lengths(batch, frames, length, classes):
    """Neither the first class nor the last is used, so either can be the blank."""
    targets = np.array([programs.labels(length, classes - 1, item) for item in range(batch)])
    return [
        each.astype(np.int32) for each in (targets, np.full(batch, frames), np.full(batch, length))
    ]


def rnnt_inputs(batch, frames, length, classes):
    return [
        normal(batch, frames, length + 1, classes),
        *targets_and_lengths(batch, frames, length, classes),
    ]


def tdt_inputs(batch, frames, length, classes):
    logits, *rest = rnnt_inputs(batch, frames, length, classes)
    return [logits, normal(batch, frames, length + 1, 5), *[each.astype(np.int64) for each in rest]]


def pruned_inputs(batch, frames, length, classes):
    symbols = targets_and_lengths(batch, frames, length, classes)[0].astype(np.int64)
    boundary = np.tile([0, 0, length, frames], (batch, 1))
    return [normal(batch, frames, classes), normal(batch, length + 1, classes), symbols, boundary]


def picking_inputs(batch, frames, length, classes):
    index = np.random.default_rng(0).integers(classes, size=(batch, frames, length + 1, 2))
    return [normal(batch, frames, length + 1, classes), index]


RIVALS = {
    "torchaudio": lambda *work: in_old_python("torchaudio.functional", *work),
    "k2": lambda *work: in_old_python("k2", *work),
    "transformers": lambda *work: in_this_python(peer("transformers.loss.loss_tdt"), *work),
    "torch's ops": lambda *work: in_this_python(None, *work),
}


def row(title, step, make_inputs, shape, against, target):
    def make(ours):
        work = step, make_inputs(*shape)
        return in_this_python(peer("gtnpy.torch"), *work) if ours else RIVALS[against](*work)

    name = "{}, batch {}, {} frames, {} labels, {:,} classes".format(title, *shape)
    return Row(name, against, target, make)


ROWS = [
    row("`torch.rnnt_loss`", "rnnt", rnnt_inputs, (8, 150, 40, 28), "torchaudio", 2),
    row("`torch.rnnt_loss`", "rnnt", rnnt_inputs, (8, 150, 40, 500), "torchaudio", 2),
    row("A whole step of pruned RNN-T", "pruned", pruned_inputs, (16, 300, 60, 500), "k2", 6),
    row("`torch.tdt_loss`", "tdt", tdt_inputs, (8, 150, 40, 1025), "transformers", 10),
    row(
        "`torch.log_softmax_at`",
        "log_softmax_at",
        picking_inputs,
        (8, 150, 40, 500),
        "torch's ops",
        5,
    ),
]
