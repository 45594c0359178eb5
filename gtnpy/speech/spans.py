"""Words and tokens with their times."""

import math
from typing import Annotated, Any, NamedTuple, TypeAlias

from gtnpy.core.arguments import ArgumentError, as_finite
from gtnpy.jit.decorators import inline


class Span(NamedTuple):
    """A word or a token, with its times.

    Attributes:
        text: As it was written.
        start: Its first frame.
        end: The frame after its last.
        confidence: From 0 to 1.
        wildcard: Whether it was not spelt out, and so stands for whatever was said there.
        spoken: False for a word of a transcript that the recording lacks. It then has no frames.
        joined: Whether no space comes before it, as in Chinese or Thai.
    """

    text: str
    start: int
    end: int
    confidence: float
    wildcard: bool = False
    spoken: bool = True
    joined: bool = False


@inline
def confidence(log_probability: float, frames: int) -> float:
    """The geometric mean of some frames' probabilities."""
    return min(math.exp(log_probability / frames), 1.0)


def _as_frame_seconds(value: Any) -> float:
    seconds = as_finite(value)
    if seconds <= 0:
        raise ArgumentError(ValueError, f"must be above 0, not {seconds}")
    return seconds


FrameSeconds: TypeAlias = Annotated[float, _as_frame_seconds]
