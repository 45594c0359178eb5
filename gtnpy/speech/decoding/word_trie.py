"""The trie, or lexical prefix tree, of the decoder's words.

An *entry* is one spelling of a word, and hangs from the node where that spelling ends.
"""

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import i64, kernel
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding import token_roles as roles
from gtnpy.speech.decoding.trie import (
    NO_CHILD,
    PARENT,
    SYMBOL,
    add_child,
    as_bits,
    as_float,
    child_of,
    child_slot,
)

ROOT = 0  # Between words.
UNKNOWN = 1  # Inside a word that the trie lacks.
CAPITAL_ROOT = 2  # Of the words that begin with a capital, where case tells words apart.
NUM_ROOTS = 3

# Columns of `nodes`, after those of any trie.
DEPTH = 3
FIRST_ENTRY = 4  # Or NOTHING.
BEST_UNIGRAM = 5  # A float: the best score of any word at or below the node.
NODE_COLUMNS = 6

# Columns of `entries`.
NEXT_ENTRY = 0  # The next homophone, or NOTHING.
WORD = 1  # Its label in a lattice.
LM_LABEL = 2  # Or NOTHING.
END_SYMBOL = 3  # What the hotwords' automaton reads at the word's end.
COST = 4
PRONUNCIATION = 5  # A float: the log-probability of this spelling.
ENTRY_COLUMNS = 6

# Values of COST, which says how to score a word that the language model lacks.
AS_UNSEEN = 0  # With `unknown_score`.
AS_UNKNOWN = 1  # With that and the score of its letters, as if it had no entry.
AS_RARE = 2  # A little below the model's rarest word.


@kernel
def fill_table(nodes: Array, table: Array) -> None:
    """Enters a trie's nodes in an empty table."""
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
    """Hangs new entries in a trie of `count` nodes, and returns the new count.

    They are the last rows of `entries`. Their spellings lie end to end in `symbols`, and `ends`,
    `roots` and `unigrams` have an item for each. `nodes` and `table` have room for them.
    """
    first_new_entry = len(entries) - ends.size
    begin = 0
    for k in range(ends.size):
        node = i64(roots[k])
        for i in range(begin, ends[k]):
            child = add_child(nodes, table, count, node, symbols[i])
            if child == count:
                nodes[child, DEPTH] = nodes[node, DEPTH] + 1
                nodes[child, FIRST_ENTRY] = NOTHING
                nodes[child, BEST_UNIGRAM] = as_bits(-np.inf)
                count += 1
            node = child
            if unigrams[k] > as_float(nodes[node, BEST_UNIGRAM]):
                nodes[node, BEST_UNIGRAM] = as_bits(unigrams[k])
        entry = first_new_entry + k
        entries[entry, NEXT_ENTRY] = nodes[node, FIRST_ENTRY]
        nodes[node, FIRST_ENTRY] = entry
        begin = ends[k]
    return count


@kernel
def has_entry(nodes: Array, table: Array, symbols: Array) -> bool:
    node = i64(ROOT)
    for symbol in symbols:
        node = child_of(nodes, table, node, symbol)
        if node == NO_CHILD:
            return False
    return nodes[node, FIRST_ENTRY] != NOTHING


@kernel
def first_nodes(nodes: Array, table: Array, token_rows: Array, symbols: Array) -> Array:
    """For each token, the node that its symbols reach at the start of a word."""
    reached = np.empty(len(token_rows) - 1, np.int32)
    for token in range(reached.size):
        node = i64(CAPITAL_ROOT if token_rows[token, roles.IS_CAPITAL] else ROOT)
        for i in range(
            token_rows[token, roles.FIRST_SYMBOL], token_rows[token + 1, roles.FIRST_SYMBOL]
        ):
            child = child_of(nodes, table, node, symbols[i])
            node = UNKNOWN if child == NO_CHILD else child
        is_plain = token_rows[token, roles.KIND] == roles.LETTERS
        reached[token] = node if is_plain and token_rows[token, roles.MAX_SPLITS] == 1 else NOTHING
    return reached
