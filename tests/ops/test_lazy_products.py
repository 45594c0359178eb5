import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    EPS,
    INF,
    NAN,
    close,
    frame_paths,
    gradient,
    log_sum,
    log_sweep,
    make,
    posteriors,
    random_graph,
    randoms,
)

import gtnpy as gtn


def product(emissions, graph, side):
    return gtn.compose(graph, emissions) if side else gtn.compose(emissions, graph)


def built(graph):
    return gtn.union([graph])


def results(op, lattice, *graphs):
    score = op(lattice)
    found = gtn.grad(score, graphs, gtn.scalar_graph(-1.5), retain_graph=True)
    return np.concatenate([[score.item()], *(g.weights_to_numpy() / -1.5 for g in found)])


@given(randoms, st.sampled_from([0, 1]), st.sampled_from([np.float32, np.float64]))
def test_against_enumeration(tiny_blocks, rng, side, dtype):
    graph = random_graph(rng, nodes=4, arcs=10, labels=4, cyclic=True, dtype=dtype)
    scores = rng.normal(size=(rng.integers(5), 3)).astype(dtype)
    scores[rng.random(scores.shape) < 0.1] = -INF
    emissions = gtn.emissions_graph(scores)
    found = list(frame_paths(graph, scores, side))
    weights, cells, arcs = ([path[k] for path in found] for k in range(3))
    by_arc = posteriors(weights, cells, scores.size), posteriors(weights, arcs, graph.num_arcs())
    tolerance = 1e-5 if dtype is np.float32 else 1e-12
    lazy = product(emissions, graph, side)
    for lattice in (lazy, built(lazy)):
        expected = [log_sum(weights), *by_arc[0], *by_arc[1]]
        close(results(gtn.forward_score, lattice, emissions, graph), expected, tolerance)
        best = results(gtn.viterbi_score, lattice, emissions, graph)
        close(best[0], max(weights, default=-INF), tolerance)
        path = gtn.viterbi_path(lattice)
        if best[0] == -INF:
            assert path.num_nodes() == 0 and not best[1:].any()
            continue
        close(sum(path.weights_to_list()), best[0], tolerance)
        used = gtn.grad(path, [emissions, graph], retain_graph=True)
        close(best[1:], np.concatenate([g.weights_to_numpy() for g in used]))
        labels = path.labels_to_list(), path.labels_to_list(False)
        assert any(
            labels == (graph.ilabels[list(a)].tolist(), graph.olabels[list(a)].tolist())
            for w, a in zip(weights, arcs, strict=True)
            if w > best[0] - 1e-4
        )


def banded(rng, nodes=70):
    arcs = [(n - back, n, n % 5) for n in range(nodes) for back in (0, 1, 3) if back <= n]
    return [arc for arc in arcs if rng.random() < 0.95], [0, 1], [nodes - 9, nodes - 1]


def backwards(rng):
    arcs, start, accept = banded(rng)
    return [(dst, src, label) for src, dst, label in arcs], accept, start


def shuffled(rng):
    (arcs, start, accept), name = banded(rng), rng.permutation(70).tolist()
    return (
        [(name[s], name[d], x) for s, d, x in arcs],
        [name[n] for n in start],
        [name[n] for n in accept],
    )


def one_long_arc(rng):
    arcs, start, accept = banded(rng)
    return [*arcs, (50, 7, 2)], start, accept


def some_epsilons(rng):
    arcs, start, accept = banded(rng)
    return [*arcs, (20, 21, EPS), (21, 40, EPS), (60, 20, EPS), (0, 69, EPS)], start, accept


def dense(rng):
    return [(s, d, d % 5) for s, d in itertools.product(range(19), repeat=2)], [0], range(19)


def irregular(rng):
    return rng.integers(0, [45, 45, 5], (250, 3)).tolist(), range(0, 45, 7), range(3, 45, 4)


