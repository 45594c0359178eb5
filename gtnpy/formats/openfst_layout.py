"""The layout of OpenFst's binary files: a header, up to two symbol tables, then states and arcs.

A vector FST has each state's final cost and arc count, followed by its arcs. A const FST has an
array of states and then one of arcs, as they lie in memory. Everything is little-endian, and a
string is an int32 length followed by its bytes.
"""

from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import Array

FST_MAGIC = b"\xd6\xfd\xb2\x7e"
SYMBOLS_MAGIC = b"\x74\xfb\xb2\x7e"

VERSIONS = {"vector": (2,), "const": (1, 2)}  # Of each FST type that can be read.
COST_TYPES: dict[str, np.dtype[Any]] = {  # By the name of the arc type.
    "standard": np.dtype("<f4"),
    "log": np.dtype("<f4"),
    "log64": np.dtype("<f8"),
}
WORD = np.dtype("<u4")


class Header(NamedTuple):
    """What follows FST_MAGIC and two strings, the FST type and the arc type."""

    version: int
    flags: int
    properties: int
    start: int
    num_states: int  # A writer that cannot seek leaves UNKNOWN_COUNT.
    num_arcs: int  # A vector FST usually has 0 here.


HEADER_FORMAT = "<iiQqqq"
START_OFFSET = 16  # Where `start` lies in the header, in bytes.
NUM_ARCS_OFFSET = 32
UNKNOWN_COUNT = -1

# The header's flags.
HAS_SYMBOLS = {"input": 1, "output": 2}
IS_ALIGNED = 4  # A const FST's arrays begin at multiples of ALIGNMENT bytes.
ALIGNMENT = 16


def arc_record(cost_type: np.dtype[Any], *, padded: bool = False) -> np.dtype[Any]:
    """A const FST's arcs are `padded`, as C++ lays out their struct."""
    fields = [("ilabel", "<i4"), ("olabel", "<i4"), ("cost", cost_type), ("dst", "<i4")]
    return np.dtype(fields, align=padded)


def vector_state_record(cost_type: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([("final", cost_type), ("num_arcs", "<i8")])


def const_state_record(cost_type: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(
        [("final", cost_type), ("first_arc", WORD), ("num_arcs", WORD), ("num_epsilons", WORD, 2)]
    )


def state_word_mask(arc_counts: Array, cost_type: np.dtype[Any]) -> Array:
    """For each word of a vector FST's body, whether it belongs to a state and not to an arc."""
    # Runs alternate between a state and its arcs.
    run_lengths = np.empty(2 * len(arc_counts), np.int64)
    run_lengths[0::2] = vector_state_record(cost_type).itemsize // WORD.itemsize
    run_lengths[1::2] = arc_counts * (arc_record(cost_type).itemsize // WORD.itemsize)
    return np.tile([True, False], len(arc_counts)).repeat(run_lengths)
