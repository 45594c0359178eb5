"""The recurrent neural network transducer's loss, on a graph of logits."""

import numpy as np

from gtnpy.core.arguments import ArgumentError, Count, Finite, Flag, Naturals, Number
from gtnpy.core.constants import Array
from gtnpy.core.topology import SCORE
from gtnpy.criterion.checks import check_target
from gtnpy.criterion.frames import frame_scores, softmax
from gtnpy.criterion.transducers import Rnnt, RnntOptions, RnntType, bounds_from_zero
from gtnpy.engine import Rows
from gtnpy.graph import Graph, snapshot
from gtnpy.list_forms import operation
from gtnpy.ops.arithmetic import inner
from gtnpy.ops.results import from_rule, needs_gradient
from gtnpy.tape.lazy import Partial, Sparse
from gtnpy.tape.smooth import SmoothRule


class _Cells:
    """The logits of each cell's blank and next label, as a batch of one."""

    def __init__(self, logits: Array, target: Array, blank: int, width: int, fused: bool) -> None:
        self.logits = logits
        rows = np.arange(0, len(logits), width)[:, None] + np.arange(len(target) + 1)
        self.rows = rows.ravel()
        labels = np.append(target, blank)
        classes = np.stack((np.full_like(labels, blank), labels), axis=1)
        self.entries = rows[None, :, :, None] * logits.shape[1] + classes
        self.log_sums = Rows(logits).log_sums(self.rows) if fused else None

    def _by_cell(self, by_row: Array) -> Array:
        return by_row.reshape(*self.entries.shape[:-1], 1)

    def scores(self) -> Array:
        picked = self.logits.take(self.entries)
        if self.log_sums is None:
            return picked
        tops, log_totals = self.log_sums.T
        with np.errstate(invalid="ignore", over="ignore"):
            normalisers = np.where(tops > -np.inf, tops + log_totals, 0)
            return (picked - self._by_cell(normalisers)).astype(picked.dtype)

    def add_gradient(self, by_score: Array, total: Array) -> None:
        """The transpose of the derivative of `scores`."""
        if self.log_sums is not None:
            factors = -by_score.sum(axis=-1).ravel()
            Rows(self.logits).add_softmax(self.log_sums, self.rows, factors, total)
        Sparse(len(total), self.entries.ravel(), by_score.ravel()).add_to(total)

    def hvp(self, transducer: Rnnt, by_score: Array, direction: Array) -> Array:
        """For a loss of the scores whose gradient is `by_score`."""
        result = np.zeros(self.logits.shape, self.logits.dtype)
        moves = direction[self.entries]
        if self.log_sums is not None:
            probabilities = softmax(self.logits[self.rows]).probabilities
            by_class = direction.reshape(result.shape)[self.rows]
            means = (probabilities * by_class).sum(axis=1, keepdims=True)
            moves = moves - self._by_cell(means)
            result[self.rows] = by_score.sum(-1).reshape(-1, 1) * probabilities * (means - by_class)
        movements = transducer.hvp(self.scores(), moves).astype(result.dtype)
        self.add_gradient(movements, result.reshape(-1))
        return result


class _RnntRule(SmoothRule):
    def __init__(self, cells: _Cells, transducer: Rnnt, by_score: Array, clamp: float) -> None:
        self.cells = cells
        self.transducer = transducer
        self.by_score = by_score
        self.clamp = clamp

    def vjp(self, delta: Array) -> "_LogitGradient":
        return _LogitGradient(self.cells, self.by_score, delta.item(), self.clamp)

    def jvp(self, direction: Array) -> Array:
        return np.array([inner(self.vjp(np.ones(1)).resolve(), direction)])

    def hvp(self, delta: Array, direction: Array) -> Array:
        if self.clamp > 0:
            raise RuntimeError("rnnt_loss has no second derivative when its gradient is clamped")
        return delta * self.cells.hvp(self.transducer, self.by_score, direction)


class _LogitGradient(Partial):
    """Written straight into the sum that wants it, which spares an array as large as the logits."""

    __slots__ = ("cells", "limit")

    def __init__(self, cells: _Cells, by_score: Array, seed: float, clamp: float) -> None:
        self.cells = cells
        self.size = cells.logits.size
        self.values = np.where(by_score == 0, 0, by_score * seed)
        self.limit = clamp * abs(seed) if clamp > 0 else None

    def add_to(self, total: Array) -> None:
        if self.limit is None and total.dtype == self.values.dtype:
            self.cells.add_gradient(self.values, total[: self.size])
            return
        gradient = np.zeros(self.size, self.values.dtype)
        self.cells.add_gradient(self.values, gradient)
        if self.limit is not None:
            np.clip(gradient, -self.limit, self.limit, out=gradient)
        total[: self.size] += gradient


def _check_rows(num_rows: int, width: int, num_labels: int) -> None:
    if width <= num_labels:
        problem = f"is {width}, but must be more than the {num_labels} labels"
        raise ArgumentError(ValueError, problem, "width")
    if num_rows == 0 or num_rows % width != 0:
        problem = f"has {num_rows} rows, but needs {width} for each of one or more frames"
        raise ArgumentError(ValueError, problem, "logits")


@operation
def rnnt_loss(
    logits: Graph,
    target: Naturals,
    blank_idx: Count,
    width: Count | None = None,
    *,
    fused_log_softmax: Flag = True,
    clamp: Number = -1,
    rnnt_type: RnntType = "regular",
    delay_penalty: Finite = 0.0,
    fastemit_lambda: Finite = 0.0,
) -> Graph:
    """The RNN-T loss of one item, on a graph of its joiner's output.

    It is minus the log-probability of all ways to interleave the target with a blank for each
    frame.

    Args:
        logits: A linear graph whose row `t * width + u` scores what follows u labels at frame t.
        target: The transcript's tokens, as integers.
        blank_idx: The blank's class.
        width: By default len(target) + 1. Give more if the rows are padded.
        fused_log_softmax: Whether the logits still need a log-softmax.
        clamp: If positive, it bounds each entry of the gradient.
        rnnt_type: A "regular" label stays on its frame, a "modified" one moves to the next, and a
            "constrained" one also pays for the blank that would follow it.
        delay_penalty: With a penalty of d, a label at frame t, of the item's T, gains d * ((T - 1)
            / 2 - t).
        fastemit_lambda: The gradient of the labels' log-probabilities is multiplied by 1 plus this.
            The loss stays as it is.

    Returns:
        A scalar graph. A target that cannot be aligned gives inf and a zero gradient.
    """
    matrix = frame_scores(logits, "logits")
    if width is None:
        width = len(target) + 1
    check_target(target, blank_idx, matrix.shape[1])
    _check_rows(len(matrix), width, len(target))

    num_frames = len(matrix) // width
    bounds = bounds_from_zero(np.array([num_frames]), np.array([len(target)]))
    options = RnntOptions(rnnt_type, delay_penalty, fastemit_lambda)
    transducer = Rnnt(np.zeros((1, num_frames)), bounds, options)
    cells = _Cells(matrix, target, blank_idx, width, fused_log_softmax)
    value = snapshot(logits)
    losses, by_score = transducer.losses(cells.scores(), needs_gradient(value))
    rule = _RnntRule(cells, transducer, np.zeros(0) if by_score is None else by_score, clamp)
    return from_rule(SCORE, losses.item(), rule, value)
