"""OpenFst's algorithms, against enumeration."""

import collections
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    EPS,
    INF,
    NAN,
    arcs_of,
    close,
    described,
    gradient,
    log_sum,
    make,
    random_graph,
    randoms,
    same_scores,
    string_scores,
)

import gtnpy as gtn

semirings = st.sampled_from(["log", "tropical"])
PLUS = {"log": log_sum, "tropical": max}
HALF = math.log(0.5)


def dag(rng, **options):
    return random_graph(rng, **{"nodes": 6, "arcs": 13, "labels": 2, "dtype": np.float64} | options)


def looping(rng, **options):
    """Has cycles of any labels, whose sums converge."""
    g = dag(rng, nodes=4, arcs=8, **options)
    for _ in range(3):
        g.add_arc(*rng.integers(g.num_nodes(), size=2), *[int(rng.integers(-1, 2))] * 2)
    g.set_weights(np.log(rng.uniform(0.3, 0.99, g.num_arcs()) / np.bincount(g.src)[g.src]))
    return g


def score_of(g, inputs, semiring="log"):
    op = gtn.forward_score if semiring == "log" else gtn.viterbi_score
    return op(gtn.compose(gtn.chain_graph(inputs), g), allow_cycles=True).item()


SHORT = [(), (0,), (1,), (0, 1), (1, 1), (1, 0, 0), (0, 0, 1, 0)]


@given(randoms)
def test_rearranging(rng):
    g = dag(rng)
    scores = string_scores(g)
    connected, ordered = gtn.connect(g), gtn.top_sort(g)
    same_scores(string_scores(connected), scores)
    assert len({arc for path in described(g) for arc in path[3]}) == connected.num_arcs()
    assert gtn.isomorphic(ordered, g) and (ordered.src < ordered.dst).all()
    same_scores(
        string_scores(gtn.reverse(g)), {(a[::-1], b[::-1]): s for (a, b), s in scores.items()}
    )
    same_scores(string_scores(gtn.invert(g)), {(b, a): s for (a, b), s in scores.items()})
    renamed = gtn.relabel(g, {0: 7, EPS: 0}, {1: EPS, 9: 3})
    assert renamed.labels_to_list() == [{0: 7, EPS: 0}.get(x, x) for x in g.labels_to_list()]
    assert renamed.labels_to_list(False) == [EPS if x == 1 else x for x in g.labels_to_list(False)]


@given(randoms)
def test_difference(rng):
    g, excluded = dag(rng), looping(rng, acceptor=True)
    expected = {key: s for key, s in string_scores(g).items() if score_of(excluded, key[1]) == -INF}
    same_scores(string_scores(gtn.difference(g, excluded)), expected)


def test_replace():
    digit = make([(0, 1, 1, -1.0), (0, 1, 2, -2.0)])
    pair = make([(0, 1, 50, 0.5), (1, 2, 50, 0.0)], accept=[1, 2])
    found = string_scores(
        gtn.replace(make([(0, 1, 9, 60, 10.0), (1, 2, 3, 0.0)]), {50: digit, 60: pair})
    )
    middles = [(a,) for a in (1, 2)] + [(a, b) for a in (1, 2) for b in (1, 2)]
    same_scores(found, {((9, *m, 3), (*m, 3)): 10.5 - sum(m) for m in middles})
    with pytest.raises(ValueError, match="label 50, whose replacement leads back"):
        gtn.replace(pair, {50: gtn.chain_graph([60]), 60: pair})


@given(randoms, st.sampled_from([0, 0.5, 2, INF]))
def test_prune(rng, beam):
    g = dag(rng, acceptor=True)
    g = make(
        [(s, d, i, w) for i, (s, d, _, _, w) in enumerate(arcs_of(g))],
        g.start_nodes,
        g.accept_nodes,
        g.num_nodes(),
    )
    best = max((path[2] for path in described(g)), default=0)
    good = [path for path in described(g) if path[2] >= best - beam - 1e-9]
    pruned = gtn.prune(g, beam)
    assert set(pruned.labels_to_list()) == {arc for path in good for arc in path[3]}
    assert {path[0] for path in good} <= {path[0] for path in described(pruned)}


