import copy
import ctypes
import pickle
import re

import numpy as np
import pytest
from reference import INF, arcs_of, gradient, make, run_python

import gtnpy as gtn


def two_arcs(**options):
    return make([(0, 1, 3, 4, 0.5), (0, 1, 2, 1, -1.0)], **options)


def test_counts_and_views():
    g = gtn.Graph()
    assert [g.add_node(True), g.add_node(), g.add_node(accept=1), g.add_node(None, 2.0)] == [
        0,
        1,
        2,
        3,
    ]
    assert g.add_arc(0, 1, 5) == 0
    assert g.add_arc(src_node=1, dst_node=2, label=gtn.epsilon) == 1
    assert g.add_arc(1, 3, ilabel=6, olabel=7, weight=1e50) == 2
    assert (g.num_nodes(), g.num_arcs(), g.num_start(), g.num_accept()) == (4, 3, 1, 2)
    assert arcs_of(g) == [(0, 1, 5, 5, 0), (1, 2, -1, -1, 0), (1, 3, 6, 7, INF)]
    assert (g.labels_to_list(), g.labels_to_list(False)) == ([5, -1, 6], [5, -1, 7])
    assert g.add_arc(3, 3, 0) == 3
    assert (g.start_nodes.tolist(), g.accept_nodes.tolist()) == ([0], [2, 3])


@pytest.mark.parametrize(
    "name", ["src", "dst", "ilabels", "olabels", "start_nodes", "accept_nodes"]
)
def test_views_cannot_be_made_writable(name):
    with pytest.raises(ValueError):
        getattr(two_arcs(), name).setflags(write=True)
    assert len(getattr(gtn.Graph(), name)) == 0


@pytest.mark.parametrize(
    ("arguments", "keywords", "error", "message"),
    [
        ((0, 1, 3, 0.5), {}, TypeError, "argument 4 (olabel) must be an integer, not float"),
        ((0, 1, 3), {"weight": 0.0}, TypeError, "takes (src_node"),
        ((0, 1), {}, TypeError, "takes (src_node"),
        ((0, 1, 3), {"label": 3}, TypeError, "takes (src_node"),
        ((0, 1, 2**31), {}, TypeError, "argument 3 (label) must be from -1"),
        ((0, 1, -2), {}, ValueError, "argument 3 (label) must be from -1"),
        ((0, 5, 0), {}, ValueError, "argument 2 (dst_node) is 5, but the graph has 2 nodes"),
        ((50_000_000, 0, 0), {}, IndexError, "argument 1 (src_node)"),
        ((-1, 0, 0), {}, TypeError, "argument 1 (src_node)"),
        ((0, 1, 0, 0, "1"), {}, TypeError, "argument 5 (weight) must be a number, not str"),
    ],
)
def test_add_arc_refuses(arguments, keywords, error, message):
    g = two_arcs()
    with pytest.raises(error, match=re.escape(message)):
        g.add_arc(*arguments, **keywords)
    assert gtn.equal(g, two_arcs())


def test_scalars_of_other_libraries():
    torch = pytest.importorskip("torch")
    g = make([], nodes=2)
    g.add_arc(np.int64(0), torch.tensor(1), torch.tensor([4, 5])[1], np.uint8(2), torch.tensor(0.5))
    assert arcs_of(g) == [(0, 1, 5, 2, 0.5)]
    g.set_weights(torch.tensor(2.0))
    assert g.item() == gtn.scalar_graph(torch.tensor(2.0)).item() == 2
    with pytest.raises(TypeError, match="detach"):
        g.set_weights(torch.ones(1, requires_grad=True))
    scores, emissions = torch.arange(24.0).reshape(2, 3, 4), gtn.linear_graph(3, 4)
    emissions.set_weights(scores[1].cpu().data_ptr())
    scores.zero_()
    assert emissions.weights_to_list() == list(range(12, 24))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([1, 2, 3, 4, 5, 6, 7], [1, 2, 3, 4, 5, 6]),
        (((1, 2, 3), (4, 5, 6)), [1, 2, 3, 4, 5, 6]),
        (np.arange(12, dtype=np.float32)[::2], [0, 2, 4, 6, 8, 10]),
        (np.arange(6.0).reshape(3, 2).T, [0, 2, 4, 1, 3, 5]),
        (np.arange(6, dtype=">i2"), [0, 1, 2, 3, 4, 5]),
        ([1e50] * 6, [INF] * 6),
    ],
)
def test_set_weights(given, expected):
    g = gtn.linear_graph(2, 3)
    g.set_weights(given)
    assert g.weights_to_list() == expected


