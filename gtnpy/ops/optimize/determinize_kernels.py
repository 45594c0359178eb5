"""The subset construction, for weighted acceptors and functional transducers.

A new node is a set of *members*: an old node, with the weight and the output that paths to it have
yet to emit. Outputs are numbered strings, of which 0 is the empty one.
"""

import numpy as np

from gtnpy.core.constants import DST, EPSILON, ILABEL, OLABEL, SRC, Array
from gtnpy.core.index import at, empty_ints, filled_ints, group, mix, sort_range, with_room
from gtnpy.jit.decorators import i64, inline, kernel, routine, u32
from gtnpy.jit.gil import interrupted

DONE, TOO_MUCH_WORK, NOT_FUNCTIONAL = range(3)
FIELDS = 6  # Of an arc in the result: a topology's four, and then a float64 weight.
ENDS = -1  # The destination of an arc that stands for acceptance.

_PARENT, _LAST, _FIRST, _REST = range(4)  # A string less its last label, that label, and so on.
_POLL_BITS = 22


@inline
def _string_slot(strings: Array, table: Array, parent: int, label: int) -> int:
    slot = i64(mix(np.uint64(i64(parent) << 32 | label)) >> np.uint64(1)) & (table.size - 1)
    while table[slot] and (
        strings[4 * table[slot]] != parent or strings[4 * table[slot] + _LAST] != label
    ):
        slot = (slot + 1) & (table.size - 1)
    return slot


@inline
def _append(strings: Array, table: Array, count: int, string: int, label: int) -> tuple[int, int]:
    """The number of a string with one more label, and the new count. Its suffixes get numbers too."""
    result = pending = 0
    while True:
        slot = _string_slot(strings, table, string, label)
        known = table[slot] > 0
        if not known:
            table[slot], new = count, 4 * count
            strings[new + _PARENT], strings[new + _LAST], strings[new + _REST] = string, label, 0
            strings[new + _FIRST] = strings[4 * string + _FIRST] if string else label
            count += 1
        if pending:
            strings[4 * pending + _REST] = table[slot]
        result, pending = result or table[slot], table[slot]
        if known or not string:
            return result, count
        string = strings[4 * string + _REST]


@routine
def _string_table(strings: Array, count: int) -> Array:
    room = 16
    while room < strings.size // 2:
        room *= 2
    table = filled_ints(room, 0)
    for string in range(1, count):
        table[_string_slot(strings, table, strings[4 * string], strings[4 * string + _LAST])] = (
            string
        )
    return table


@routine
def _rehashed(table: Array) -> Array:
    """Entries hold half of a subset's hash above its number, so growing needs nothing else."""
    larger = np.zeros(4 * table.size, np.int64)
    for entry in table:
        slot = entry >> 32 & (larger.size - 1)
        while entry and larger[slot]:
            slot = (slot + 1) & (larger.size - 1)
        larger[slot] |= entry
    return larger


@inline
def _plus(a: float, b: float, summed: bool) -> float:
    top = max(a, b)
    return top + np.log1p(np.exp(min(a, b) - top)) if summed and min(a, b) > -np.inf else top


@inline
def _write(
    out: Array, size: int, src: int, dst: int, ilabel: int, olabel: int, weight: float
) -> int:
    bits = np.float64(weight).view(np.int64)
    out[size], out[size + 1], out[size + 2], out[size + 3] = src, dst, ilabel, olabel
    out[size + 4], out[size + 5] = bits, bits >> 32
    return size + FIELDS