@given(randoms, semirings)
def test_push(rng, semiring):
    g = gtn.connect(looping(rng))
    pushed = gtn.push(g, semiring=semiring)
    close([score_of(pushed, x) for x in SHORT], [score_of(g, x) for x in SHORT], 1e-8)
    for node in set(pushed.src.tolist()) - set(pushed.start_nodes.tolist()):
        close(PLUS[semiring](pushed.weights_to_numpy()[pushed.src == node]), 0, 1e-8)


@given(randoms, semirings)
def test_remove_epsilon(rng, semiring):
    g = dag(rng, epsilon=0.55)
    result = gtn.remove_epsilon(g, semiring=semiring)
    same_scores(string_scores(result, PLUS[semiring]), string_scores(g, PLUS[semiring]), 1e-10)
    assert sum(arc[2:4] == (EPS, EPS) for arc in arcs_of(result)) <= (((), ()) in string_scores(g))
    assert gtn.equal(gtn.connect(result), result)
    g = looping(rng, acceptor=True)
    result = gtn.remove_epsilon(g, semiring=semiring)
    close(
        [score_of(result, x, semiring) for x in SHORT],
        [score_of(g, x, semiring) for x in SHORT],
        1e-8,
    )


def test_remove_epsilon_sums_parallel_arcs():
    g = make([(0, 1, EPS, math.log(0.2)), (0, 1, EPS, math.log(0.3)), (1, 2, 5, 0.0)])
    close(arcs_of(gtn.remove_epsilon(g)), [(0, 1, 5, 5, HALF)])
    close(
        gtn.forward_score(gtn.remove_epsilon(make([(0, 1, EPS), (0, 1, EPS), (1, 2, 5)]))).item(),
        -HALF,
    )


@given(randoms)
def test_cycles_against_a_dense_inverse(rng):
    g = looping(rng)
    matrix, weights = np.zeros((g.num_nodes(),) * 2), g.weights_to_numpy()
    np.add.at(matrix, (g.src, g.dst), np.exp(weights))
    star = np.linalg.inv(np.eye(len(matrix)) - matrix)
    before, after = star[g.start_nodes].sum(axis=0), star[:, g.accept_nodes].sum(axis=1)
    total, score = before[g.accept_nodes].sum(), gtn.forward_score(g, allow_cycles=True)
    close(math.exp(score.item()), total, 1e-9)
    if total > 1e-12:
        gtn.backward(score)
        close(gradient(g), before[g.src] * np.exp(weights) * after[g.dst] / total, 1e-8)
        best = max(path[2] for path in described(g, g.num_nodes()))
        close(gtn.viterbi_score(g, allow_cycles=True).item(), best)
        close(gtn.viterbi_path(g, allow_cycles=True).weights_to_numpy().sum(), best)


def loop_then_exit(*loops, dtype=np.float32):
    return make([*((0, 0, 0, weight) for weight in loops), (0, 1, 1, math.log(0.25))], dtype=dtype)


def test_cycles_that_converge_and_diverge():
    g = loop_then_exit(HALF)
    score = gtn.forward_score(g, allow_cycles=True)
    gtn.backward(score)
    close([score.item(), *gradient(g)], [HALF, 1, 1])
    close(
        gtn.forward_score(loop_then_exit(-1e-7, dtype=np.float64), allow_cycles=True).item(),
        math.log(0.25e7),
    )
    for loops in ([0.0], [0.1], [HALF, HALF], [-0.1, -0.1]):
        with pytest.raises(ValueError, match="diverges"):
            gtn.forward_score(loop_then_exit(*loops), allow_cycles=True)
    close(gtn.viterbi_score(loop_then_exit(0.0), allow_cycles=True).item(), 2 * HALF)
    with pytest.raises(ValueError, match="positive weight"):
        gtn.viterbi_path(loop_then_exit(0.1), allow_cycles=True)
    for op in (gtn.forward_score, gtn.viterbi_score):
        assert math.isnan(op(loop_then_exit(NAN), allow_cycles=True).item())
    long = make([(n, n + step, 0, HALF * (1 - step)) for n in range(3000) for step in (0, 1)])
    close(gtn.forward_score(long, allow_cycles=True).item(), -3000 * HALF)


