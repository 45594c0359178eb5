"""Results too large to hold, Ctrl-C, a full disk, and other processes."""

import gzip
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from reference import EPS, make, wandering

import gtnpy as gtn
from gtnpy import criterion
from gtnpy.core import memory
from gtnpy.speech import NgramLM

TOP = 2**31 - 1
posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and limits")


def graph_of(src, dst, labels, weights=0.0, start=(0,), accept=None):
    src, dst, labels, weights = np.broadcast_arrays(src, dst, labels, np.float32(weights))
    accept = [max(src.max(), dst.max())] if accept is None else accept
    return gtn.Graph.from_arrays(src, dst, labels, weights=weights, start=start, accept=accept)


def hub(size, label=0):
    return graph_of(np.zeros(size, int), 1, label)


def ring(size, label=0, weight=0.0):
    return graph_of(np.arange(size), (np.arange(size) + 1) % size, label, weight, accept=[0])


def skippable(size):
    """Every arc can be skipped, so removing the epsilons makes size**2 / 2 arcs."""
    nodes = np.arange(size).repeat(2)
    return graph_of(nodes, nodes + 1, np.tile([EPS, 0], size))


def ladder(size, width):
    """Many ways into a long, wide stretch of epsilons: much work, for a small result."""
    rungs = 1 + np.arange(size * width).reshape(size, width)
    end = rungs.size + 1
    parts = [
        (0, rungs[:, 0], 0),
        (rungs[:-1], rungs[1:], EPS),
        (rungs[:-1], np.roll(rungs[1:], 1, axis=1), EPS),
        (rungs[-1], end, 0),
    ]
    columns = np.hstack([np.reshape(np.broadcast_arrays(*part), (3, -1)) for part in parts])
    return graph_of(*columns)


def loose_ends(size):
    return graph_of([0], [1], [0], start=np.arange(size), accept=np.arange(size))


def backing_off(size):
    """Each node reaches every label only over its failure arc."""
    nodes = np.arange(1, size + 1)
    src, dst = np.concatenate((nodes, 0 * nodes)), np.concatenate((0 * nodes, nodes))
    return graph_of(src, dst, np.concatenate((0 * nodes + gtn.failure, nodes - 1)))


def doubling(depth):
    return gtn.replace(
        gtn.chain_graph([0]), {label: gtn.chain_graph([label + 1] * 2) for label in range(depth)}
    )


def nth_from_last(size):
    """Its deterministic form has 2**size nodes."""
    steps = [(node, node + 1, label) for node in range(1, size) for label in (0, 1)]
    return make([(0, 0, 0), (0, 0, 1), (0, 1, 0), *steps])


