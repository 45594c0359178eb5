"""Odd shapes cost what their operands and results do. A cap on memory shows any that do not."""

import sys

import numpy as np
import pytest
import scipy.sparse.linalg
from hypothesis import given
from reference import (
    EPS,
    arcs_of,
    close,
    gradient,
    make,
    random_graph,
    randoms,
    same_scores,
    string_scores,
    wandering,
)

import gtnpy as gtn
from gtnpy.core import memory
from gtnpy.ops.distances import cycles

SIZE = 20_000
STEP = -1 / 1024


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(memory, "limit", lambda: 1 << 28)


def graph_of(*parts, accept=None):
    """From groups of (src, dst, label, weight) that broadcast."""
    columns = [np.reshape(np.broadcast_arrays(*part), (4, -1)) for part in parts]
    src, dst, labels, weights = np.hstack(columns)
    src, dst, labels = np.int32([src, dst, labels])
    accept = [dst.max()] if accept is None else accept
    return gtn.Graph.from_arrays(src, dst, labels, weights=weights, start=[0], accept=accept)


@pytest.mark.parametrize("ending", [[], [1]])
def test_two_chains_of_epsilons(little_memory, ending):
    chains = [gtn.chain_graph([EPS] * size + ending) for size in (SIZE, SIZE + 7)]
    for first, second in (chains, chains[::-1]):
        assert gtn.compose(first, second).labels_to_list() == [EPS] * (SIZE + 7) + ending


NODES = np.arange(1, SIZE + 1)
ENTRIES = (0, NODES, NODES, 0)  # Label n leads to node n.
CHAIN = (NODES, NODES + 1, EPS, STEP)
EXIT = (SIZE + 1, SIZE + 2, 0, 0)
# Each has a route from node n to acceptance, of which the best has SIZE + 1 - n steps.
STRETCHES = {
    "chain": lambda: graph_of(ENTRIES, CHAIN),
    "chain to an arc": lambda: graph_of(ENTRIES, CHAIN, EXIT),
    "diamonds": lambda: graph_of(ENTRIES, CHAIN, (NODES, NODES + 1, EPS, -50), EXIT),
    "loops": lambda: graph_of(ENTRIES, CHAIN, (NODES, NODES, EPS, -50), EXIT),
    "ways back": lambda: graph_of(ENTRIES, CHAIN, (NODES[1:], NODES[:-1], EPS, -50), EXIT),
    "ways out": lambda: graph_of(ENTRIES, CHAIN, (NODES, SIZE + 2, EPS, -80), EXIT),
}


@pytest.mark.parametrize("op", [gtn.remove, gtn.remove_epsilon])
@pytest.mark.parametrize("name", STRETCHES)
def test_many_arcs_into_one_stretch_of_epsilons(little_memory, op, name):
    g = STRETCHES[name]()
    result = op(g)
    assert result.num_arcs() <= 3 * SIZE
    string = gtn.chain_graph([5] if name == "chain" else [5, 0])
    score = gtn.forward_score(gtn.intersect(string, result))
    gtn.backward(score)
    close(score.item(), STEP * (SIZE - 4))
    close(gradient(g)[SIZE : 2 * SIZE], NODES >= 5)


def test_many_arcs_into_a_ladder_of_epsilons(little_memory):
    other = NODES + SIZE + 1
    rails = [(a, b + 1, EPS, np.log(0.5)) for a in (NODES, other) for b in (NODES, other)]
    exits = ([SIZE + 1, 2 * SIZE + 2], 2 * SIZE + 3, [1, 2], 0)
    g = graph_of(ENTRIES, *rails, exits)
    for result in (gtn.remove_epsilon(g), gtn.determinize(g)):
        score = gtn.forward_score(gtn.intersect(gtn.chain_graph([9, 2]), result))
        close(score.item(), np.log(0.5))


def test_a_chain_of_epsilons_with_dead_ends(little_memory):
    g = graph_of(CHAIN, (0, 1, EPS, 0), (NODES, NODES + SIZE + 2, EPS, 0), EXIT, accept=[SIZE + 2])
    assert gtn.compose(g, g).labels_to_list() == [EPS] * (SIZE + 1) + [0]


def test_remove_finds_a_best_route_against_the_breadth_first_order(monkeypatch):
    """Shortcuts are taken only after much work, so needing none shows that there was little."""
    monkeypatch.delattr(sys.modules["gtnpy.ops.epsilons.remove"], "with_shortcuts")
    last_first = NODES[::-1]
    g = graph_of((0, last_first, EPS, -last_first), CHAIN, EXIT)
    result = gtn.remove(g)
    gtn.backward(result)
    close(result.item(), -1 + SIZE * STEP)
    close(gradient(g), np.arange(g.num_arcs()) >= SIZE - 1)


