"""Small calls of the public API that between them reach every kernel."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gtnpy as gtn
from gtnpy import Graph, criterion, speech
from gtnpy.core.constants import Array
from gtnpy.criterion.ctc import packed_ctc_graphs
from gtnpy.engine import PaddedBatch, Wanted, sum_paths

_MODEL = """\\data\\
ngram 1=4
ngram 2=1

\\1-grams:
-1 <s> -1
-1 </s>
-1 a -1
-1 ab -1

\\2-grams:
-1 a ab

\\end\\
"""


def _scores(dtype: Any, frames: int = 8, classes: int = 4) -> Array:
    return -np.random.default_rng(0).random((frames, classes)).astype(dtype)


def _graph(dtype: Any, *arcs: tuple[int, int, int, int]) -> Graph:
    """A graph of (src, dst, ilabel, olabel) arcs, which starts at node 0 and accepts at the last."""
    src, dst, ilabels, olabels = np.array(arcs).T
    weights = np.linspace(-1, -2, len(arcs), dtype=dtype)
    return Graph.from_arrays(
        src, dst, ilabels, olabels, weights, start=[0], accept=[dst.max()], dtype=dtype
    )


def _diamond(dtype: Any) -> Graph:
    """An acyclic graph that is not deterministic, and has an epsilon arc."""
    epsilon_arc = (1, 2, gtn.epsilon, gtn.epsilon)
    return _graph(dtype, (0, 1, 1, 1), (0, 2, 1, 1), epsilon_arc, (1, 3, 2, 2), (2, 3, 3, 3))


def _loop(dtype: Any) -> Graph:
    return _graph(dtype, (0, 0, 1, 1), (0, 1, 2, 2), (1, 1, 3, 3), (1, 0, 1, 1))


def _differentiate(score: Graph, *inputs: Graph) -> None:
    """Twice, as second derivatives have kernels of their own."""
    gradients = gtn.grad(score, list(inputs), create_graph=True)
    for gradient in gradients:
        gtn.backward(gtn.dot(gradient, gradient), retain_graph=True)
    gtn.backward(score)
    for graph in inputs:
        graph.grad().weights_to_numpy()


def _paths(dtype: Any) -> None:
    for g in (_diamond(dtype), _loop(dtype)):
        _differentiate(gtn.forward_score(g, allow_cycles=True), g)
        gtn.backward(gtn.viterbi_score(g, allow_cycles=True))
        gtn.viterbi_path(g, allow_cycles=True)
        gtn.nbest(g, 2)
        gtn.nbest(g, 2, unique=True)
        gtn.sample(g, weighted=True, seed=0)
        gtn.prune(g, 1.0)


def _sweep(scores: Array, graph: Graph) -> None:
    emissions = gtn.emissions_graph(scores)
    _differentiate(gtn.forward_score(gtn.intersect(emissions, graph)), emissions, graph)
    gtn.backward(gtn.viterbi_score(gtn.intersect(emissions, graph)))


def _products(dtype: Any) -> None:
    g = _diamond(dtype)
    other = _loop(dtype)
    _differentiate(gtn.forward_score(gtn.compose(g, other)), g, other)
    backing_off = _graph(dtype, (0, 1, gtn.failure, gtn.epsilon), (1, 1, 1, 1), (1, 1, 2, 2))
    gtn.backward(gtn.forward_score(gtn.compose(g, backing_off)))
    classes = 16
    all_pairs = [(src, dst, dst, dst) for src in range(classes) for dst in range(classes)]
    _sweep(_scores(dtype, 8, classes), other)
    _sweep(_scores(dtype, 40_000, classes), other)  # Too many frames to keep them all.
    _sweep(_scores(dtype, 8, classes), _graph(dtype, *all_pairs))  # A dense graph.
    emissions = gtn.emissions_graph(_scores(dtype))
    _differentiate(gtn.forward_score(emissions), emissions)
    gtn.intersect(emissions, other).num_arcs()
    gtn.backward(gtn.forward_score(gtn.intersect(emissions, other, beam=5.0)))


def _batches(dtype: Any) -> None:
    """A graph that a batch shares, and one that is mostly dead."""
    bigram = criterion.ngram_graph(32, 2)
    emissions = [gtn.emissions_graph(_scores(dtype, 64, 32)) for _ in range(8)]
    gtn.backward(gtn.forward_score(gtn.intersect(emissions, [bigram])))
    gtn.viterbi_path(gtn.intersect(emissions, [bigram]))
    gtn.sample(gtn.intersect(gtn.emissions_graph(_scores(dtype, 128, 32)), bigram), weighted=True)
    long_emissions = gtn.emissions_graph(_scores(dtype, 3000))
    gtn.backward(gtn.forward_score(gtn.intersect(long_emissions, gtn.chain_graph([1] * 3000))))


def _losses(dtype: Any) -> None:
    emissions = gtn.emissions_graph(_scores(dtype))
    gtn.backward(criterion.ctc_loss(emissions, [1, 2], 0))
    gtn.backward(criterion.ctc_loss([emissions, emissions], [[1, 2], [3]], 0))
    gtn.backward(criterion.asg_loss(emissions, criterion.ngram_graph(4, 2), [1, 2]))
    gtn.backward(criterion.stc_loss(emissions, [1, 2], 0))
    _differentiate(criterion.rnnt_loss(emissions, [1], 0), emissions)
    _batches(dtype)
    # What the losses on tensors do.
    graphs = packed_ctc_graphs(np.array([1, 2], np.int32), np.array([1, 1]), 0)
    weights = np.zeros(graphs.arcs.shape[1], dtype)
    batch = PaddedBatch(np.zeros((2, 8, 4), dtype), np.array([8, 7]), graphs, weights)
    sum_paths(batch, Wanted.FRAMES, at_once=True).score_gradient(np.ones(2))


def _funnel(dtype: Any, size: int = 200) -> Graph:
    """So many arcs enter one chain of epsilons that removing those takes shortcuts."""
    entries = [(0, node, node, node) for node in range(1, size)]
    chain = [(node, node + 1, gtn.epsilon, gtn.epsilon) for node in range(1, size)]
    return _graph(dtype, *entries, *chain)


def _algorithms(dtype: Any) -> None:
    gtn.remove(_funnel(dtype))
    gtn.remove(gtn.reverse(_loop(dtype)))
    g = _diamond(dtype)
    for semiring in ("log", "tropical"):
        epsilon_free = gtn.remove_epsilon(g, semiring=semiring)
        gtn.backward(gtn.forward_score(gtn.push(epsilon_free, semiring=semiring)))
        gtn.minimize(gtn.determinize(epsilon_free.detach(), semiring=semiring), semiring=semiring)
    gtn.minimize(_graph(dtype, (0, 1, 1, gtn.epsilon), (1, 2, 2, 3)))
    gtn.backward(gtn.forward_score(gtn.remove(g)))
    gtn.isomorphic(g, gtn.reverse(gtn.reverse(gtn.top_sort(gtn.connect(g)))))
    gtn.isomorphic(g, _diamond(dtype))
    g.arc_sort()
    gtn.compose(g, g).num_arcs()
    gtn.sample(g, seed=0)


def _files_and_speech(dtype: Any) -> None:
    tokens = speech.Tokens(["<blank>", "|", "a", "b"])
    scores = _scores(dtype)
    g = _diamond(dtype)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph")
        gtn.savetxt(path, g)
        gtn.loadtxt(path, dtype=dtype)
        gtn.save_openfst(path, g, text=True)
        gtn.load_openfst(path, dtype=dtype)
        gtn.save_k2(path, g, zero="epsilon")
        gtn.load_k2(path, zero="epsilon", dtype=dtype)
        path.write_text(_MODEL, "utf-8")
        lm = speech.NgramLM.load(path)
        lm.save(path, format="arpa")
    speech.NgramLM.estimate("a ab").mix(lm, 0.5).score("a ab")
    lm.graph()
    speech.error_counts("a", "ab")
    speech.Decoder(tokens, grammar=["a b", "ab"]).decode(scores)
    speech.align(_scores(dtype, 13_000), "ab", tokens)  # Long enough to look for anchors.
    for exact in (False, True):
        speech.align(scores, "a *", tokens, exact=exact)
    for decoder in (speech.Decoder(tokens), speech.Decoder(tokens, lm=lm, hotwords=["b a"])):
        decoder.nbest(scores, 2)
        gtn.backward(gtn.forward_score(decoder.lattice(gtn.emissions_graph(scores))))
        decoder.word_lattice(scores).rescore(lm).nbest(2)
        stream = decoder.stream()
        stream.feed(scores)
        stream.partial()
        stream.finish()


class Area(NamedTuple):
    """A part of the library, and the calls that compile its kernels for one dtype."""

    name: str
    exercise: Callable[[Any], None]
    # When it starts, if several processes share the work. An area that mostly uses the kernels of
    # others starts late, so that it finds them in the cache.
    turn: int


# In the order that they are reported in.
AREAS = [
    Area("paths", _paths, turn=3),
    Area("products", _products, turn=0),
    Area("losses", _losses, turn=4),
    Area("algorithms", _algorithms, turn=1),
    Area("files and speech", _files_and_speech, turn=2),
]