def back_off(rng):
    arcs = [(s, d, d % 5) for s, d in itertools.product(range(30), repeat=2) if rng.random() < 0.2]
    arcs += [(30, d, d % 5) for d in range(30)]
    return arcs + [(s, 30 if s < 6 else s % 6, EPS) for s in range(30)], [30], range(31)


def hubs(rng):
    arcs = [(s, d, label) for s in range(3) for d in (0, 1) for label in [*range(5)] * 9]
    return [*arcs, (0, 2, 3), *[(2, 1, EPS)] * 30], [0], [1]


SHAPES = [
    hubs,
    banded,
    backwards,
    shuffled,
    one_long_arc,
    some_epsilons,
    dense,
    irregular,
    back_off,
]


def problem(shape, frames, dtype=np.float64, spread=3):
    rng = np.random.default_rng(frames)
    graph = make(*shape(rng), dtype=dtype)
    graph.set_weights(rng.normal(size=graph.num_arcs()))
    return gtn.emissions_graph((spread * rng.normal(size=(frames, 6))).astype(dtype)), graph


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("frames", [24, 61])
@pytest.mark.parametrize("block", [700, 9000, 10**6])
def test_every_layout_agrees_with_the_lattice(monkeypatch, shape, frames, block):
    for limit in ("WHOLE_BYTES", "BLOCK_BYTES"):
        monkeypatch.setattr(f"gtnpy.engine.steps.{limit}", block)
    for dtype, tolerance in ((np.float32, 2e-5), (np.float64, 1e-11)):
        operands = problem(shape, frames, dtype)
        lazy = gtn.intersect(*operands)
        for op in (gtn.forward_score, gtn.viterbi_score, gtn.entropy):
            found = results(op, lazy, *operands)
            assert math.isfinite(found[0])
            close(found, results(op, built(lazy), *operands), tolerance)
            close(op(lazy.detach()).item(), found[0], tolerance)


@pytest.mark.parametrize("shape", [banded, dense, irregular])
@pytest.mark.parametrize("spread", [1, 80, 1e4, 1e8])
def test_scores_of_any_range_against_logarithms(no_lattice, shape, spread):
    emissions, graph = problem(shape, 300, np.float32, spread)
    scores = emissions.weights_to_numpy().reshape(300, 6)
    found = results(gtn.forward_score, gtn.intersect(graph, emissions), emissions)
    close(found[0], log_sweep(graph, scores), 2e-7)
    close(found[1:].reshape(300, 6).sum(axis=1), 1)


@pytest.mark.parametrize("offset", [1e8, -1e8, -1e30])
def test_an_offset_on_a_whole_frame_changes_no_gradient(no_lattice, offset):
    emissions, graph = problem(banded, 40, np.float32)
    scores = emissions.weights_to_numpy().reshape(40, 6)
    found = []
    for value in (0, offset):
        scores[17] = value
        emissions.set_weights(scores)
        found.append(results(gtn.forward_score, gtn.intersect(emissions, graph), emissions, graph))
    close(found[1], [found[0][0] + offset, *found[0][1:]])


def test_nan_counts_only_on_a_path(no_lattice):
    scores = np.array([[0, 1, NAN], [NAN, 2, INF]], np.float32)
    emissions = gtn.emissions_graph(scores)
    graph = make([(0, 1, 0, 0.0), (1, 2, 1, 0.0), (0, 3, 1, NAN)], accept=[2])
    for op in (gtn.forward_score, gtn.viterbi_score):
        close(results(op, gtn.intersect(emissions, graph), emissions), [2, 1, 0, 0, 0, 1, 0])
        assert math.isnan(op(gtn.intersect(emissions, gtn.chain_graph([0, 0]))).item())


