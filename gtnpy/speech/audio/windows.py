"""Running a model on a long recording in overlapping windows, and joining their frames.

Each window starts on a frame's edge, so frame t of the result is at t times the frame's length.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.speech.audio.sound import SampleQueue

# A model's attention takes the square of a window's length, and a word needs a second or two around it.
_WINDOW_SECONDS = 24
_OVERLAP_SECONDS = 4


class Framing(NamedTuple):
    rate: int
    samples_a_frame: int
    blank: int

    def frames_in(self, seconds: float) -> int:
        return round(seconds * self.rate / self.samples_a_frame)


def _seam(earlier: Array, later: Array, blank: int) -> int:
    """Where in their overlap to change windows: near its middle, at a frame that both find silent.

    Two windows can put one token on different frames, and a seam between those would double or lose it.
    """
    length = min(len(earlier), len(later))
    if length < 8:
        return length // 2
    silence = np.minimum(earlier[:length, blank], later[:length, blank])
    around = np.convolve(np.exp(silence), np.ones(3), "same")
    margin = length // 4
    return margin + int(around[margin : length - margin].argmax())


def joined_windows(
    blocks: Iterable[Array], listen: Callable[[Array], Array], framing: Framing
) -> Iterator[Array]:
    """The frames of the whole sound, in parts. `listen` gives those of a window's samples."""
    step = framing.frames_in(_WINDOW_SECONDS - _OVERLAP_SECONDS)
    size = framing.frames_in(_WINDOW_SECONDS) * framing.samples_a_frame
    queue = SampleQueue(blocks)
    start = 0
    overlap = None  # The frames of the window before, from this one's start.
    while True:
        samples = queue.take(start, start + size + 1)
        frames = listen(samples[:size])
        seam = 0
        if overlap is not None:
            seam = _seam(overlap, frames, framing.blank)
            yield overlap[:seam]
        if len(samples) <= size:
            yield frames[seam:]
            return
        yield frames[seam:step]
        overlap = frames[step:]
        start += step * framing.samples_a_frame
