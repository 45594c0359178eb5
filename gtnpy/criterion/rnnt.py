"""The recurrent neural network transducer's loss."""

import numpy as np

from gtnpy.core.arguments import ArgumentError, Count, Flag, Naturals, Number
from gtnpy.core.constants import ILABEL, SRC, Array
from gtnpy.core.topology import Topology, chain_flags, check_size
from gtnpy.criterion import rnnt_kernels
from gtnpy.criterion.checks import check_target
from gtnpy.criterion.frames import frame_scores, softmax
from gtnpy.engine import rows as row_kernels
from gtnpy.graph import Graph, snapshot
from gtnpy.ops.arithmetic import negate
from gtnpy.ops.results import from_rule
from gtnpy.ops.scores import forward_score
from gtnpy.parallel import operation
from gtnpy.tape.lazy import Partial, Sparse
from gtnpy.tape.smooth import SmoothRule


class _Grid(SmoothRule):
    """The frames x labels lattice, with the log-softmax of just the logits that its arcs need."""

    def __init__(
        self, logits: Array, width: int, target: Array, blank: int, normalise: bool, clamp: float
    ) -> None:
        frames, self.logits, self.normalise, self.clamp = (
            len(logits) // width,
            logits,
            normalise,
            clamp,
        )
        self.rows = (np.arange(0, len(logits), width)[:, None] + np.arange(len(target) + 1)).ravel()
        arcs = rnnt_kernels.grid(frames, target, blank)
        self.topology, self.nodes = Topology(arcs, chain_flags(len(self.rows))), arcs[SRC]
        self.cells = self.rows.take(self.nodes) * logits.shape[1] + arcs[ILABEL]
        self.weights = logits.take(self.cells)
        if normalise:
            self.tops, self.totals = np.empty((2, len(self.rows)))
            row_kernels.log_sum_rows(logits, self.rows, self.tops, self.totals)
            self.totals = np.maximum(self.totals, 1)  # It is 0 for a row of -inf.
            with np.errstate(invalid="ignore"):
                shifts = np.where(self.tops > -np.inf, self.tops + np.log(self.totals), 0)
                self.weights = self.weights - np.where(shifts < np.inf, shifts, np.nan).take(
                    self.nodes
                )

    def leaving(self, delta: Array) -> Array:
        return Sparse(len(self.rows), self.nodes, delta).resolve()

    def vjp(self, delta: Array) -> "_Gradient":
        return _Gradient(self, delta)

    def _chances_and_mean(self, direction: Array) -> tuple[Array, Array]:
        if self.clamp > 0:
            raise RuntimeError("rnnt_loss has no second derivative when its gradient is clamped")
        probabilities = softmax(self.logits[self.rows])[0] * self.normalise
        return probabilities, (probabilities * direction.reshape(self.logits.shape)[self.rows]).sum(
            axis=1
        )

    def jvp(self, direction: Array) -> Array:
        return direction[self.cells] - self._chances_and_mean(direction)[1][self.nodes]

    def hvp(self, delta: Array, direction: Array) -> Array:
        (probabilities, mean), result = (
            self._chances_and_mean(direction),
            np.zeros(self.logits.shape),
        )
        spread = mean[:, None] - direction.reshape(result.shape)[self.rows]
        result[self.rows] = self.leaving(delta)[:, None] * probabilities * spread
        return result


class _Gradient(Partial):
    """Written only where it is wanted, so that no second array is as large as the logits."""

    __slots__ = ("grid",)

    def __init__(self, grid: _Grid, delta: Array) -> None:
        self.grid, self.size, self.values = grid, grid.logits.size, delta

    def add_to(self, total: Array) -> None:
        grid, delta = self.grid, self.values
        direct = grid.clamp <= 0 and total.dtype == delta.dtype
        out = total[: self.size] if direct else np.zeros(self.size, delta.dtype)
        if grid.normalise:
            factors, matrix = -grid.leaving(delta) / grid.totals, out.reshape(grid.logits.shape)
            row_kernels.add_scaled_exp(grid.logits, grid.rows, grid.tops, factors, matrix)
        Sparse(self.size, grid.cells, delta).add_to(out)
        if not direct:
            # Every path takes the last arc, so its delta is the seed, which the clamp comes before.
            limit = grid.clamp * abs(delta[-1]) if grid.clamp > 0 else np.inf
            total[: self.size] += np.clip(out, -limit, limit, out=out)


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
    scores = frame_scores(logits, "logits")
    width = len(target) + 1 if width is None else width
    check_target(target, blank_idx, scores.shape[1])
    if width <= len(target):
        raise ArgumentError(
            ValueError, f"is {width}, but must be more than the {len(target)} labels", "width"
        )
    if not len(scores) or len(scores) % width:
        raise ArgumentError(
            ValueError,
            f"has {len(scores)} rows, but needs {width} for each of one or more frames",
            "logits",
        )
    check_size("rnnt_loss", len(scores) + 1, 2 * len(scores), 32)
    grid = _Grid(scores, width, target, blank_idx, fused_log_softmax, clamp)
    return negate(forward_score(from_rule(grid.topology, grid.weights, grid, snapshot(logits))))
