"""Steps are run in blocks, so that a sweep's memory can grow as the root of the number of frames.

Going back needs a *record* of each step: the arcs' shares for a sum, or the choices for a best path.
Going forward keeps only a *checkpoint*, the state after each block, and the last block's record.
Going back recomputes each other block's record, for just the cells that lead to where the paths
then are. A record therefore stays in the processor's cache.
"""

import math
from typing import NamedTuple

from gtnpy.jit.decorators import inline
from gtnpy.jit.gil import POLL_EVERY, interrupted

_ALL_CHECKPOINTS_BYTES = 1 << 25  # Past this, blocks grow.
_SHORTEST = 16


class Blocks(NamedTuple):
    num_steps: int
    length: int  # Only the first block can be shorter.
    count: int  # type: ignore[assignment]
    num_checkpoints: int  # If nothing will go back, each block writes over the only one.


@inline
def plan_blocks(
    num_steps: int, state: int, record: int, goes_back: bool, whole: int, block: int
) -> Blocks:
    """From the bytes of a checkpoint and of a step's record, and those that records may take.

    That is `whole` if one block holds every step, and otherwise about `block`.
    """
    record += 1
    if num_steps * record <= whole:
        return Blocks(num_steps, num_steps, 1, 1)
    if goes_back:
        least_memory = int(math.sqrt(num_steps * state / record))
        few_checkpoints = max(num_steps * state // _ALL_CHECKPOINTS_BYTES, _SHORTEST)
        length = max(block // record, min(few_checkpoints, least_memory))
    else:
        length = POLL_EVERY // record
    length = min(max(length, 1), num_steps)
    count = (num_steps + length - 1) // length
    return Blocks(num_steps, length, count, count if goes_back else 1)


@inline
def steps_of(blocks: Blocks, block: int) -> tuple[int, int]:
    """A block's first step, and the one past its last."""
    end = blocks.num_steps - (blocks.count - 1 - block) * blocks.length
    return max(end - blocks.length, 0), end


@inline
def should_stop(step_size: int, first: int, end: int) -> bool:
    """After steps [first, end): whether it is time to look for Ctrl-C, and there was one."""
    return first * step_size // POLL_EVERY != end * step_size // POLL_EVERY and interrupted()
