"""Reading words off the records that a search has kept."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import kernel
from gtnpy.ops.beam.kernels import (
    EARLIER,
    HEARD_BEFORE,
    LINK,
    NOTHING,
    RECORDED_LABEL,
    RECORDED_TOKEN,
    STARTED,
)
from gtnpy.speech.decoding.token_roles import KIND, LETTERS, UNUSED

# Columns of the result of `trace_words`. The last four count only tokens that write letters.
LABEL, FIRST_TOKEN, END_TOKEN, START, END, FRAMES, HEARD = range(7)


@kernel
def trace_words(
    records: Array,
    node_flags: Array,
    ending: tuple[int, int, int, float],
    roles: Array,
    tokens: Array,
) -> Array:
    """A row for each word of a path, in order, with the tokens since the word before it.

    `ending` is the path's last record, the label of its last word or NOTHING, its end and its
    acoustic score. Tokens are written to the end of `tokens`, which has room for every record's.
    """
    record, label, end, heard = ending
    count = 1
    step = record
    while step != NOTHING:
        count += records[step, RECORDED_LABEL] != NOTHING
        step = records[step, EARLIER]
    rows = np.zeros((count, HEARD + 1))
    row = count - 1
    place = tokens.size
    rows[row, LABEL] = label
    rows[row, END_TOKEN] = place
    while record != NOTHING:
        token = records[record, RECORDED_TOKEN]
        start = records[record, STARTED]
        if token != NOTHING and roles[token, KIND] != UNUSED:
            place -= 1
            tokens[place] = token
        if token != NOTHING and roles[token, KIND] == LETTERS:
            rows[row, START] = start
            rows[row, END] = max(rows[row, END], end)
            rows[row, FRAMES] += end - start
            rows[row, HEARD] += heard - node_flags[record, HEARD_BEFORE]
        if records[record, RECORDED_LABEL] != NOTHING:
            rows[row, FIRST_TOKEN] = place
            row -= 1
            rows[row, LABEL] = records[record, RECORDED_LABEL]
            rows[row, END_TOKEN] = place
        end = start
        heard = node_flags[record, HEARD_BEFORE]
        record = records[record, EARLIER]
    rows[0, FIRST_TOKEN] = place
    return rows


@kernel
def last_shared_word_end(records: Array, hyps: Array, active: int) -> int:
    """The latest record that ends a word on every active hypothesis's path, or NOTHING."""
    shared = hyps[0, LINK]
    for h in range(1, active):
        other = hyps[h, LINK]
        while shared != other:  # A record always comes after the one before it on a path.
            if shared > other:
                shared = records[shared, EARLIER]
            else:
                other = records[other, EARLIER]
    while shared != NOTHING and records[shared, RECORDED_LABEL] == NOTHING:
        shared = records[shared, EARLIER]
    return shared
