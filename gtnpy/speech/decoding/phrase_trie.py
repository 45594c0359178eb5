"""Aho and Corasick's automaton for the hotwords. It reads the symbols of a path and its word ends.

Its state is the longest end of the text so far that begins some phrase.
"""

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints, group
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.speech.decoding.trie import PARENT, SYMBOL, child_of, with_child

ANYWHERE, WORD_START = range(2)  # The roots. A phrase without spaces can begin inside a word.
WORD_END = 0x110000  # This symbol, past Unicode's, and all above it end a word.
# Columns of `nodes`, after a trie's own two. At a node that IS_BETWEEN words, a word may end freely.
# CHILD_BITS has a bit for each child's symbol, modulo 31, which spares most look-ups that would fail.
FALLBACK, IS_BETWEEN, DEPTH, CHILD_BITS = range(2, 6)
NODE_COLUMNS = 6
# Columns of `values`: what the phrases that end at a node earn, the log-probability that they give back
# to their unknown words, and the same two for the shares of the phrases that go on.
BONUS, WAIVED, BONUS_SHARE, WAIVED_SHARE = range(4)
VALUE_COLUMNS = 4


@inline
def _bit(symbol: int) -> int:
    return 1 << u32(symbol) % 31


@inline
def next_state(nodes: Array, table: Array, state: int, symbol: int) -> int:
    """The state after a symbol, or -1 if it is a word end that changes nothing."""
    while True:
        if nodes[u32(state), CHILD_BITS] & _bit(symbol):
            child = child_of(nodes, table, state, symbol)
            if child:
                return child
        if symbol >= WORD_END and nodes[u32(state), IS_BETWEEN]:
            return -1
        if state == ANYWHERE:
            return WORD_START if symbol >= WORD_END else ANYWHERE
        state = i64(nodes[u32(state), FALLBACK])


@inline
def _offer_shares(values: Array, node: int, bonus: float, waived: float) -> None:
    values[node, BONUS_SHARE] = max(values[node, BONUS_SHARE], bonus)
    values[node, WAIVED_SHARE] = max(values[node, WAIVED_SHARE], waived)


@inline
def _link_fallbacks(nodes: Array, table: Array, values: Array, order: Array) -> None:
    """`order` has the nodes by depth. Each also gets what its fallback has."""
    for node in order:
        if node <= WORD_START:
            continue
        parent = nodes[node, PARENT]
        fallback = ANYWHERE
        if parent > WORD_START:
            fallback = next_state(nodes, table, i64(nodes[parent, FALLBACK]), nodes[node, SYMBOL])
        if fallback <= WORD_START and (nodes[node, IS_BETWEEN] or fallback < 0):
            fallback = WORD_START
        nodes[node, FALLBACK] = fallback
        values[node, BONUS] += values[fallback, BONUS]
        values[node, WAIVED] += values[fallback, WAIVED]
        _offer_shares(values, node, values[fallback, BONUS_SHARE], values[fallback, WAIVED_SHARE])


@kernel
def build(
    symbols: Array,
    is_between: Array,
    ends: Array,
    roots: Array,
    rewards: Array,
    nodes: Array,
    table: Array,
    values: Array,
) -> int:
    """Enters distinct phrases, whose symbols lie end to end, into zeroed arrays. Counts the nodes.

    `rewards` has each phrase's BONUS and WAIVED.
    """
    count = WORD_START + 1
    begin = 0
    deepest = 0
    for phrase in range(ends.size):
        node = i64(roots[phrase])
        length = ends[phrase] - begin
        for depth in range(1, length + 1):
            nodes[node, CHILD_BITS] |= _bit(symbols[begin + depth - 1])
            node = with_child(nodes, table, count, node, symbols[begin + depth - 1])
            count += node == count
            nodes[node, IS_BETWEEN] = is_between[begin + depth - 1]
            nodes[node, DEPTH] = depth
            if depth < length:
                part = depth / length
                _offer_shares(
                    values, node, part * rewards[phrase, BONUS], part * rewards[phrase, WAIVED]
                )
        values[node, BONUS] = rewards[phrase, BONUS]
        values[node, WAIVED] = rewards[phrase, WAIVED]
        begin = ends[phrase]
        deepest = max(deepest, length)
    depths = empty_ints(count)
    for node in range(count):
        depths[node] = nodes[node, DEPTH]
    _link_fallbacks(nodes, table, values, group(depths, deepest + 1)[1])
    return count
