"""Large graphs that a batch shares, as in LF-MMI, against the same items swept one at a time."""

import functools

import numpy as np

import gtnpy as gtn
from benchmarks import programs
from benchmarks.against_itself import threaded
from benchmarks.harness import Row, peer, test_data


@functools.cache
def wsj():
    """A real denominator, of 3,022 nodes and 50,984 arcs over 84 classes."""
    return gtn.load_openfst(test_data("losses", "den_fsm_wsj.txt"), label_offset=1).detach()


@functools.cache
def ctc_bigram():
    bigram = gtn.criterion.ngram_graph(500, 2).detach()
    bigram.set_weights(programs.log_probs(501, 500, seed=1))
    return gtn.compose(gtn.criterion.ctc_topology(500, 0).detach(), bigram)


@functools.cache
def backoff_4gram(classes=80, num_histories=(80, 3000, 20_000), num_arcs=180_000):
    """A random model, in which each history has a few arcs, and an epsilon to a shorter one."""
    rng = np.random.default_rng(0)
    histories = {(): 0}
    shorter = [()]
    for count in num_histories:
        longer = set()
        while len(longer) < count:
            longer.add((*shorter[rng.integers(len(shorter))], int(rng.integers(classes))))
        shorter = sorted(longer)
        histories.update((history, len(histories)) for history in shorter)

    def node_of(history):
        return histories[history] if history in histories else node_of(history[1:])

    listed = list(histories)
    ngrams = set(listed[1:])
    while len(ngrams) < num_arcs:
        ngrams.add((*listed[rng.integers(len(listed))], int(rng.integers(classes))))
    arcs = [(histories[each[:-1]], node_of(each), each[-1]) for each in sorted(ngrams)]
    arcs += [(histories[each], node_of(each[1:]), gtn.epsilon) for each in listed[1:]]
    return gtn.Graph.from_arrays(
        *np.transpose(arcs),
        weights=-rng.uniform(0.5, 4, len(arcs)),
        start=[0],
        accept=range(len(histories)),
        calc_grad=False,
    )


@functools.cache
def batch_of(shape):
    batch, frames, classes = shape
    return np.array([programs.log_probs(frames, classes, seed) for seed in range(batch)])


def graph_ops(denominator, shape, together=True):
    emissions = [gtn.emissions_graph(scores) for scores in batch_of(shape)]
    if together:
        gtn.backward(gtn.forward_score(gtn.intersect(emissions, [denominator()])))
    else:
        for each in emissions:
            gtn.backward(gtn.forward_score(gtn.intersect(each, denominator())))
    gradients = [each.grad().weights_to_numpy() for each in emissions]
    return lambda: gradients


def mmi_module(denominator, shape, together=True):
    torch = peer("torch")
    loss = peer("gtnpy.torch").MMILoss(denominator(), reduction="sum", batch_first=True)
    batch, _, classes = shape
    numerators = [
        gtn.criterion.ctc_graph(programs.labels(60, classes, seed), 0) for seed in range(batch)
    ]
    scores = torch.tensor(batch_of(shape), requires_grad=True)
    step = batch if together else 1
    for first in range(0, batch, step):
        loss(scores[first : first + step], numerators[first : first + step]).backward()
    return scores.grad.numpy


def row(name, target, denominator, shape, way=graph_ops):
    def make(ours):
        denominator()
        return lambda: functools.partial(way, denominator, shape, together=ours)

    return Row(f"Denominator: {name}, {shape[0]} x {shape[1]} frames", "a loop", target, make)


ROWS = [
    row("WSJ", 10, wsj, (128, 700, 84)),
    row("WSJ through `MMILoss`", 10, wsj, (128, 700, 84), mmi_module),
    row("WSJ", 8, wsj, (16, 700, 84)),
    row("WSJ", 0.95, wsj, (1, 700, 84)),
    row("CTC topology with a bigram of 500 pieces", 8, ctc_bigram, (16, 300, 500)),
    row("a back-off 4-gram of 200,000 arcs", 8, backoff_4gram, (16, 300, 80)),
    threaded("the WSJ denominator, 128 x 700 frames", 1.7, lambda: graph_ops(wsj, (128, 700, 84))),
]
