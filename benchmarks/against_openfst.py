"""OpenFst's algorithms through pynini, in the tropical semiring, on one thread."""

import functools
import tempfile
from pathlib import Path

import numpy as np

import gtnpy as gtn
from benchmarks.harness import Row, peer, speech
from gtnpy.speech import Lexicon, Tokens

TROPICAL = {"semiring": "tropical"}


def word_list():
    """Each word's spelling with a random score, between epsilon arcs."""
    entries = Lexicon.load(speech("lexicon_20k.txt")).indexed(Tokens.load(speech("vocab.json")))
    words = gtn.union([gtn.chain_graph(spelling) for _, spelling, _ in entries])
    scores = np.random.default_rng(0).uniform(-12, -3, words.num_arcs())
    words.set_weights(scores * np.isin(words.src, words.start_nodes))
    return gtn.concat([gtn.chain_graph([]), words, gtn.chain_graph([])])


def lattice():
    """The likely letters of 44 seconds of noisy speech."""
    scores = np.concatenate([np.load(path) for path in sorted(speech("noisy").glob("*.npy"))])
    letters = gtn.compose(gtn.emissions_graph(scores, False), gtn.criterion.ctc_topology(32, 0))
    return gtn.project_output(gtn.prune(letters, 7))


@functools.cache
def operands(source, op):
    graph = source()
    if op != "remove_epsilon":
        graph = gtn.remove_epsilon(graph, **TROPICAL)
    if op in ("determinize", "minimize") and source is lattice:
        graph = gtn.prune(graph, 2.5)  # Determinising a lattice takes exponential time in its beam.
    if op == "minimize":
        graph = gtn.determinize(graph, **TROPICAL)
    if op != "compose":
        return [graph]
    bigrams = gtn.criterion.ngram_graph(32, 2).detach()
    bigrams.set_weights(-np.random.default_rng(1).random(bigrams.num_arcs()))
    return [graph, bigrams]


OURS = {
    "compose": gtn.compose,
    "remove_epsilon": functools.partial(gtn.remove_epsilon, **TROPICAL),
    "determinize": functools.partial(gtn.determinize, **TROPICAL),
    "minimize": functools.partial(gtn.minimize, **TROPICAL),
    "nbest": lambda graph: gtn.nbest(graph, 100),
}
THEIRS = {
    "compose": lambda fst, a, b: fst.compose(a, b.arcsort()),
    "remove_epsilon": lambda fst, a: a.rmepsilon(),
    "determinize": lambda fst, a: fst.determinize(a),
    "minimize": lambda fst, a: a.minimize(),
    "nbest": lambda fst, a: fst.shortestpath(a, nshortest=100),
}


def best_scores(graph):
    graph = gtn.union(graph) if isinstance(graph, list) else graph
    return [gtn.viterbi_score(graph).item()]


def through_a_file(write, read):
    with tempfile.TemporaryDirectory() as folder:
        write(path := str(Path(folder, "graph")))
        return read(path)


def row(source, op):
    def ours():
        fresh = [gtn.union([graph]) for graph in operands(source, op)]  # With no indexes yet.
        return lambda: functools.partial(best_scores, OURS[op](*fresh))

    def make_theirs():
        fst, save = peer("pywrapfst"), functools.partial(gtn.save_openfst, label_offset=1)
        files = [
            through_a_file(functools.partial(save, g=g), lambda p: Path(p).read_bytes())
            for g in operands(source, op)
        ]

        def work(fresh):
            result = THEIRS[op](fst, *fresh)
            return lambda: best_scores(through_a_file(result.write, gtn.load_openfst))

        return lambda: functools.partial(work, [fst.Fst.read_from_string(data) for data in files])

    def make(is_ours):
        operands(source, op)
        return ours if is_ours else make_theirs()

    name = {word_list: "20,000 words", lattice: "a real lattice"}[source]
    return Row(f"`{op}`, {name}", "OpenFst", 2, make)


ROWS = [row(source, op) for op in OURS for source in (word_list, lattice)]
