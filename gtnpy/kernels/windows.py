"""Which groups of a plan each step of a sweep must visit.

Step 0 follows epsilon arcs from the origin, step t > 0 consumes frame t - 1, and the last step also
fills the sink. Row t of `windows` is the first group to visit at step t, and the one past the last.
Cells above a window have not been reached. Cells below it can no longer matter, and hold anything.
"""

from gtnpy.kernels.jit import Array, kernel, routine
from gtnpy.kernels.lanes import LANES
from gtnpy.kernels.plan import ORIGIN, Plan, unpack


@routine
def open_windows(plan: Plan, windows: Array) -> None:
    """Leaves out what is too far from the origin, or from the sink, for the frames there are."""
    sink, steps = plan.num_cells - LANES, len(windows)
    low, high = sink, ORIGIN
    for step in range(steps):
        # Epsilon arcs move a path without a frame, so with them every cell is in play.
        low = LANES if plan.depth else plan.reach[3 * low]
        high = sink - 1 if plan.depth else plan.reach[3 * high + 2]
        windows[steps - 1 - step, 0], windows[step, 1] = low // LANES, high // LANES + 1
    windows[steps - 1, 1] = plan.num_cells // LANES


@kernel
def narrow_windows(
    packed: Array, windows: Array, first: int, last: int, low: int, high: int
) -> None:
    """Narrows steps [first, last) to what leads into cells `low` to `high` at the last of them."""
    plan = unpack(packed)
    for step in range(last - 1, last - 1 if plan.depth else first - 1, -1):
        windows[step, 0] = max(windows[step, 0], low // LANES)
        windows[step, 1] = min(windows[step, 1], high // LANES + 1)
        low, high = plan.reach[3 * low], plan.reach[3 * high + 1]
