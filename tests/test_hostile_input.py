"""Every op on odd but legal graphs gives a result or says what is wrong, and never warns."""

import os
import re

import numpy as np
import pytest
from reference import EPS, INF, NAN, make, same_scores, string_scores

import gtnpy as gtn
from gtnpy import criterion

ROUNDS = int(os.environ.get("GTNPY_TEST_PROGRAMS", 120))
TOP = 2**31 - 1
LABELS = [[0, 1], [0, 1, EPS], [EPS], [0, TOP, TOP - 1, EPS], [0, 1, 1, EPS, gtn.failure]]
ODD_WEIGHTS = [INF, -INF, NAN, 1e308, -1e308, 3e38, -3e38, 1e30, -1e30, 5e-324, 1e-45, -0.0]


def odd_graph(rng):
    dtype, odd = rng.choice([np.float32, np.float64]), rng.choice(ODD_WEIGHTS, rng.integers(1, 3))
    if rng.random() < 0.25:
        graph = gtn.linear_graph(*rng.integers(4, size=2), dtype=dtype)
    else:
        nodes, labels = rng.integers(5), LABELS[rng.integers(len(LABELS))]
        ends = rng.integers(max(nodes, 1), size=(2, rng.integers(8) if nodes else 0))
        if rng.random() < 0.6:
            ends = np.sort(ends[:, ends[0] != ends[1]], axis=0)
        sides = rng.choice(labels, ends.shape)[[0, rng.integers(2)]]
        start, accept = (np.flatnonzero(rng.random(nodes) < 0.5) for _ in "sa")
        graph = gtn.Graph.from_arrays(
            *ends, *sides, start=start, accept=accept, num_nodes=nodes, dtype=dtype
        )
    size = graph.num_arcs()
    usual = rng.random(size) < rng.choice([0, 0.6, 1])
    graph.set_weights(np.where(usual, -rng.random(size), rng.choice(odd, size)))
    return graph


def second_derivative(g):
    (first,) = gtn.grad(gtn.forward_score(g, allow_cycles=True), g, create_graph=True)
    return gtn.dot(first, first)


def in_both_semirings(op, **options):
    return {
        f"{op.__name__}_{name}": lambda g, _, name=name: op(g, semiring=name, **options)
        for name in ("log", "tropical")
    }


UNARY = """arc_posteriors clone closure connect entropy forward_score invert negate project_input
    project_output remove reverse sample top_sort viterbi_path viterbi_score"""
BINARY = "add compose concat difference dot equal expected_cost isomorphic multiply subtract"
OPS = {
    **{name: lambda g, _, name=name: getattr(gtn, name)(g) for name in UNARY.split()},
    **{name: getattr(gtn, name) for name in BINARY.split()},
    **in_both_semirings(gtn.push),
    **in_both_semirings(gtn.remove_epsilon),
    **in_both_semirings(gtn.determinize, max_work=2000),
    **in_both_semirings(gtn.minimize, max_work=2000),
    "cyclic_total": lambda g, _: gtn.forward_score(g, allow_cycles=True),
    "cyclic_best": lambda g, _: gtn.viterbi_path(g, allow_cycles=True),
    "second_derivative": lambda g, _: second_derivative(g),
    "product_total": lambda g, h: gtn.forward_score(gtn.compose(g, h)),
    "product_best": lambda g, h: gtn.viterbi_path(gtn.compose(g, h)),
    "product_entropy": lambda g, h: gtn.entropy(gtn.compose(g, h)),
    "list_total": lambda g, h: gtn.negate(gtn.forward_score(gtn.compose([g, g], [h, h])))[0],
    "narrow_beam": lambda g, h: gtn.compose(g, h, beam=0),
    "wide_beam": lambda g, h: gtn.compose(g, h, beam=INF),
    "prune": lambda g, _: gtn.union([gtn.prune(g, beam) for beam in (0, 1e308, INF)]),
    "nbest": lambda g, _: gtn.union(gtn.nbest(g, 5)),
    "nbest_unique": lambda g, _: gtn.union(gtn.nbest(g, 3, unique=True)),
    "weighted_sample": lambda g, _: gtn.sample(g, weighted=True, seed=0),
    "rand_equivalent": lambda g, h: gtn.rand_equivalent(g, h, 3, max_length=5),
    "relabel": lambda g, _: gtn.relabel(g, {TOP: EPS, EPS: TOP}),
    "replace": lambda g, h: gtn.replace(g, {TOP: h, 1: h}),
    "scale": lambda g, _: gtn.scale(g, 1e300),
    "ctc": lambda g, _: criterion.ctc_loss(g, [1, TOP][: g.num_nodes() % 3], 0),
    "asg": lambda g, h: criterion.asg_loss(g, h, [1, 0][: g.num_nodes() % 3]),
    "mmi": lambda g, h: criterion.mmi_loss(g, h, h),
}


def has_failure(g):
    return gtn.failure in g.ilabels or gtn.failure in g.olabels


def has_cycle(g):
    steps = np.zeros((g.num_nodes(), g.num_nodes()))
    steps[g.src, g.dst] = 1
    return np.linalg.matrix_power(steps, g.num_nodes()).any()


def has_huge_weight(g):
    weights = g.weights_to_numpy().astype(float)
    return not ((abs(weights) < 1e290) | (weights == -INF)).all()


def either(fault):
    return lambda name, g, h: fault(g) or fault(h)


