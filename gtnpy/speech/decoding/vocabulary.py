"""The decoder's words, with a trie of their spellings."""

import copy
import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import INT32, Array
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding import word_trie as trie
from gtnpy.speech.decoding.entries import (
    Entry,
    Symbols,
    case_twins,
    entries_of_grammar,
    entries_of_lexicon,
    entries_of_lm,
)
from gtnpy.speech.decoding.grammar import NO_GRAMMAR, Acceptor, grammar_arrays, warn_of_unspelt
from gtnpy.speech.decoding.grammar_walk import entries_below
from gtnpy.speech.decoding.model import UNKNOWN_WORD, TokenTable, Words
from gtnpy.speech.decoding.phrase_trie import WORD_END
from gtnpy.speech.decoding.token_table import Usage
from gtnpy.speech.decoding.trie import SYMBOL, empty_table
from gtnpy.speech.lm.ngram import NgramLM
from gtnpy.speech.text.letters import KEEP_CASE, case_of, is_all_punctuation
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.writing import printable

UNKNOWN_NAME = "<unk>"
_UNKNOWN_LETTER = -1.0
_RARER = -3.0  # A hotword that the model lacks is a twentieth as likely as its rarest word.
# Only a vocabulary that parts l'eau into two words has one of these.
_ELIDED_ARTICLES = ("l'", "L'", "l\u2019", "L\u2019")


def _joined(spellings: Sequence[Symbols]) -> Array:
    """Their symbols end to end, as tokens or as code points."""
    if spellings and isinstance(spellings[0], str):
        text = "".join(map(str, spellings))
        return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(INT32)
    return np.fromiter(itertools.chain.from_iterable(spellings), INT32)


class NewWordScores(NamedTuple):
    """Log-probabilities for words that the vocabulary lacks."""

    unknown: float
    letter: float  # For each of an unknown word's letters.
    rare: float  # For a hotword.


def scores_of_new_words(
    lm: NgramLM | None, lexicon: Lexicon | None, unknown_score: float
) -> NewWordScores:
    if lm is None and lexicon is None:
        return NewWordScores(unknown=0.0, letter=0.0, rare=0.0)
    if lm is None:
        return NewWordScores(unknown_score, _UNKNOWN_LETTER, rare=0.0)
    rarest = np.delete(lm.unigram_scores, lm.vocabulary.markers).min(initial=0)
    rare = max(float(rarest) + _RARER, unknown_score)
    return NewWordScores(unknown_score, _UNKNOWN_LETTER, rare)


