"""The decoder's words, with a trie of their spellings."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import INT32, Array
from gtnpy.ops.beam.kernels import NOTHING
from gtnpy.speech.decoding import word_trie as trie
from gtnpy.speech.decoding.moves import UNKNOWN_WORD, Words
from gtnpy.speech.decoding.phrase_trie import WORD_END
from gtnpy.speech.decoding.token_table import Usage
from gtnpy.speech.decoding.trie import SYMBOL, empty_table
from gtnpy.speech.lm.ngram import NgramLM
from gtnpy.speech.lm.ngram_kernels import SCORE
from gtnpy.speech.text.letters import case_of, caseless, is_all_punctuation
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.pieces import is_special
from gtnpy.speech.text.pronunciations import pronunciations
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.writing import printable

UNKNOWN_NAME = "<unk>"
_UNKNOWN_LETTER = -1.0
_RARER = -3.0  # A hotword that the model lacks is a twentieth as likely as its rarest word.
# Only a vocabulary that parts l'eau into two words has one of these.
_ELIDED_ARTICLES = ("l'", "L'", "l\u2019", "L\u2019")

# With a lexicon they are tokens. Otherwise they are letters, so that any split into pieces serves.
Symbols: TypeAlias = str | tuple[int, ...]


class Entry(NamedTuple):
    word: str
    symbols: Symbols
    model_label: int = NOTHING
    pronunciation: float = 0.0
    root: int = trie.ROOT
    cost: int = trie.AS_UNSEEN


def _joined(spellings: Sequence[Symbols]) -> Array:
    if spellings and isinstance(spellings[0], str):
        text = "".join(map(str, spellings))
        return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(INT32)
    return np.fromiter(itertools.chain.from_iterable(spellings), INT32)


def _model_words(lm: NgramLM) -> Iterator[tuple[int, str]]:
    skipped = (lm.begin_label, lm.end_label, lm.unknown_label)
    return ((label, word) for label, word in lm.words.items() if label not in skipped)


def _case_twins(lm: NgramLM) -> set[str]:
    """The model's words that it also has with a first letter in the other case."""
    capitals = [word for word in lm.labels if word[:1].isupper()]
    lowered = {caseless(word) for word in lm.labels if word[:1].islower()} if capitals else set()
    shared = lowered.intersection(map(caseless, capitals))
    return {word for word in lm.labels if caseless(word) in shared} if shared else set()


class NewWordScores(NamedTuple):
    """Log-probabilities for words that the vocabulary lacks."""

    unknown: float
    letter: float  # For each of an unknown word's letters.
    rare: float  # For a hotword.


def _scores_of_new_words(
    lm: NgramLM | None, lexicon: Lexicon | None, unknown_score: float
) -> NewWordScores:
    if lm is None:
        if lexicon is None:
            return NewWordScores(0.0, 0.0, 0.0)
        return NewWordScores(unknown_score, _UNKNOWN_LETTER, 0.0)
    special = [lm.begin_label, lm.end_label, lm.unknown_label]
    rarest = np.delete(lm.scores[1 : 1 + len(lm.words), SCORE], special).min(initial=0)
    rare = max(float(rarest) + _RARER, unknown_score)
    return NewWordScores(unknown_score, _UNKNOWN_LETTER, rare)