@kernel
def subsets(
    arcs: Array,
    weights: Array,
    starts: Array,
    finals: Array,
    is_acceptor: bool,
    summed: bool,
    delta: float,
    budget: int,
    status: Array,
) -> Array:
    """The result's arcs, end to end. Node 0 starts. `status` gets the outcome and the node count.

    Output that is left at acceptance goes on arcs with an epsilon input, through one more old node.
    """
    bounds, leaving = group(arcs[SRC], finals.size)
    drain = finals.size
    members, pending, residuals = (
        empty_ints(starts.size),
        filled_ints(starts.size, 0),
        np.zeros(starts.size),
    )
    for i in range(starts.size):
        members[i] = starts[i]
    firsts, table = filled_ints(16, starts.size), np.zeros(64, np.int64)
    strings, num_strings, longest = filled_ints(64, 0), 1, 1
    string_table = _string_table(strings, num_strings)
    keys, heads, outputs, scores = (
        np.empty(16, np.int64),
        empty_ints(16),
        empty_ints(16),
        np.empty(16),
    )
    out, size, count, work, subset = empty_ints(64), 0, 1, 0, -1
    firsts[0], status[0] = 0, NOT_FUNCTIONAL

    code = _hash(members, pending, residuals, 0, starts.size, delta)
    table[code & (table.size - 1)] = code << 32 | 1
    wanted = max(finals.size // 4, 16)
    while subset + 1 < count:
        # Arrays grow only out here, so that the loop inside counts no references.
        keys, heads = with_room(keys, wanted), with_room(heads, wanted)
        outputs, scores = with_room(outputs, wanted), with_room(scores, wanted)
        room = firsts[count] + wanted
        members, pending = with_room(members, room), with_room(pending, room)
        residuals, firsts = with_room(residuals, room), with_room(firsts, count + wanted + 1)
        out = with_room(out, size + FIELDS * wanted)
        while 2 * (count + wanted) > table.size:
            table = _rehashed(table)
        if 4 * (num_strings + wanted * longest) > strings.size and not is_acceptor:
            strings = with_room(strings, 4 * (num_strings + wanted * longest))
            string_table = _string_table(strings, num_strings)

        while subset + 1 < count:
            low, high, wanted = i64(firsts[subset + 1]), i64(firsts[subset + 2]), 1
            for m in range(low, high):
                wanted += at(bounds, at(members, m) + 1) - at(bounds, at(members, m))
            room = min(keys.size, members.size - firsts[count], firsts.size - count - 1)
            room = min(room, (out.size - size) // FIELDS, table.size // 2 - count)
            if wanted > room or not (
                is_acceptor or 4 * (num_strings + wanted * longest) <= strings.size
            ):
                break
            subset += 1
            found, ending, last_output, strings_before, most_new = 0, -np.inf, -1, num_strings, 0
            for m in range(low, high):
                node = members[m]
                final = 0.0 if node == drain else finals[node]
                if final > -np.inf:
                    if last_output >= 0 and last_output != pending[m]:
                        return out[:0]
                    ending, last_output = _plus(ending, residuals[m] + final, summed), pending[m]
                for i in range(bounds[node], bounds[node + 1]):
                    arc, string = u32(at(leaving, i)), i64(pending[m])
                    if not is_acceptor and arcs[OLABEL, arc] != EPSILON:
                        string, num_strings = _append(
                            strings, string_table, num_strings, string, arcs[OLABEL, arc]
                        )
                        most_new = max(most_new, _length(strings, string))
                    keys[found] = i64(arcs[ILABEL, arc]) << 32 | found
                    heads[found], outputs[found] = arcs[DST, arc], string
                    scores[found] = residuals[m] + weights[arc]
                    found += 1
            longest = max(longest, most_new + 1)
            if last_output == 0:
                size = _write(out, size, subset, ENDS, EPSILON, EPSILON, ending)
            elif last_output > 0:
                keys[found], heads[found] = i64(EPSILON - 1) << 32 | found, drain
                outputs[found], scores[found] = last_output, ending
                found += 1
            sort_range(keys, 0, found)

            end = 0
            while end < found:
                begin, label = end, keys[end] >> 32
                while end < found and keys[end] >> 32 == label:
                    keys[end] = i64(at(heads, keys[end])) << 32 | u32(keys[end])
                    end += 1
                sort_range(keys, begin, end)
                first = top = i64(firsts[count])
                for k in range(begin, end):
                    candidate = u32(keys[k])
                    if top > first and members[top - 1] == heads[candidate]:
                        if pending[top - 1] != outputs[candidate]:
                            return out[:0]
                        residuals[top - 1] = _plus(residuals[top - 1], scores[candidate], summed)
                    else:
                        members[top], pending[top] = heads[candidate], outputs[candidate]
                        residuals[top] = scores[candidate]
                        top += 1
                weight, output = -np.inf, strings[4 * pending[first] + _FIRST]
                for m in range(first, top):
                    weight = _plus(weight, residuals[m], summed)
                    output = (
                        output
                        if pending[m] and strings[4 * pending[m] + _FIRST] == output
                        else EPSILON
                    )
                for m in range(first, top):
                    residuals[m] -= weight
                    pending[m] = (
                        pending[m] if output == EPSILON else strings[4 * pending[m] + _REST]
                    )

                code = _hash(members, pending, residuals, first, top, delta)
                slot = code & (table.size - 1)
                while table[slot]:
                    other = i64(u32(table[slot])) - 1
                    same = (
                        table[slot] >> 32 == code
                        and firsts[other + 1] - firsts[other] == top - first
                    )
                    for m in range(first, top if same else first):
                        twin = m - first + firsts[other]
                        same &= members[m] == members[twin] and pending[m] == pending[twin]
                        same &= abs(residuals[m] - residuals[twin]) <= delta
                    if same:
                        break
                    slot = (slot + 1) & (table.size - 1)
                if not table[slot]:
                    count += 1
                    table[slot], firsts[count] = code << 32 | count, top
                label = max(label, EPSILON)
                size = _write(
                    out,
                    size,
                    subset,
                    u32(table[slot]) - 1,
                    label,
                    label if is_acceptor else output,
                    weight,
                )

            before, work = (
                work,
                work + wanted + high - low + num_strings - strings_before + most_new,
            )
            if work > budget or (work >> _POLL_BITS != before >> _POLL_BITS and interrupted()):
                status[0] = TOO_MUCH_WORK
                return out[:0]
    status[0], status[1] = DONE, count
    return out[:size]


@inline
def _length(strings: Array, string: int) -> int:
    length = 0
    while string:
        length, string = length + 1, strings[4 * string + _PARENT]
    return length


@inline
def _hash(
    members: Array, pending: Array, residuals: Array, first: int, last: int, delta: float
) -> int:
    bits = np.uint64(0)
    for m in range(first, last):
        level = np.float64(np.rint(at(residuals, m) * (1 / delta)) + 0.0).view(np.uint64)
        bits += mix(mix(level) + np.uint64(i64(at(members, m) + 1) << 32 | at(pending, m)))
    return i64(bits >> np.uint64(33))
