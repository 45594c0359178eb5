import math

import numpy as np
import pytest
from hypothesis import given
from reference import (
    EPS,
    INF,
    NAN,
    close,
    described,
    gradient,
    log_sum,
    make,
    posteriors,
    random_graph,
    randoms,
)

import gtnpy as gtn


def scored(op, g):
    score = op(g)
    gtn.backward(score)
    found = score.item(), gradient(g).tolist()
    g.zero_grad()
    return found


@given(randoms)
def test_against_enumeration(rng):
    g = random_graph(rng, nodes=7, arcs=14)
    g.set_weights(np.where(rng.random(g.num_arcs()) < 0.1, -INF, g.weights_to_numpy()))
    weights, arcs = [p[2] for p in described(g)], [p[3] for p in described(g)]
    expected = posteriors(weights, arcs, g.num_arcs())
    score, by_arc = scored(gtn.forward_score, g)
    close(score, log_sum(weights))
    close(by_arc, expected)
    close(gtn.arc_posteriors(g).weights_to_numpy(), expected)

    probabilities = [math.exp(w - log_sum(weights)) if w > -INF else 0 for w in weights]
    close(gtn.entropy(g).item(), -sum(p * math.log(p) for p in probabilities if p))
    costs = rng.normal(size=g.num_arcs())
    mean = sum(p * costs[list(path)].sum() for p, path in zip(probabilities, arcs, strict=True))
    close(gtn.expected_cost(g, costs).item(), mean)

    score, by_arc = scored(gtn.viterbi_score, g)
    close(score, max(weights, default=-INF))
    best = arcs[np.argmax(weights)] if score > -INF else ()
    assert by_arc == [arc in best for arc in range(g.num_arcs())]
    path = gtn.viterbi_path(g)
    assert path.num_nodes() == (len(best) + 1 if score > -INF else 0)
    assert path.labels_to_list(False) == [g.olabels[arc] for arc in best]
    assert path.weights_to_list() == [g.weights_to_list()[arc] for arc in best]


@pytest.mark.parametrize(
    ("graph", "score", "by_arc"),
    [
        (make([(0, 1, 0, 3.0)], accept=[1], nodes=3), 3, [1]),
        (make([], nodes=2), -INF, []),
        (gtn.Graph(), -INF, []),
        (gtn.linear_graph(2, 0), -INF, []),
        (gtn.linear_graph(0, 2), 0, []),
        (make([(0, 1, 0, 1.0), (1, 2, 0, 1.0), (1, 3, 0, 1.0)], accept=[2]), 2, [1, 1, 0]),
        (make([(0, 1, 0, -INF), (1, 2, 0, 0.0), (0, 2, 0, 1.0)]), 1, [0, 0, 1]),
        (make([(0, 1, 0, -INF), (0, 1, 0, -INF)]), -INF, [0, 0]),
        (make([(0, 2, 0, 1.0), (1, 2, 0, 5.0)]), 1, [1, 0]),
        (make([(0, 1, 0, NAN), (2, 3, 0, INF), (0, 3, 0, 1.0)]), 1, [0, 0, 1]),
        (make([(0, 1), (1, 1), (2, 2), (2, 3), (0, 3, 0, 2.0)]), 2, [0, 0, 0, 0, 1]),
    ],
)
@pytest.mark.parametrize("op", [gtn.forward_score, gtn.viterbi_score])
def test_what_is_off_every_path_is_ignored(op, graph, score, by_arc):
    assert scored(op, graph) == (score, by_arc)


def as_linear(*rows):
    return gtn.emissions_graph(np.array(rows, np.float32))


def as_dag(*rows):
    g = as_linear(*rows)
    g.add_node()
    return g


def as_product(*rows):
    return gtn.intersect(as_linear(*rows), make([(0, 0, label) for label in range(len(rows[0]))]))


