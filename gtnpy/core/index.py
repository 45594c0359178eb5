"""The small steps that many kernels share: arrays, grouping, reachability, sorting and hashing.

NumPy's own sorts and Numba's dicts take seconds to compile, and are slower on integer keys.
"""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, SRC, START, Array
from gtnpy.jit.decorators import i64, inline, kernel, routine, u32

_MOST_FOR_INSERTION_SORT = 20
# The bits in a radix sort's digit. With few keys, a long digit has too many counters to pay.
_SHORT_DIGIT = 6
_LONG_DIGIT = 11
_FREE_SLOT = -1


@routine
def empty_ints(size: int) -> Array:
    """A new int32 array. Each form of np.empty is slow to compile, so kernels share this one."""
    return np.empty(size, np.int32)


@routine
def filled_ints(size: int, value: int) -> Array:
    array = empty_ints(size)
    for i in range(size):
        array[i] = value
    return array


@routine
def with_room(array: Array, size: int) -> Array:
    """The array, or a longer copy if it has fewer than `size` entries."""
    if size <= array.size:
        return array
    longer = np.empty(max(size, 2 * array.size), array.dtype)
    for i in range(array.size):
        longer[i] = array[i]
    return longer


@inline
def at(array: Array, index: int) -> int:
    """array[index] for an index read from memory, without the test for a negative one."""
    return array[u32(index)]


@routine
def group_by(keys: Array, num_keys: int, order: Array) -> tuple[Array, Array]:
    """A counting sort: items[bounds[k]:bounds[k + 1]] are the positions in `keys` that hold k.

    Returns `bounds` and `items`. Within a group, positions come in the order that `order` lists
    them, or rising if it is empty.
    """
    bounds = filled_ints(num_keys + 2, 0)
    items = empty_ints(keys.size)
    descents = 0
    for i in range(1, keys.size):
        if keys[i] < keys[i - 1]:
            descents += 1

    # Most ops' results are sorted by source already. Counting would stall on each run of equal keys.
    if descents == 0 and order.size == 0:
        for i in range(keys.size):
            items[i] = i
            bounds[u32(keys[i]) + 1] = i + 1
        for key in range(num_keys + 1):  # A key that never occurs ends where the one before does.
            bounds[key + 1] = max(bounds[key + 1], bounds[key])
        return bounds, items

    # Counting two places up leaves the start of group k in bounds[k + 1]. That is the group's
    # cursor, which filling it moves to its end.
    for i in range(keys.size):
        bounds[u32(keys[i]) + 2] += 1
    for key in range(num_keys):
        bounds[key + 2] += bounds[key + 1]
    for i in range(keys.size):
        item = order[i] if order.size else i
        cursor = u32(at(keys, item)) + 1
        items[u32(bounds[cursor])] = item
        bounds[cursor] += 1
    return bounds, items


@routine
def group(keys: Array, num_keys: int) -> tuple[Array, Array]:
    """`group_by`, with the positions in each group rising."""
    return group_by(keys, num_keys, keys[:0])


@routine
def reachable(tails: Array, heads: Array, node_flags: Array, flag: int) -> Array:
    """1 for each node that a node with `flag` leads to, else 0, by breadth-first search.

    Arc i leads from tails[i] to heads[i], so swapping the two searches backward.
    """
    num_nodes = node_flags.size
    bounds, leaving = group(tails, num_nodes)
    seen = filled_ints(num_nodes, 0)
    queue = empty_ints(num_nodes)
    back = 0
    for node in range(num_nodes):
        if node_flags[node] & flag:
            seen[node] = 1
            queue[back] = node
            back += 1
    front = 0
    while front < back:
        node = queue[front]
        front += 1
        for i in range(bounds[node], bounds[node + 1]):
            head = at(heads, at(leaving, i))
            if not at(seen, head):
                seen[head] = 1
                queue[back] = head
                back += 1
    return seen


@kernel
def useful_nodes(arcs: Array, node_flags: Array) -> Array:
    """1 for each node on an accepting path, else 0."""
    useful = reachable(arcs[SRC], arcs[DST], node_flags, START)
    coaccessible = reachable(arcs[DST], arcs[SRC], node_flags, ACCEPT)
    for node in range(node_flags.size):
        useful[node] &= coaccessible[node]
    return useful