TOO_LARGE = {
    "compose": lambda: gtn.compose(gtn.closure(hub(200_000)), gtn.closure(hub(200_000))),
    "compose_rings": lambda: gtn.compose(ring(40_001), ring(40_000)),
    "compose_starts": lambda: gtn.compose(loose_ends(40_000), loose_ends(40_000)),
    "lattice": lambda: gtn.compose(
        gtn.linear_graph(100_000, 1), gtn.closure(hub(20_000))
    ).num_arcs(),
    "beam": lambda: gtn.compose(gtn.linear_graph(100_000, 1), gtn.closure(hub(20_000)), beam=1),
    "failure": lambda: gtn.compose(gtn.linear_graph(2, 40_000), backing_off(40_000)),
    "remove": lambda: gtn.remove(skippable(60_000)),
    "remove_epsilon": lambda: gtn.remove_epsilon(skippable(60_000)),
    "concat": lambda: gtn.concat(loose_ends(40_000), loose_ends(40_000)),
    "replace": lambda: gtn.replace(hub(40_000), {0: hub(40_000, 1)}),
    "replace_nested": lambda: doubling(100),
    "ngram_graph": lambda: criterion.ngram_graph(1000, 3),
    "ctc_topology": lambda: criterion.ctc_topology(40_000, 0),
    "linear_graph": lambda: gtn.linear_graph(TOP - 1, 0),
    "from_arrays": lambda: gtn.Graph.from_arrays([], [], [], start=[], accept=[], num_nodes=TOP),
    "nbest": lambda: gtn.nbest(ring(1, weight=-1), TOP),
    "nbest_branching": lambda: gtn.nbest(gtn.linear_graph(40, 2), TOP),
    "determinize": lambda: gtn.determinize(nth_from_last(40), max_work=500_000_000),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_results_that_are_too_large_are_refused(monkeypatch, name):
    monkeypatch.setattr(memory, "limit", lambda: 1 << 26)
    with pytest.raises((ValueError, MemoryError), match=r"\(\): .*(would not fit|holds at most)"):
        TOO_LARGE[name]()


def test_no_frames_need_no_room_for_their_classes():
    model = make([(0, 1, gtn.failure), (1, 1, 0)], accept=[0])
    assert gtn.forward_score(gtn.compose(gtn.linear_graph(0, TOP), model)).item() == 0


def test_a_gzip_bomb_is_refused(tmp_path):
    path = tmp_path / "model.arpa.gz"
    path.write_bytes(
        gzip.compress(b"\\data\\\nngram 1=1\n\\1-grams:\n" + b"\n" * (1 << 20))
        + gzip.compress(b"\n" * (1 << 20)) * 500
    )
    with pytest.raises(ValueError, match=r"model\.arpa\.gz.*over 100 times"):
        NgramLM.load(path)


def against_frames(size):
    return gtn.compose(gtn.linear_graph(4 * size, 3), criterion.ctc_graph([1, 2] * size, 0))


def gaining_backwards(size):
    """The best path gains at each step from the farthest node to the nearest: a step for each sweep."""
    nodes = np.arange(1, size + 1)
    weights = np.concatenate((nodes / -2, np.where(nodes > 1, 1.0, -size)))
    src, dst = np.concatenate((0 * nodes, nodes)), np.concatenate((nodes, nodes - 1))
    return graph_of(src, dst, 0, weights, start=[0], accept=[1])


def late_outputs(size):
    return gtn.chain_graph([0] * 2 * size, [EPS] * size + [1] * size)


def scattered(size):
    """Two random cycles through the same nodes, which refinement cannot tell apart."""
    orders = [np.arange(size), np.random.default_rng(size).permutation(size)]
    return graph_of(np.concatenate(orders), np.roll(orders, 1, axis=1).ravel(), 0, 0, [], [])


# Each takes a size: 4 compiles its kernels, and the one given would take many seconds.
LONG = {
    "compose": (lambda n: gtn.compose(ring(n + 1), ring(n)), 8000),
    "forward": (lambda n: gtn.forward_score(against_frames(n)), 100_000),
    "viterbi": (lambda n: gtn.viterbi_path(against_frames(n)), 100_000),
    "remove": (lambda n: gtn.remove(ladder(n, 12)), 30_000),
    "remove_epsilon": (lambda n: gtn.remove_epsilon(ladder(n, 12)), 30_000),
    "determinize": (lambda n: gtn.determinize(nth_from_last(n), max_work=10**8), 40),
    "minimize": (lambda n: gtn.minimize(late_outputs(n)), 60_000),
    "nbest": (lambda n: gtn.nbest(gtn.linear_graph(40, 2), n), 10**6),
    "cycles": (lambda n: gtn.viterbi_score(gaining_backwards(n), allow_cycles=True), 200_000),
    "sum over cycles": (lambda n: gtn.forward_score(wandering(n), allow_cycles=True), 400_000),
    "isomorphic": (lambda n: gtn.isomorphic(scattered(n), gtn.reverse(scattered(n))), 200_000),
    "sample": (lambda n: gtn.sample(graph_of([0], [0], [0], accept=[]), n), TOP),
    "beam": (
        lambda n: gtn.compose(
            gtn.linear_graph(n, 1), graph_of(0, 0, 0, -2.0 * np.arange(n)), beam=1
        ),
        100_000,
    ),
}


@posix
@pytest.mark.parametrize("name", LONG)
def test_ctrl_c(name):
    work, size = LONG[name]
    before = repr(work(4))
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    began = time.process_time()
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(
                signal.ITIMER_VIRTUAL, 0.15
            )  # Processor time, which load cannot stretch.
            work(size)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert time.process_time() - began < 3
    assert repr(work(4)) == before


SAVERS = {
    "save": gtn.save,
    "savetxt": gtn.savetxt,
    "openfst": gtn.save_openfst,
    "openfst_text": lambda path, g: gtn.save_openfst(path, g, text=True),
    "k2": gtn.save_k2,
    "dot": lambda path, g: gtn.write_dot(g, path),
}


@posix
@pytest.mark.parametrize("size", [20, 20_000])  # The first fails only as the file is closed.
@pytest.mark.parametrize("name", SAVERS)
def test_a_full_disk_leaves_the_old_file_whole(tmp_path, name, size):
    import resource

    path, limits = tmp_path / "graph", resource.getrlimit(resource.RLIMIT_FSIZE)
    SAVERS[name](path, hub(1, 1))
    old = path.read_bytes()
    with pytest.raises(OSError, match="graph"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
            SAVERS[name](path, hub(size, 1))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == old
    assert list(tmp_path.iterdir()) == [path]


def test_eight_processes_share_an_empty_cache(tmp_path):
    code = """
import numpy as np
from gtnpy.tape.kernels import add_at
total = np.zeros(1)
add_at(total, np.zeros(2, int), np.ones(2))
print(total[0], len(add_at.stats.cache_hits))
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}

    def run(count):
        command = [sys.executable, "-c", code]
        started = [
            subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) for _ in range(count)
        ]
        return [process.communicate(timeout=240)[0].split() for process in started]

    assert [printed[0] for printed in run(8)] == [b"2.0"] * 8
    assert run(1) == [[b"2.0", b"1"]]
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_graphs_travel_to_and_from_other_processes(threads, method):
    threads(2)
    graphs = [hub(3), gtn.linear_graph(2, 2), against_frames(2)]
    expected = [score.item() for score in gtn.forward_score(graphs)]
    with multiprocessing.get_context(method).Pool(1) as pool:
        scores = pool.apply_async(gtn.forward_score, [graphs]).get(240)
    assert [score.item() for score in scores] == pytest.approx(expected)
