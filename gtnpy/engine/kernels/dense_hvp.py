"""Hessian-vector products on a dense graph, from what its forward pass kept.

As in hvp.py, the direction is read as a cost. This is forward-backward in the expectation semiring:
each probability has a *costed* twin, which is that probability times a mean cost.
"""

from typing import NamedTuple

from gtnpy.core.constants import ACCEPT, DST, SRC, Array
from gtnpy.engine.kernels.blocks import should_stop
from gtnpy.engine.kernels.dense import (
    BLOCK,
    NEGLIGIBLE,
    DenseGraph,
    Kept,
    accepted,
    add_rows,
    row_of,
)
from gtnpy.engine.kernels.slots import fill
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.jit.lanes import LANES, as_lanes, gather, if_greater, load, scatter_add, store
from gtnpy.jit.spans import span


class Costs(NamedTuple):
    frames: Array  # Frames x classes.
    arcs: Array
    is_on_arcs: bool  # If not, the arcs' costs are all 0, and products with them are skipped.


class Twins(NamedTuple):
    plain: Array
    costed: Array


class Workspace(NamedTuple):
    """Zeros, in rows of the graph's width."""

    costed_matrix: Array  # The sums of probability * cost, by source and destination.
    mean_costs: Array  # Row t has the mean cost of reaching each node in t frames.
    costed_reached: Array  # BLOCK rows: what is reached, times that mean.
    transposed: Twins  # Like the matrix.
    pair_sums: Twins  # Like the matrix: the sum over frames of reached(source) * ratio(target).
    ratios: Twins  # BLOCK rows: each node's posterior, over what arrives at it.
    posteriors: Twins  # One row. The twin's cost is the mean cost to come, less the mean total.


@inline
def _add_twin_rows(
    factors: Twins, stride: int, matrix: Twins, has_costs: bool, num_rows: int, out: Twins
) -> None:
    """`add_rows` by the product rule, in one pass. Without `has_costs`, the matrix's twin is 0."""
    width = out.plain.size
    for column in range(0, width, LANES):
        # Odd and even rows, and the rule's two terms, are summed apart, so that no addition waits.
        plain = load(out.plain, column)
        by_factor = load(out.costed, column)
        by_matrix = as_lanes(0, plain)
        odd_plain = as_lanes(0, plain)
        odd_by_factor = as_lanes(0, plain)
        odd_by_matrix = as_lanes(0, plain)
        for row in range(0, num_rows, 2):
            place = row * width + column
            factor = row * stride
            entries = load(matrix.plain, place)
            plain = plain + entries * factors.plain[factor]
            by_factor = by_factor + entries * factors.costed[factor]
            if has_costs:
                by_matrix = by_matrix + load(matrix.costed, place) * factors.plain[factor]
            if row + 1 == num_rows:
                break
            place += width
            factor += stride
            entries = load(matrix.plain, place)
            odd_plain = odd_plain + entries * factors.plain[factor]
            odd_by_factor = odd_by_factor + entries * factors.costed[factor]
            if has_costs:
                odd_by_matrix = odd_by_matrix + load(matrix.costed, place) * factors.plain[factor]
        store(out.plain, column, plain + odd_plain)
        store(out.costed, column, (by_factor + odd_by_factor) + (by_matrix + odd_by_matrix))


@inline
def _twin_row(twins: Twins, row: int) -> Twins:
    return Twins(row_of(twins.plain, row), row_of(twins.costed, row))


@inline
def _fill_matrices(graph: DenseGraph, kept: Kept, costs: Costs, work: Workspace) -> None:
    for node in range(graph.node_flags.size):
        for other in range(graph.node_flags.size):
            work.transposed.plain[other, node] = kept.matrix[node, other]
    if costs.is_on_arcs:
        for arc in range(costs.arcs.size):
            source = u32(graph.arcs[SRC, arc])
            target = u32(graph.arcs[DST, arc])
            costed = kept.probabilities[arc] * costs.arcs[arc]
            work.costed_matrix[source, target] += costed
            work.transposed.costed[target, source] += costed


@inline
def _advance(graph: DenseGraph, kept: Kept, costs: Costs, work: Workspace, frame: int) -> None:
    """Finds the mean cost of reaching each node by the end of a frame."""
    num_nodes = graph.node_flags.size
    costed_reached = row_of(work.costed_reached, i64(0))
    means = row_of(work.mean_costs, frame + 1)
    add_rows(costed_reached, i64(1), kept.matrix, num_nodes, means)
    if costs.is_on_arcs:
        add_rows(row_of(kept.reached, frame), i64(1), work.costed_matrix, num_nodes, means)
    frame_costs = row_of(costs.frames, frame)
    start = frame * means.size
    for node in range(0, means.size, LANES):
        reached = load(kept.reached, start + means.size + node)
        mean = load(means, node) / load(kept.arriving, start + node)
        mean = if_greater(reached, 0, mean + gather(frame_costs, graph.labels, node), 0)
        store(means, node, mean)
        store(costed_reached, node, reached * mean)


