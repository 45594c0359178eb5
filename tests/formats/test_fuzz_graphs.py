"""A damaged graph or model either loads and can be used, or raises a ValueError that names it."""

import gzip
import random

import numpy as np
import pytest
from reference import make

import gtnpy as gtn
from gtnpy.speech import NgramLM

PIECES = [
    *(bytes([byte]) for byte in b"\0\x01\x7f\x80\xff\n\t -.019e"),
    b"",
    b"nan",
    b"-inf",
    b"9" * 30,
]
GRAPH = [(0, 1, 1, 2, 0.5), (1, 2, -1, 0, -1.5), (0, 2, 3, 3, 0.0)]
ARPA = b"""\\data\\
ngram 1=3
ngram 2=2

\\1-grams:
-1 <s> -0.5
-0.7 a -0.25
-0.9 </s>

\\2-grams:
-0.2 <s> a
-0.3 a </s>

\\end\\
"""


def mutated(whole, rng):
    data = bytearray(whole)
    for _ in range(rng.randint(1, 3)):
        at, piece = rng.randrange(len(data) + 1), rng.choice(PIECES)
        if rng.random() < 0.3:
            begin = rng.randrange(len(whole))
            piece = whole[begin : begin + rng.randint(1, 16)]
        data[at : at + rng.choice([0, 1, len(piece), len(piece)])] = piece
    return bytes(data)


def use(graph):
    assert np.concatenate((graph.src, graph.dst)).max(initial=-1) < graph.num_nodes()
    if graph.num_nodes() < 1000:
        for op in (gtn.forward_score, gtn.remove, gtn.connect, lambda g: gtn.compose(g, g)):
            try:
                gtn.backward(op(graph))
            except ValueError as error:
                assert "cycle" in str(error) or "failure arc" in str(error)


@pytest.mark.parametrize(("save", "load"), [(gtn.save, gtn.load), (gtn.savetxt, gtn.loadtxt)])
def test_gtn_files(tmp_path, save, load):
    path, rng = tmp_path / "file", random.Random(0)
    save(path, make(GRAPH))
    whole = path.read_bytes()
    for _ in range(500):
        path.write_bytes(mutated(whole, rng))
        try:
            graph = load(path)
        except ValueError as error:
            assert str(path) in str(error)
        else:
            use(graph)


@pytest.mark.filterwarnings("ignore:.*grams:UserWarning")
def test_gzipped_models(tmp_path):
    path, rng, whole = tmp_path / "file", random.Random(0), gzip.compress(ARPA, mtime=0)
    for data in [whole, *(mutated(whole, rng) for _ in range(300))]:
        path.write_bytes(data)
        try:
            model = NgramLM.load(path)
        except ValueError as error:
            assert str(path) in str(error) and data != whole
        else:
            assert model.score(["a"]) == pytest.approx(-0.5 * np.log(10))


def test_a_score_that_would_round_to_infinity_is_refused(tmp_path):
    (tmp_path / "file").write_bytes(ARPA.replace(b"-0.25", b"1e99"))
    with pytest.raises(ValueError, match="line 7"):
        NgramLM.load(tmp_path / "file")


@pytest.mark.parametrize("graph", [make(GRAPH), gtn.linear_graph(2, 2)])
def test_pickled_state(graph):
    fields, extra = graph.__getstate__()
    values = [None, "a", -1, 0, 2, 2.0, 2**40, [], [7], [[0]] * 4, [[0], []], np.zeros((4, 3))]
    states = [fields | {name: value} for name in fields for value in values]
    states += [{name: fields[name] for name in fields if name != lost} for lost in fields]
    for state in states:
        loaded = gtn.Graph()
        try:
            loaded.__setstate__((state, extra))
        except ValueError as error:
            assert "pickled" in str(error)
        else:
            use(loaded)
