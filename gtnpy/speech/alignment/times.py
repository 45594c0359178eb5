"""What the writers of word times take, whether it comes from the aligner or from the decoder."""

from typing import Any, NamedTuple

from gtnpy.speech.spans import Span


class Times(NamedTuple):
    name: str
    frame_seconds: float
    num_frames: int
    words: list[Span]
    tokens: list[Span] | None  # The decoder has none.
    unmatched: list[Span]
    totals: dict[str, Any]  # Its scores, for JSON.