def test_second_order_without_the_lattice(no_lattice, tiny_blocks):
    rng = np.random.default_rng(1)
    graph = make(
        [(0, 0, 0, 0.3), (0, 1, 1, -0.2), (1, 0, EPS, 0.1), (1, 1, 2, 0.5), (1, 0, 0, 0.0)]
    )
    operands = [gtn.emissions_graph(rng.normal(size=(7, 4))), graph]
    for side in (0, 1):
        assert gtn.gradgradcheck(lambda e, g, s=side: gtn.forward_score(product(e, g, s)), operands)
        assert gtn.gradcheck(lambda e, g, s=side: gtn.entropy(product(e, g, s)), operands)


@pytest.mark.parametrize(
    "op", [gtn.forward_score, gtn.viterbi_score, gtn.viterbi_path, gtn.entropy]
)
@pytest.mark.parametrize("retain", [False, True])
def test_the_products_own_gradient(op, retain):
    emissions, graph = problem(some_epsilons, 30)
    lazy = gtn.intersect(emissions, graph)
    twin = built(gtn.intersect(emissions, graph))
    for lattice in (lazy, twin):
        gtn.backward(gtn.union([op(lattice), gtn.forward_score(lattice)]), retain)
    close(gradient(lazy), gradient(twin), 1e-10)
    if not retain:
        with pytest.raises(ValueError):
            gtn.backward(op(lazy))


def test_the_products_own_second_derivative():
    emissions, graph = problem(dense, 3)
    found = []
    for lattice in (gtn.intersect(emissions, graph), built(gtn.intersect(emissions, graph))):
        first = gtn.grad(gtn.forward_score(lattice), [emissions, lattice], create_graph=True)
        penalty = gtn.add(*(gtn.dot(g, g) for g in first))
        found.append(
            np.concatenate([g.weights_to_numpy() for g in gtn.grad(penalty, [lattice, graph])])
        )
    close(*found, 1e-10)


def test_looking_changes_nothing_and_editing_takes_effect():
    emissions, graph = problem(banded, 40, np.float32)
    lazy = gtn.intersect(emissions, graph)
    before = results(gtn.forward_score, lazy, emissions)
    emissions.set_weights(np.zeros(240))
    assert repr(lazy) and lazy.num_arcs()
    assert results(gtn.forward_score, lazy, emissions).tobytes() == before.tobytes()
    lazy.set_weights(lazy.weights_to_numpy() + 1)
    close(results(gtn.forward_score, lazy, emissions), [before[0] + 40, *before[1:]], 1e-4)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("shape", [banded, some_epsilons, dense])
def test_emissions_with_added_arcs_are_still_swept(monkeypatch, side, shape):
    monkeypatch.setattr("gtnpy.ops.products.compose.FEWEST_ARCS", 0)
    emissions, graph = problem(shape, 30)
    for frame, ilabel, olabel in ((3, 2, 2), (3, 2, 2), (7, 1, 4), (29, 9, 9)):
        emissions.add_arc(
            frame, frame + 1, ilabel, olabel, 4 + frame / 10 + emissions.num_arcs() % 2
        )
    with monkeypatch.context() as patch:
        patch.setattr("gtnpy.ops.products.lazy.LazyProduct.built", None)
        gtn.backward(gtn.forward_score(product(emissions, graph, side)))
    lazy = product(emissions, graph, side)
    twin = built(product(emissions, graph, side))
    for op in (gtn.forward_score, gtn.viterbi_score, gtn.entropy):
        close(
            *(results(op, lattice, emissions, graph, lattice) for lattice in (lazy, twin)),
            1e-10,
        )
    assert gtn.equal(gtn.viterbi_path(lazy), gtn.viterbi_path(twin))


def test_both_operands_linear_and_an_epsilon_cycle_off_every_path():
    a, b = (gtn.emissions_graph(np.log(np.full((3, n), 0.5))) for n in (2, 4))
    close(gtn.forward_score(gtn.intersect(a, b)).item(), math.log(1 / 8))
    graph = make([(0, 0, 0), (0, 1, EPS), (1, 1, EPS)], accept=[0])
    close(gtn.forward_score(gtn.intersect(a, graph)).item(), math.log(1 / 8))
