import collections
import itertools

import numpy as np
from hypothesis import given
from reference import EPS, INF, NAN, arcs_of, described, gradient, make, random_graph, randoms

import gtnpy as gtn


def renamed(g, names, rng=None):
    arcs = [(names[s], names[d], *rest) for s, d, *rest in arcs_of(g)]
    arcs = [arcs[i] for i in rng.permutation(len(arcs))] if rng else arcs
    marked = [[names[n] for n in nodes] for nodes in (g.start_nodes, g.accept_nodes)]
    return make(arcs, *marked, g.num_nodes())


def test_equal():
    arcs = [(0, 1, 0, 0.0), (0, 1, 1, 2.0), (0, 1, 1, 3.0)]
    assert gtn.equal(make(arcs), make([(0, 1, 0, -0.0), *arcs[:0:-1]], calc_grad=False))
    assert not gtn.equal(make(arcs), make(arcs, start=[1], accept=[0]))
    assert not gtn.equal(make(arcs), make([*arcs[:2], arcs[1]]))
    assert not gtn.equal(gtn.scalar_graph(NAN), gtn.scalar_graph(NAN))


@given(randoms)
def test_isomorphic_against_trying_every_renumbering(rng):
    nodes, size = int(rng.integers(1, 6)), rng.integers(7)
    a, b = (make(rng.integers(nodes, size=(size, 2)).tolist(), [], [], nodes) for _ in range(2))
    expected = any(
        gtn.equal(renamed(a, names), b) for names in itertools.permutations(range(nodes))
    )
    assert gtn.isomorphic(a, b) == expected
    g = random_graph(rng, 9, 20, cyclic=True)
    assert gtn.isomorphic(g, renamed(g, rng.permutation(g.num_nodes()).tolist(), rng))


@given(randoms)
def test_isomorphic_on_regular_graphs_where_it_has_to_guess(rng):
    def regular(nodes):
        arcs = [(n, int(d)) for _ in range(2) for n, d in enumerate(rng.permutation(nodes))]
        return make(arcs, [], [], nodes)

    a, b, large = regular(4), regular(4), regular(30)
    expected = any(gtn.equal(renamed(a, names), b) for names in itertools.permutations(range(4)))
    assert gtn.isomorphic(a, b) == expected
    assert gtn.isomorphic(large, renamed(large, rng.permutation(30).tolist(), rng))


def test_isomorphic_where_gtn_is_wrong():
    assert gtn.isomorphic(gtn.Graph(), gtn.Graph())
    assert gtn.isomorphic(*(make([(a, 2, 0), (1 - a, 2, 1)], start=[0, 1]) for a in (0, 1)))
    assert gtn.isomorphic(make([(0, 1)], start=[]), make([(0, 1)], start=[]))
    assert not gtn.isomorphic(*(make([(0, 2, 0), (1, 2, label)]) for label in (0, 1)))
    assert not gtn.isomorphic(*(make([(0, 2), (1, 3, 0, w)], [0, 1], [2, 3]) for w in (0.0, 1.0)))

    def merging(*ends):
        arcs = [(0, n, n) for n in range(1, 5)] + [(n, end) for n, end in enumerate(ends, 1)]
        return make(arcs, accept=[5, 6])

    assert not gtn.isomorphic(merging(5, 5, 6, 6), merging(5, 6, 5, 6))
    assert not gtn.isomorphic(gtn.scalar_graph(NAN), gtn.scalar_graph(NAN))


def test_isomorphic_on_large_and_symmetric_graphs():
    names = np.random.default_rng(0).permutation(200_001)
    zeros = np.zeros(200_000, int)
    chain = gtn.Graph.from_arrays(names[:-1], names[1:], zeros, start=names[:1], accept=names[-1:])
    assert gtn.isomorphic(gtn.chain_graph(zeros), chain)
    triangles = [make([(n, (n + 1) % size) for n in range(size)], [], []) for size in (3, 6)]
    many = gtn.union(triangles[:1] * 2000)
    assert gtn.isomorphic(many, many)
    assert not gtn.isomorphic(many, gtn.union(triangles[:1] * 1998 + triangles[1:]))


def test_rand_equivalent():
    def one_arc(weight):
        return make([(0, 1, 0, weight)])

    for weight in (0.99, -INF, NAN):
        assert not gtn.rand_equivalent(one_arc(0.0), one_arc(weight))
    halves = make([(0, 1, 0, np.log(0.5)), (0, 1, 0, np.log(0.5)), (1, 2, EPS, 0.0)])
    assert gtn.rand_equivalent(one_arc(0.0), halves) and gtn.rand_equivalent(
        gtn.Graph(), make([], nodes=2)
    )
    assert not gtn.rand_equivalent(gtn.closure(halves), halves)


def test_sample_picks_evenly_whatever_the_weights():
    g = make([(0, 1, 0, 50.0), (0, 2, 1, 0.0), (0, 3, 2, 0.0), (1, 2, 3, 0.0)], accept=[1, 2])
    drawn = [gtn.sample(g) for _ in range(3000)]
    counts = collections.Counter(
        tuple(p.labels_to_list()) if p.num_nodes() else None for p in drawn
    )
    for labels, chance in {(0,): 1 / 6, (0, 3): 1 / 6, (1,): 1 / 3, None: 1 / 3}.items():
        assert abs(counts[labels] / 3000 - chance) < 0.04


def test_sample_limits_and_gradient():
    loop = make([(0, 1, 0), (1, 0, 1)] + [(0, 1, 0)] * 5000, accept=[0])
    assert gtn.sample(loop, 5, seed=1).labels_to_list() == [0, 1, 0, 1]
    path = gtn.sample(loop, 3000, seed=1)
    gtn.backward(path)
    assert gradient(loop)[1] == path.num_arcs() / 2 > 512 and len(described(path)) == 1
    assert (
        gtn.sample(gtn.Graph()).num_nodes() == gtn.sample(gtn.chain_graph([1]), 0).num_nodes() == 0
    )
