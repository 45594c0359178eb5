"""Each feature through each interface that has it, on a small and a large input.

python -m benchmarks.interfaces [WORD...]
"""

import contextlib
import functools
import io
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import torch

import gtnpy as gtn
import gtnpy.jax as gj
import gtnpy.torch as gt
from benchmarks import programs
from benchmarks.harness import alternate, duration
from benchmarks.rows import is_wanted
from gtnpy import cli, criterion, speech

INTERFACES = ("A loop", "List form", "torch", "JAX", "Command")


class Size(NamedTuple):
    batch: int
    frames: int
    classes: int
    labels: int


SIZES = {"small": Size(3, 23, 11, 4), "large": Size(20, 430, 170, 70)}


class Batch:
    """Random scores and targets. The blank is class 0."""

    def __init__(self, size):
        self.size = size
        items = range(size.batch)
        self.scores = np.stack([programs.log_probs(size.frames, size.classes, i) for i in items])
        self.targets = [list(programs.labels(size.labels, size.classes, item)) for item in items]
        self.padded = torch.tensor(self.targets)
        self.frames = torch.full((size.batch,), size.frames)
        self.lengths = torch.full((size.batch,), size.labels)


def on_graphs(loss, scores, *lists):
    def loop():
        for own, *rest in zip(scores, *lists, strict=True):
            gtn.backward(loss(gtn.emissions_graph(own), *rest))

    def list_form():
        gtn.backward(loss([gtn.emissions_graph(own) for own in scores], *lists))

    return {"A loop": loop, "List form": list_form}


def on_tensors(loss, scores):
    tensor = torch.from_numpy(scores).requires_grad_()
    return {"torch": lambda: torch.autograd.grad(loss(tensor).sum(), tensor)}


def in_jax(loss, scores):
    gradient = jax.jit(jax.grad(lambda array: loss(array).sum()))
    array = jax.numpy.asarray(scores)
    return {"JAX": lambda: gradient(array).block_until_ready()}


def ctc(b):
    paddings = np.zeros(b.scores.shape[:2]), np.zeros(b.padded.shape)
    return (
        on_graphs(lambda e, t: criterion.ctc_loss(e, t, 0), b.scores, b.targets)
        | on_tensors(
            lambda x: gt.ctc_loss(x.transpose(0, 1), b.padded, b.frames, b.lengths), b.scores
        )
        | in_jax(lambda x: gj.ctc_loss(x, paddings[0], b.padded.numpy(), paddings[1]), b.scores)
    )


