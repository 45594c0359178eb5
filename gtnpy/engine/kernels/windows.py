"""Which groups of a plan each step of a sweep must visit.

Step 0 follows epsilon arcs from the origin, step t > 0 consumes frame t - 1, and the last step also
fills the sink. Cells above a step's window have not been reached. Cells below it can no longer
matter, and hold anything.
"""

from typing import NamedTuple

from gtnpy.core.constants import Array
from gtnpy.engine.kernels.plan import ORIGIN, Plan
from gtnpy.jit.decorators import inline
from gtnpy.jit.lanes import LANES
from gtnpy.jit.spans import span


class Windows(NamedTuple):
    first: Array  # The first group to visit at each step.
    end: Array  # The one past the last.


@inline
def open_windows(plan: Plan, num_steps: int, memory: Array) -> Windows:
    """Leaves out what is too far from the origin, or from the sink, for the frames there are.

    `memory` has two integers for each step.
    """
    windows = Windows(span(memory, 0, num_steps), span(memory, num_steps, num_steps))
    sink = plan.num_cells - LANES
    lowest = sink
    highest = ORIGIN
    for step in range(num_steps):
        if plan.epsilon_depth:  # A path can then move without a frame, so every cell is in play.
            lowest = LANES
            highest = sink - 1
        else:
            lowest = plan.reach.lowest_source[lowest]
            highest = plan.reach.highest_target[highest]
        windows.first[num_steps - 1 - step] = lowest // LANES
        windows.end[step] = highest // LANES + 1
    windows.end[num_steps - 1] = plan.num_cells // LANES
    return windows


@inline
def narrow_windows(
    plan: Plan, windows: Windows, first: int, end: int, lowest: int, highest: int
) -> None:
    """Narrows steps [first, end) to what leads into cells `lowest` to `highest` at the last."""
    if plan.epsilon_depth:
        return
    for step in range(end - 1, first - 1, -1):
        windows.first[step] = max(windows.first[step], lowest // LANES)
        windows.end[step] = min(windows.end[step], highest // LANES + 1)
        lowest = plan.reach.lowest_source[lowest]
        highest = plan.reach.highest_source[highest]
