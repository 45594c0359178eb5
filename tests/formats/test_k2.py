import re

import numpy as np
import pytest
from hypothesis import given
from reference import EPS, INF, arcs_of, close, described, make, random_graph, randoms

import gtnpy as gtn
from gtnpy.formats.k2 import load_k2, save_k2

ZEROS = ("epsilon", "blank", "label")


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
        ("0 1 0 3\n1 2 -1 0\n2", {"zero": "label"}, (0, 0, 3)),
        ("0 1 0\n1 2 -1\n2", {"zero": "blank"}, (0, 0, 0)),
        ("0 1 0\n1 2 -1\n2", {"zero": "epsilon"}, (EPS, EPS, 0)),
        ("0 1 0 0 1\n1 2 -1 -1 0\n2", {"zero": "blank"}, (0, EPS, 1)),
        ("0 1 0 0 1\n1 2 -1 -1 0\n2", {"zero": "epsilon"}, (EPS, EPS, 1)),
        ('k2.Fsa: 0 1 2 3\n1 2 -1 -1\n2\nproperties_str = "Valid".\nx: 0', {}, (2, 2, 3)),
        ('k2.FsaVec: \nFsaVec[0]: 0 1 -1 3\n1\nproperties_str = "Valid".', {}, (EPS, EPS, 3)),
        ("0 1 2 0 1.5\n1 2 -1 -1\n2", {"zero": "label"}, (2, 0, 1.5)),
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
        ("0 1 0 1\n1 2 -1 0\n2", 'label 0 occurs.* zero="epsilon"'),
        ("0 1 1 0 1\n1 2 -1 -1 0\n2", 'label 0 occurs.* zero="blank"'),
        ("0 1 1 [ 2 ] 0\n1 2 -1 -1 0\n2", "line 2: like the first arc"),
        ("0 1 1 [ x ] 0\n1 2 -1 [ ] 0\n2", "line 1: an output label must be an integer"),
        ("k2.FsaVec: \nFsaVec[0]: 0 1 -1 0\n1\nFsaVec[1]: 0 1 -1 0\n1\n", "several graphs"),
        ("k2.FsaVec: \nFsaVec[0]: 0 1 4 0\n1\n", "line 2: an arc into the final state"),
        ("k2.Fsa: 0 1 -1 5 0\n1\nproperties_str = .\nphones: tensor([5])", "other than aux_labels"),
        ('k2.Fsa: 0 1 1 -0\n1 -0\nproperties_str = "Valid".', r"to_str\(openfst=True\)"),
        ("2000000000", "never mentions"),
    ],
)
def test_bad_text(path, text, message):
    with pytest.raises(ValueError, match=re.escape(str(path)) + ".*" + message):
        loaded(path, text)


def test_a_ctc_topology_from_k2(path):
    text = """k2.Fsa: 0 0 0 0 0\n0 1 1 1 0\n0 2 2 2 0\n0 3 -1 -1 0
        1 0 0 0 0\n1 1 1 0 0\n1 2 2 2 0\n1 3 -1 -1 0
        2 0 0 0 0\n2 1 1 1 0\n2 2 2 0 0\n2 3 -1 -1 0\n3
properties_str = "Valid|Nonempty".
aux_labels: tensor([ 0,  1,  2, -1,  0,  0,  2, -1,  0,  1,  0, -1], dtype=torch.int32)"""
    target = gtn.compose(loaded(path, text, zero="blank"), gtn.chain_graph([1, 2]))
    frames = gtn.emissions_graph(np.full((4, 3), -np.log(3)))
    # Of the 81 strings of four frames, 15 collapse to [1, 2].
    close(gtn.forward_score(gtn.compose(frames, target)).item(), np.log(15 / 81))


def test_a_union_from_k2(path):
    text = "0 1 0 0\n0 3 0 0\n1 2 1 0\n2 5 -1 0\n3 4 2 0\n4 5 -1 0\n5\n"
    union = loaded(path, text, zero="epsilon")
    assert gtn.forward_score(gtn.intersect(union, gtn.chain_graph([1]))).item() == 0


def test_lists_of_output_labels(path):
    text = "0 1 1 [ 4 5 6 ] 0.5\n0 1 2 [ ] 1\n1 2 3 [ 7 ] 2\n2 3 -1 [ 8 -1 ] 4\n3\n"
    found = sorted(each[:3] for each in described(loaded(path, text)))
    assert found == [((1, 3), (4, 5, 6, 7, 8), 6.5), ((2, 3), (7, 8), 7)]