def rnnt(b):
    """With a quarter of the frames and labels, since the logits hold their product."""
    batch, frames, classes, labels = b.size
    frames, labels = frames // 4, labels // 4
    shape = (batch, frames, labels + 1, classes)
    logits = np.random.default_rng(0).standard_normal(shape, np.float32)
    rest = (b.padded[:, :labels], b.frames // 4, b.lengths // 4)
    rows = logits.reshape(batch, -1, classes)
    return (
        on_graphs(lambda e, t: criterion.rnnt_loss(e, t, 0), rows, rest[0].tolist())
        | on_tensors(lambda x: gt.rnnt_loss(x, *rest, blank=0), logits)
        | in_jax(lambda x: gj.rnnt_loss(x, *[each.numpy() for each in rest], blank_id=0), logits)
    )


def mmi(b):
    lm = speech.NgramLM.estimate(b.targets, 2)
    topology = criterion.ctc_topology(b.size.classes, 0)
    denominator = gtn.project_input(gtn.compose(topology, lm.graph()))
    numerators = gtn.intersect([criterion.ctc_graph(t, 0) for t in b.targets], [denominator])
    module = gt.MMILoss(denominator, batch_first=True)

    def by_scores(x):
        return gj.forward_score(x, None, denominator) - gj.forward_score(x, None, numerators)

    return (
        on_graphs(criterion.mmi_loss, b.scores, numerators, [denominator] * b.size.batch)
        | on_tensors(lambda x: module(x, numerators), b.scores)
        | in_jax(by_scores, b.scores)
    )


def asg(b):
    module = gt.ASGLoss(b.size.classes, 2, batch_first=True)
    transitions = [criterion.ngram_graph(b.size.classes, 2)] * b.size.batch
    return on_graphs(criterion.asg_loss, b.scores, transitions, b.targets) | on_tensors(
        lambda x: module(x, b.padded), b.scores
    )


def stc(b):
    module = gt.STCLoss(0, -1.0, batch_first=True)
    return on_graphs(
        lambda e, t: criterion.stc_loss(e, t, 0, -1.0), b.scores, b.targets
    ) | on_tensors(lambda x: module(x, b.padded), b.scores)


def otc(b):
    module = gt.OTCLoss(batch_first=True)
    with_star = np.pad(b.scores, ((0, 0), (0, 0), (0, 1)), constant_values=-5)
    return on_graphs(
        lambda e, t: criterion.otc_loss(e, t, 0, b.size.classes), with_star, b.targets
    ) | on_tensors(lambda x: module(x, b.padded), b.scores)


def best_path(b):
    def loop():
        for scores, target in zip(b.scores, b.targets, strict=True):
            graph = criterion.ctc_graph(target, 0)
            gtn.viterbi_path(gtn.intersect(gtn.emissions_graph(scores, False), graph))

    def list_form():
        emissions = [gtn.emissions_graph(scores, False) for scores in b.scores]
        gtn.viterbi_path(gtn.intersect(emissions, [criterion.ctc_graph(t, 0) for t in b.targets]))

    tensor = torch.from_numpy(b.scores)
    aligned = functools.partial(gt.forced_align, tensor, b.padded)
    return {"A loop": loop, "List form": list_form, "torch": aligned}


class Corpus:
    """The shipped utterances, repeated to make as many as a batch has, of ten times its frames."""

    def __init__(self, size):
        self._folder = tempfile.TemporaryDirectory()
        self.folder = Path(self._folder.name)
        data = Path(gtn.__file__).parent / "data"
        self.token_file = data / "vocab.json"
        self.tokens = speech.Tokens.load(self.token_file)
        lines = [line.split(" ", 1) for line in (data / "transcripts.txt").read_text().splitlines()]
        self.emissions = []
        self.texts = []
        for item in range(size.batch):
            chosen = [lines[(item + turn) % len(lines)] for turn in range(size.frames // 15)]
            self.emissions.append(np.concatenate([np.load(data / f"{n}.npy") for n, _ in chosen]))
            self.texts.append(" ".join(f"{text}." for _, text in chosen))
            np.save(self.folder / f"u{item}.npy", self.emissions[-1])
            (self.folder / f"u{item}.txt").write_text(self.texts[-1])

    def command(self, name, *options):
        """In this process, so without the time that Python takes to start."""
        arguments = [name, self.folder, "--tokens", self.token_file, *options]
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            assert cli.main(list(map(str, arguments))) == 0


def on_corpus(function, command, *options):
    def feature(b):
        c = Corpus(b.size)
        pairs = list(zip(c.emissions, c.texts, strict=True))
        return {
            "A loop": lambda: [function(*pair, c.tokens) for pair in pairs],
            "Command": lambda: c.command(command, *options),
        }

    return feature


def decoding(b):
    c = Corpus(b.size)
    speech.NgramLM.estimate(c.texts).save(c.folder / "own.lm")
    decoder = speech.Decoder(c.tokens, lm=c.folder / "own.lm")
    return {
        "A loop": lambda: list(map(decoder.decode, c.emissions)),
        "Command": lambda: c.command("decode", "--lm", c.folder / "own.lm"),
    }


FEATURES = {
    "CTC": ctc,
    "RNN-T": rnnt,
    "LF-MMI": mmi,
    "ASG": asg,
    "STC": stc,
    "OTC": otc,
    "Best path": best_path,
    "`align`": on_corpus(speech.align, "align"),
    "`segment`": on_corpus(speech.segment, "segment", "--output", "-"),
    "Decoding": decoding,
}


def row(name, size_name):
    works = FEATURES[name](Batch(SIZES[size_name]))
    for work in works.values():
        work()
    contenders = [lambda work=work: work for work in works.values()]
    times = dict(zip(works, map(duration, alternate(contenders)), strict=True))
    return f"| {name}, {size_name} | {' | '.join(times.get(each, '') for each in INTERFACES)} |"


def main(*words):
    gtn.set_num_threads(1)
    torch.set_num_threads(1)
    print(f"| Work | {' | '.join(INTERFACES)} |\n|---|{'--:|' * len(INTERFACES)}")
    for name in FEATURES:
        for size_name in SIZES:
            if is_wanted(f"{name}, {size_name}", words):
                print(row(name, size_name), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