# Each refusal, and what must be true of the call for it to be fair.
REFUSALS = {
    r"failure arc": either(has_failure),
    r"cycle on an accepting path|cycle (has|of) positive weight|has a cycle, so|cycles diverges"
    r"|within the work limit": either(has_cycle),
    r"has the weight|has a weight of NaN|sum over paths overflows": either(has_huge_weight),
    r"exactly one arc": either(lambda g: g.num_arcs() != 1),
    r"has \d+ (arcs|costs), but": lambda name, g, h: g.num_arcs() != h.num_arcs(),
    r"must be an acceptor": lambda name, g, h: (h.ilabels != h.olabels).any(),
    r"one input string several": lambda name, g, h: (g.ilabels != g.olabels).any(),
    r"whose replacement leads back": lambda name, g, h: 1 in h.olabels or TOP in h.olabels,
    r"one of the graphs to be emissions": lambda name, g, h: not (is_linear(g) or is_linear(h)),
    r"there are \d classes|has \d classes, not": lambda name, g, h: is_linear(g),
    r"(determinize|minimize) has no gradient": lambda name, g, h: (
        "imize" in name or "inize" in name
    ),
    r"remove has no gradient here": lambda name, g, h: name == "remove" and has_cycle(g),
}


def is_linear(g):
    return "frames" in g.__getstate__()[0]


def attempt(name, g, h):
    """Whether the op gave a result."""
    made = None
    try:
        made = OPS[name](g, h)
        if isinstance(made, gtn.Graph):
            assert np.concatenate((made.src, made.dst)).max(initial=-1) < made.num_nodes()
            gtn.backward(made, True)
            gtn.backward(made, made, True)
            for graph in (g, h):
                assert not graph.is_grad_available() or graph.grad().dtype == graph.dtype
    except (ValueError, RuntimeError) as error:
        reasons = [fair for words, fair in REFUSALS.items() if re.search(words, str(error))]
        assert any(fair(name, g, h) for fair in reasons), error
    return made is not None


@pytest.mark.parametrize("name", OPS)
def test_odd_graphs(name):
    results = 0
    for seed in range(ROUNDS):
        rng = np.random.default_rng(seed)
        g = odd_graph(rng)
        try:
            results += attempt(name, g, g if seed % 5 == 0 else odd_graph(rng))
        except BaseException as error:
            error.add_note(f"with seed {seed}")
            raise
    assert results


def test_a_deep_epsilon_chain_and_a_wide_hub():
    size = 50_000
    nodes, silent = np.arange(size), np.full(size, EPS)
    deep = gtn.concat(gtn.chain_graph(silent), make([(0, 1, 1, 0.5)]))
    wide = gtn.Graph.from_arrays(0 * nodes, 0 * nodes + 1, nodes * 40_000, start=[0], accept=[1])
    for op in (gtn.remove, gtn.remove_epsilon, gtn.minimize, gtn.push):
        assert gtn.forward_score(op(deep)).item() == 0.5
        assert gtn.forward_score(op(wide)).item() == pytest.approx(np.log(size))
    assert gtn.compose(wide, wide).num_arcs() == size
    for beam in (None, 1):
        assert gtn.viterbi_score(gtn.compose(gtn.linear_graph(1, 2), deep, beam=beam)).item() == 0.5
    assert len(gtn.nbest(deep, TOP)) == 1


@pytest.mark.parametrize("op", [gtn.determinize, gtn.minimize, gtn.push])
@pytest.mark.parametrize("weight", [1e308, -1e308])
def test_weights_whose_sums_overflow_are_refused(op, weight):
    graph = make([(0, 1, 0, weight), (1, 2, 0, weight), (2, 3, 0, weight)], dtype=np.float64)
    with pytest.raises(ValueError, match=r"argument 1 \(g\).*arc 0.*overflow"):
        op(graph)


def test_weighted_samples_of_huge_weights():
    graph = make(
        [(0, 1, 0, 0.0), (1, 2, 1, 1e30), (1, 2, 2, 0.0), (2, 3, 3, 1e20), (3, 4, 4, 1e14)]
    )
    assert gtn.sample(graph, weighted=True, seed=0).labels_to_list() == [0, 1, 3, 4]


def test_opposite_infinite_gradients_add_up_to_nan():
    graph = gtn.scalar_graph(1)
    for seed in (INF, -INF):
        gtn.backward(graph, gtn.scalar_graph(seed))
    assert np.isnan(graph.grad().item())


def test_minimize_keeps_weights_beside_a_masking_one():
    arcs = [
        (0, 1, 0),
        (0, 2, 1),
        (1, 3, 0, -1e30),
        (2, 3, 0, -1e30),
        (1, 3, 1, 1.0),
        (2, 3, 1, 2.0),
    ]
    same_scores(string_scores(gtn.minimize(make(arcs))), string_scores(make(arcs)))


def test_the_lowest_weights_still_make_paths():
    graph = make([(0, 1, 0, -1e308)], dtype=np.float64)
    assert gtn.prune(graph, 1).item() == gtn.nbest(graph, 1)[0].item() == -1e308


@pytest.mark.parametrize("beam", [None, 1])
def test_overflow_on_a_dead_end_is_not_a_score(beam):
    graph = make([(0, 1, 0, 1e308), (1, 1, 0, 1e308), (0, 2, 0), (2, 2, 0)], dtype=np.float64)
    with pytest.raises(ValueError, match="overflow"):
        gtn.forward_score(gtn.compose(gtn.linear_graph(3, 1), graph, beam=beam))
