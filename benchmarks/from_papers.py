"""Losses and decoders from papers, each written in the most obvious way, timed beside plain CTC.

python -m benchmarks.from_papers [WORD...]
"""

import functools
import sys

import numpy as np

import gtnpy as gtn
from benchmarks import programs
from benchmarks.harness import alternate, duration
from benchmarks.rows import is_wanted

BATCH, FRAMES, CLASSES, LENGTH = 8, 300, 100, 40
TARGETS = [programs.labels(LENGTH, CLASSES, seed) for seed in range(BATCH)]
TOPOLOGY = gtn.criterion.ctc_topology(CLASSES, 0).detach()
BIGRAM = programs.bigram_graph(gtn, CLASSES, programs.log_probs(CLASSES + 1, CLASSES, 1))
EPSILON = gtn.epsilon


def peaked(target, seed):
    """Scores such as a half-trained model gives, with a spike for each token."""
    scores = 1.5 * np.random.default_rng(seed).normal(size=(FRAMES, CLASSES))
    scores[:, 0] += 8
    scores[np.linspace(3, FRAMES - 4, LENGTH).astype(int), target] += 12
    return (scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)).astype(np.float32)


SCORES = [peaked(target, seed) for seed, target in enumerate(TARGETS)]
TEACHER = [gtn.emissions_graph(0.9 * scores, calc_grad=False) for scores in SCORES]


def one_node(ilabels, olabels, weights=None):
    nodes = np.zeros(len(ilabels), int)
    return gtn.Graph.from_arrays(
        nodes, nodes, ilabels, olabels, weights, start=[0], accept=[0], calc_grad=False
    )


ANYTHING = one_node(range(CLASSES), range(CLASSES))
_TOKENS = np.arange(1, CLASSES)
# A transcript's token may be right, unspoken, or confused with the next.
EDITS = one_node(
    np.concatenate((_TOKENS, np.full_like(_TOKENS, EPSILON), np.roll(_TOKENS, 1))),
    np.tile(_TOKENS, 3),
    np.repeat([0.0, -3.0, -3.0], len(_TOKENS)),
)


def tokens(emissions):
    return gtn.compose(emissions, [TOPOLOGY])


def chains():
    return [gtn.chain_graph(target) for target in TARGETS]


def ctc_graphs():
    return [gtn.criterion.ctc_graph(target, 0) for target in TARGETS]


def plain_ctc(emissions):
    return gtn.forward_score(gtn.intersect(emissions, ctc_graphs()))


def wildcard_ctc(emissions):
    """Cai et al. 2022: anything may come before and after the transcript."""
    padded = [gtn.concat([ANYTHING, graph, ANYTHING]) for graph in ctc_graphs()]
    return gtn.forward_score(gtn.intersect(emissions, padded))


def maximum_entropy_ctc(emissions):
    """Liu et al. 2018."""
    alignments = gtn.compose(tokens(emissions), chains())
    return gtn.add(gtn.forward_score(alignments), gtn.scale(gtn.entropy(alignments), 0.2))


def ctc_crf(emissions):
    """Xiang and Ou 2019, with the model of tokens learned too."""
    denominators = gtn.compose(tokens(emissions), [BIGRAM])
    numerators = gtn.compose(denominators, chains())
    return gtn.subtract(gtn.forward_score(numerators), gtn.forward_score(denominators))


def state_level_risk(emissions):
    """Lattice-free sMBR, Kanda et al. 2018."""
    correct = gtn.frame_posteriors(gtn.compose(tokens(emissions), chains()))
    denominators = gtn.intersect(emissions, [BIGRAM])
    return [
        gtn.expected_cost(denominator, costs.detach(), on=frames)
        for denominator, costs, frames in zip(denominators, correct, emissions, strict=True)
    ]


def noisy_transcripts(emissions):
    """A channel of edits between the tokens and the transcript, Dufraux et al. 2019."""
    return gtn.forward_score(gtn.compose(gtn.compose(tokens(emissions), [EDITS]), chains()))


def sequence_distillation(emissions):
    """The student's score for the teacher's alignments, Huang et al. 2018."""
    teacher = gtn.intersect(TEACHER, ctc_graphs())
    return gtn.dot(gtn.frame_posteriors(teacher), emissions)


def product_of_experts(emissions):
    """Two models' lattices, multiplied: Hinton 2002."""
    graphs = ctc_graphs()
    both = gtn.intersect(gtn.intersect(emissions, graphs), gtn.intersect(TEACHER, [BIGRAM]))
    return gtn.forward_score(both)


def sampled_risk(emissions):
    """REINFORCE on sampled transcripts, Graves and Jaitly 2014."""
    return gtn.forward_score(gtn.sample(tokens(emissions), weighted=True, seed=0))


def n_best_risk(emissions):
    """The hypotheses for minimum word error training, Prabhavalkar et al. 2018."""
    lattices = gtn.compose(emissions, [TOPOLOGY], beam=6)
    return [gtn.forward_score(gtn.union(best)) for best in gtn.nbest(lattices, 4, unique=True)]


def pruned_denominator(emissions):
    """Lattice MMI, Povey 2003: the denominator is what lies near the best path."""
    return gtn.forward_score(gtn.prune(gtn.intersect(emissions, [BIGRAM]), 6))


def chunked_ctc(emissions):
    """Emissions that arrive in two halves, as in streaming, and are joined."""
    halves = [[gtn.emissions_graph(half) for half in np.split(each, 2)] for each in SCORES]
    return plain_ctc([gtn.concat(pair) for pair in halves])


def backward_ctc(emissions):
    """The reversed frames against the reversed transcript, as for a right-to-left model."""
    return gtn.forward_score(gtn.intersect(gtn.reverse(emissions), gtn.reverse(ctc_graphs())))


def keyword_spotting(emissions):
    """The best path that has a keyword in it, Rose and Paul 1990."""
    keywords = [gtn.concat([ANYTHING, gtn.chain_graph(each[5:9]), ANYTHING]) for each in TARGETS]
    return gtn.viterbi_score(gtn.compose(gtn.project_output(tokens(emissions)), keywords))


def greedy_decoding(emissions):
    best = gtn.viterbi_path(tokens(emissions))
    return gtn.forward_score(gtn.remove_epsilon(gtn.project_output(best)))


PROGRAMS = [
    wildcard_ctc,
    maximum_entropy_ctc,
    ctc_crf,
    state_level_risk,
    noisy_transcripts,
    sequence_distillation,
    product_of_experts,
    sampled_risk,
    n_best_risk,
    pruned_denominator,
    chunked_ctc,
    backward_ctc,
    keyword_spotting,
    greedy_decoding,
]


def train(program):
    gtn.backward(program([gtn.emissions_graph(scores) for scores in SCORES]))


def contender(program):
    train(program)
    return lambda: functools.partial(train, program)


def main(*words):
    gtn.set_num_threads(1)
    print("| Program | Time | Times plain CTC |\n|---|--:|--:|")
    # All run once before any is timed, since the first would otherwise pay for growing the heap.
    contenders = {p.__name__: contender(p) for p in PROGRAMS if is_wanted(p.__name__, words)}
    for name, wanted in contenders.items():
        own, plain = alternate([wanted, contender(plain_ctc)])
        print(f"| `{name}` | {duration(own)} | {own / plain:.3g} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
