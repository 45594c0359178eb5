import itertools

import numpy as np
import pytest
from hypothesis import given
from reference import (
    EPS,
    INF,
    arcs_of,
    close,
    described,
    gradient,
    make,
    random_graph,
    randoms,
    same_scores,
    string_scores,
)

import gtnpy as gtn


def test_numbering():
    a = make([(0, 1, 1, 2, 0.5)], accept=[0, 1])
    b = make([(1, 0, 3, 3, 1.0)], start=[0, 1], accept=[0])
    own, links = [(0, 1, 1, 2, 0.5), (3, 2, 3, 3, 1.0)], [(0, 2), (0, 3), (1, 2), (1, 3)]
    assert arcs_of(gtn.union([a, b])) == own
    assert arcs_of(gtn.concat(a, b)) == own + [(*link, EPS, EPS, 0) for link in links]
    assert [arc[:3] for arc in arcs_of(gtn.closure(a))] == [
        (1, 2, 1),
        (0, 1, EPS),
        (1, 0, EPS),
        (2, 0, EPS),
    ]
    assert arcs_of(gtn.project_input(a)) == [(0, 1, 1, 1, 0.5)]
    assert arcs_of(gtn.project_output(a)) == [(0, 1, 2, 2, 0.5)]
    assert gtn.equal(gtn.union([]), gtn.Graph()) and not gtn.union([]).calc_grad
    for empty_string in (gtn.concat([]), gtn.closure(gtn.Graph())):
        assert gtn.equal(empty_string, gtn.chain_graph([]))


@given(randoms)
def test_union_and_concat_against_enumeration(rng):
    graphs = [random_graph(rng, 3, 5) for _ in range(rng.integers(1, 4))]
    each = [described(g) for g in graphs]
    assert sorted(p[:3] for p in described(gtn.union(graphs))) == sorted(
        p[:3] for ps in each for p in ps
    )
    expected = sorted(
        (sum((p[0] for p in ps), ()), sum((p[1] for p in ps), ()), sum(p[2] for p in ps))
        for ps in itertools.product(*each)
    )
    found = sorted(p[:3] for p in described(gtn.concat(graphs)))
    assert [p[:2] for p in found] == [p[:2] for p in expected]
    close([p[2] for p in found], [p[2] for p in expected])


@given(randoms)
def test_remove_keeps_each_strings_best_score(rng):
    g = random_graph(rng, 6, 12, labels=2, epsilon=0.5, acceptor=True, dtype=np.float64)
    expected, result = string_scores(g, max), gtn.remove(g)
    if ((), ()) in expected:
        expected[(), ()] = 0
    same_scores(string_scores(result, max), expected)
    assert EPS not in result.ilabels and result.num_nodes() <= g.num_nodes() + 1
    if g.num_arcs():
        assert gtn.gradcheck(gtn.remove, [g])


def test_remove_keeps_weights_and_gradients():
    g = make([(0, 1, EPS, 1.0), (1, 2, 5, 2.0)])
    result = gtn.remove(g)
    gtn.backward(result)
    assert arcs_of(result) == [(0, 1, 5, 5, 3)] and gradient(g).tolist() == [1, 1]
    assert gtn.forward_score(gtn.remove(make([(0, 1, EPS), (0, 1, EPS), (1, 2, 5)]))).item() == 0
    assert arcs_of(gtn.remove(make([(0, 1, 1, 2, -INF), (1, 2, 1, 1, 0.0)]), 1, 2)) == [
        (0, 1, 1, 1, -INF)
    ]


def test_a_route_to_acceptance_that_weighs_nothing_still_gets_its_gradient():
    g = make([(0, 1, 0), (1, 2, 1), (1, 3, EPS), (2, 3, EPS)])
    result = gtn.remove(g)
    gtn.backward(gtn.forward_score(result))
    assert result.num_nodes() == 3 and gradient(g).tolist() == [1, 0.5, 0.5, 0.5]


def test_removable_cycles():
    def looped(weight):
        arcs = [
            (0, 1, 0, 0.7),
            (1, 2, EPS, 0.1),
            (2, 3, EPS, 0.1),
            (3, 2, EPS, weight),
            (3, 4, 1, 0.0),
        ]
        return make(arcs, dtype=np.float64)

    for weight in (-1.0, -0.1):
        close(gtn.forward_score(gtn.remove(looped(weight))).item(), 0.9)
    with pytest.raises(ValueError, match="cycle of positive weight"):
        gtn.remove(looped(-0.09))


def test_remove_can_give_many_more_arcs():
    g = make([(n, n + 1, label, -1.0) for n in range(60) for label in (EPS, 0)])
    result = gtn.remove(g)
    assert result.num_arcs() > 1800
    assert gtn.viterbi_score(gtn.intersect(gtn.chain_graph([0] * 7), result)).item() == -60


def test_remove_refuses_a_gradient_that_its_result_cannot_carry():
    def gradient_at(weight):
        g = make([(0, 0, 1), (0, 1, EPS, weight)])
        gtn.backward(gtn.forward_score(gtn.intersect(gtn.remove(g), gtn.chain_graph([1] * 3))))
        return gradient(g).tolist()

    assert gradient_at(-1e-9) == [3, 1]
    with pytest.raises(RuntimeError, match=r"remove has no gradient.*remove_epsilon.*detach"):
        gradient_at(0.0)


@given(randoms)
def test_removes_gradient_does_not_jump_at_a_weight_of_zero(rng):
    g = random_graph(rng, 4, 8, labels=1, epsilon=0.4, cyclic=True, acceptor=True, dtype=np.float64)
    weights = -abs(g.weights_to_numpy())
    zeroed = np.flatnonzero(g.ilabels == EPS)[:1]

    def gradient_at(weight):
        weights[zeroed] = weight
        g.set_weights(weights)
        score = gtn.forward_score(gtn.intersect(gtn.remove(g), gtn.chain_graph([0, 0])))
        return gtn.grad(score, g)[0].weights_to_numpy()

    nearby = gradient_at(-1e-9)
    try:
        close(gradient_at(0.0), nearby)
    except RuntimeError as error:
        assert "remove has no gradient" in str(error)
        assert set(g.start_nodes) & set(g.dst)