def with_forced_shortcuts(op, *graphs):
    with pytest.MonkeyPatch.context() as patch:
        for module in ("remove", "closure"):
            patch.setattr(f"gtnpy.ops.epsilons.{module}.spare_work", lambda topology: -(10**9))
        return op(*graphs)


def mostly_epsilons(rng):
    g = random_graph(rng, 12, 24, epsilon=0.8, acceptor=True, dtype=np.float64)
    if rng.random() < 0.3:
        g.add_arc(*rng.integers(g.num_nodes(), size=2), EPS, EPS, -30.0)
    if rng.random() < 0.3:
        g.arc_sort()
    return g


@given(randoms)
def test_shortcuts_change_nothing_in_remove(rng):
    g = mostly_epsilons(rng)
    expected = gtn.remove(g)
    found = with_forced_shortcuts(gtn.remove, g)
    assert [arc[:4] for arc in arcs_of(found)] == [arc[:4] for arc in arcs_of(expected)]
    assert found.accept_nodes.tolist() == expected.accept_nodes.tolist()
    close(found.weights_to_numpy(), expected.weights_to_numpy())
    seed = found.detach()
    close(*(gtn.grad(each, g, seed)[0].weights_to_numpy() for each in (found, expected)))


@pytest.mark.parametrize("semiring", ["log", "tropical"])
@given(rng=randoms)
def test_shortcuts_change_no_score_in_remove_epsilon(semiring, rng):
    g = mostly_epsilons(rng)

    def removed(graph):
        return gtn.remove_epsilon(graph, semiring=semiring)

    expected = removed(g)
    found = with_forced_shortcuts(removed, g)
    same_scores(string_scores(found, longest=4), string_scores(expected, longest=4))
    assert found.num_arcs() == expected.num_arcs()
    string = gtn.linear_graph(2, 3, calc_grad=False)
    scores = [gtn.forward_score(gtn.intersect(string, each)) for each in (found, expected)]
    close(*(gtn.grad(score, g)[0].weights_to_numpy() for score in scores))


def test_shortcuts_have_second_derivatives():
    arcs = [(0, 1, 0, 0.1), (0, 2, 1, 0.2), (1, 2, EPS, 0.3), (1, 3, EPS, -0.4), (2, 3, EPS, 0.5)]
    g = make([*arcs, (3, 4, 2, 0.6)])
    assert with_forced_shortcuts(gtn.gradgradcheck, gtn.remove_epsilon, [g])


@pytest.fixture
def no_factors(monkeypatch):
    """A random graph's LU factors are dense."""

    def refuse(self, given, backward):
        raise AssertionError("the matrix was factorised")

    monkeypatch.setattr(cycles.CyclicSystem, "_factorise", refuse)


@pytest.mark.parametrize("stop", [0.05, 1e-4])
def test_the_sum_over_a_large_random_graph(no_factors, stop):
    g = wandering(SIZE, stop, np.float64)
    score = gtn.forward_score(g, allow_cycles=True)
    gtn.backward(score)
    close([score.item(), gradient(g).sum() * stop], [np.log(0.05 / stop), 1], 1e-8)


