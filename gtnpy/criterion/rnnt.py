"""The recurrent neural network transducer's loss: a forward score on a frames x labels lattice."""

import numpy as np

from gtnpy.core.arguments import ArgumentError, Count, Flag, Naturals, Number
from gtnpy.core.constants import ILABEL, SRC, Array
from gtnpy.core.topology import Topology, chain_flags, check_size
from gtnpy.criterion import rnnt_kernels
from gtnpy.criterion.checks import check_target
from gtnpy.criterion.frames import frame_scores, softmax
from gtnpy.engine.kernels import rows as row_kernels
from gtnpy.graph import Graph, snapshot
from gtnpy.list_forms import operation
from gtnpy.ops.arithmetic import negate
from gtnpy.ops.results import from_rule
from gtnpy.ops.scores import forward_score
from gtnpy.tape.lazy import Partial, Sparse
from gtnpy.tape.smooth import SmoothRule


class _RowSoftmax:
    """The softmax of some rows of the logits, kept as two numbers for each row."""

    def __init__(self, logits: Array, rows: Array) -> None:
        self.logits = logits
        self.rows = rows
        self.highest = np.empty(len(rows))  # inf for a row with NaN.
        totals = np.empty(len(rows))  # Of exp(logit - highest), which is 0 for a row of -inf.
        row_kernels.log_sum_rows(logits, rows, self.highest, totals)
        self.totals = np.maximum(totals, 1)

    def log_normalisers(self) -> Array:
        """Each row's log-sum-exp, but 0 for a row of -inf and NaN for one with inf or NaN."""
        log_totals = np.where(self.highest > -np.inf, self.highest + np.log(self.totals), 0)
        return np.where(log_totals < np.inf, log_totals, np.nan)

    def add_to(self, total: Array, factors: Array) -> None:
        """Adds each row's probabilities, times its factor, to a flat array like the logits."""
        matrix = total.reshape(self.logits.shape)
        scales = factors / self.totals
        row_kernels.add_scaled_exp(self.logits, self.rows, self.highest, scales, matrix)


class _LatticeWeights(SmoothRule):
    """From the logits to the lattice's arcs, taking the log-softmax of only the entries in use.

    `rows` gives each node's row of the logits. An arc's logit is in its source's row, at its label.
    """

    def __init__(
        self, logits: Array, rows: Array, arcs: Array, fused_log_softmax: bool, clamp: float
    ) -> None:
        self.logits = logits
        self.rows = rows
        self.clamp = clamp
        self.sources = arcs[SRC]
        self.entries = rows.take(self.sources) * logits.shape[1] + arcs[ILABEL]
        self.softmax = _RowSoftmax(logits, rows) if fused_log_softmax else None

    def weights(self) -> Array:
        weights = self.logits.take(self.entries)
        if self.softmax is None:
            return weights
        with np.errstate(invalid="ignore"):
            return weights - self.softmax.log_normalisers().take(self.sources)

    def sum_by_source(self, delta: Array) -> Array:
        return Sparse(len(self.rows), self.sources, delta).resolve()

    def vjp(self, delta: Array) -> "_LogitGradient":
        return _LogitGradient(self, delta)

    def jvp(self, direction: Array) -> Array:
        self._refuse_clamp()
        moves = direction[self.entries]
        if self.softmax is None:
            return moves
        probabilities = softmax(self.logits[self.rows]).probabilities
        mean_moves = (probabilities * self._by_node(direction)).sum(axis=1)
        return moves - mean_moves[self.sources]

    def hvp(self, delta: Array, direction: Array) -> Array:
        self._refuse_clamp()
        result = np.zeros(self.logits.shape)
        if self.softmax is None:
            return result
        probabilities = softmax(self.logits[self.rows]).probabilities
        moves = self._by_node(direction)
        mean_moves = (probabilities * moves).sum(axis=1, keepdims=True)
        node_deltas = self.sum_by_source(delta)[:, None]
        result[self.rows] = node_deltas * probabilities * (mean_moves - moves)
        return result

    def _by_node(self, direction: Array) -> Array:
        return direction.reshape(self.logits.shape)[self.rows]

    def _refuse_clamp(self) -> None:
        if self.clamp > 0:
            raise RuntimeError("rnnt_loss has no second derivative when its gradient is clamped")


class _LogitGradient(Partial):
    """Written straight into the sum that wants it, which spares an array as large as the logits."""

    __slots__ = ("rule",)

    def __init__(self, rule: _LatticeWeights, delta: Array) -> None:
        self.rule = rule
        self.size = rule.logits.size
        self.values = delta

    def add_to(self, total: Array) -> None:
        delta = self.values
        clamp = self.rule.clamp
        if clamp <= 0 and total.dtype == delta.dtype:
            self._add_unclamped(total[: self.size])
            return
        gradient = np.zeros(self.size, delta.dtype)
        self._add_unclamped(gradient)
        if clamp > 0:
            # The limit scales with the seed, which is the last arc's delta: every path takes it.
            limit = clamp * abs(delta[-1])
            np.clip(gradient, -limit, limit, out=gradient)
        total[: self.size] += gradient

    def _add_unclamped(self, total: Array) -> None:
        rule = self.rule
        delta = self.values
        if rule.softmax is not None:
            rule.softmax.add_to(total, -rule.sum_by_source(delta))
        Sparse(self.size, rule.entries, delta).add_to(total)


def _check_rows(num_rows: int, width: int, num_labels: int) -> None:
    if width <= num_labels:
        problem = f"is {width}, but must be more than the {num_labels} labels"
        raise ArgumentError(ValueError, problem, "width")
    if num_rows == 0 or num_rows % width != 0:
        problem = f"has {num_rows} rows, but needs {width} for each of one or more frames"
        raise ArgumentError(ValueError, problem, "logits")
    check_size("rnnt_loss", num_rows + 1, 2 * num_rows, arc_bytes=32)


def _lattice(
    logits: Graph,
    target: Array,
    blank: int,
    width: int | None,
    fused_log_softmax: bool,
    clamp: float,
) -> Graph:
    """Checks one item's arguments, and gives its lattice with the log-probabilities as weights."""
    scores = frame_scores(logits, "logits")
    num_rows, num_classes = scores.shape
    if width is None:
        width = len(target) + 1
    check_target(target, blank, num_classes)
    _check_rows(num_rows, width, len(target))

    first_rows = np.arange(0, num_rows, width)  # Of each frame.
    rows = (first_rows[:, None] + np.arange(len(target) + 1)).ravel()
    arcs = rnnt_kernels.lattice_arcs(len(first_rows), target, blank)
    topology = Topology(arcs, chain_flags(len(rows)))
    rule = _LatticeWeights(scores, rows, arcs, fused_log_softmax, clamp)
    return from_rule(topology, rule.weights(), rule, snapshot(logits))


@operation
def rnnt_loss(
    logits: Graph,
    target: Naturals,
    blank_idx: Count,
    width: Count | None = None,
    *,
    fused_log_softmax: Flag = True,
    clamp: Number = -1,
) -> Graph:
    """Minus the log-probability of all ways to interleave the target with a blank for each frame.

    `logits` is a linear graph whose row `t * width + u` scores what follows u labels at frame t.
    `width` is len(target) + 1, or more if the rows are padded. Without `fused_log_softmax` they are
    taken as log-probabilities. A positive `clamp` bounds each entry of the gradient.
    """
    lattice = _lattice(logits, target, blank_idx, width, fused_log_softmax, clamp)
    return negate(forward_score(lattice))
