"""Files that gtnpy 0.1.0 wrote open whole."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from reference import EPS, INF, arcs_of

import gtnpy as gtn

FOLDER = Path(__file__).parent / "saved_by_0.1.0"
ARCS = [(0, 0, 0, 0), (0, 1, 1, EPS), (1, 1, 2, 0), (1, 2, 3, 3), (2, 3, EPS, 7)]
WEIGHTS = [0.5, 0.1, -INF, -2.25, 1e-5]


def check(g, dtype=np.float32):
    assert [arc[:4] for arc in arcs_of(g)] == ARCS
    assert g.dtype == dtype and g.weights_to_numpy().tolist() == np.array(WEIGHTS, dtype).tolist()
    assert (g.num_nodes(), g.start_nodes.tolist(), g.accept_nodes.tolist()) == (4, [0], [3])


@pytest.mark.parametrize(
    ("name", "load", "options"),
    [
        ("graph.gtn", gtn.load, {}),
        ("graph.gtn.txt", gtn.loadtxt, {}),
        ("graph.fst", gtn.load_openfst, {"label_offset": 1}),
        ("graph.fst.txt", gtn.load_openfst, {"label_offset": 1}),
        ("graph.k2.txt", gtn.load_k2, {"zero": "label"}),
    ],
)
def test_graph_files(name, load, options):
    check(load(FOLDER / name, **options))


def test_a_pickle():
    graphs = pickle.loads((FOLDER / "graphs.pickle").read_bytes())
    check(graphs["float32"])
    check(graphs["float64"], np.float64)
    assert graphs["float32"].calc_grad and not graphs["float64"].calc_grad
    assert arcs_of(graphs["emissions"]) == [(n // 3, n // 3 + 1, n % 3, n % 3, n) for n in range(6)]
