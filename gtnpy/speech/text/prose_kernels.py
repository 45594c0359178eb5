"""Putting a text's words together from those of its chunks."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.core.index import at
from gtnpy.formats.word_table import LINE_END
from gtnpy.jit.decorators import inline, kernel, u32

FULL_LINE = 8  # A line of this many chunks and no full stop was wrapped, whatever follows it.


class Chunks(NamedTuple):
    """What each different chunk means."""

    bounds: Array  # Its words' labels are labels[bounds[chunk] : bounds[chunk + 1]].
    labels: Array
    begins_small: Array
    stops_before_capital: Array
    stops_anyway: Array
    wraps_lines: bool


@inline
def _ends_sentence(chunks: Chunks, chunk: int, following: int) -> bool:
    """Before a line's end a chunk must stop anyway, since that end then decides again."""
    goes_on = following == LINE_END or at(chunks.begins_small, following)
    if chunk == LINE_END:
        return following == LINE_END or not (chunks.wraps_lines and goes_on)
    return chunks.stops_anyway[u32(chunk)] if goes_on else chunks.stops_before_capital[u32(chunk)]


@inline
def _is_full(chunks: Chunks, sequence: Array, start: int, end: int) -> bool:
    if not chunks.wraps_lines or end - start < FULL_LINE:
        return False
    return not at(chunks.stops_before_capital, sequence[end - 1])


@kernel
def put_words(chunks: Chunks, sequence: Array, end_label: int, out: Array) -> int:
    """Writes the labels, with `end_label` after each sentence, and counts them."""
    count = 0
    line_start = 0
    for place in range(sequence.size):
        chunk = sequence[place]
        if chunk != LINE_END:
            for i in range(at(chunks.bounds, chunk), at(chunks.bounds, chunk + 1)):
                out[np.uint64(count)] = chunks.labels[u32(i)]
                count += 1
        following = sequence[place + 1] if place + 1 < sequence.size else LINE_END
        is_wrapped = False
        if chunk == LINE_END:
            is_wrapped = following != LINE_END and _is_full(chunks, sequence, line_start, place)
            line_start = place + 1
        if not is_wrapped and _ends_sentence(chunks, chunk, following):
            out[np.uint64(count)] = end_label
            count += 1
    return count