@pytest.mark.parametrize("build", [as_linear, as_dag, as_product])
def test_infinities_and_nan(build):
    for op in (gtn.forward_score, gtn.viterbi_score):
        assert math.isnan(op(build([NAN, 1], [0, 0])).item())
        assert math.isnan(op(build([NAN, 1], [-INF, -INF])).item())
        assert math.isnan(op(build([INF], [-INF])).item())
        assert scored(op, build([0, 1], [-INF, -INF])) == (-INF, [0] * 4)
    assert np.isnan(gtn.viterbi_path(build([1, NAN], [0, 0])).weights_to_list()[0])
    score, by_arc = scored(gtn.forward_score, build([0, INF], [2, 1]))
    assert score == INF and np.isnan(by_arc).all()
    score, by_arc = scored(gtn.viterbi_score, build([0, INF]))
    assert (score, by_arc) == (INF, [0, 1])


@pytest.mark.parametrize("build", [as_linear, as_dag, as_product])
def test_huge_weights_and_many_frames(build):
    assert scored(gtn.forward_score, build([1e8, 1e8])) == (1e8, [0.5, 0.5])
    score, by_arc = scored(gtn.forward_score, build([-1e30, 0, 0], [1, -1e30, -3e38]))
    close([score, *by_arc], [1 + math.log(2), 0, 0.5, 0.5, 1, 0, 0])
    assert scored(gtn.forward_score, build([-1e30, -1e30])) == (np.float32(-1e30), [0.5, 0.5])
    score, by_arc = scored(gtn.forward_score, build(*[[-3, -3]] * 20_000))
    close(score, 20_000 * (math.log(2) - 3), 1e-7)
    close(by_arc, 0.5, 1e-6)
    _, by_arc = scored(
        gtn.forward_score, build(*np.random.default_rng(0).normal(size=(20_000, 10)))
    )
    close(np.reshape(by_arc, (-1, 10)).sum(axis=1), 1, 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [1, 7, 8, 9, 300, 1003])
def test_a_linear_graph_is_a_softmax(classes, dtype):
    scores = (9 * np.random.default_rng(0).normal(size=(5, classes))).astype(dtype)
    tops = scores.max(axis=1, keepdims=True).astype(float)
    totals = tops + np.log(np.exp(scores - tops).sum(axis=1, keepdims=True))
    score, by_arc = scored(gtn.forward_score, gtn.emissions_graph(scores))
    close(
        [score, *by_arc], [totals.sum(), *np.exp(scores - totals).ravel()], 20 * np.finfo(dtype).eps
    )
    assert (
        gtn.viterbi_path(gtn.emissions_graph(scores)).labels_to_list() == scores.argmax(1).tolist()
    )


@pytest.mark.parametrize(
    "op", [gtn.forward_score, gtn.viterbi_score, gtn.viterbi_path, gtn.entropy]
)
def test_a_cycle_on_a_path_is_an_error(op):
    looped = make([(0, 1, 0, 1.0), (1, 1, EPS, 1.0), (1, 2, 0, 1.0)])
    for g in (
        looped,
        make([(0, 1, 0, -1.0), (1, 0, 0, -1.0)]),
        gtn.intersect(gtn.linear_graph(2, 1), looped),
    ):
        with pytest.raises(ValueError, match="allow_cycles=True"):
            op(g)


def test_ties():
    g = make([(1, 3, 1), (0, 1, 0), (0, 2, 0), (2, 3, 2), (0, 4, 3)], accept=[3, 4])
    assert gtn.viterbi_path(g).labels_to_list() == [0, 1]
    assert scored(gtn.viterbi_score, g)[1] == [1, 1, 0, 0, 0]
    g = make([(0, 1), (1, 2)], start=[0, 1])
    assert gtn.viterbi_path(g).num_arcs() == 1 and scored(gtn.viterbi_score, g)[1] == [0, 1]


def test_a_paths_gradient_is_in_the_order_of_the_path():
    g, seed = make([(0, 1), (1, 2), (2, 3)]), gtn.linear_graph(1, 3)
    seed.set_weights([10, 20, 30])
    gtn.backward(gtn.viterbi_path(g), seed)
    assert gradient(g).tolist() == [10, 20, 30]


def test_an_impossible_arcs_cost_does_not_count():
    g = make([(0, 1, 0, -INF), (0, 1, 1, 0.0), (0, 1, 2, 0.0)])
    assert scored(lambda g: gtn.expected_cost(g, [INF, 1, 3]), g) == (2, [0, -0.5, 0.5])
    with pytest.raises(ValueError, match="has 2 costs, but the graph has 3 arcs"):
        gtn.expected_cost(g, [1, 2])
