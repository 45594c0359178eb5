import tracemalloc

import numpy as np
from hypothesis import given
from reference import (
    EPS,
    arcs_of,
    close,
    described,
    gradient,
    log_sum,
    make,
    path_pairs,
    posteriors,
    random_graph,
    randoms,
)

import gtnpy as gtn


@given(randoms)
def test_one_path_for_each_pair_of_paths(rng):
    first, second = (random_graph(rng, labels=2, epsilon=0.4) for _ in range(2))
    for graph in (first, second):
        [graph.arc_sort, graph.mark_arc_sorted, bool][rng.integers(3)](rng.integers(2))
    pairs, result = path_pairs(first, second), gtn.compose(first, second)
    ours, theirs = (sorted(p[:3] for p in each) for each in (described(result), pairs))
    assert [p[:2] for p in ours] == [p[:2] for p in theirs]
    close([p[2] for p in ours], [p[2] for p in theirs])
    assert {a for p in described(result) for a in p[3]} == set(range(result.num_arcs()))
    assert pairs or result.num_nodes() == 0

    score, weights = gtn.forward_score(result), [p[2] for p in pairs]
    gtn.backward(score)
    close(score.item(), log_sum(weights))
    for k, graph in ((3, first), (4, second)):
        close(gradient(graph), posteriors(weights, [p[k] for p in pairs], graph.num_arcs()))


def numbered_by_the_rule(first, second, orders, claims):
    """GTN's documented numbering, spelt out. `orders` are the sides that the graphs are sorted by."""

    def leaving(graph, node, side):
        arcs = [arc for arc in arcs_of(graph) if arc[0] == node]
        return arcs if side is None else sorted(arcs, key=lambda arc: arc[2 + side])

    def moves(u, v, mode):
        ones, twos = leaving(first, u, orders[0]), leaving(second, v, orders[1])
        pairs = [(a, b) for a in ones for b in twos]
        if claims[0] and (not claims[1] or len(ones) > len(twos)):
            pairs = [(a, b) for b in twos for a in ones]
        for a, b in pairs:
            if a[3] == b[2] and (a[3] != EPS or mode == "free"):
                yield (a[1], b[1], "free"), a[2], b[3]
        for a in ones:
            if a[3] == EPS and mode != "right":
                yield (a[1], v, "left" if any(b[2] == EPS for b in twos) else "free"), a[2], EPS
        for b in twos:
            if b[2] == EPS and mode != "left":
                yield (u, b[1], "right" if any(a[3] == EPS for a in ones) else "free"), EPS, b[3]

    nodes = [(u, v, "free") for u in first.start_nodes for v in second.start_nodes]
    arcs = []
    for node in nodes:
        for head, *labels in moves(*node):
            nodes += [head] * (head not in nodes)
            arcs.append((node, head, *labels))
    alive = {n for n in nodes if n[0] in first.accept_nodes and n[1] in second.accept_nodes}
    for _ in nodes:
        alive |= {arc[0] for arc in arcs if arc[1] in alive}
    number = {node: i for i, node in enumerate(n for n in nodes if n in alive)}
    return [(number[s], number[d], *labels) for s, d, *labels in arcs if d in alive]


@given(randoms)
def test_numbering_on_cyclic_graphs(rng):
    graphs = [random_graph(rng, 3, rng.choice([6, 40]), 5, cyclic=True) for _ in range(2)]
    orders = [[None, 0, 1][k] for k in rng.integers(3, size=2)]
    for graph, side in zip(graphs, orders, strict=True):
        if side is not None:
            graph.arc_sort(side)
    for op, claims in (
        (gtn.compose, (orders[0] == 1, orders[1] == 0)),
        (gtn.intersect, [side is not None for side in orders]),
    ):
        found = [arc[:4] for arc in arcs_of(op(*graphs))]
        assert found == numbered_by_the_rule(*graphs, orders, claims)


def test_epsilons_on_both_sides():
    first = make([(0, 1, 0, EPS, 1.0), (1, 2, 1, 2, 0.0)])
    second = make([(0, 1, EPS, 5, 2.0), (1, 2, 2, 6, 0.0)])
    result = gtn.compose(first, second)
    gtn.backward(gtn.forward_score(result))
    assert [p[:3] for p in described(result)] == [((0, 1), (5, 6), 3)]
    assert gradient(first).tolist() == gradient(second).tolist() == [1, 1]

    deleting = [(0, 1, 1, EPS, 0.0)]
    assert (
        len(described(gtn.compose(make(deleting, accept=[0, 1]), make([(0, 1, EPS, 2, 0.0)])))) == 2
    )
    result = gtn.compose(make(deleting), make([(1, 0, EPS, 2, 0.0)], accept=[0]))
    assert [p[:2] for p in described(result)] == [((1,), ())]


def test_sorting_never_loses_arcs():
    g, zero = make([(0, 1, 0, 2, 0.0), (0, 1, 1, 1, 0.0), (0, 1, 2, 0, 0.0)]), gtn.chain_graph([0])
    for sort in (g.mark_arc_sorted, g.arc_sort):
        sort(True), sort()
        assert (
            gtn.compose(zero, gtn.project_output(g)).num_arcs()
            == gtn.intersect(g, zero).num_arcs()
            == 1
        )


def test_a_node_with_many_unsorted_arcs_and_many_start_pairs():
    labels = np.random.default_rng(0).permutation(3000) * 70_001
    g = make([(0, 1, int(label)) for label in labels])
    assert gtn.intersect(g, g).labels_to_list() == labels.tolist()
    g.arc_sort()
    assert gtn.intersect(g, g).labels_to_list() == sorted(labels)
    many = make([], start=range(40), accept=range(40))
    assert gtn.compose(many, many).num_start() == 1600


def test_memory_is_in_proportion_to_the_result():
    chain = gtn.chain_graph(np.arange(70_000) % 3)
    gtn.compose(gtn.chain_graph([1]), gtn.chain_graph([1]))
    tracemalloc.start()
    result = gtn.compose(chain, chain)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert gtn.equal(result, chain) and peak < 300 * 70_000