def test_a_long_two_way_chain_needs_few_sweeps():
    nodes = np.arange(300_000)
    src, dst = np.append(nodes, nodes + 1), np.append(nodes + 1, nodes)
    g = gtn.Graph.from_arrays(src, dst, 0 * src, weights=0 * src - 1, start=[0], accept=[300_000])
    assert gtn.viterbi_score(g, allow_cycles=True).item() == -300_000


@given(randoms, st.integers(0, 12))
def test_nbest(rng, n):
    g = dag(rng)
    found = [chain.weights_to_numpy().sum() for chain in gtn.nbest(g, n)]
    close(found, sorted((path[2] for path in described(g)), reverse=True)[:n])
    by_output = collections.defaultdict(list)
    for _, outputs, weight, _ in described(g):
        by_output[outputs].append(weight)
    chosen = sorted(by_output, key=lambda outputs: -max(by_output[outputs]))[:n]
    found = [described(chain)[0] for chain in gtn.nbest(g, n, unique=True)]
    assert {path[1] for path in found} == set(chosen)
    close(
        [path[2] for path in found], sorted((log_sum(by_output[x]) for x in chosen), reverse=True)
    )


def test_nbest_of_ctc_and_of_cycles():
    lattice = gtn.compose(
        gtn.emissions_graph(np.log([[0.6, 0.4]] * 2)), gtn.criterion.ctc_topology(2, 0)
    )
    found = [described(chain)[0] for chain in gtn.nbest(lattice, 2, unique=True)]
    assert [path[1] for path in found] == [(1,), ()]
    close(np.exp([path[2] for path in found]), [0.64, 0.36])
    assert [chain.num_arcs() for chain in gtn.nbest(loop_then_exit(HALF), 3)] == [1, 2, 3]
    assert len(gtn.nbest(loop_then_exit(0.0), 4, unique=True)) == 4


def test_weighted_samples():
    g = make(
        [(0, 1, 0, 1.0), (0, 2, 1, 0.0), (1, 1, 2, -1.0), (1, 2, 3, -2.0), (0, 3, 4, 9.0)],
        [0, 1],
        [1, 2],
    )
    total = gtn.forward_score(g, allow_cycles=True).item()
    drawn = [
        tuple(gtn.sample(g, weighted=True, seed=seed).labels_to_list()) for seed in range(3000)
    ]
    assert drawn[:9] == [
        tuple(gtn.sample(g, weighted=True, seed=seed).labels_to_list()) for seed in range(9)
    ]
    for (labels, _), score in string_scores(g, longest=3).items():
        assert abs(drawn.count(labels) / 3000 - math.exp(score - total)) < 0.025
    assert gtn.sample(make([(0, 1, 0, -INF)]), weighted=True).num_nodes() == 0


def assert_deterministic(g):
    keys = [(arc[0], arc[2]) for arc in arcs_of(g) if arc[2] != EPS]
    assert len(keys) == len(set(keys)) and g.num_start() <= 1


@given(randoms, semirings)
def test_determinize_and_minimize_acceptors(rng, semiring):
    g = dag(rng, acceptor=True)
    if rng.integers(2):
        g.set_weights(rng.integers(2, size=g.num_arcs()))
    expected, determinized = string_scores(g, PLUS[semiring]), gtn.determinize(g, semiring=semiring)
    minimal = gtn.minimize(determinized, semiring=semiring)
    for result in (determinized, minimal, gtn.minimize(g, semiring=semiring)):
        assert_deterministic(result)
        assert len(described(result)) == len(expected)
        same_scores(string_scores(result), expected, 1e-8)

    def future(prefix):
        rest = {
            key[0][len(prefix) :]: s
            for key, s in expected.items()
            if key[0][: len(prefix)] == prefix
        }
        return frozenset((suffix, round(s - max(rest.values()), 7)) for suffix, s in rest.items())

    futures = {future(key[0][:end]) for key in expected for end in range(len(key[0]) + 1)}
    assert minimal.num_nodes() == len(futures) + (EPS in minimal.ilabels)


