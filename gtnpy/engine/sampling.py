"""Random paths of a graph against frames, in proportion to their probabilities."""

import math

import numpy as np

from gtnpy.core.constants import DST, EPSILON, FLOAT64, SRC, START, Array
from gtnpy.core.topology import NO_ARCS, check_size
from gtnpy.engine.kernels import dag
from gtnpy.engine.kernels import sampling as kernels
from gtnpy.engine.paths import BestPath, no_path
from gtnpy.engine.swept import SweptPaths


def _product(swept: SweptPaths) -> tuple[kernels.Product, Array]:
    """With the graph's number for each of its arcs."""
    graph = swept.graph
    num_nodes = len(graph.node_flags)
    labels = graph.arcs[graph.row]
    numbers = np.flatnonzero(labels < graph.num_classes)
    numbers = numbers[graph.arcs[SRC, numbers].argsort(kind="stable")]
    epsilons = np.ascontiguousarray(graph.arcs[:2, labels == EPSILON])
    order = dag.unpack(dag.make_schedule(epsilons, num_nodes, NO_ARCS, False), num_nodes).order
    product = kernels.Product(
        scores=swept.scores.astype(FLOAT64).reshape(swept.num_frames, -1),
        node_flags=graph.node_flags,
        order=order[::-1].copy(),
        bounds=graph.arcs[SRC, numbers].searchsorted(np.arange(num_nodes + 1)),
        targets=graph.arcs[DST, numbers],
        labels=labels[numbers],
        weights=swept.arc_weights[numbers].astype(FLOAT64),
    )
    return product, numbers


def draw_path(swept: SweptPaths, max_length: int, generator: np.random.Generator) -> BestPath:
    """For weights with no NaN or +inf. Its score is 0, or -inf if no path was drawn."""
    product, numbers = _product(swept)
    shape = (swept.num_frames + 1, len(product.node_flags))
    check_size("sample", math.prod(shape), 0)
    betas = kernels.Betas(np.empty(shape), np.zeros(shape[0]))
    kernels.fill_betas(product, betas)

    starts = np.flatnonzero(product.node_flags & START)
    from_starts = betas.table[0, starts]
    if from_starts.max(initial=-np.inf) == -np.inf:
        return no_path(-math.inf, 2)
    shares = np.exp(from_starts - from_starts.max())
    start = int(generator.choice(starts, p=shares / shares.sum()))
    longest = min(max_length, shape[0] * (swept.graph.epsilon_depth + 1))
    path = np.empty((2, longest), np.int32)
    length = kernels.walk(product, betas, start, generator.random(longest + 1), path)
    if length < 0:
        return no_path(-math.inf, 2)
    cells, arcs = path[:, :length]
    return BestPath(0.0, np.array((cells, numbers[arcs]), np.int32))
