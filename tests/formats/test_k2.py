import re

import numpy as np
import pytest
from hypothesis import given
from reference import EPS, arcs_of, close, described, make, random_graph, randoms

import gtnpy as gtn
from gtnpy.formats.k2 import load_k2, save_k2
from gtnpy.graph import leaf
from gtnpy.topology import chain


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph"


def loaded(path, text, **options):
    path.write_bytes(text.encode())
    return load_k2(path, **options)


def test_scores_are_not_negated(path):
    for text in (
        "0 1 4 0.5\n1 2 -1 0.25\n2",
        "\ufeff\r\n 0\t1 4 .5\r\n\r\n1 2 -1 0.25 \r\n2\r\n\r\n",
    ):
        assert gtn.forward_score(loaded(path, text)).item() == 0.75


@pytest.mark.parametrize(
    ("text", "options", "first_arc"),
    [
        ("0 1 0 3\n1 2 -1 0\n2", {}, (0, 0, 3)),
        ("0 1 0\n1 2 -1\n2", {}, (0, 0, 0)),
        ("0 1 2 0 1.5\n1 2 -1 -1\n2", {}, (2, 0, 1.5)),
        ("0 1 2 3\n1 2 -1 -1\n2", {"acceptor": False}, (2, 3, 0)),
        ("0 1 2 3\n1 2 -1 -1\n2", {"acceptor": True}, (2, 2, 3)),
        ("0 1 -1 0.1\n1", {"dtype": np.float64}, (EPS, EPS, 0.1)),
    ],
)
def test_forms(path, text, options, first_arc):
    assert arcs_of(loaded(path, text, **options))[0][2:] == first_arc


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 2 3\n1 2 -1 -1\n2", "line 1: .* pass acceptor=True"),
        ("0 1 -1 0", "line 1: the last line must hold only the final state"),
        ("0", "line 1: the final state cannot be 0"),
        ("1\n0 1 -1 0\n1", "line 1: an arc has 3 to 5 fields, not 1"),
        ("0 1 4 0\n1", "line 1: an arc into the final state, 1, needs label -1"),
        ("0 1 -1 0\n2", "line 1: label -1 must enter the final state"),
        ("0 3 1 0\n2", "line 1: .* must be the last"),
        ("0 1 -1 0\n1 0 2 0\n1", "line 2: .* has no arcs"),
        ("2000000000", "never mentions"),
    ],
)
def test_bad_text(path, text, message):
    with pytest.raises(ValueError, match=re.escape(str(path)) + ".*" + message):
        loaded(path, text)


@pytest.mark.parametrize(
    "text", ["", "1\n", "0 0 0 1\n0 1 4 2\n1 2 -1 -1.0\n2\n", "0 1 4 -1 0.5\n1 2 -1 7 -inf\n2\n"]
)
def test_k2s_own_shape_is_kept(path, text):
    save_k2(path, loaded(path, text))
    assert path.read_text() == text


@given(rng=randoms)
def test_every_path_is_kept(path, rng):
    g = random_graph(rng, nodes=6, arcs=12, epsilon=0.4, acceptor=rng.random() < 0.5)
    olabels = np.where(g.ilabels == EPS, EPS, g.olabels)
    ends = {"start": g.start_nodes[rng.integers(2) :], "accept": g.accept_nodes}
    g = gtn.Graph.from_arrays(g.src, g.dst, g.ilabels, olabels, g.weights_to_numpy(), **ends)
    save_k2(path, g)
    *rows, (final,) = (line.split() for line in path.read_text().splitlines())
    sources = [int(row[0]) for row in rows]
    assert sources == sorted(sources) and all(source < int(final) for source in sources)
    assert all((row[1] == final) == (row[2] == "-1") for row in rows)
    before, after = sorted(described(g)), sorted(described(load_k2(path)))
    assert [each[:2] for each in after] == [each[:2] for each in before]
    close([each[2] for each in after], [each[2] for each in before])


def test_a_closure(path):
    save_k2(path, gtn.closure(make([(0, 1, 0, 0.5)])))
    found = sorted(each[::2] for each in described(load_k2(path), longest=3))
    assert found == [((), 0), ((0,), 0.5), ((0, 0), 1)]


def test_what_cannot_be_saved(path):
    for g, message in [
        (make([(0, 1, EPS), (1, 0, EPS), (1, 2, 3)]), "epsilon cycle through node 0"),
        (make([(0, 1, EPS, 5, 0), (1, 2, 3)]), "no input on arc 0"),
        (make([(n // 2, n // 2 + 1, EPS) for n in range(80)]), "too many epsilon routes"),
        (leaf(chain([-2], [-2]), np.zeros(1, "f"), False), "failure arc"),
    ]:
        with pytest.raises(ValueError, match=message):
            save_k2(path, g)
    assert not path.exists()
