"""The shared step: up to sixteen items that have the same graph and weights, one to a lane."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import FLOAT32, FLOAT64, Array
from gtnpy.engine.circuits import Circuit
from gtnpy.engine.kernels import shared, shared_viterbi
from gtnpy.engine.kernels.shared import WIDTH
from gtnpy.engine.paths import BestPath, ByColumn, no_path
from gtnpy.engine.steps import aligned_empty
from gtnpy.engine.swept import SweptPaths

ROW_BYTES = 1 << 24  # For the rows of one block, unless fewer blocks would need less in all.
_FEWEST_ITEMS = 3
_FEWEST_DENSE_ITEMS = 6  # The dense step is quicker for each item than the general one.
_LEAST_WORK = 50_000  # Frames times arcs.
_DEEPEST_EPSILONS = 32  # Each lane has room for a path with this many after every frame.
_FRAMES_A_COPY = 128


class _Precision(NamedTuple):
    """Exponents of 2."""

    scale: int  # Of a frame's sum. Two such sums must multiply without overflow.
    floor: int  # Two floors must multiply without underflow.
    lowest: int  # Weights below it become 0. The floor covers that for sums up to floor - lowest.
    tolerance: int  # The floors' share of the total, at each frame.


_PRECISIONS = {FLOAT32: _Precision(48, -60, -124, -36), FLOAT64: _Precision(400, -480, -1000, -70)}


class Summed(NamedTuple):
    total: float
    by_frame: ByColumn
    by_arc: Array | None


def shared_groups(items: Sequence[SweptPaths]) -> list[list[int]]:
    """The items that are worth sweeping together. It depends only on their graphs and sizes."""
    alike: dict[int, list[list[int]]] = {}
    for index, item in enumerate(items):
        if item.graph.suits_sharing and item.num_frames * len(item.arc_weights) >= _LEAST_WORK:
            _join(alike.setdefault(id(item.graph), []), index, items)
    groups = []
    for candidates in alike.values():
        for indexes in candidates:
            groups += _by_length(indexes, items)
    return groups


def _by_length(indexes: list[int], items: Sequence[SweptPaths]) -> list[list[int]]:
    """Every lane costs the time and memory of the longest item, so one that sticks out goes alone."""
    graph = items[indexes[0]].graph
    fewest = _FEWEST_ITEMS if graph.dense is None else _FEWEST_DENSE_ITEMS
    if len(indexes) < fewest or graph.epsilon_depth > _DEEPEST_EPSILONS:
        return []
    longest_first = sorted(indexes, key=lambda index: -items[index].num_frames)
    groups = []
    for part in np.array_split(longest_first, math.ceil(len(indexes) / WIDTH)):
        lengths = [items[index].num_frames for index in part]
        for first, longest in enumerate(lengths):
            if sum(lengths[first:]) > (fewest - 1) * longest:
                groups.append(part[first:].tolist())
                break
    return groups


def _join(candidates: list[list[int]], index: int, items: Sequence[SweptPaths]) -> None:
    """Adds an item to a list of those with its graph and its weights, or begins a new one."""
    weights = items[index].arc_weights
    for indexes in candidates[-2:]:  # Trying all would be quadratic if each has its own weights.
        others = items[indexes[0]].arc_weights
        if others is weights or np.array_equal(others, weights):
            indexes.append(index)
            return
    candidates.append([index])


def _frames_in_lanes(items: Sequence[SweptPaths], circuit: Circuit) -> Array:
    """A row for each frame. Where a lane has no frame, its scores are -inf."""
    num_frames = max(item.num_frames for item in items)
    rows = aligned_empty(num_frames, len(circuit.labels) * WIDTH, items[0].scores.dtype)
    for first in range(0, num_frames, _FRAMES_A_COPY):
        frames = slice(first, first + _FRAMES_A_COPY)
        by_lane = np.full((WIDTH, len(rows[frames]), len(circuit.labels)), -np.inf, rows.dtype)
        for lane, item in enumerate(items):
            scores = item.scores.reshape(item.num_frames, -1)[frames]
            scores.take(circuit.labels, axis=1, out=by_lane[lane, : len(scores)], mode="clip")
        shared.transpose(by_lane.reshape(WIDTH, -1), rows[frames].reshape(-1, WIDTH))
    return rows


def _out_of_lanes(rows: Array, items: Sequence[SweptPaths]) -> list[Array]:
    """The reverse, into a flat array for each item, so that keeping one keeps no other."""
    num_columns = rows.shape[1] // WIDTH
    results = [np.empty(item.num_frames * num_columns, rows.dtype) for item in items]
    for first in range(0, len(rows), _FRAMES_A_COPY):
        cells = rows[first : first + _FRAMES_A_COPY].reshape(-1, WIDTH)
        by_lane = np.empty((WIDTH, len(cells)), rows.dtype)
        shared.transpose(cells, by_lane)
        for lane, result in enumerate(results):
            part = result[first * num_columns :][: len(cells)]
            part[:] = by_lane[lane, : len(part)]
    return results


def _lengths(items: Sequence[SweptPaths], dtype: np.dtype[Any]) -> Array:
    lengths = np.full(WIDTH, -1, dtype)
    lengths[: len(items)] = [item.num_frames for item in items]
    return lengths


def _blocks(num_frames: int, circuit: Circuit, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """Room for the checkpoints, and for the rows of one block."""
    width = len(circuit.accepts) * WIDTH
    length = max(ROW_BYTES // (width * dtype.itemsize), math.isqrt(num_frames))
    count = math.ceil(num_frames / length)
    length = math.ceil(num_frames / count)
    count = math.ceil(num_frames / length)
    return aligned_empty(count, width, dtype), aligned_empty(length + 1, width, dtype)


def _by_link(by_arc: Array, arcs: Array, if_added: float) -> Array:
    return np.append(by_arc, (if_added, if_added)).take(arcs)  # ADDED_ARC counts from the end.


def _model(circuit: Circuit, weights: Array, lowest: int) -> tuple[shared.Model, float]:
    """With what was taken from the weight of every arc that takes a frame."""
    takes_frame = np.zeros(len(weights), bool)
    takes_frame[circuit.incoming_arcs[circuit.incoming_emits]] = True
    shift = float(weights.max(initial=-np.inf, where=takes_frame))
    with np.errstate(over="ignore", invalid="ignore"):
        probabilities = np.exp(weights - np.where(takes_frame, shift, 0.0))
        probabilities[probabilities < 2.0**lowest] = 0
        incoming = _by_link(probabilities, circuit.incoming_arcs, 1).astype(weights.dtype)
        outgoing = _by_link(probabilities, circuit.outgoing_arcs, 1).astype(weights.dtype)
    model = shared.Model(
        incoming=circuit.incoming,
        incoming_weights=incoming,
        outgoing=circuit.outgoing,
        outgoing_weights=outgoing,
        incoming_panels=circuit.incoming_panels.filled(incoming),
        outgoing_panels=circuit.outgoing_panels.filled(outgoing),
        columns=circuit.columns,
        accepts=circuit.accepts.astype(weights.dtype),
    )
    return model, shift


def _limits(model: shared.Model, precision: _Precision) -> shared.Range:
    # A floor under a cell's beta times its emission reaches the cells before it by all their links.
    sums = np.append(0, model.outgoing_weights.cumsum(dtype=FLOAT64))[model.outgoing.bounds]
    fan_out = 1 + float(np.diff(sums).max())
    least_total = fan_out * 2.0 ** (precision.floor - precision.tolerance)
    return shared.Range(
        scale=2.0**precision.scale,
        floor=2.0**precision.floor,
        lowest_exponent=float(precision.lowest),
        least_total=least_total,
        largest_sum=2.0 ** (precision.floor - precision.lowest),
    )


def _memory(frames: Array, circuit: Circuit) -> shared.Memory:
    dtype = frames.dtype
    betas, onward = aligned_empty(2, len(circuit.accepts) * WIDTH, dtype)
    onward[:] = 0
    shifts = np.empty((len(frames), WIDTH), dtype)
    factors = np.empty((len(frames) + 1, WIDTH), dtype)
    tallies = aligned_empty(1, frames.shape[1], dtype)[0]
    return shared.Memory(
        frames, shifts, factors, *_blocks(len(frames), circuit, dtype), betas, onward, tallies
    )


def _arc_posteriors(
    flows: Array, model: shared.Model, circuit: Circuit, num_arcs: int, limits: shared.Range
) -> Array:
    """A row for each lane."""
    result = np.zeros((WIDTH, num_arcs), model.accepts.dtype)
    shared.flows_to_arcs(flows, model.outgoing_weights, circuit.outgoing_arcs, limits, result)
    return result


def sum_together(items: Sequence[SweptPaths], with_arcs: bool) -> list[Summed | None]:
    """Each item's total and posteriors, or None if the result could be inexact."""
    circuit = items[0].graph.circuit
    weights = items[0].arc_weights
    dtype = weights.dtype
    precision = _PRECISIONS[dtype]
    model, weight_shift = _model(circuit, weights, precision.lowest)
    if not (math.isfinite(weight_shift) and np.isfinite(model.incoming_weights).all()):
        return [None] * len(items)
    limits = _limits(model, precision)
    memory = _memory(_frames_in_lanes(items, circuit), circuit)
    num_flows = len(circuit.outgoing_arcs) * WIDTH if with_arcs else 0
    recent_flows = aligned_empty(1, num_flows, dtype)[0]
    recent_flows[:] = 0
    endings, doubts = np.zeros((2, WIDTH), dtype)
    results = shared.Results(
        _lengths(items, dtype), endings, doubts, recent_flows, np.zeros(num_flows)
    )
    shared.forward_backward(model, memory, limits, results)

    by_frame = _out_of_lanes(memory.frames, items)
    by_arc = (
        _arc_posteriors(results.flows, model, circuit, len(weights), limits) if with_arcs else None
    )
    summed: list[Summed | None] = []
    for lane, item in enumerate(items):
        own_arcs = None if by_arc is None else by_arc[lane]
        if doubts[lane] or (own_arcs is not None and not np.isfinite(own_arcs).all()):
            summed.append(None)
            continue
        frames = slice(item.num_frames)
        with np.errstate(over="ignore", invalid="ignore"):
            shifts = memory.shifts[frames, lane].sum(dtype=FLOAT64) + item.num_frames * weight_shift
        rescaling = np.log(memory.factors[frames, lane], dtype=FLOAT64).sum()
        total = float(shifts - rescaling + math.log(float(endings[lane]) / limits.scale))
        posteriors = ByColumn(circuit.labels, by_frame[lane])
        summed.append(Summed(total, posteriors, own_arcs) if math.isfinite(total) else None)
    return summed


