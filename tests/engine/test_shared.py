"""The shared step, against each item swept alone in float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import EPS, INF, NAN, close, gradient, make, randoms

import gtnpy as gtn
from gtnpy import engine
from gtnpy.core.constants import ILABEL
from gtnpy.engine import shared as shared_step
from gtnpy.graph import snapshot

CLASSES = 5


def random_graph(rng, dtype):
    """With epsilons, nodes whose arcs differ in label, and labels beyond the classes."""
    size = int(rng.integers(2, 12))
    arcs = rng.integers(0, [size, size, CLASSES + 1], (6 * size, 3)).tolist()
    arcs += [(src, size, 2) for src in range(size)] + [(size, 0, 1)]
    arcs += [
        (src, rng.integers(src + 1, size), EPS) for src in range(size - 1) if rng.random() < 0.4
    ]
    graph = make(arcs, start=[0, 1], accept=[1, size], dtype=dtype)
    weights = rng.normal(size=len(arcs))
    weights[rng.random(len(arcs)) < 0.05] = rng.choice([-INF, -1e4])
    graph.set_weights(weights)
    return graph


def items_of(graph, all_scores, dtype):
    value = snapshot(graph)
    prepared = engine.prepare(value.topology, ILABEL, all_scores[0].shape[1])
    weights = value.weights.astype(dtype)
    return [
        engine.SweptPaths(each.astype(dtype).ravel(), len(each), prepared, weights)
        for each in all_scores
    ]


def written(posteriors, item):
    if not isinstance(posteriors, engine.ByColumn):
        return posteriors
    result = np.zeros((item.num_frames, item.graph.num_classes))
    np.add.at(result.T, posteriors.labels, posteriors.values.reshape(len(result), -1).T)
    return result.ravel()


def check_sums(graph, all_scores, dtype):
    """Returns how many items the step vouched for."""
    items = items_of(graph, all_scores, dtype)
    results = shared_step.sum_together(items, with_arcs=True)
    tolerance = 2e-5 if dtype is np.float32 else 1e-11
    for item, summed in zip(items, results, strict=True):
        if summed is not None:
            alone = item.in_double()
            close(summed.total, alone.total(keep=True), tolerance / 10)
            by_frame, by_arc = alone.posteriors(1.0)
            close(written(summed.by_frame, item), written(by_frame, item), tolerance)
            close(summed.by_arc, by_arc, tolerance)
    return sum(summed is not None for summed in results)


def random_scores(rng, spread, dtype, count=16):
    lengths = rng.integers(1, 150, count)
    return [(spread * rng.normal(size=(length, CLASSES))).astype(dtype) for length in lengths]


@settings(max_examples=60)
@given(
    randoms, st.sampled_from([np.float32, np.float64]), st.sampled_from([1, 10, 40]), st.booleans()
)
def test_sums_and_best_paths(rng, dtype, spread, in_blocks):
    graph = random_graph(rng, dtype)
    all_scores = random_scores(rng, spread, dtype, rng.integers(1, 17))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared_step, "ROW_BYTES", 1 if in_blocks else 1 << 24)
        check_sums(graph, all_scores, dtype)
        items = items_of(graph, all_scores, dtype)
        paths = shared_step.best_together(items, trace=True)
        scores = [path.score for path in shared_step.best_together(items, trace=False)]
    for item, path, score in zip(items, paths, scores, strict=True):
        close(score, item.best(trace=False).score, 1e-12)
        if path is not None and score > -INF:
            assert path.score == score
            assert np.array_equal(path.arcs, item.best(trace=True).arcs)
            cells, arcs = path.arcs
            along = item.scores[cells[cells >= 0]].sum(dtype=float) + item.arc_weights[arcs].sum(
                dtype=float
            )
            close(along, path.score, 1e-10)
            assert np.array_equal(graph.src[arcs[1:]], graph.dst[arcs[:-1]])
            assert (
                graph.src[arcs[0]] in graph.start_nodes
                and graph.dst[arcs[-1]] in graph.accept_nodes
            )


def test_ordinary_items_are_not_left_in_doubt():
    rng = np.random.default_rng(0)
    graph = gtn.criterion.ngram_graph(CLASSES, 3)
    assert check_sums(graph, random_scores(rng, 10, np.float32), np.float32) == 16


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_nearly_dense_graph_is_summed_in_panels(dtype):
    rng = np.random.default_rng(0)
    pairs = [pair for pair in np.ndindex(22, 22) for _ in range(2) if rng.random() < 0.7]
    arcs = [(src, dst, dst % CLASSES, dst % CLASSES, rng.normal()) for src, dst in pairs]
    arcs += [(src, 3, EPS, EPS, -1.0) for src in range(4, 22)]
    graph = make(arcs, accept=[3, 7], dtype=dtype)
    all_scores = random_scores(rng, 3, dtype)
    circuit = items_of(graph, all_scores, dtype)[0].graph.circuit
    for layout in (circuit.incoming_panels, circuit.outgoing_panels):
        assert len(layout.links.cells) >= 16
    assert check_sums(graph, all_scores, dtype) == 16


def test_two_branches_that_both_passes_would_lose():
    graph = make([(0, 1, 0), (1, 1, 0), (0, 2, 1), (2, 2, 1)], accept=[1, 2])
    first = [-60] * 2 + [0] * 6 + [-60] * 2
    second = [0] * 2 + [-60] * 6 + [0] * 2
    scores = np.array([first, second], np.float32).T
    assert check_sums(graph, [scores, scores / 20], np.float32) == 1
    assert check_sums(graph, [scores], np.float64) == 1


def test_positive_epsilons_cannot_lift_a_weight_that_was_taken_for_zero():
    arcs = [(node, node + 1, EPS, EPS, 4.5) for node in [*range(10), *range(11, 21)]]
    arcs += [(10, 0, 0), (21, 11, 0), (10, 11, EPS, EPS, -87.0), (10, 21, EPS, EPS, -43.0)]
    scores = np.zeros((200, 1), np.float32)
    assert check_sums(make(arcs, accept=[21]), [scores], np.float32) == 0


@pytest.mark.parametrize("spread", [0, 1, 1000])
def test_tied_best_paths_are_those_of_single_calls(spread):
    rng = np.random.default_rng(0)
    topology = gtn.criterion.ctc_topology(20, 0)
    all_scores = (spread * rng.normal(size=(6, 200, 20))).round()
    products = gtn.compose(list(map(gtn.emissions_graph, all_scores)), [topology])
    for product, path in zip(products, gtn.viterbi_path(products), strict=True):
        assert gtn.equal(path, gtn.viterbi_path(product))


def test_a_long_item_is_not_padded_for_in_every_lane():
    all_scores = [np.zeros((length, CLASSES)) for length in (200, 20_000, 210, 190, 205)]
    items = items_of(gtn.criterion.ngram_graph(CLASSES, 4), all_scores, np.float32)
    items = items + items[2:]
    (group,) = shared_step.shared_groups(items)
    assert sorted(group) == [0, 2, 3, 4, 5, 6, 7]


def batch_results(graph, all_scores, op=gtn.forward_score):
    emissions = [gtn.emissions_graph(scores) for scores in all_scores]
    graph.zero_grad()
    totals = op(gtn.intersect(emissions, [graph]))
    gtn.backward(totals, [gtn.scalar_graph(seed) for seed in np.linspace(-2, 1, len(totals))])
    return [
        np.array([total.item() for total in totals]),
        gradient(graph),
        *map(gradient, emissions),
    ]


@pytest.mark.parametrize("op", [gtn.forward_score, gtn.viterbi_score])
@pytest.mark.parametrize("odd", [0, -INF, NAN, 1000])
def test_a_list_takes_the_step_and_has_the_same_bits_on_any_threads(threads, monkeypatch, op, odd):
    rng = np.random.default_rng(1)
    graph = gtn.criterion.ngram_graph(CLASSES, 4)
    graph.set_weights(rng.normal(size=graph.num_arcs()))
    all_scores = [scores for scores in random_scores(rng, 3, np.float32, 70) if len(scores) > 70]
    all_scores[4][9] += odd
    assert len(shared_step.shared_groups(items_of(graph, all_scores, np.float32))) == 3
    found = []
    for count in (1, 3):
        threads(count)
        found.append(batch_results(graph, all_scores, op))
    monkeypatch.setattr(shared_step, "_FEWEST_ITEMS", 1000)
    for one, many, alone in zip(*found, batch_results(graph, all_scores, op), strict=True):
        assert one.tobytes() == many.tobytes()
        close(one, alone, 1e-4)


def test_real_emissions_against_a_denominator_that_they_do_not_fit(shared):
    graph = gtn.compose(gtn.criterion.ctc_topology(32, 0), gtn.criterion.ngram_graph(32, 2))
    graph.set_weights(3 * np.random.default_rng(0).normal(size=graph.num_arcs()))
    paths = sorted((shared / "speech" / "clean").glob("*.npy"))
    all_scores = [np.load(path).astype(np.float32) for path in paths]
    assert check_sums(graph, all_scores, np.float32) == len(all_scores)
    denominator = gtn.load_openfst(shared / "losses" / "den_fsm_wsj.txt", label_offset=1)
    mismatched = [np.tile(scores[:60], 3)[:, :84] for scores in all_scores]
    assert check_sums(gtn.remove_epsilon(denominator), mismatched, np.float32) > 0
