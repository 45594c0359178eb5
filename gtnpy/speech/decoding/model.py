"""All that the decoder's search kernel reads: words, tokens, a model or grammar, and hotwords.

A *symbol* is what words are spelt in: a token if there is a lexicon, and otherwise a caseless letter.
"""

from typing import Any, NamedTuple

from gtnpy.core.constants import Array

UNKNOWN_WORD = -2  # The label of a move that ends a word with no entry.


class Words(NamedTuple):
    """The prefix tree of the vocabulary. `word_trie.py` names the columns."""

    nodes: Array
    table: Array
    entries: Array
    first_nodes: Array  # Where each token leads from the root, or NOTHING if it has several ways.
    max_homophones: int
    is_open: bool  # Whether words outside it may be spelt.


class TokenTable(NamedTuple):
    rows: Array  # One for each token. `token_roles.py` names the columns.
    symbols: Array  # Those of all tokens, end to end.
    is_usable: Array  # True for the blank, and for the tokens that write something.
    blank: int
    are_symbols: bool  # Whether the tokens are themselves the symbols, as with a lexicon.
    total_splits: int  # The sum of the column MAX_SPLITS.


class LanguageModel(NamedTuple):
    """An NgramLM."""

    exists: bool  # If not, the arrays are empty.
    trie: Any  # The arrays of its Trie, as a plain tuple.
    start_state: int
    state_after_unknown: int
    end_label: int
    is_over_tokens: bool
    pause_label: int  # The delimiter's, in a model over tokens, or NOTHING.


class Grammar(NamedTuple):
    """A graph over the vocabulary's entries, in place of an NgramLM. See `grammar_walk.py`."""

    exists: bool  # If not, the arrays are empty.
    states: Array
    arcs: Array
    members: Array
    below: Array  # For each node of the trie, the first entry at or below it, and the end of those.
    max_choices: int  # How many states one word can lead to from one state.


class Phrases(NamedTuple):
    """The hotwords' automaton. `phrase_trie.py` names the columns."""

    nodes: Array
    table: Array
    values: Array
    max_bonus: float
    max_refund: float


class Weights(NamedTuple):
    """The last four are log-probabilities, already multiplied by `lm_weight`."""

    lm_weight: float
    word_score: float
    unseen: float  # For a word or token that the language model lacks.
    rare: float  # For a hotword that the language model lacks.
    unknown_word: float  # For a word that the vocabulary lacks, before its symbols.
    unknown_symbol: float


class Model(NamedTuple):
    words: Words
    tokens: TokenTable
    lm: LanguageModel
    grammar: Grammar
    phrases: Phrases
    weights: Weights