def best_together(items: Sequence[SweptPaths], trace: bool) -> list[BestPath | None]:
    """Each item's best path, or None if it has a NaN or inf, or a tie that its own sweep must break."""
    graph = items[0].graph
    circuit = graph.circuit
    weights = _by_link(items[0].arc_weights.astype(FLOAT64), circuit.incoming_arcs, 0.0)
    frames = _frames_in_lanes(items, circuit)
    if not (weights.max() < np.inf and frames.max() < np.inf):
        return [None] * len(items)
    model = shared_viterbi.Model(
        circuit.incoming, weights, circuit.incoming_arcs, circuit.columns, circuit.accepts
    )
    if trace:
        memory = shared_viterbi.Memory(frames, *_blocks(len(frames), circuit, FLOAT64))
    else:
        rows = aligned_empty(4, len(circuit.accepts) * WIDTH, FLOAT64)
        memory = shared_viterbi.Memory(frames, rows[:0], rows)
    longest = (len(frames) + 1) * (graph.epsilon_depth + 1) if trace else 0
    results = shared_viterbi.Results(
        lengths=_lengths(items, FLOAT64),
        scores=np.full(WIDTH, -np.inf),
        cells=np.zeros(WIDTH, np.int64),
        paths=np.empty((WIDTH, longest), np.int32),
        sizes=np.zeros(WIDTH, np.int64),
        ties=np.zeros(WIDTH, bool),
    )
    shared_viterbi.best_paths(model, memory, trace, results)
    paths: list[BestPath | None] = []
    for lane, item in enumerate(items):
        score = float(results.scores[lane])
        if not score < math.inf or (trace and results.ties[lane]):
            paths.append(None)
        elif trace and score > -math.inf:
            paths.append(item.path_of(score, results.paths[lane, : results.sizes[lane]][::-1]))
        else:
            paths.append(no_path(score, num_operands=2))
    return paths