@inline
def _fill_last_posteriors(graph: DenseGraph, kept: Kept, work: Workspace, num_frames: int) -> None:
    posteriors = _twin_row(work.posteriors, i64(0))
    ending = accepted(graph.node_flags, row_of(kept.reached, num_frames))
    mean_total = 0.0
    for node in range(graph.node_flags.size):
        if graph.node_flags[node] & ACCEPT:
            posteriors.plain[node] = kept.reached[num_frames, node] / ending
            mean_total += posteriors.plain[node] * work.mean_costs[num_frames, node]
    for node in range(graph.node_flags.size):
        posteriors.costed[node] = -mean_total * posteriors.plain[node]


@inline
def _retreat(
    graph: DenseGraph, kept: Kept, costs: Costs, work: Workspace, frame: int, by_class: Array
) -> None:
    """Adds up a frame's movements, and passes the posteriors back through it."""
    width = graph.labels.size
    start = frame * width
    posteriors = _twin_row(work.posteriors, i64(0))
    ratios = _twin_row(work.ratios, frame % BLOCK)
    frame_costs = row_of(costs.frames, frame)
    for node in range(0, width, LANES):
        posterior = load(posteriors.plain, node)
        to_come = load(posteriors.costed, node)
        movement = to_come + posterior * load(work.mean_costs, start + width + node)
        scatter_add(by_class, graph.labels, node, movement)
        onward = to_come + posterior * gather(frame_costs, graph.labels, node)
        inverse = as_lanes(1, posterior) / load(kept.arriving, start + node)
        store(ratios.plain, node, if_greater(posterior, NEGLIGIBLE, posterior * inverse, 0))
        store(ratios.costed, node, if_greater(posterior, NEGLIGIBLE, onward * inverse, 0))
    fill(posteriors.plain, 0.0)
    fill(posteriors.costed, 0.0)
    num_nodes = graph.node_flags.size
    _add_twin_rows(ratios, i64(1), work.transposed, costs.is_on_arcs, num_nodes, posteriors)
    for node in range(0, width, LANES):
        reached = load(kept.reached, start + node)
        store(posteriors.plain, node, load(posteriors.plain, node) * reached)
        store(posteriors.costed, node, load(posteriors.costed, node) * reached)


@inline
def _add_pair_sums(
    kept: Kept, work: Workspace, first: int, num_frames: int, num_nodes: int
) -> None:
    width = kept.matrix.shape[1]
    start = first * width
    size = num_frames * width
    for place in range(0, size, LANES):
        costed = load(kept.reached, start + place) * load(work.mean_costs, start + place)
        store(work.costed_reached, place, costed)
    for node in range(num_nodes):
        reached = Twins(
            span(kept.reached, start + node, size - node),
            span(work.costed_reached, node, size - node),
        )
        sums = _twin_row(work.pair_sums, node)
        _add_twin_rows(reached, width, work.ratios, True, num_frames, sums)


@kernel
def hvp(
    graph: DenseGraph,
    kept: Kept,
    costs: Costs,
    work: Workspace,
    by_class: Array,
    with_arcs: bool,
    by_arc: Array,
) -> None:
    """Adds the movements of each frame's classes to `by_class` and, if asked, writes the arcs'."""
    num_frames = len(by_class)
    frame_work = kept.matrix.size // LANES
    _fill_matrices(graph, kept, costs, work)
    for frame in range(num_frames):
        _advance(graph, kept, costs, work, frame)
        if should_stop(frame_work, frame, frame + 1):
            return

    _fill_last_posteriors(graph, kept, work, num_frames)
    for frame in range(num_frames - 1, -1, -1):
        _retreat(graph, kept, costs, work, frame, row_of(by_class, frame))
        if with_arcs and frame % BLOCK == 0:
            _add_pair_sums(kept, work, frame, min(BLOCK, num_frames - frame), graph.node_flags.size)
        if should_stop(frame_work, frame, frame + 1):
            return
    if with_arcs:
        for arc in range(by_arc.size):
            source = u32(graph.arcs[SRC, arc])
            target = u32(graph.arcs[DST, arc])
            own_cost = costs.arcs[arc] * work.pair_sums.plain[source, target]
            other_costs = work.pair_sums.costed[source, target]
            by_arc[arc] = kept.probabilities[arc] * (own_cost + other_costs)