@pytest.mark.parametrize("stop", [0, -1e-6, -0.01, -0.5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_random_graph_that_diverges(no_factors, stop, dtype):
    with pytest.raises(ValueError, match="diverges"):
        gtn.forward_score(wandering(10_000, stop, dtype), allow_cycles=True)


def stochastic(src, dst, stop):
    """Each node stops with this probability, or else takes any of its arcs. The paths sum to 1."""
    nodes = np.arange(src.max() + 1)
    weights = np.log((1 - stop) / np.bincount(src)[src])
    return graph_of((src, dst, 0, weights), (nodes, len(nodes), 0, np.log(stop)))


def test_factors_stay_sparse_along_a_walk(monkeypatch):
    sizes = []
    splu = scipy.sparse.linalg.splu

    def measured(*args, **options):
        factors = splu(*args, **options)
        sizes.append(factors.nnz)
        return factors

    monkeypatch.setattr(scipy.sparse.linalg, "splu", measured)
    nodes = np.arange(8000)
    g = stochastic(np.tile(nodes, 2), np.r_[nodes - 1, nodes + 1].clip(0, nodes[-1]), 1e-5)
    close(gtn.forward_score(g, allow_cycles=True).item(), 0)
    assert 0 < max(sizes) < 20 * len(nodes)


def test_a_row_of_small_clusters_is_factorised_at_once(monkeypatch):
    """The one accept node, which every node leads to, must not make the factors look dense."""
    monkeypatch.setattr(cycles, "_MOST_ROUNDS", 4)
    nodes = np.arange(SIZE)
    within = nodes.repeat(3) // 50 * 50 + np.random.default_rng(0).integers(50, size=3 * SIZE)
    onward = (nodes[::10] + 50) % SIZE
    g = stochastic(np.r_[nodes.repeat(3), nodes[::10]], np.r_[within, onward], 0.01)
    close(gtn.forward_score(g, allow_cycles=True).item(), 0)


def test_a_random_graph_with_a_long_walk_attached(monkeypatch):
    monkeypatch.setattr(cycles, "_factorising_cost", lambda matrix: np.inf)
    monkeypatch.setattr(cycles, "_MOST_ROUNDS", 40)
    mixing = np.arange(2000).repeat(4)
    walk = np.arange(2000, 6000)
    anywhere = np.random.default_rng(0).integers(2000, size=len(mixing))
    g = stochastic(np.r_[mixing, walk - 1, walk], np.r_[anywhere, walk, walk - 1], 0.01)
    score = gtn.forward_score(g, allow_cycles=True)
    gtn.backward(score)
    close([score.item(), gradient(g).sum()], [0, 100])


@pytest.mark.parametrize("rounds_with_sweeps", [0, 1000])
def test_iterating_agrees_with_a_dense_inverse(no_factors, monkeypatch, rounds_with_sweeps):
    monkeypatch.setattr(cycles, "_ROUNDS_WITH_SWEEPS", rounds_with_sweeps)
    g = wandering(600, 0.01, np.float64)
    g.set_weights(g.weights_to_numpy() - np.random.default_rng(0).exponential(0.02, g.num_arcs()))
    steps = np.zeros((601, 601))
    np.add.at(steps, (g.src, g.dst), np.exp(g.weights_to_numpy()))
    totals = np.linalg.inv(np.eye(601) - steps)
    through = totals[0, g.src] * np.exp(g.weights_to_numpy()) * totals[g.dst, 600]
    gtn.backward(gtn.forward_score(g, allow_cycles=True))
    close(gradient(g), through / totals[0, 600], 1e-10)


@pytest.mark.parametrize("seed", range(124, 136))
def test_iterating_on_very_long_paths_with_uneven_weights(monkeypatch, seed):
    monkeypatch.setattr(cycles, "_factorising_cost", lambda matrix: np.inf)
    rng = np.random.default_rng(seed)
    nodes = np.arange(250)
    src = nodes.repeat(3)
    dst = rng.integers(250, size=len(src))
    odds = np.exp(5 * rng.normal(size=len(src)))
    weights = np.log(odds / np.bincount(src, odds)[src]) + np.log1p(-1e-7)
    offsets = np.r_[0, 30 * rng.normal(size=249)]  # They cancel along each path.
    weights += offsets[dst] - offsets[src]
    g = graph_of((src, dst, 0, weights), (nodes, 250, 0, np.log(1e-7) - offsets))
    for each in (g, gtn.reverse(g)):
        close(gtn.forward_score(each, allow_cycles=True).item(), 0)


def test_a_long_random_walk_converges():
    """The paths to its far end are millions of arcs long, yet no loop is near to probability 1."""
    nodes = np.arange(100_000)
    moves = [(nodes, np.clip(nodes + way, 0, nodes[-1]), 0, np.log(0.4995)) for way in (-1, 1)]
    g = graph_of(*moves, (nodes, len(nodes), 0, np.log(0.001)))
    single = gtn.Graph.from_arrays(
        g.src,
        g.dst,
        g.ilabels,
        None,
        g.weights_to_numpy(),
        start=[0],
        accept=g.accept_nodes,
        dtype="f",
    )
    close(gtn.forward_score(single, allow_cycles=True).item(), 0, 1e-3)


def test_a_back_off_model_with_epsilons(shared, no_factors):
    g = gtn.speech.NgramLM.load(shared / "speech" / "lm_20k.arpa.gz").graph(gtn.epsilon)
    with pytest.raises(ValueError, match="diverges"):
        gtn.forward_score(g, allow_cycles=True)


def test_the_best_path_through_a_bigram_of_over_16_million_arcs():
    scores = np.zeros((3, 4100), np.float32)
    scores[[0, 1, 2], [7, 4099, 4099]] = 1
    bigram = gtn.criterion.ngram_graph(4100, 2)
    assert gtn.criterion.asg_decode(gtn.emissions_graph(scores), bigram) == [7, 4099]
