"""Forward-backward on a circuit, with an item of the batch in each lane: an arc is one multiply-add.

It runs in plain floats, rescaled at each frame, so small values underflow. To stay exact, it adds a
*floor* to every alpha and beta, which is more than underflow can have lost. That can only overstate
them. The floors' part in the total is then at most floor * (sum of alphas + sum of betas) at each
frame. An item is in doubt unless that is negligible beside the total, at every frame.

A *row* has WIDTH numbers for each cell, or for each column of a frame.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.engine.kernels.blocks import should_stop
from gtnpy.engine.kernels.wide import exp_down_to
from gtnpy.jit.decorators import i64, inline, kernel, routine, u32
from gtnpy.jit.lanes import (
    MANY_LANES,
    Lanes,
    as_lanes,
    if_greater,
    load_many,
    maximum,
    rounded,
    store,
)
from gtnpy.jit.spans import span

WIDTH = MANY_LANES
PANEL = 4


class Links(NamedTuple):
    """Entry i of `cells` has links bounds[i] to bounds[i + 1]. A cell is its number * WIDTH."""

    cells: Array
    bounds: Array
    others: Array  # The cell at each link's other end.


class Panels(NamedTuple):
    """The last of some cells, if they have nearly the same links, PANEL of them to a list of links.

    One load then serves them all, which takes a dense graph two thirds of the time.
    """

    links: Links  # Its bounds are by panel.
    weights: Array  # PANEL for each link, with 0 for a cell that lacks it.


class Model(NamedTuple):
    incoming: Links
    incoming_weights: Array  # As probabilities.
    outgoing: Links
    outgoing_weights: Array
    incoming_panels: Panels  # The last emitting cells.
    outgoing_panels: Panels  # The last cells of `outgoing`.
    columns: Array
    accepts: Array  # 1 or 0 for each cell.


class Range(NamedTuple):
    scale: float  # What each frame's values are rescaled to add up to.
    floor: float
    lowest_exponent: float  # Of an emission or a weight that is not taken for 0.
    least_total: float  # Over the sum of alphas and betas. Below it, the floors could matter.
    largest_sum: float  # Of either. Above it, a weight that was taken for 0 could matter.


class Memory(NamedTuple):
    """The first five have a row for each frame, block or step, and the last three one row."""

    frames: Array  # The scores, then their emissions, and in the end the posteriors.
    shifts: Array  # What was taken from each frame's scores. Its rows have one cell.
    factors: Array  # What each frame's alphas were rescaled by, and one more. Likewise.
    checkpoints: Array  # The alphas before each block.
    alphas: Array  # Before one block, and after each of its frames.
    betas: Array
    onward: Array  # Each cell's beta, times its emission if it has one.
    tallies: Array  # By column.


class Results(NamedTuple):
    """Each has a number for each lane, and the last two have those for each outgoing link."""

    lengths: Array  # The input, as floats.
    endings: Array  # The sum of the accept nodes' alphas after the item's last frame.
    doubts: Array  # Not 0 if the item must be swept alone.
    recent_flows: Array  # Times Range.scale, and over the link's weight. Empty if not wanted.
    flows: Array  # The same in float64, to which they move before rounding can pile up.


_FLOWS_EVERY = 64
_NO_FLOW = 2.0**-100  # Not 0, so that adding to it never gives a subnormal number, which is slow.


@inline
def row_of(matrix: Array, index: int) -> Array:
    return span(matrix, index * matrix.shape[1], matrix.shape[1])


@inline
def _weighted_sum(links: Links, weights: Array, index: int, row: Array) -> Lanes:
    link = u32(links.bounds[index])
    end = u32(links.bounds[index + 1])
    # Four sums, so that each addition need not wait for the one before.
    first = as_lanes(0, load_many(row, 0))
    second = first
    third = first
    fourth = first
    others = span(links.others, 0, links.others.size)
    factors = span(weights, 0, weights.size)
    while link + 4 <= end:
        first = first + load_many(row, others[link]) * factors[link]
        second = second + load_many(row, others[link + 1]) * factors[link + 1]
        third = third + load_many(row, others[link + 2]) * factors[link + 2]
        fourth = fourth + load_many(row, others[link + 3]) * factors[link + 3]
        link += 4
    while link < end:
        first = first + load_many(row, others[link]) * factors[link]
        link += 1
    return (first + second) + (third + fourth)


@routine
def _sum_panels(panels: Panels, row: Array, sums: Array) -> None:
    links = panels.links
    others = span(links.others, 0, links.others.size)
    factors = span(panels.weights, 0, panels.weights.size)
    for panel in range(links.bounds.size - 1):
        first = as_lanes(0, load_many(row, 0))
        second = first
        third = first
        fourth = first
        for link in range(links.bounds[panel], links.bounds[panel + 1]):
            values = load_many(row, others[link])
            first = first + values * factors[PANEL * link]
            second = second + values * factors[PANEL * link + 1]
            third = third + values * factors[PANEL * link + 2]
            fourth = fourth + values * factors[PANEL * link + 3]
        store(sums, links.cells[PANEL * panel], first)
        store(sums, links.cells[PANEL * panel + 1], second)
        store(sums, links.cells[PANEL * panel + 2], third)
        store(sums, links.cells[PANEL * panel + 3], fourth)


@inline
def _take_exponentials(memory: Memory, limits: Range, results: Results) -> None:
    doubts = load_many(results.doubts, 0)
    for frame in range(len(memory.frames)):
        row = row_of(memory.frames, frame)
        top = as_lanes(-np.inf, doubts)
        for place in range(0, row.size, WIDTH):
            top = maximum(load_many(row, place), top)
            doubts = if_greater(np.inf, load_many(row, place), doubts, 1)
        shift = if_greater(top, -np.inf, rounded(top), 0)  # Taking a whole number seldom rounds.
        store(memory.shifts, frame * WIDTH, shift)
        for place in range(0, row.size, WIDTH):
            store(row, place, exp_down_to(load_many(row, place) - shift, limits.lowest_exponent))
    store(results.doubts, 0, doubts)


@inline
def _sum_silent_cells(model: Model, limits: Range, alphas: Array, total: Lanes) -> Lanes:
    """Returns the factor for the next frame."""
    for cell in range(model.columns.size, model.accepts.size):
        alpha = _weighted_sum(model.incoming, model.incoming_weights, cell, alphas) + limits.floor
        store(alphas, cell * WIDTH, alpha)
        total = total + alpha
    return limits.scale / total


@routine
def _advance(model: Model, memory: Memory, limits: Range, frame: int, slot: int) -> None:
    """From row `slot` of the alphas to the next."""
    previous = row_of(memory.alphas, slot)
    current = row_of(memory.alphas, slot + 1)
    emissions = row_of(memory.frames, frame)
    factor = load_many(memory.factors, frame * WIDTH)
    total = as_lanes(0, factor)
    _sum_panels(model.incoming_panels, previous, current)
    first_in_panels = model.columns.size - model.incoming_panels.links.cells.size
    for cell in range(model.columns.size):
        if cell < first_in_panels:
            arriving = _weighted_sum(model.incoming, model.incoming_weights, cell, previous)
        else:
            arriving = load_many(current, cell * WIDTH)
        alpha = arriving * (load_many(emissions, model.columns[cell]) * factor) + limits.floor
        store(current, cell * WIDTH, alpha)
        total = total + alpha
    store(memory.factors, (frame + 1) * WIDTH, _sum_silent_cells(model, limits, current, total))


@inline
def copy_row(source: Array, target: Array) -> None:
    for place in range(0, source.size, WIDTH):
        store(target, place, load_many(source, place))


@inline
def has_ending(lengths: Array, step: int) -> bool:
    found = False
    for lane in range(WIDTH):
        found |= lengths[lane] == step
    return found


@inline
def _if_ending(lengths: Lanes, step: int, then: Lanes, otherwise: Lanes) -> Lanes:
    return if_greater(0.25, (lengths - step) * (lengths - step), then, otherwise)


@inline
def _note_endings(model: Model, alphas: Array, step: int, results: Results) -> None:
    endings = load_many(results.endings, 0)
    total = as_lanes(0, endings)
    for cell in range(model.accepts.size):
        total = total + load_many(alphas, cell * WIDTH) * model.accepts[cell]
    store(results.endings, 0, _if_ending(load_many(results.lengths, 0), step, total, endings))


@inline
def _forward(model: Model, memory: Memory, limits: Range, results: Results) -> bool:
    """False after Ctrl-C."""
    length = len(memory.alphas) - 1
    start = row_of(memory.alphas, i64(0))
    whole = as_lanes(limits.scale, load_many(results.lengths, 0))
    for place in range(0, start.size, WIDTH):
        store(start, place, as_lanes(0, whole) if place else whole)
    store(memory.factors, 0, _sum_silent_cells(model, limits, start, whole))
    for frame in range(len(memory.frames)):
        slot = frame % length
        if slot == 0:
            if frame:
                copy_row(row_of(memory.alphas, length), start)
            copy_row(start, row_of(memory.checkpoints, frame // length))
        _advance(model, memory, limits, frame, slot)
        if has_ending(results.lengths, frame + 1):
            _note_endings(model, row_of(memory.alphas, slot + 1), frame + 1, results)
        if should_stop(model.incoming.others.size, frame, frame + 1):
            return False
    return True


@inline
def _find_betas(model: Model, memory: Memory, limits: Range, ending: Lanes) -> Lanes:
    """Silent cells' go to `onward` and the others' to `betas`. Returns the sum of them all."""
    links = model.outgoing
    onward = span(memory.onward, 0, memory.onward.size)
    betas = span(memory.betas, 0, onward.size)
    num_silent = model.accepts.size - model.columns.size
    first_in_panels = links.cells.size - model.outgoing_panels.links.cells.size
    total = as_lanes(0, ending)
    for index in range(links.cells.size):
        place = u32(links.cells[index])
        if index < first_in_panels:
            leaving = _weighted_sum(links, model.outgoing_weights, index, onward)
        else:
            if index == first_in_panels:  # No sooner, since they may lead to silent cells.
                _sum_panels(model.outgoing_panels, onward, betas)
            leaving = load_many(betas, place)
        beta = leaving + limits.floor + ending * model.accepts[place // WIDTH]
        store(onward if index < num_silent else betas, place, beta)
        total = total + beta
    return total


@inline
def _tally(model: Model, memory: Memory, alphas: Array) -> Lanes:
    """Adds up alpha * beta by column. Returns the sum over the columns, which is the total."""
    tallies = memory.tallies
    total = as_lanes(0, load_many(tallies, 0))
    for place in range(0, tallies.size, WIDTH):
        store(tallies, place, total)
    for cell in range(model.columns.size):
        place = model.columns[cell]
        product = load_many(alphas, cell * WIDTH) * load_many(memory.betas, cell * WIDTH)
        store(tallies, place, load_many(tallies, place) + product)
    for place in range(0, tallies.size, WIDTH):
        total = total + load_many(tallies, place)
    return total


@inline
def _add_flows(links: Links, alphas: Array, onward: Array, factor: Lanes, flows: Array) -> None:
    for index in range(links.cells.size):
        alpha = load_many(alphas, links.cells[index]) * factor
        for link in range(u32(links.bounds[index]), u32(links.bounds[index + 1])):
            place = i64(link) * WIDTH
            store(
                flows,
                place,
                load_many(flows, place) + alpha * load_many(onward, links.others[link]),
            )


@inline
def _keep_flows(results: Results) -> None:
    for place in range(results.recent_flows.size):
        results.flows[place] += results.recent_flows[place]
        results.recent_flows[place] = _NO_FLOW


@inline
def _with_doubts(
    doubts: Lanes, limits: Range, total: Lanes, alpha_sum: Lanes, beta_sum: Lanes
) -> Lanes:
    """Each comparison must hold for a lane to keep its value. Otherwise, as with NaN, it becomes 1."""
    doubts = if_greater(total, (alpha_sum + beta_sum) * limits.least_total, doubts, 1)
    doubts = if_greater(limits.largest_sum, alpha_sum + beta_sum, doubts, 1)
    return if_greater(np.inf, total, doubts, 1)


@routine
def _retreat(
    model: Model, memory: Memory, limits: Range, results: Results, step: int, slot: int
) -> None:
    """The betas and posteriors after `step` frames, whose alphas are in row `slot`."""
    alphas = row_of(memory.alphas, slot)
    lengths = load_many(results.lengths, 0)
    nothing = as_lanes(0, lengths)
    ending = _if_ending(lengths, step, nothing + limits.scale, nothing)
    beta_sum = _find_betas(model, memory, limits, ending)
    alpha_sum = limits.scale / load_many(memory.factors, step * WIDTH)
    total = _tally(model, memory, alphas)

    doubts = load_many(results.doubts, 0)
    more_doubts = _with_doubts(doubts, limits, total, alpha_sum, beta_sum)
    store(results.doubts, 0, if_greater(step, lengths, doubts, more_doubts))
    if results.recent_flows.size:
        to_flows = if_greater(step, lengths, 0, limits.scale / total)
        _add_flows(model.outgoing, alphas, memory.onward, to_flows, results.recent_flows)
        if step % _FLOWS_EVERY == 0:
            _keep_flows(results)
    if step == 0:
        return

    frame = row_of(memory.frames, step - 1)
    factor = limits.scale / beta_sum
    for cell in range(model.columns.size):
        emission = load_many(frame, model.columns[cell]) * factor
        store(
            memory.onward,
            cell * WIDTH,
            load_many(memory.betas, cell * WIDTH) * emission + limits.floor,
        )
    for place in range(0, frame.size, WIDTH):
        tally = load_many(memory.tallies, place)
        store(frame, place, if_greater(tally, total * limits.floor, tally, 0) / total)


@kernel
def forward_backward(model: Model, memory: Memory, limits: Range, results: Results) -> None:
    """`onward` and all of `results` but the lengths begin as zeros."""
    _take_exponentials(memory, limits, results)
    if not _forward(model, memory, limits, results):
        return
    _keep_flows(results)
    num_frames = len(memory.frames)
    length = len(memory.alphas) - 1
    for block in range(len(memory.checkpoints) - 1, -1, -1):
        first = block * length
        end = min(first + length, num_frames)
        if end < num_frames:
            copy_row(row_of(memory.checkpoints, block), row_of(memory.alphas, i64(0)))
            for frame in range(first, end):
                _advance(model, memory, limits, frame, frame - first)
        for step in range(end, first if block else -1, -1):
            _retreat(model, memory, limits, results, step, step - first)
        if should_stop(model.incoming.others.size, first, end):
            return


@kernel
def transpose(source: Array, target: Array) -> None:
    """In tiles, which is several times as fast as NumPy when one side has only WIDTH entries."""
    num_rows, num_columns = source.shape
    values = span(source, 0, source.size)
    out = span(target, 0, target.size)
    for first_row in range(0, num_rows, WIDTH):
        for first_column in range(0, num_columns, WIDTH):
            for row in range(first_row, min(first_row + WIDTH, num_rows)):
                for column in range(first_column, min(first_column + WIDTH, num_columns)):
                    out[column * num_rows + row] = values[row * num_columns + column]


@kernel
def flows_to_arcs(flows: Array, weights: Array, arcs: Array, limits: Range, out: Array) -> None:
    """Writes the posteriors of the links that are the graph's own arcs, a row for each lane."""
    for link in range(arcs.size):
        if arcs[link] >= 0 and weights[link]:
            factor = weights[link] / limits.scale
            for lane in range(WIDTH):
                posterior = flows[link * WIDTH + lane] * factor
                out[lane, arcs[link]] = 0.0 if posterior < limits.floor else posterior