@pytest.mark.parametrize(
    "given", [[1, 2], [], None, 3, -1, True, 2**70, "abcd", [[1], [2, 3]], [1j] * 4]
)
def test_set_weights_refuses(given):
    g = gtn.linear_graph(2, 2)
    with pytest.raises((TypeError, ValueError), match=r"set_weights\(\): argument 1 \(weights\)"):
        g.set_weights(given)
    assert g.weights_to_list() == [0] * 4


def test_the_address_is_live_but_never_reaches_earlier_results():
    g = two_arcs()
    before, address = gtn.clone(g), g.weights()
    memory = (ctypes.c_float * 2).from_address(address)
    memory[0] = 7
    during = gtn.clone(g)
    g.set_weights([1, 2])
    g.set_weights(g.weights())
    assert g.weights() == address and list(memory) == [1, 2]
    assert (before.weights_to_list(), during.weights_to_list()) == ([0.5, -1], [7, -1])
    assert gtn.Graph().weights() == 0


def test_an_address_means_float32():
    g = two_arcs(dtype=np.float64)
    for use in (g.weights, lambda: g.set_weights(two_arcs().weights())):
        with pytest.raises(TypeError, match="float64"):
            use()


def test_item():
    assert gtn.scalar_graph(0.1).item() == float(np.float32(0.1))
    assert gtn.scalar_graph(0.1, dtype=np.float64).item() == 0.1
    with pytest.raises(ValueError, match="exactly one arc"):
        two_arcs().item()


def test_sorting_changes_ties_but_no_numbers():
    g = make([(0, 1, 2, 0.0), (0, 1, 1, 0.0)])
    assert gtn.viterbi_path(g).labels_to_list() == [2]
    g.arc_sort()
    assert (g.labels_to_list(), gtn.viterbi_path(g).labels_to_list()) == ([2, 1], [1])
    g.add_node()
    assert gtn.viterbi_path(g).labels_to_list() == [2]


def test_is_an_ordinary_object():
    g = gtn.Graph()
    assert g and g != gtn.Graph() and len({g, g}) == 1
    for wrong in (
        lambda: gtn.Graph(g),
        lambda: gtn.Graph("yes"),
        lambda: len(g),
        lambda: gtn.Graph(dtype=int),
    ):
        with pytest.raises(TypeError):
            wrong()
    with pytest.raises(AttributeError):
        g.name = "new"


class Named(gtn.Graph):
    pass


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))]
)
def test_copies_are_independent_leaves(duplicate):
    product = gtn.intersect(gtn.linear_graph(1, 4), two_arcs())
    for g in (
        two_arcs(dtype=np.float64),
        two_arcs(calc_grad=False),
        gtn.linear_graph(2, 3),
        product,
    ):
        twin = duplicate(g)
        assert gtn.equal(g, twin) and (g.dtype, g.calc_grad) == (twin.dtype, twin.calc_grad)
        gtn.backward(gtn.forward_score(twin))
        twin.set_weights(np.full(twin.num_arcs(), 9))
        assert not gtn.equal(g, twin) and not g.is_grad_available()


def test_subclasses_work_in_ops_and_copies():
    g = Named()
    g.add_node(True, True)
    g.name = "mine"
    assert gtn.forward_score(g).item() == 0
    assert (type(copy.copy(g)), copy.copy(g).name) == (Named, "mine")


def test_pickle_format_1_still_opens():
    state = {"format": 1, "calc_grad": True, "weights": np.array([0.5, -1], np.float32)}
    arcs = np.array([[0, 0], [1, 1], [3, 2], [4, 1]], np.int32)
    shape = {"arcs": arcs, "num_nodes": 2, "start": [0], "accept": [1], "sorted_by": 0, "claims": 0}
    g = gtn.Graph()
    g.__setstate__((state | shape, None))
    assert gtn.equal(g, two_arcs())
    g.__setstate__((state | {"frames": 1, "classes": 2}, None))
    assert arcs_of(g) == [(0, 1, 0, 0, 0.5), (0, 1, 1, 1, -1)]
    for damage in ({"num_nodes": 1}, {"weights": np.zeros(1, np.float32)}, {"format": 2}):
        with pytest.raises(ValueError, match="pickled"):
            g.__setstate__((state | shape | damage, None))


