"""The same programs on GTN 0.0.0, wherever it is right and agrees with GTN's later release."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from reference import arcs_of, close, gradient, make, random_graph, randoms

import gtnpy as gtn


@pytest.fixture
def twins(real_gtn):
    def build(graph, weighted=True):
        arcs = [(*arc[:4], round(arc[4], 2) * weighted + 0.0) for arc in arcs_of(graph)]
        shape = arcs, graph.start_nodes.tolist(), graph.accept_nodes.tolist(), graph.num_nodes()
        return make(*shape), make(*shape, lib=real_gtn)

    return build


@pytest.fixture
def same(real_gtn, tmp_path):
    def check(ours, theirs):
        gtn.save(tmp_path / "ours", ours)
        real_gtn.save(str(tmp_path / "theirs"), theirs)
        assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()

    return check


@given(randoms)
def test_structural_ops_and_their_gradients(real_gtn, twins, same, rng):
    programs = [
        lambda lib, a, b: lib.clone(a),
        lambda lib, a, b: lib.project_input(a),
        lambda lib, a, b: lib.project_output(a),
        lambda lib, a, b: lib.closure(a),
        lambda lib, a, b: lib.union([a, b, a]),
        lambda lib, a, b: lib.concat([a, b, a]),
    ]
    pairs = [twins(random_graph(rng, cyclic=True)) for _ in range(2)]
    for program in programs:
        found = []
        for lib, a, b in zip((gtn, real_gtn), *pairs, strict=True):
            result = program(lib, a, b)
            seed = lib.linear_graph(1, result.num_arcs())
            seed.set_weights(np.arange(result.num_arcs() + 1.0))
            lib.backward(result, seed)
            found.append((result, a.grad()))
        for ours, theirs in zip(*found, strict=True):
            same(ours, theirs)


@given(randoms)
def test_compose_numbering(real_gtn, twins, same, rng):
    # GTN's order among equal labels is unspecified past the 16 arcs that it sorts by insertion.
    firsts, seconds = (twins(random_graph(rng, 4, 14, epsilon=0, cyclic=True)) for _ in range(2))
    for pair, olabel in ((firsts, True), (seconds, False)):
        if rng.integers(2):
            [graph.arc_sort(olabel) for graph in pair]
    same(*(lib.compose(a, b) for lib, a, b in zip((gtn, real_gtn), firsts, seconds, strict=True)))


@given(randoms)
def test_remove_numbering(real_gtn, twins, same, rng):
    ours, theirs = twins(random_graph(rng, 6, 14, 2, cyclic=True, acceptor=True), weighted=False)
    for label in (gtn.epsilon, 0):
        same(gtn.remove(ours, label), real_gtn.remove(theirs, label))


@given(randoms)
def test_deferred_products(real_gtn, twins, same, rng):
    graphs = twins(random_graph(rng, 4, 14, epsilon=0, cyclic=True, acceptor=True))
    scores, found = rng.normal(size=12).astype("f"), []
    for lib, graph in zip((gtn, real_gtn), graphs, strict=True):
        emissions = lib.linear_graph(4, 3)
        emissions.set_weights(scores)
        lattice = lib.intersect(emissions, graph)
        score = lib.forward_score(lattice)
        lib.backward(score)
        found.append(
            (lattice, [score.item(), *gradient(emissions), *gradient(graph), *gradient(lattice)])
        )
    same(found[0][0], found[1][0])
    close(found[0][1], found[1][1], 1e-4)


@given(randoms)
def test_files_and_printing(real_gtn, twins, same, tmp_path, rng):
    ours, theirs = twins(random_graph(rng, 30, 30, cyclic=True))
    assert repr(ours) == repr(theirs)
    symbols = {0: "a", 1: "é", 2: "c"}
    for write in (
        lambda lib, g, to: lib.write_dot(g, to, symbols, symbols),
        lambda lib, g, to: lib.savetxt(to, g),
    ):
        write(gtn, ours, tmp_path / "a"), write(real_gtn, theirs, str(tmp_path / "b"))
        assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    same(gtn.loadtxt(tmp_path / "b"), real_gtn.loadtxt(str(tmp_path / "a")))
    same(gtn.load(tmp_path / "theirs"), real_gtn.load(str(tmp_path / "ours")))


def test_gtns_own_tests(real_gtn):
    folder = Path(real_gtn.__file__).parents[1] / "test"
    code = (
        "import gtnpy, unittest; gtnpy.install_as_gtn(); unittest.main(None, argv=['', 'discover'])"
    )
    report = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True
    ).stderr
    # These two want NaN gradients when every path is -inf, and an error for an unreachable node.
    assert "Ran 47 tests" in report
    assert sorted(re.findall(r"^(?:FAIL|ERROR): (\w+)", report, re.M)) == [
        "test_forward",
        "test_forward_score_grad",
    ]