def word_transducer(rng):
    """Different strings, each with a few outputs spread along it."""
    words = {tuple(rng.integers(3, size=rng.integers(1, 5)).tolist()) for _ in range(6)}
    g = gtn.union([gtn.chain_graph(word, rng.integers(-1, 2, len(word))) for word in sorted(words)])
    g.set_weights(rng.integers(3, size=g.num_arcs()))
    return g


@given(randoms, semirings)
def test_determinize_and_minimize_transducers(rng, semiring):
    g = word_transducer(rng)
    determinized = gtn.determinize(gtn.union([g, g]), semiring=semiring)
    expected = {key: PLUS[semiring]([s, s]) for key, s in string_scores(g).items()}
    minimal = gtn.minimize(determinized)
    for result in (determinized, minimal, gtn.determinize(minimal)):
        assert_deterministic(result)
        same_scores(string_scores(result), expected)
    assert minimal.num_nodes() <= determinized.num_nodes()


def test_minimize_trees_and_cycles():
    assert (
        gtn.minimize(make([(0, 1, 0), (0, 2, 2), (1, 3, 1), (2, 4, 1)], accept=[3, 4])).num_nodes()
        == 3
    )
    late = gtn.union([gtn.chain_graph([n, 5, 6], [EPS, EPS, n]) for n in range(4)])
    assert gtn.minimize(late).num_nodes() == 4
    ring = make(
        [(n, (n + 1) % 6, n % 2, 1.0 + n // 2 * (-1) ** n) for n in range(6)], accept=[0, 2, 4]
    )
    assert gtn.minimize(ring).num_nodes() == 2 and score_of(gtn.minimize(ring), [0, 1] * 4) == 8


def test_what_cannot_be_determinised_and_has_no_gradient():
    twins = gtn.union([make([(0, 1, 0), (1, 1, 1, w), (1, 2, 1 + int(w))]) for w in (1.0, 2.0)])
    delayed = gtn.union([make([(0, 0, 0, x, 0.0), (0, 1, x, x, 0.0)]) for x in (1, 2)])
    for g in (twins, delayed):
        with pytest.raises(ValueError, match="work limit of 10,000,"):
            gtn.determinize(g)
    with pytest.raises(ValueError, match="several output strings"):
        gtn.determinize(gtn.union([gtn.chain_graph([1], [x]) for x in (1, 2)]))
    for op in (gtn.determinize, gtn.minimize):
        with pytest.raises(RuntimeError, match="no gradient, because it merges nodes"):
            gtn.backward(gtn.forward_score(op(make([(0, 1)]))))


FAILING = [
    (0, 1, 0, 0.5),
    (0, 2, gtn.failure, -1.0),
    (2, 1, 0, 9.0),
    (2, 0, 1, 0.25),
    (0, 1, EPS, 2.0),
]
FAILING += [(2, 3, gtn.failure, -3.0), (3, 1, 2, 0.125), (3, 1, 1, 9.0), (2, 1, EPS, 9.0)]


def test_failure_arcs():
    g = make(FAILING, accept=[1, 2])
    expected = {
        (): 2,
        (0,): 0.5,
        (1,): 1.25,
        (2,): -3.875,
        (1, 2): -4.625,
        (3,): -INF,
        (0, 0): -INF,
    }
    assert {x: score_of(g, x) for x in expected} == expected
    frames = gtn.emissions_graph(np.zeros((1, 4)))
    close(gtn.forward_score(gtn.intersect(frames, g)).item(), log_sum([0.5, 1.25, -3.875]))
    for first in (gtn.linear_graph(3, 3), gtn.closure(gtn.chain_graph([1, 2, 0], [1, EPS, 2]))):
        assert gtn.gradgradcheck(lambda a, b: gtn.forward_score(gtn.compose(a, b)), [first, g])


@pytest.mark.parametrize(
    "op",
    [
        *(
            gtn.forward_score,
            gtn.viterbi_path,
            gtn.entropy,
            gtn.remove,
            gtn.remove_epsilon,
            gtn.connect,
        ),
        *(
            gtn.reverse,
            gtn.invert,
            gtn.relabel,
            gtn.push,
            gtn.determinize,
            gtn.minimize,
            gtn.sample,
        ),
        lambda g: gtn.compose(g, gtn.linear_graph(1, 1)),
        lambda g: gtn.nbest(gtn.union([g]), 1),
        lambda g: gtn.prune(gtn.project_input(g), 1),
        lambda g: gtn.difference(g, g),
        lambda g: gtn.replace(gtn.chain_graph([7]), {7: g}),
    ],
)
def test_other_ops_refuse_failure_arcs(op):
    with pytest.raises(ValueError, match="has failure arcs"):
        op(make(FAILING))


def test_wrong_failure_arcs_and_files(tmp_path):
    for extra, message in (((0, 3), "more than one"), ((3, 0), "cycle of failure")):
        with pytest.raises(ValueError, match=message):
            gtn.compose(gtn.chain_graph([5]), make([*FAILING, (*extra, gtn.failure)]))
    for save, load in ((gtn.save, gtn.load), (gtn.savetxt, gtn.loadtxt)):
        save(tmp_path / "g", make(FAILING, accept=[1]))
        assert score_of(load(tmp_path / "g"), [2]) == -3.875


@given(randoms, semirings)
def test_against_openfst(tmp_path, rng, semiring):
    fst = pytest.importorskip("pywrapfst")

    def theirs(g):
        arc_type = "log" if semiring == "log" else "standard"
        gtn.save_openfst(tmp_path / "g", g, label_offset=1, arc_type=arc_type)
        return fst.Fst.read(str(tmp_path / "g")).copy()

    def scores(machine):
        machine.write(str(tmp_path / "result"))
        return string_scores(gtn.load_openfst(tmp_path / "result", label_offset=1), PLUS[semiring])

    g = dag(rng, acceptor=True, dtype=np.float32)
    g.set_weights(-rng.integers(3, size=g.num_arcs()))
    ours = gtn.minimize(
        gtn.determinize(gtn.remove_epsilon(g, semiring=semiring), semiring=semiring)
    )
    minimal = fst.determinize(theirs(g).rmepsilon(), delta=1e-6).minimize(delta=1e-4)
    same_scores(string_scores(ours), scores(minimal), 1e-3)
    assert abs(ours.num_nodes() - minimal.num_states()) <= 1 or semiring == "log"
    same_scores(string_scores(gtn.reverse(g), PLUS[semiring]), scores(fst.reverse(theirs(g))))
    other = dag(rng, dtype=np.float32)
    product = fst.compose(theirs(g).arcsort("olabel"), theirs(other))
    same_scores(string_scores(gtn.compose(g, other), PLUS[semiring]), scores(product))
    if semiring == "tropical":
        best = [chain.weights_to_numpy().sum() for chain in gtn.nbest(other, 4)]
        fst.shortestpath(theirs(other), nshortest=4).write(str(tmp_path / "result"))
        found = described(gtn.load_openfst(tmp_path / "result", label_offset=1))
        close(best, sorted((path[2] for path in found), reverse=True))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 12])
def test_a_sample_of_a_long_lattice_is_whole(weighted, classes):
    emissions = gtn.emissions_graph(np.zeros((1500, classes)))
    lattice = gtn.compose(emissions, gtn.criterion.ctc_topology(classes, 0))
    assert gtn.sample(lattice, weighted=weighted).num_arcs() == 1500
