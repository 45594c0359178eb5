"""A trie that numbers strings of output labels, for the subset construction.

Equal strings have equal numbers. Every suffix of a string has a number too, so that removing the
first label is one look-up.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import EPSILON, Array
from gtnpy.core.index import filled_ints, mix, with_room
from gtnpy.jit.decorators import i64, inline, routine

EMPTY_STRING = 0
_FREE = 0  # A slot of the hash table. The empty string is never in it.

_ENTRY = np.dtype(
    [
        ("prefix", np.int32),  # The string without its last label.
        ("last_label", np.int32),
        ("first_label", np.int32),  # Epsilon for the empty string.
        ("suffix", np.int32),  # The string without its first label.
    ]
)


class Strings(NamedTuple):
    """The caller keeps the count of the entries that are in use."""

    entries: Array  # Of _ENTRY, by the string's number.
    table: Array  # Strings, hashed by prefix and last label, with linear probing.


@routine
def new_strings() -> Strings:
    """A trie of one entry, the empty string."""
    entries = np.empty(16, _ENTRY)
    entries[EMPTY_STRING].first_label = EPSILON
    return Strings(entries, filled_ints(2 * entries.size, _FREE))


@routine
def grown_strings(strings: Strings, num_strings: int, room: int) -> Strings:
    """A copy with at least `room` entries, whose table they cannot fill more than half."""
    entries = with_room(strings.entries, room)
    num_slots = strings.table.size
    while num_slots < 2 * entries.size:
        num_slots *= 2
    grown = Strings(entries, filled_ints(num_slots, _FREE))
    for string in range(1, num_strings):
        entry = entries[string]
        grown.table[_find_slot(grown, i64(entry.prefix), entry.last_label)] = string
    return grown


@inline
def _find_slot(strings: Strings, prefix: int, label: int) -> int:
    """The slot that holds the string `prefix` + `label`, or the free slot where it belongs."""
    mask = strings.table.size - 1
    slot = i64(mix(np.uint64(prefix << 32 | label)) >> np.uint64(1)) & mask
    while strings.table[slot] != _FREE:
        entry = strings.entries[strings.table[slot]]
        if entry.prefix == prefix and entry.last_label == label:
            break
        slot = (slot + 1) & mask
    return slot


@inline
def append_label(strings: Strings, num_strings: int, prefix: int, label: int) -> tuple[int, int]:
    """The number of the string `prefix` + `label`, and the new count of strings.

    It goes through ever shorter suffixes of the result, and adds each until it meets a known one.
    """
    result = EMPTY_STRING
    longer = EMPTY_STRING  # The string of the turn before, whose suffix this turn finds.
    while True:
        slot = _find_slot(strings, prefix, label)
        is_known = strings.table[slot] != _FREE
        if not is_known:
            strings.table[slot] = num_strings
            entry = strings.entries[num_strings]
            entry.prefix = prefix
            entry.last_label = label
            entry.suffix = EMPTY_STRING
            if prefix == EMPTY_STRING:
                entry.first_label = label
            else:
                entry.first_label = strings.entries[prefix].first_label
            num_strings += 1

        string = strings.table[slot]
        if result == EMPTY_STRING:
            result = string
        else:
            strings.entries[longer].suffix = string
        if is_known or prefix == EMPTY_STRING:
            return result, num_strings
        longer = string
        prefix = strings.entries[prefix].suffix


@inline
def string_length(strings: Strings, string: int) -> int:
    length = 0
    while string != EMPTY_STRING:
        string = strings.entries[string].prefix
        length += 1
    return length