def test_from_arrays():
    g = gtn.Graph.from_arrays([0, 0], [1, 1], [3, 2], [4, 1], [0.5, -1], start=[0], accept=[1])
    assert gtn.equal(g, two_arcs()) and g.dtype == np.float32
    g = gtn.Graph.from_arrays([0], [1], [3], weights=np.ones(1), start=[], accept=[], num_nodes=4)
    assert (g.dtype, g.num_nodes(), arcs_of(g)) == (np.float64, 4, [(0, 1, 3, 3, 1)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dst": [1]}, "argument 2 (dst) has 1 entries, but src has 2"),
        ({"src": [0, -1]}, "argument 1 (src), item 1, must be from 0"),
        ({"src": [0.0, 1.0]}, "argument 1 (src) must hold integers"),
        ({"ilabels": [0, -7]}, "argument 3 (ilabels), item 1, must be from -1"),
        ({"weights": [1]}, "argument 5 (weights) has 1 entries"),
        ({"num_nodes": 2, "accept": [0, 2]}, "argument accept, item 1, is 2, but the graph has 2"),
    ],
)
def test_from_arrays_refuses(change, message):
    given = {"src": [0, 0], "dst": [1, 1], "ilabels": [0, 1], "start": [0], "accept": [1]}
    with pytest.raises((TypeError, ValueError), match=re.escape(message)):
        gtn.Graph.from_arrays(**given | change)


def test_constructors():
    assert arcs_of(gtn.scalar_graph(2)) == [(0, 1, -1, -1, 2)]
    assert arcs_of(gtn.linear_graph(2, 2))[1:3] == [(0, 1, 1, 1, 0), (1, 2, 0, 0, 0)]
    assert gtn.linear_graph(0, 3).accept_nodes.tolist() == [0]
    chain = gtn.chain_graph([1, 2], [3, -1])
    assert arcs_of(chain) == [(0, 1, 1, 3, 0), (1, 2, 2, -1, 0)] and not chain.calc_grad
    scores = np.arange(6.0).reshape(3, 2).T
    emissions = gtn.emissions_graph(scores)
    scores[:] = 0
    assert (emissions.dtype, emissions.weights_to_list()) == (np.float64, [0, 2, 4, 1, 3, 5])
    with pytest.raises(ValueError, match="frames, classes"):
        gtn.emissions_graph(np.zeros(3))
    for size in ((-1, 2), (2, -1), (65536, 65536)):
        with pytest.raises(ValueError):
            gtn.linear_graph(*size)


def test_both_releases_constructor_forms_and_devices():
    cpu = gtn.Device(gtn.CPU)
    assert cpu == gtn.Device(gtn.DeviceType.CPU, 0) != gtn.Device(gtn.CUDA, 0)
    for build in (
        lambda *a, **k: gtn.scalar_graph(1, *a, **k),
        lambda *a, **k: gtn.linear_graph(1, 1, *a, **k),
    ):
        assert build().calc_grad and build(cpu).calc_grad and build(True).calc_grad
        wants_none = (
            build(False),
            build(calc_grad=None),
            build(cpu, False),
            build(device=cpu, calc_grad=False),
        )
        assert not any(g.calc_grad for g in wants_none)
        for wrong in ((gtn.CPU,), (False, False)):
            with pytest.raises(TypeError):
                build(*wrong)
        with pytest.raises(RuntimeError):
            build(gtn.Device(gtn.CUDA, 0))
    g = gtn.Graph()
    assert not g.is_cuda() and g.cpu() is g.cuda(cpu) is g and not gtn.cuda.is_available()
    for ask in (g.cuda, lambda: gtn.Device(gtn.CUDA), gtn.cuda.device_count, gtn.cuda.synchronize):
        with pytest.raises(ValueError) as caught:
            ask()
        assert isinstance(caught.value, RuntimeError)
    with pytest.raises(TypeError):
        hash(cpu)


def test_arcs_can_be_added_to_linear_graphs_and_results():
    emissions = gtn.linear_graph(1, 2)
    early = gtn.forward_score(emissions)
    emissions.add_arc(0, 1, 7)
    result = gtn.intersect(emissions, gtn.chain_graph([7]))
    result.add_arc(0, 1, 9)
    gtn.backward(gtn.add(early, gtn.forward_score(result)))
    assert (gradient(emissions).tolist(), gradient(result).tolist()) == ([0.5] * 3, [0.5] * 2)


def test_import_needs_only_numpy_and_numba():
    loaded = run_python("import sys, gtnpy; print(*sys.modules)").split()
    assert not {"torch", "scipy.sparse", "matplotlib", "distributed"} & set(loaded)


def test_standing_in_for_gtn():
    code = """
        import gtnpy
        gtnpy.install_as_gtn()
        import gtn.criterion, gtn.functions
        from gtn.graph import Graph
        print(Graph is gtnpy.Graph, gtn.functions.add is gtnpy.add, gtn.criterion is gtnpy.criterion)
    """
    assert run_python(code) == "True True True"
