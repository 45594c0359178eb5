"""Grouping, reachability and the other small steps that many kernels share."""

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, SRC, START, Array
from gtnpy.jit.decorators import i64, inline, kernel, routine, u32


@routine
def empty_ints(size: int) -> Array:
    """Each form of np.empty in a kernel is slow to compile, so most of them share this one."""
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

    They come in the order that `order` lists them, or rising if it is empty.
    """
    bounds, items, falls = filled_ints(num_keys + 2, 0), empty_ints(keys.size), order.size
    for i in range(1, keys.size):
        falls += keys[i] < keys[i - 1]
    if not falls:  # As for the sources of most ops' results. Counting would stall on each run.
        for i in range(keys.size):
            items[i], bounds[u32(keys[i]) + 1] = i, i + 1
        for key in range(num_keys + 1):
            bounds[key + 1] = max(bounds[key + 1], bounds[key])
        return bounds, items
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
    return group_by(keys, num_keys, keys[:0])


@routine
def reachable(tails: Array, heads: Array, node_flags: Array, mark: int) -> Array:
    """1 for each node that arcs from `tails` to `heads` lead to from a node with `mark`, else 0."""
    bounds, leaving = group(tails, node_flags.size)
    seen = filled_ints(node_flags.size, 0)
    queue = empty_ints(node_flags.size)
    size = 0
    for node in range(node_flags.size):
        if node_flags[node] & mark:
            seen[node], queue[size] = 1, node
            size += 1
    done = 0
    while done < size:
        node = queue[done]
        done += 1
        for i in range(bounds[node], bounds[node + 1]):
            head = at(heads, at(leaving, i))
            if not at(seen, head):
                seen[head], queue[size] = 1, head
                size += 1
    return seen


@kernel
def useful_nodes(arcs: Array, node_flags: Array) -> Array:
    """1 for each node on an accepting path, else 0."""
    useful = reachable(arcs[SRC], arcs[DST], node_flags, START)
    finishing = reachable(arcs[DST], arcs[SRC], node_flags, ACCEPT)
    for node in range(node_flags.size):
        useful[node] &= finishing[node]
    return useful


@routine
def _radix_sort(keys: Array, low: int, high: int) -> None:
    """Sorts by just the digits that differ, and by the upper half alone if the lower is in order."""
    source, differing, rises, lower_rises = keys[low:high], 0, True, True
    for i in range(1, source.size):
        differing |= source[i] ^ source[0]
        rises &= source[i] >= source[i - 1]
        lower_rises &= u32(source[i]) >= u32(source[i - 1])
    if rises:
        return
    target, width = np.empty(source.size, np.int64), 6 if source.size < 512 else 11
    counts, mask = empty_ints(1 + (1 << width)), (1 << width) - 1
    for shift in range(32 if lower_rises else 0, 64, width):
        if not differing >> shift & mask:
            continue
        sign = 1 << (63 - shift) if shift + width > 63 else 0  # Negative keys come first.
        for digit in range(counts.size):
            counts[digit] = 0
        for key in source:
            counts[u32(((key >> shift) + sign & mask) + 1)] += 1
        for digit in range(mask):
            counts[digit + 1] += counts[digit]
        for key in source:
            digit = u32((key >> shift) + sign & mask)
            target[u32(counts[digit])] = key
            counts[digit] += 1
        for i in range(source.size):
            source[i] = target[i]


@inline
def sort_range(keys: Array, low: int, high: int) -> None:
    """Sorts the int64 keys[low:high]: by insertion if they are few, as most nodes' arcs are."""
    if high - low > 20:
        _radix_sort(keys, i64(low), i64(high))
        return
    for i in range(low + 1, high):
        key, j = keys[np.uint64(i)], i
        while j > low and keys[np.uint64(j - 1)] > key:
            keys[np.uint64(j)] = keys[np.uint64(j - 1)]
            j -= 1
        keys[np.uint64(j)] = key


@kernel
def order_by_label(labels: Array) -> Array:
    """The arcs in order of label, and in order of number within one: a radix sort."""
    digits, order = empty_ints(labels.size), labels[:0]
    lowest = highest = 0
    for label in labels:
        lowest, highest = min(lowest, label), max(highest, label)
    shift, width = 0, 6 if labels.size < 1024 else 11
    while shift == 0 or (highest - lowest) >> shift:
        for arc in range(labels.size):
            digits[arc] = (labels[arc] - lowest) >> shift & ((1 << width) - 1)
        order = group_by(digits, 1 << width, order)[1]
        shift += width
    return order


@inline
def mix(bits: np.uint64) -> np.uint64:
    """Scrambles 64 bits, so that a counter gives random numbers and a key gives a hash."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@kernel
def number_columns(rows: Array) -> Array:
    """A number for each column, from 0 in order of first sight, which equal columns share."""
    size, room = rows.shape[1], 16
    while room < 2 * size:
        room *= 2
    table, numbers, count = filled_ints(room, -1), empty_ints(size), 0
    for column in range(size):
        bits = np.uint64(0)
        for row in range(len(rows)):
            bits = mix(bits + np.uint64(u32(rows[row, column]) + 1))
        slot, same = i64(bits >> np.uint64(1)) & (room - 1), False
        while table[slot] >= 0 and not same:
            same = True
            for row in range(len(rows)):
                same &= rows[row, column] == rows[row, table[slot]]
            slot = (slot + (not same)) & (room - 1)
        if same:
            numbers[column] = numbers[table[slot]]
        else:
            table[slot], numbers[column] = column, count
            count += 1
    return numbers