@inline
def _sort_by_digit(keys: Array, scratch: Array, starts: Array, shift: int, width: int) -> None:
    """A stable counting sort of int64 keys by their `width` bits from `shift` up."""
    mask = (1 << width) - 1
    offset = 0
    if shift + width > 63:  # This digit holds the sign, and negative keys must come first.
        offset = 1 << (63 - shift)
    for digit in range(starts.size):
        starts[digit] = 0
    for key in keys:
        digit = ((key >> shift) + offset) & mask
        starts[u32(digit + 1)] += 1
    for digit in range(mask):
        starts[digit + 1] += starts[digit]
    for key in keys:
        cursor = u32(((key >> shift) + offset) & mask)
        scratch[u32(starts[cursor])] = key
        starts[cursor] += 1
    for i in range(keys.size):
        keys[i] = scratch[i]


@routine
def _radix_sort(all_keys: Array, low: int, high: int) -> None:
    """Sorts all_keys[low:high], least significant digit first, and skips the digits that it can."""
    keys = all_keys[low:high]
    differing_bits = 0
    is_sorted = True
    lower_half_is_sorted = True
    for i in range(1, keys.size):
        differing_bits |= keys[i] ^ keys[0]
        is_sorted &= keys[i] >= keys[i - 1]
        lower_half_is_sorted &= u32(keys[i]) >= u32(keys[i - 1])
    if is_sorted:
        return
    # Keys are often a label above a rising arc number, and then only the labels need sorting.
    first_shift = 32 if lower_half_is_sorted else 0
    width = _SHORT_DIGIT if keys.size < 512 else _LONG_DIGIT
    mask = (1 << width) - 1
    scratch = np.empty(keys.size, np.int64)
    starts = empty_ints(1 + (1 << width))
    for shift in range(first_shift, 64, width):
        if (differing_bits >> shift) & mask:
            _sort_by_digit(keys, scratch, starts, shift, width)


@inline
def sort_range(keys: Array, low: int, high: int) -> None:
    """Sorts the int64 keys[low:high]: by insertion if they are few, as most nodes' arcs are."""
    if high - low > _MOST_FOR_INSERTION_SORT:
        _radix_sort(keys, i64(low), i64(high))
        return
    for i in range(low + 1, high):
        key = keys[np.uint64(i)]
        hole = i
        while hole > low and keys[np.uint64(hole - 1)] > key:
            keys[np.uint64(hole)] = keys[np.uint64(hole - 1)]
            hole -= 1
        keys[np.uint64(hole)] = key


@kernel
def order_by_label(labels: Array) -> Array:
    """The arcs in order of label, and in order of number within one: a radix sort."""
    lowest = 0
    highest = 0
    for label in labels:
        lowest = min(lowest, label)
        highest = max(highest, label)
    width = _SHORT_DIGIT if labels.size < 1024 else _LONG_DIGIT
    mask = (1 << width) - 1
    digits = empty_ints(labels.size)
    order = labels[:0]  # The first pass takes the arcs in order of number.
    shift = 0
    while shift == 0 or (highest - lowest) >> shift:
        for arc in range(labels.size):
            digits[arc] = ((labels[arc] - lowest) >> shift) & mask
        _, order = group_by(digits, 1 << width, order)
        shift += width
    return order


@inline
def mix(bits: np.uint64) -> np.uint64:
    """SplitMix64's scrambling of 64 bits: a counter gives random numbers, and a key gives a hash."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def _slot_of_column(table: Array, rows: Array, column: int) -> int:
    """The slot that holds an equal column, or else the free one for it, by linear probing."""
    bits = np.uint64(0)
    for row in range(len(rows)):
        bits = mix(bits + np.uint64(u32(rows[row, column]) + 1))
    mask = table.size - 1
    slot = i64(bits >> np.uint64(1)) & mask
    while table[slot] != _FREE_SLOT:
        is_equal = True
        for row in range(len(rows)):
            is_equal &= rows[row, column] == rows[row, table[slot]]
        if is_equal:
            break
        slot = (slot + 1) & mask
    return slot


@kernel
def number_columns(rows: Array) -> Array:
    """A number for each column, from 0 in order of first sight, which equal columns share."""
    num_columns = rows.shape[1]
    num_slots = 16
    while num_slots < 2 * num_columns:
        num_slots *= 2
    table = filled_ints(num_slots, _FREE_SLOT)  # A hash table of the first column of each kind.
    numbers = empty_ints(num_columns)
    num_distinct = 0
    for column in range(num_columns):
        slot = _slot_of_column(table, rows, column)
        if table[slot] == _FREE_SLOT:
            table[slot] = column
            numbers[column] = num_distinct
            num_distinct += 1
        else:
            numbers[column] = numbers[table[slot]]
    return numbers
