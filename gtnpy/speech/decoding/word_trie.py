"""The trie of the decoder's words. An *entry* is one spelling of a word, and hangs from a node."""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import i64, kernel
from gtnpy.ops.beam.kernels import NOTHING
from gtnpy.speech.decoding.trie import (
    PARENT,
    SYMBOL,
    as_bits,
    as_float,
    child_of,
    child_slot,
    with_child,
)

# Between words; inside a word that the trie lacks; and the root of words that begin with a capital.
ROOT, UNKNOWN, CAPITAL_ROOT = range(3)
NUM_ROOTS = 3
# Columns of `nodes`, after a trie's own two. The last is a float: the best unigram below.
DEPTH, FIRST_ENTRY, BEST_BELOW = range(2, 5)
NODE_COLUMNS = 5
# Columns of `entries`. END_SYMBOL is what the hotwords see at the word's end. The last is a float:
# the pronunciation's log-probability.
NEXT_ENTRY, WORD, MODEL_LABEL, END_SYMBOL, COST, PRONUNCIATION = range(6)
ENTRY_COLUMNS = 6
# COST, for a word that the language model lacks: `unknown_score`; that and its letters', as if it had
# no entry; or a little less than the model's rarest word.
AS_UNSEEN, AS_UNKNOWN, AS_RARE = range(3)


@kernel
def fill_table(nodes: Array, table: Array) -> None:
    for node in range(NUM_ROOTS, len(nodes)):
        table[child_slot(nodes, table, nodes[node, PARENT], nodes[node, SYMBOL])] = node


@kernel
def add_entries(
    symbols: Array,
    ends: Array,
    roots: Array,
    unigrams: Array,
    entries: Array,
    nodes: Array,
    table: Array,
    count: int,
) -> int:
    """Hangs the last entries, whose symbols lie end to end, in a trie of `count` nodes.

    `nodes` and `table` have room for more. Returns the new count.
    """
    begin = 0
    for k in range(ends.size):
        node = i64(roots[k])
        for i in range(begin, ends[k]):
            child = with_child(nodes, table, count, node, symbols[i])
            if child == count:
                nodes[child, DEPTH] = nodes[node, DEPTH] + 1
                nodes[child, FIRST_ENTRY] = NOTHING
                nodes[child, BEST_BELOW] = as_bits(-np.inf)
                count += 1
            node = child
            if unigrams[k] > as_float(nodes[node, BEST_BELOW]):
                nodes[node, BEST_BELOW] = as_bits(unigrams[k])
        entry = len(entries) - ends.size + k
        entries[entry, NEXT_ENTRY] = nodes[node, FIRST_ENTRY]
        nodes[node, FIRST_ENTRY] = entry
        begin = ends[k]
    return count


@kernel
def has_entry(nodes: Array, table: Array, symbols: Array) -> bool:
    node = i64(ROOT)
    for symbol in symbols:
        node = child_of(nodes, table, node, symbol)
        if not node:
            return False
    return nodes[node, FIRST_ENTRY] != NOTHING