class Vocabulary:
    """`words` are in the letter case of the lexicon, or else of the tokens. `lm` is over words."""

    def __init__(
        self,
        tokens: Tokens,
        lm: NgramLM | None,
        lexicon: Lexicon | None,
        unknown_score: float,
        grammar: Acceptor | None,
    ) -> None:
        self.tokens = tokens
        self.lm = lm
        self.lexicon = lexicon
        self.scores = scores_of_new_words(lm, lexicon, unknown_score)
        self.recased = case_of(tokens.texts if lexicon is None else lexicon)
        # Tokens in both cases can tell a model's "may" from its "May".
        is_cased = lexicon is None and self.recased is KEEP_CASE
        twins = case_twins(lm) if lm is not None and is_cased else set()
        self.tells_case = bool(twins)
        self._unigram_scores = None if lm is None else lm.unigram_scores
        if grammar is not None:
            self._unigram_scores = grammar.worst_weights()
            entries = entries_of_grammar(grammar.words, tokens, lexicon, self.recased)
        elif lexicon is not None:
            entries = entries_of_lexicon(lexicon, tokens, lm)
        elif lm is not None:
            entries = entries_of_lm(lm, tokens, self.recased, twins)
        else:
            entries = []

        self.labels: dict[str, int] = {}
        self.words: list[str] = []
        self.entries = np.zeros((0, trie.ENTRY_COLUMNS), INT32)
        self.nodes = np.zeros((trie.NUM_ROOTS, trie.NODE_COLUMNS), INT32)
        self.nodes[:, trie.FIRST_ENTRY] = NOTHING
        self.table = empty_table(0)
        self._add(entries)
        self._label([UNKNOWN_NAME])
        self.usage = self._usage(entries if grammar is not None else None)
        self.grammar = NO_GRAMMAR
        if grammar is not None:
            entry_words = self.entries[:, trie.LM_LABEL]
            warn_of_unspelt(grammar.words, entry_words)
            self.grammar = grammar_arrays(
                grammar, entry_words, entries_below(self.nodes, self.entries)
            )

    def _usage(self, only: list[Entry] | None) -> Usage:
        spellings = None
        if only is not None:
            spellings = "".join(map(chr, _joined([entry.symbols for entry in only]).tolist()))
        lexicon_tokens = None
        if self.lexicon is not None:
            lexicon_tokens = set(np.unique(self.nodes[trie.NUM_ROOTS :, SYMBOL]).tolist())
        return Usage(
            has_words=len(self.entries) > 0,
            signs={word for word in self.words if len(word) < 4 and is_all_punctuation(word)},
            lexicon_tokens=lexicon_tokens,
            tells_case=self.tells_case,
            has_elisions=any(word in self.labels for word in _ELIDED_ARTICLES),
            spellings=spellings,
        )

    def roots(self) -> tuple[int, ...]:
        """For a word that may begin in either case."""
        return (trie.ROOT, trie.CAPITAL_ROOT) if self.tells_case else (trie.ROOT,)

    def _label(self, words: Iterable[str]) -> list[int]:
        """The words' labels. Those that are new get the next ones."""
        labels = self.labels
        found = [labels.setdefault(word, len(labels)) for word in words]
        new_words = itertools.islice(labels, len(self.words), None)
        self.words += map(printable, new_words)
        return found

    def end_symbol(self, word: str) -> int:
        """A lexicon's homophones have the same symbols, so their ends must tell them apart."""
        return WORD_END if self.lexicon is None else WORD_END + 1 + self.labels[word]

    def _add(self, entries: Sequence[Entry]) -> None:
        """Makes new arrays, and writes to none that a copy may share."""
        rows = self._entry_rows(entries)
        self.entries = np.concatenate((self.entries, rows))

        spellings = [entry.symbols for entry in entries]
        symbols = _joined(spellings)
        ends = np.cumsum([len(spelling) for spelling in spellings], dtype=np.int64)
        roots = np.array([entry.root for entry in entries], INT32)
        unigrams = self._look_ahead_scores(rows)

        nodes = np.concatenate((self.nodes, np.zeros((len(symbols), trie.NODE_COLUMNS), INT32)))
        if 2 * len(nodes) > len(self.table):
            self.table = empty_table(len(nodes))
            trie.fill_table(self.nodes, self.table)
        else:
            self.table = self.table.copy()
        num_nodes = trie.add_entries(
            symbols, ends, roots, unigrams, self.entries, nodes, self.table, len(self.nodes)
        )
        self.nodes = nodes[:num_nodes].copy()
        self.most_homophones = self._max_homophones()

    def _entry_rows(self, entries: Sequence[Entry]) -> Array:
        words = [entry.word for entry in entries]
        rows = np.zeros((len(entries), trie.ENTRY_COLUMNS), INT32)
        rows[:, trie.WORD] = self._label(words)
        rows[:, trie.LM_LABEL] = [entry.lm_label for entry in entries]
        rows[:, trie.END_SYMBOL] = list(map(self.end_symbol, words))
        rows[:, trie.COST] = [entry.cost for entry in entries]
        with np.errstate(over="ignore"):
            scores = np.array([entry.pronunciation for entry in entries], np.float32)
        rows[:, trie.PRONUNCIATION] = scores.view(INT32)
        return rows

    def _look_ahead_scores(self, rows: Array) -> Array:
        """Each entry's unigram score, or -inf where it will score as an unknown word."""
        labels = rows[:, trie.LM_LABEL]
        costs = rows[:, trie.COST]
        if self._unigram_scores is None:
            return np.where(costs == trie.AS_UNKNOWN, -np.inf, 0.0)
        scores = np.where(costs == trie.AS_RARE, self.scores.rare, -np.inf)
        is_in_lm = labels != NOTHING
        scores[is_in_lm] = self._unigram_scores[labels[is_in_lm]]
        return scores

    def _max_homophones(self) -> int:
        """The length of the longest list of entries at one node. All lists are walked at once."""
        following = self.entries[:, trie.NEXT_ENTRY]
        cursors = following[following != NOTHING]
        length = 1
        while len(cursors):
            length += 1
            cursors = following[cursors]
            cursors = cursors[cursors != NOTHING]
        return length

    def extended(self, entries: Sequence[Entry]) -> "Vocabulary":
        """A copy with more entries. The present words keep their labels."""
        if not entries:
            return self
        larger = copy.copy(self)
        larger.labels = dict(self.labels)
        larger.words = list(self.words)
        larger._add(entries)
        return larger

    def has_spelling(self, symbols: str) -> bool:
        """Whether an entry has these letters."""
        return trie.has_entry(self.nodes, self.table, _joined([symbols]))

    def word_labels(self, labels: Array) -> Array:
        """The word for each label of the search's moves, or NOTHING."""
        # The two negative labels index two extra items at the end.
        table = np.append(self.entries[:, trie.WORD], np.zeros(2, INT32))
        table[UNKNOWN_WORD] = self.labels[UNKNOWN_NAME]
        table[NOTHING] = NOTHING
        return table[labels]

    def arrays(self, tokens: TokenTable, is_open: bool) -> Words:
        first_nodes = trie.first_nodes(self.nodes, self.table, tokens.rows, tokens.symbols)
        return Words(
            self.nodes, self.table, self.entries, first_nodes, self.most_homophones, is_open
        )