class Vocabulary:
    """`words` are in the letter case of the lexicon, or else of the tokens. `lm` is over words."""

    def __init__(
        self, tokens: Tokens, lm: NgramLM | None, lexicon: Lexicon | None, unknown_score: float
    ) -> None:
        self.tokens = tokens
        self.lm = lm
        self.lexicon = lexicon
        self.scores = _scores_of_new_words(lm, lexicon, unknown_score)
        self.recased = case_of(tokens.texts if lexicon is None else lexicon)
        # Tokens in both cases can tell a model's "may" from its "May".
        is_cased = lexicon is None and self.recased is str
        twins = _case_twins(lm) if lm is not None and is_cased else set()
        self.tells_case = bool(twins)
        if lexicon is not None:
            entries = self._listed(lexicon)
        else:
            entries = [] if lm is None else self._spelt_out(lm, twins)

        self.labels: dict[str, int] = {}
        self.words: list[str] = []
        self.entries = np.zeros((0, trie.ENTRY_COLUMNS), INT32)
        self.nodes = np.zeros((trie.NUM_ROOTS, trie.NODE_COLUMNS), INT32)
        self.nodes[:, trie.FIRST_ENTRY] = NOTHING
        self.table = empty_table(0)
        self._add(entries)
        self._label([UNKNOWN_NAME])
        symbols = self.nodes[trie.NUM_ROOTS :, SYMBOL]
        self.usage = Usage(
            has_words=bool(entries),
            signs={word for word in self.words if len(word) < 4 and is_all_punctuation(word)},
            lexicon_tokens=None if lexicon is None else set(np.unique(symbols).tolist()),
            tells_case=self.tells_case,
            has_elisions=any(word in self.labels for word in _ELIDED_ARTICLES),
        )

    def roots(self) -> tuple[int, ...]:
        """For a word that may begin in either case."""
        return (trie.ROOT, trie.CAPITAL_ROOT) if self.tells_case else (trie.ROOT,)

    def _spelt_out(self, lm: NgramLM, twins: set[str]) -> list[Entry]:
        """The model's words that the tokens can spell."""
        readings = self.tokens.alphabet.readings
        entries = []
        for label, word in _model_words(lm):
            if word[0] in "<[" and is_special(word):
                continue
            roots = self.roots()
            if word in twins:
                roots = (trie.CAPITAL_ROOT if word[0].isupper() else trie.ROOT,)
            for symbols in readings(word):
                for root in roots:
                    entries.append(Entry(self.recased(word), symbols, label, 0.0, root))
        if not entries:
            problem = "has no word that these tokens can spell; phones need a lexicon"
            raise ArgumentError(ValueError, problem, "lm")
        return entries

    def _listed(self, lexicon: Lexicon) -> list[Entry]:
        entries = []
        for word, listed in pronunciations(self.tokens, lexicon).listed.items():
            label = self.model_label(word)
            entries += [Entry(word, each.tokens, label, each.score) for each in listed]
        if self.lm is not None and all(entry.model_label == NOTHING for entry in entries):
            raise ArgumentError(
                ValueError, "shares no word with the lexicon, in any letter case", "lm"
            )
        return entries

    def model_label(self, word: str) -> int:
        lm = self.lm
        if lm is None:
            return NOTHING
        label = lm.label_of(word)
        if label is None or label in (lm.begin_label, lm.end_label, lm.unknown_label):
            return NOTHING
        return label

    def _label(self, words: Iterable[str]) -> list[int]:
        """Numbers the words that are new."""
        labels = self.labels
        found = [labels.setdefault(word, len(labels)) for word in words]
        self.words += map(printable, itertools.islice(labels, len(self.words), None))
        return found

    def end_symbol(self, word: str) -> int:
        """A lexicon's homophones have the same symbols, so their ends must tell them apart."""
        return WORD_END if self.lexicon is None else WORD_END + 1 + self.labels[word]

    def _add(self, entries: Sequence[Entry]) -> None:
        columns = list(zip(*entries, strict=True)) or [()] * len(Entry._fields)
        words, spellings, model_labels, scores, roots, costs = columns
        rows = np.zeros((len(entries), trie.ENTRY_COLUMNS), INT32)
        rows[:, trie.WORD] = self._label(words)
        rows[:, trie.MODEL_LABEL] = model_labels
        rows[:, trie.END_SYMBOL] = list(map(self.end_symbol, words))
        rows[:, trie.COST] = costs
        with np.errstate(over="ignore"):
            rows[:, trie.PRONUNCIATION] = np.array(scores, np.float32).view(INT32)
        self.entries = np.concatenate((self.entries, rows))

        symbols = _joined(spellings)
        ends = np.cumsum([len(spelling) for spelling in spellings], dtype=np.int64)
        count = len(self.nodes)
        nodes = np.concatenate((self.nodes, np.zeros((len(symbols), trie.NODE_COLUMNS), INT32)))
        if 2 * len(nodes) > len(self.table):
            self.table = empty_table(len(nodes))
            trie.fill_table(self.nodes, self.table)
        else:
            self.table = self.table.copy()
        added = symbols, ends, np.array(roots, INT32), self._unigrams(rows)
        count = trie.add_entries(*added, self.entries, nodes, self.table, count)
        self.nodes = nodes[:count].copy()
        self.most_homophones = self._most_homophones()

    def _unigrams(self, rows: Array) -> Array:
        labels = rows[:, trie.MODEL_LABEL]
        costs = rows[:, trie.COST]
        if self.lm is None:
            return np.where(costs == trie.AS_UNKNOWN, -np.inf, 0.0)
        lacking = np.where(costs == trie.AS_RARE, self.scores.rare, -np.inf)
        return np.where(labels == NOTHING, lacking, self.lm.scores[1 + labels, SCORE].astype(float))

    def _most_homophones(self) -> int:
        following = self.entries[:, trie.NEXT_ENTRY]
        chains = following[following != NOTHING]
        most = 1
        while len(chains):
            most += 1
            chains = following[chains]
            chains = chains[chains != NOTHING]
        return most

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
        """For the labels of the search's moves."""
        table = np.append(self.entries[:, trie.WORD], np.zeros(2, INT32))
        table[UNKNOWN_WORD] = self.labels[UNKNOWN_NAME]
        table[NOTHING] = NOTHING
        return table[labels]

    def arrays(self, is_open: bool) -> Words:
        return Words(self.nodes, self.table, self.entries, self.most_homophones, int(is_open))
