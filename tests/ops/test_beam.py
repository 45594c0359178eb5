"""`compose(beam=, max_active=)`, against enumeration, the whole product and a plain beam search."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gtnpy as gtn
from tests.reference import (
    EPS,
    INF,
    arcs_of,
    close,
    described,
    frame_paths,
    gradient,
    make,
    posteriors,
    random_graph,
    randoms,
)

sides = st.sampled_from([0, 1])
beams = st.sampled_from([0, 0.5, 2, INF])


def product(emissions, graph, side=0, **pruning):
    if side == 0:
        return gtn.compose(emissions, graph, **pruning)
    return gtn.compose(graph, emissions, **pruning)


def random_scores(rng, most_frames=5, impossible=0.0):
    scores = rng.normal(size=(rng.integers(most_frames + 1), 3))
    scores[rng.random(scores.shape) < impossible] = -INF
    return scores


def path_counts(graph):
    return Counter((*path[:2], round(path[2], 6)) for path in described(graph))


def nodes_by_frame(lattice):
    """How many nodes each frame leaves from."""
    frames = dict.fromkeys(lattice.start_nodes.tolist(), 0)
    arcs = arcs_of(lattice)
    while len(frames) < lattice.num_nodes():
        for src, dst, label, *_ in arcs:
            if src in frames:
                frames[dst] = frames[src] + (label != EPS)
    return Counter(frames[src] for src in {arc[0] for arc in arcs if arc[2] != EPS})


def plain_beam_search(graph, scores, beam, max_active=None):
    """The best score that survives, in a graph with no epsilon arcs."""
    active = dict.fromkeys(graph.start_nodes.tolist(), 0.0)
    for frame in scores:
        reached = {}
        for src, dst, label, _, weight in arcs_of(graph):
            if src in active:
                reached[dst] = max(reached.get(dst, -INF), active[src] + frame[label] + weight)
        best = sorted(reached, key=reached.get, reverse=True)[:max_active]
        active = {node: reached[node] for node in best if reached[node] >= reached[best[0]] - beam}
    return max((active.get(node, -INF) for node in graph.accept_nodes.tolist()), default=-INF)


def word_loop(num_words, length=6):
    """Any sequence of words, whose letters may each last for several frames."""
    rng = np.random.default_rng(0)
    letters = rng.integers(8, size=(num_words, length))
    nodes = 1 + np.arange(letters.size).reshape(letters.shape)
    before = nodes - 1
    before[:, 0] = 0
    src = np.concatenate((before, nodes, nodes[:, -1]), axis=None)
    dst = np.concatenate((nodes, nodes, np.zeros(num_words, int)), axis=None)
    labels = np.concatenate((letters, letters, np.full(num_words, EPS)), axis=None)
    return gtn.Graph.from_arrays(src, dst, labels, start=[0], accept=[0])


@given(randoms, sides)
def test_without_pruning_the_total_and_gradients_are_those_of_enumeration(rng, side):
    graph = random_graph(rng, arcs=12, labels=4, cyclic=True)
    scores = random_scores(rng, 4)
    emissions = gtn.emissions_graph(scores)
    lattice = product(emissions, graph, side, beam=INF)
    assert gtn.isomorphic(lattice, product(emissions, graph, side))

    found = list(frame_paths(graph, scores, side))
    assert len(described(lattice)) == len(found)
    if found:
        gtn.backward(gtn.forward_score(lattice))
        weights, cells, arcs = zip(*found, strict=True)
        close(gradient(emissions), posteriors(weights, cells, scores.size))
        close(gradient(graph), posteriors(weights, arcs, graph.num_arcs()))


@given(randoms, sides, beams, st.integers(1, 3))
def test_pruning_leaves_some_of_the_paths_and_never_none(rng, side, beam, max_active):
    graph = random_graph(rng, nodes=7, arcs=20, labels=4, cyclic=True)
    weights = graph.weights_to_numpy()
    weights[rng.random(len(weights)) < 0.1] = -INF
    graph.set_weights(weights)
    emissions = gtn.emissions_graph(random_scores(rng, impossible=0.15))
    whole = product(emissions, graph, side)
    lattice = product(emissions, graph, side, beam=beam, max_active=max_active)
    assert path_counts(lattice) <= path_counts(whole)
    assert gtn.equal(gtn.connect(lattice), lattice)
    has_path = gtn.viterbi_score(whole).item() > -INF
    assert (lattice.num_nodes() > 0) == has_path
    assert (gtn.viterbi_score(lattice).item() > -INF) == has_path


@given(randoms, beams)
def test_a_beam_that_loses_every_path_is_widened(rng, beam):
    graph = random_graph(rng, nodes=8, arcs=30, epsilon=0, cyclic=True)
    scores = 3 * random_scores(rng, 12)
    widths = (beam, 2 * beam + 1, 4 * beam + 4, 16 * beam + 16, INF)
    results = [plain_beam_search(graph, scores, width) for width in widths]
    expected = next((score for score in results if score > -INF), -INF)
    lattice = product(gtn.emissions_graph(scores), graph, beam=beam)
    close(gtn.viterbi_score(lattice).item(), expected)


@given(randoms, beams, st.integers(1, 20))
def test_the_best_nodes_are_those_that_go_on(rng, beam, max_active):
    src = np.arange(40).repeat(4)
    graph = gtn.Graph.from_arrays(
        src,
        rng.integers(40, size=src.size),
        rng.integers(3, size=src.size),
        weights=rng.normal(size=src.size),
        start=[0],
        accept=range(40),
    )
    scores = random_scores(rng, 12)
    lattice = product(gtn.emissions_graph(scores), graph, beam=beam, max_active=max_active)
    close(gtn.viterbi_score(lattice).item(), plain_beam_search(graph, scores, beam, max_active))


@pytest.mark.parametrize("max_active", [1, 7, 50])
def test_ties_do_not_pass_max_active(max_active):
    lattice = product(gtn.linear_graph(40, 8), word_loop(300), beam=5, max_active=max_active)
    assert max(nodes_by_frame(lattice).values()) <= max_active
    assert len(nodes_by_frame(lattice)) == 40


def test_ties_on_epsilon_arcs_are_bounded_too():
    fan_out = [(0, node, 0) for node in range(1, 1001)]
    fan_in = [(node, 1001, EPS) for node in range(1, 1001)]
    lattice = product(gtn.linear_graph(1, 1), make(fan_out + fan_in), beam=1, max_active=5)
    assert 5 <= len(described(lattice)) <= 10


def test_flat_emissions_need_memory_for_frames_times_max_active():
    graph = word_loop(20_000)
    product(gtn.linear_graph(6, 8), graph, beam=10)  # Compiles, and indexes the graph.
    emissions = gtn.linear_graph(2000, 8)
    tracemalloc.start()
    try:
        lattice = product(emissions, graph, beam=10, max_active=200)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 150 * 2000 * 200
    assert np.count_nonzero(gtn.viterbi_path(lattice).ilabels != EPS) == 2000


def test_the_one_ring_that_ends_on_time_is_found_however_bad():
    arcs = []
    starts = []
    for length, weight in ((2, 0.0), (3, 0.0), (5, 0.0), (7, -9.0)):
        first = len(arcs)
        starts.append(first)
        arcs += [(first + i, first + (i + 1) % length, 0, weight) for i in range(length)]
    rings = make(arcs, start=starts, accept=starts)
    lattice = product(gtn.linear_graph(49, 1), rings, beam=1, max_active=1)
    assert gtn.forward_score(lattice).item() == -9 * 49
    assert product(gtn.linear_graph(121, 1), rings, beam=1, max_active=1).num_nodes() == 0


def test_weights_that_change_between_searches_are_read_again():
    graph = make([(0, 1, 0), (0, 2, 1)], accept=[1, 2])
    emissions = gtn.emissions_graph([[0.0, -10.0]])
    assert product(emissions, graph, beam=1).labels_to_list() == [0]
    graph.set_weights([0, 20])
    assert product(emissions, graph, beam=1).labels_to_list() == [1]
    graph.set_weights([0, np.nan])
    with pytest.raises(ValueError, match=r"g2.*NaN"):
        product(emissions, graph, beam=1)


def test_max_active_is_at_least_one():
    with pytest.raises(ValueError, match="max_active"):
        product(gtn.linear_graph(1, 1), make([(0, 1)]), beam=1, max_active=0)