@pytest.mark.parametrize(
    ("text", "zero"),
    [
        ("", None),
        ("1\n", None),
        ("0 1 4 2\n1 2 -1 -1.0\n2\n", None),
        *(("0 0 0 1\n0 1 4 2\n1 2 -1 0\n2\n", zero) for zero in ZEROS),
        *(("0 0 0 0 1\n0 1 4 0 0.5\n0 1 0 3 0\n1 2 -1 -1 2\n2\n", zero) for zero in ZEROS),
    ],
)
def test_k2s_own_shape_is_kept(path, text, zero):
    save_k2(path, loaded(path, text, zero=zero), zero=zero)
    assert path.read_text() == text


def writable_labels(g, zero):
    """The nearest labels to the graph's that `zero` can write."""
    ilabels = np.where(g.ilabels == EPS, EPS, g.ilabels + (zero in (None, "epsilon")))
    olabels = np.where(g.olabels == EPS, EPS, g.olabels + (zero != "label"))
    if zero in (None, "label"):
        olabels = np.where(olabels == EPS, ilabels, olabels)
    if zero != "epsilon":
        olabels = np.where(ilabels == EPS, EPS, olabels)
    return ilabels, olabels


@pytest.mark.parametrize("zero", [None, *ZEROS])
@given(rng=randoms)
def test_every_path_is_kept(path, zero, rng):
    g = random_graph(rng, nodes=6, arcs=12, epsilon=0.4, acceptor=rng.random() < 0.5)
    ends = {"start": g.start_nodes[rng.integers(2) :], "accept": g.accept_nodes}
    g = gtn.Graph.from_arrays(g.src, g.dst, *writable_labels(g, zero), g.weights_to_numpy(), **ends)
    save_k2(path, g, zero=zero)
    *rows, (final,) = (line.split() for line in path.read_text().splitlines())
    sources = [int(row[0]) for row in rows]
    assert sources == sorted(sources) and all(source < int(final) for source in sources)
    # Inverting swaps the labels, so k2 needs this of both.
    assert all((row[1] == final) == (label == "-1") for row in rows for label in row[2:-1])
    before = sorted(described(g))
    after = sorted(described(load_k2(path, zero=zero)))
    assert [each[:2] for each in after] == [each[:2] for each in before]
    close([each[2] for each in after], [each[2] for each in before])


def test_a_closure(path):
    save_k2(path, gtn.closure(make([(0, 1, 1, 0.5)])))
    found = sorted(each[::2] for each in described(load_k2(path), longest=3))
    assert found == [((), 0), ((1,), 0.5), ((1, 1), 1)]


def test_arcs_that_score_minus_infinity_are_left_out(path):
    save_k2(path, make([(0, 1, 1, -INF), (0, 1, 2, 0.5)]))
    assert path.read_text() == "0 1 2 0.5\n1 2 -1 0\n2\n"


@pytest.mark.parametrize(
    ("arcs", "zero", "message"),
    [
        ([(0, 1, 1), (0, 1, 0)], None, 'label 0 on arc 1; pass zero="epsilon"'),
        ([(0, 1, 1, EPS, 0)], None, "an epsilon on arc 0.* pass zero="),
        ([(0, 1, EPS, 1, 0)], None, "an epsilon on arc 0.* pass zero="),
        ([(0, 1, 0, 1, 0)], "epsilon", "label 0 on arc 0.* would turn into epsilon"),
        ([(0, 1, 1, 0, 0)], "blank", "label 0 on arc 0.* would turn into epsilon"),
        ([(0, 1, EPS, 5, 0)], "blank", "no input on arc 0"),
        ([(0, 1, 1, EPS, 0)], "label", "an epsilon output on arc 0"),
        ([(0, 1, EPS), (1, 0, EPS), (1, 2, 3)], None, "epsilon cycle through node 0"),
        ([(n // 2, n // 2 + 1, EPS) for n in range(80)], None, "too many epsilon routes"),
        ([(0, 1, gtn.failure)], "epsilon", "failure arc"),
        ([(0, 1, 1, INF)], None, "only finite float32"),
        ([(0, 1, 1, -1e60)], None, "only finite float32"),
        ([(0, 1, 1)], "nothing", "zero must be"),
    ],
)
def test_what_cannot_be_saved(path, arcs, zero, message):
    with pytest.raises(ValueError, match=message):
        save_k2(path, make(arcs, dtype=np.float64), zero=zero)
    assert not path.exists()
