"""Slow, plain definitions to test against, and random graphs to test on."""

import math
import subprocess
import sys
import textwrap
from collections import defaultdict

import numpy as np
from hypothesis import strategies as st

import gtnpy as gtn

EPS = gtn.epsilon
INF, NAN = math.inf, math.nan
randoms = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def make(arcs, start=(0,), accept=None, nodes=None, lib=gtn, **options):
    """From (src, dst[, ilabel[, olabel], weight]) tuples. By default the last node accepts."""
    named = [node for arc in arcs for node in arc[:2]] + [
        *start,
        *(() if accept is None else accept),
    ]
    nodes = max(named, default=-1) + 1 if nodes is None else nodes
    accept = [nodes - 1] if accept is None else accept
    graph = lib.Graph(**options)
    for node in range(nodes):
        graph.add_node(node in start, node in accept)
    for src, dst, *rest in arcs:
        ilabel = rest[0] if rest else 0
        olabel = rest[1] if len(rest) == 3 else ilabel
        graph.add_arc(src, dst, ilabel, olabel, rest[-1] if len(rest) > 1 else 0.0)
    return graph


def random_graph(
    rng, nodes=5, arcs=9, labels=3, epsilon=0.25, cyclic=False, acceptor=False, **options
):
    """Nodes are numbered in no useful order. With `cyclic`, only arcs with two labels go back."""
    count = int(rng.integers(1, nodes + 1))
    names = rng.permutation(count).tolist()
    rows = []
    for _ in range(rng.integers(arcs // 3, arcs + 1)):
        src, dst = rng.integers(count, size=2).tolist()
        ilabel, olabel = (
            EPS if rng.random() < epsilon else int(rng.integers(labels)) for _ in "io"
        )
        olabel = ilabel if acceptor else olabel
        if not cyclic or EPS in (ilabel, olabel):
            if src == dst:
                continue
            src, dst = sorted((src, dst))
        rows.append((names[src], names[dst], ilabel, olabel, float(np.float32(rng.normal()))))
    start = {names[0]} | {node for node in names if rng.random() < 0.15}
    accept = {names[-1]} | {node for node in names if rng.random() < 0.25}
    return make(rows, start, accept, count, **options)


def arcs_of(graph):
    columns = (graph.src, graph.dst, graph.ilabels, graph.olabels, graph.weights_to_numpy())
    return list(zip(*(column.tolist() for column in columns), strict=True))


def paths(graph, longest=None):
    """Each accepting path, as a tuple of arc numbers."""
    leaving, accept = defaultdict(list), set(graph.accept_nodes.tolist())
    for number, (src, dst, *_) in enumerate(arcs_of(graph)):
        leaving[src].append((number, dst))
    waiting = [(node, ()) for node in graph.start_nodes.tolist()]
    while waiting:
        node, path = waiting.pop()
        if node in accept:
            yield path
        if len(path) != longest:
            waiting += [(dst, (*path, number)) for number, dst in leaving[node]]


def described(graph, longest=None):
    """(input string, output string, weight, arcs) for each accepting path."""
    arcs = arcs_of(graph)
    return [
        (
            tuple(arcs[a][2] for a in path if arcs[a][2] != EPS),
            tuple(arcs[a][3] for a in path if arcs[a][3] != EPS),
            sum(arcs[a][4] for a in path),
            path,
        )
        for path in paths(graph, longest)
    ]


def log_sum(scores):
    return float(np.logaddexp.reduce(list(scores), initial=-INF))


def string_scores(graph, combine=log_sum, longest=None):
    scores = defaultdict(list)
    for inputs, outputs, weight, _ in described(graph, longest):
        scores[inputs, outputs].append(weight)
    return {strings: combine(each) for strings, each in scores.items()}


def path_pairs(first, second):
    """(input, output, weight, arcs of the first, arcs of the second) for paths that compose."""
    by_input = defaultdict(list)
    for path in described(second):
        by_input[path[0]].append(path)
    return [
        (inputs, outputs, weight + other, arcs, other_arcs)
        for inputs, middle, weight, arcs in described(first)
        for _, outputs, other, other_arcs in by_input[middle]
    ]


def frame_paths(graph, scores, side):
    """(weight, emission arcs, graph arcs) for each way through `graph` that uses up the frames."""
    arcs, (frames, classes) = arcs_of(graph), scores.shape
    waiting = [(node, 0.0, (), ()) for node in graph.start_nodes.tolist()]
    while waiting:
        node, weight, cells, path = waiting.pop()
        frame = len(cells)
        if frame == frames and node in graph.accept_nodes:
            yield weight, cells, path
        for number, arc in enumerate(arcs):
            label = arc[2 + side]
            if arc[0] == node and label == EPS:
                waiting.append((arc[1], weight + arc[4], cells, (*path, number)))
            elif arc[0] == node and frame < frames and label < classes:
                total = weight + arc[4] + float(scores[frame, label])
                waiting.append((arc[1], total, (*cells, frame * classes + label), (*path, number)))


def posteriors(weights, arc_lists, size):
    total, result = log_sum(weights), np.zeros(size)
    for weight, arcs in zip(weights, arc_lists, strict=True):
        if weight > -INF:
            np.add.at(result, list(arcs), math.exp(weight - total))
    return result


def log_sweep(graph, scores):
    """The forward algorithm in float64 logarithms, for an acceptor without epsilons."""
    reached = np.full(graph.num_nodes(), -INF)
    reached[graph.start_nodes] = 0
    weights = graph.weights_to_numpy().astype(float)
    for frame in scores.astype(float):
        arriving, reached = (
            reached[graph.src] + weights + frame[graph.ilabels],
            np.full_like(reached, -INF),
        )
        np.logaddexp.at(reached, graph.dst, arriving)
    return log_sum(reached[graph.accept_nodes])


def gradient(graph):
    return graph.grad().weights_to_numpy()


def close(actual, expected, tolerance=1e-5):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def same_scores(actual, expected, tolerance=1e-5):
    assert actual.keys() == expected.keys()
    close([actual[key] for key in expected], list(expected.values()), tolerance)


def run_python(code, **options):
    """Runs code in a new process, and returns what it prints."""
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def wandering(size, stop=0.05, dtype=np.float32):
    """Five random arcs from each node, and one to acceptance. All paths add up to 0.05 / stop."""
    src = np.arange(size).repeat(6)
    dst = np.random.default_rng(size).integers(size, size=(size, 6))
    dst[:, 5] = size
    weights = np.tile(np.log([(1 - stop) / 5] * 5 + [0.05]), size)
    return gtn.Graph.from_arrays(
        src, dst.ravel(), 0 * src, weights=weights, start=[0], accept=[size], dtype=dtype
    )
