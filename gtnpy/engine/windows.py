"""Which groups of a plan each step of a sweep must visit.

Step 0 follows epsilon arcs from the origin, step t > 0 consumes frame t - 1, and the last step also
fills the sink. Row t of `windows` is the first group to visit at step t, and the one past the last.
Cells above a window have not been reached. Cells below it can no longer matter, and hold anything.

Steps are run in blocks. Going forward keeps only the state after each block, and a record of the
last. Going back recomputes each block's record, for just the cells that lead to where the paths then
are. A record therefore stays in the cache, and memory can grow as the root of the length.
"""

import math

from gtnpy.core.constants import Array
from gtnpy.engine.plan import ORIGIN, Plan
from gtnpy.jit.decorators import inline
from gtnpy.jit.gil import POLL_EVERY, interrupted
from gtnpy.jit.lanes import LANES

_CHECKPOINT_BYTES = 1 << 25


@inline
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


@inline
def narrow_windows(plan: Plan, windows: Array, first: int, last: int, low: int, high: int) -> None:
    """Narrows steps [first, last) to what leads into cells `low` to `high` at the last of them."""
    for step in range(last - 1, last - 1 if plan.depth else first - 1, -1):
        windows[step, 0] = max(windows[step, 0], low // LANES)
        windows[step, 1] = min(windows[step, 1], high // LANES + 1)
        low, high = plan.reach[3 * low], plan.reach[3 * high + 1]


@inline
def block_length(steps: int, state: int, record: int, keep: bool, whole: int, block: int) -> int:
    """Steps to a block, from the bytes of a checkpoint, of a step's record, and of what is allowed."""
    record += 1
    if steps * record <= whole:
        return steps
    if not keep:
        return POLL_EVERY // record + 1
    balanced = int(math.sqrt(steps * state / record))
    return min(
        max(block // record, min(max(steps * state // _CHECKPOINT_BYTES, 16), balanced), 1), steps
    )


@inline
def count_blocks(steps: int, length: int) -> int:
    return (steps + length - 1) // length


@inline
def block_steps(steps: int, length: int, block: int) -> tuple[int, int]:
    """A block's first step, and the one past its last. Only the first block can be short."""
    last = steps - (count_blocks(steps, length) - 1 - block) * length
    return max(last - length, 0), last


@inline
def should_stop(step_size: int, first: int, last: int) -> bool:
    """After steps [first, last): whether it is time to look for Ctrl-C, and there was one."""
    return first * step_size // POLL_EVERY != last * step_size // POLL_EVERY and interrupted()
