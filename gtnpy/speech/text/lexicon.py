"""Words and their pronunciations."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, TypeAlias

from gtnpy.core import arguments as check
from gtnpy.core.arguments import ArgumentError, Flag, Label, checked, wrong_type
from gtnpy.formats.fields import split_fields
from gtnpy.formats.files import Encoding, Source
from gtnpy.formats.symbols import as_symbol_table
from gtnpy.graph import Graph
from gtnpy.speech.text.letters import WordFinder
from gtnpy.speech.text.lexicon_file import MOST_COLUMNS, Entry, read_lexicon
from gtnpy.speech.text.lexicon_graph import disambiguated, word_loop
from gtnpy.speech.text.pieces import is_special
from gtnpy.speech.text.tokens import Tokens


def _pairs(mapping: Mapping[Any, Any]) -> Iterator[tuple[Any, Any]]:
    for word, spellings in mapping.items():
        if isinstance(spellings, str):
            spellings = [spellings]
        if not isinstance(spellings, list | tuple):
            raise wrong_type("a dict whose values are lists of pronunciations", spellings)
        if not spellings:
            raise ArgumentError(ValueError, f"has no pronunciation for {word!r}")
        if len(spellings) > 1 and all(isinstance(s, str) and " " not in s for s in spellings):
            problem = (
                f"gives {word!r} a list that could be one pronunciation or several; "
                f"make each a list of tokens, as in {[list(spellings)]}"
            )
            raise ArgumentError(ValueError, problem)
        for spelling in spellings:
            yield word, spelling


def _as_entry(item: Any) -> Entry:
    if not isinstance(item, list | tuple) or len(item) not in (2, 3):
        raise wrong_type("made of (word, tokens) or (word, tokens, log probability)", item)
    word, spelling, *rest = item
    if not isinstance(word, str):
        raise wrong_type("made of str words", word)
    tokens = split_fields(spelling) if isinstance(spelling, str) else spelling
    if not isinstance(tokens, list | tuple) or not all(isinstance(t, str) for t in tokens):
        raise ArgumentError(TypeError, f"must spell {word!r} with a list of str, not {spelling!r}")
    if not tokens:
        raise ArgumentError(ValueError, f"has an empty pronunciation for {word!r}")
    score = check.as_float(rest[0]) if rest else 0.0
    if not score < math.inf:
        raise ArgumentError(ValueError, f"gives {word!r} the log probability {score}")
    return word, tuple(tokens), score


def _as_entries(value: Any) -> list[Entry]:
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        raise wrong_type("a dict or a list of pairs (Lexicon.load reads a file)", value)
    items = _pairs(value) if isinstance(value, Mapping) else value
    return [_as_entry(item) for item in items]


def _as_words(value: Any) -> dict[int, str]:
    if not isinstance(value, Mapping):
        raise wrong_type("a dict from label to word", value)
    return as_symbol_table(value)


Entries: TypeAlias = Annotated[Any, _as_entries, "Mapping | Iterable[tuple]"]
Words: TypeAlias = Annotated[Mapping[int, str], _as_words]
Columns: TypeAlias = Annotated[int, lambda value: check.as_int(value, 0, MOST_COLUMNS)]


class Lexicon:
    """The ways to say or spell each word, as sequences of tokens.

    Args:
        entries: A dict from word to a list of pronunciations, or tuples of `(word, pronunciation)`
            or `(word, pronunciation, log probability)`. A pronunciation is a list of tokens, or one
            string with spaces between them. One that a word repeats counts once, with its best
            probability.
    """

    words: dict[int, str]  # By label, from 0 in order of first appearance.

    @checked
    def __init__(self, entries: Entries) -> None:
        self._fill(entries)

    def _fill(self, entries: list[Entry]) -> None:
        self._scores: dict[str, dict[tuple[str, ...], float]] = {}
        for word, spelling, score in entries:
            scores = self._scores.setdefault(word, {})
            scores[spelling] = max(score, scores.get(spelling, score))
        self.words = dict(enumerate(self._scores))

    @staticmethod
    @checked
    def load(
        path: Source,
        *,
        numeric_columns: Columns | None = None,
        comments: Flag | None = None,
        encoding: Encoding = "utf-8",
    ) -> "Lexicon":
        """Reads a lexicon of Kaldi's, CMUdict's, flashlight's or the Montreal aligner's kind.

        Args:
            path: A file's name, or a binary file object.
            numeric_columns: How many numbers follow each word, of which the first is its
                probability. By default the file tells.
            comments: Whether a lone # begins a comment. By default the file tells.
            encoding: Bytes that do not fit it stay in their words as surrogate escapes, with a
                warning.

        Raises:
            ValueError: If the file is missing, damaged or ambiguous. The message names it, and the
                line.
        """
        lexicon = Lexicon(())
        lexicon._fill(read_lexicon(path, numeric_columns, comments, encoding))
        return lexicon

    def __len__(self) -> int:
        return len(self._scores)

    def __iter__(self) -> Iterator[str]:
        return iter(self._scores)

    def __contains__(self, word: object) -> bool:
        return word in self._scores

    def __repr__(self) -> str:
        return f"<Lexicon: {len(self)} words>"

    def pronunciations(self, word: str) -> list[tuple[str, ...]]:
        """Each of a word's pronunciations, as a tuple of tokens. An unknown word is a KeyError."""
        if word not in self._scores:
            raise KeyError(f"the word {word!r} is not in the lexicon")
        return list(self._scores[word])

    def entries(self) -> Iterator[Entry]:
        """(word, tokens, natural-log probability) for each pronunciation, word by word."""
        for word, scores in self._scores.items():
            for spelling, score in scores.items():
                yield word, spelling, score

    @checked
    def indexed(self, tokens: Tokens) -> Iterator[tuple[str, tuple[int, ...], float]]:
        """`entries`, with token indexes. A token may differ in letter case, if only one does."""
        return self._indexed(tokens)

    def _indexed(self, tokens: Tokens) -> Iterator[tuple[str, tuple[int, ...], float]]:
        index_of = self._token_indexes(tokens).__getitem__
        return ((word, tuple(map(index_of, each)), score) for word, each, score in self.entries())

    def _token_indexes(self, tokens: Tokens) -> dict[str, int]:
        """For each token that the lexicon uses."""
        finder = WordFinder(tokens)
        used = {token for scores in self._scores.values() for each in scores for token in each}
        matches = {token: finder.find(token) for token in used}
        if any(len(found) != 1 for found in matches.values()):
            self._refuse_first_unmatched(matches)
        return {token: tokens.index(found[0]) for token, found in matches.items()}

    def _refuse_first_unmatched(self, matches: dict[str, list[str]]) -> None:
        for word, spelling, _ in self.entries():
            for token in spelling:
                if len(matches[token]) == 1:
                    continue
                problem = f"lacks {token!r}, which the lexicon uses in the word {word!r}"
                if matches[token]:
                    problem += f"; it could be {' or '.join(map(repr, matches[token]))}"
                raise ArgumentError(ValueError, problem, "tokens")

    def _labels(self, words: Mapping[int, str]) -> dict[str, list[int]]:
        """Words that differ in case are paired, unless each has an exact match of its own."""
        theirs = {word: label for label, word in words.items()}
        finder = WordFinder(theirs)
        labels: dict[str, list[int]] = {}
        for word in self._scores:
            labels[word] = []
            for other in finder.alike(word) or finder.find(word):
                both_have_exact_matches = word in theirs and other in self._scores
                if other == word or not both_have_exact_matches:
                    labels[word].append(theirs[other])
        # Unrelated vocabularies often share <unk>.
        ordinary = [word for word in labels if not is_special(word)] or list(labels)
        if not any(labels[word] for word in ordinary):
            problem = (
                f"shares no word with the lexicon, in any letter case: it has {list(theirs)[:5]}, "
                f"and the lexicon has {ordinary[:5]}"
            )
            raise ArgumentError(ValueError, problem, "words")
        return labels

    @checked
    def graph(
        self,
        tokens: Tokens,
        *,
        words: Words | None = None,
        disambiguate: Flag = False,
        backoff: Label | None = None,
    ) -> Graph:
        """A transducer from token indexes to word labels, for any sequence of words.

        Node 0 starts and accepts. A pronunciation's first arc has its word and its log probability,
        and the others output epsilon. It needs no gradient.

        Args:
            tokens: They give the input labels.
            words: A dict from label to word, such as a language model's, to give the output labels.
                Words that it lacks are left out.
            disambiguate: Whether each pronunciation that repeats or begins another ends with a
                label of its own, from `len(tokens) + 1` up, as `determinize` needs.
            backoff: If given, node 0 gets a loop from input `len(tokens)` to this label.
        """
        if words is None:
            labels = {word: [label] for label, word in enumerate(self._scores)}
        else:
            labels = self._labels(words)
        scores: dict[tuple[int, tuple[int, ...]], float] = {}
        for word, spelling, score in self._indexed(tokens):
            for label in labels[word]:  # Entries that differed only in case must not count twice.
                scores[label, spelling] = max(score, scores.get((label, spelling), score))
        outputs = [label for label, _ in scores]
        spellings = [spelling for _, spelling in scores]
        weights = list(scores.values())
        if disambiguate:
            spellings = disambiguated(spellings, len(tokens))
        if backoff is not None:
            spellings.append((len(tokens),))
            outputs.append(backoff)
            weights.append(0.0)
        return word_loop(spellings, outputs, weights)
