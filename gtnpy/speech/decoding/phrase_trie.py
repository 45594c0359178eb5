"""Aho and Corasick's automaton for the hotwords. It reads the symbols of a path and its word ends.

Its state is the longest end of the text so far that begins some phrase.
"""

from gtnpy.core.constants import Array
from gtnpy.core.index import empty_ints, group
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.speech.decoding.trie import NO_CHILD, PARENT, SYMBOL, add_child, child_of

ANYWHERE = 0  # The root of phrases in a script without spaces, which can begin inside a word.
WORD_START = 1  # The root of all others.
NUM_ROOTS = 2

WORD_END = 0x110000  # This symbol, past Unicode's, and all above it end a word.
UNCHANGED = -1  # From `next_state`, for a word end that the automaton passes over.

# Columns of `nodes`, after those of any trie.
FAILURE = 3  # The node of the longest proper suffix that is in the trie.
IS_BETWEEN = 4  # Whether it lies between words, so that a word may end here freely.
DEPTH = 5
NODE_COLUMNS = 6

# Columns of `values`.
BONUS = 0  # What the phrases that end at a node earn.
REFUND = 1  # The log-probability that they give back to their unknown words.
BONUS_SHARE = 2  # The most of each that a phrase which goes on holds here, in proportion to how
REFUND_SHARE = 3  # much of it is matched.
VALUE_COLUMNS = 4


@inline
def next_state(nodes: Array, table: Array, state: int, symbol: int) -> int:
    """The state after a symbol, or UNCHANGED."""
    while True:
        child = child_of(nodes, table, state, symbol)
        if child != NO_CHILD:
            return child
        if symbol >= WORD_END and nodes[u32(state), IS_BETWEEN]:
            return UNCHANGED
        if state == ANYWHERE:
            return WORD_START if symbol >= WORD_END else ANYWHERE
        state = i64(nodes[u32(state), FAILURE])


@inline
def _offer_shares(values: Array, node: int, bonus: float, refund: float) -> None:
    values[node, BONUS_SHARE] = max(values[node, BONUS_SHARE], bonus)
    values[node, REFUND_SHARE] = max(values[node, REFUND_SHARE], refund)


@inline
def _link_failures(nodes: Array, table: Array, values: Array, by_depth: Array) -> None:
    """A node also earns what its failure node does, since those phrases are suffixes of its own."""
    for node in by_depth:
        if node < NUM_ROOTS:
            continue
        parent = nodes[node, PARENT]
        failure = ANYWHERE
        if parent >= NUM_ROOTS:
            failure = next_state(nodes, table, i64(nodes[parent, FAILURE]), nodes[node, SYMBOL])
        if failure == UNCHANGED or (failure == ANYWHERE and nodes[node, IS_BETWEEN]):
            failure = WORD_START
        nodes[node, FAILURE] = failure
        values[node, BONUS] += values[failure, BONUS]
        values[node, REFUND] += values[failure, REFUND]
        _offer_shares(values, node, values[failure, BONUS_SHARE], values[failure, REFUND_SHARE])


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
    """Enters distinct phrases into the last three arrays, which are zeroed. Counts the nodes.

    The first two have an item for each symbol of the phrases, end to end. The next three have one
    for each phrase: where it ends, its root, and its BONUS and REFUND.
    """
    count = NUM_ROOTS
    begin = 0
    max_depth = 0
    for phrase in range(ends.size):
        node = i64(roots[phrase])
        length = ends[phrase] - begin
        bonus = rewards[phrase, BONUS]
        refund = rewards[phrase, REFUND]
        for position in range(begin, ends[phrase]):
            node = add_child(nodes, table, count, node, symbols[position])
            if node == count:
                count += 1
            depth = position - begin + 1
            nodes[node, IS_BETWEEN] = is_between[position]
            nodes[node, DEPTH] = depth
            if depth < length:
                matched = depth / length
                _offer_shares(values, node, matched * bonus, matched * refund)
        values[node, BONUS] = bonus
        values[node, REFUND] = refund
        begin = ends[phrase]
        max_depth = max(max_depth, length)

    depths = empty_ints(count)
    for node in range(count):
        depths[node] = nodes[node, DEPTH]
    _, by_depth = group(depths, max_depth + 1)
    _link_failures(nodes, table, values, by_depth)
    return count
