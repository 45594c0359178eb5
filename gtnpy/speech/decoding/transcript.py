"""From a search's back-pointers to a sentence with times."""

import copy
import functools
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.speech.decoding import token_roles as roles
from gtnpy.speech.decoding.backtrace import trace_words
from gtnpy.speech.decoding.vocabulary import Vocabulary
from gtnpy.speech.spans import Span
from gtnpy.speech.text.letters import KEEP_CASE, caseless
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.writing import Timing, Writer, parted

_new_span = functools.partial(tuple.__new__, Span)  # Three times as fast as Span's own constructor.


class Hypothesis(NamedTuple):
    """A decoded sentence.

    Attributes:
        text: Its words, with spaces between them where the script has those.
        words: A `Span` for each.
        score: What the search maximised, with the weights and the bonuses.
        acoustic_score: Its best path's log-probability.
        lm_score: The language model's natural-log probability of the words that it knows, not
            weighted.
        complete: False if it ends inside a word, or inside a sentence of a grammar.
    """

    text: str
    words: list[Span]
    score: float
    acoustic_score: float
    lm_score: float
    complete: bool


class PathEnd(NamedTuple):
    """Where to trace a path back from."""

    back_pointer: int
    label: int  # That of a word which ends here, or NOTHING.
    frame: int
    acoustic_score: float


def writes_plain_words(tokens: Tokens, token_rows: Array, vocabulary: Vocabulary) -> bool:
    """Whether every word stands between spaces, just as the vocabulary has it."""
    return (
        tokens.has_boundaries
        and (vocabulary.lexicon is not None or vocabulary.recased is not KEEP_CASE)
        and not tokens.alphabet.has_bytes
        and not vocabulary.usage.has_elisions
        and roles.UNSPACED not in token_rows[:, roles.BEFORE]
        and all(parted(text)[1] == text.strip() for text in tokens.texts)
    )


class Transcript:
    """A sentence that grows by stretches of a path. Only `write` changes it."""

    def __init__(self, vocabulary: Vocabulary, token_rows: Array, is_plain: bool) -> None:
        self.vocabulary = vocabulary
        self._token_rows = token_rows
        # Most models write plain words, which need no Writer. That halves the time for each.
        self._is_plain = is_plain
        self._writer = Writer(vocabulary.tokens)
        self._words: list[Span] = []
        self._text = ""
        tokens = vocabulary.tokens
        self._has_phones = tokens.are_written_apart
        has_bare_phones = self._has_phones and not vocabulary.usage.has_words
        self._space = " | " if has_bare_phones and tokens.has_boundaries else " "

    def write(self, back_pointers: Array, end: PathEnd) -> None:
        """Adds the words of a path to the sentence."""
        spans = self._spans(self._writer, back_pointers, end)
        self._text = self._with_text_of(spans)
        self._words += spans

    def ending_with(self, back_pointers: Array, end: PathEnd) -> tuple[str, list[Span]]:
        """The text and the words, if the rest of the path is this."""
        writer = self._writer if self._is_plain else copy.copy(self._writer)
        spans = self._spans(writer, back_pointers, end) + writer.finish()
        return self._with_text_of(spans), self._words + spans

    def _with_text_of(self, spans: list[Span]) -> str:
        space = self._space
        more = "".join([span.text if span.joined else space + span.text for span in spans])
        return self._text + more if self._text else more.removeprefix(space)

    def _spans(self, writer: Writer, back_pointers: Array, path_end: PathEnd) -> list[Span]:
        vocabulary = self.vocabulary
        tokens = np.empty(len(back_pointers), np.int32)
        words = trace_words(
            back_pointers, path_end[:], self._token_rows, vocabulary.entries, tokens
        )
        if self._is_plain:
            return self._plain_spans(writer, words, tokens)
        spans = []
        for word, first_token, end_token, start, end, num_frames, score, _ in words.tolist():
            known = vocabulary.words[word] if word >= 0 else ""
            timing = Timing(start, end, num_frames, score)
            spans += self._write_word(writer, tokens[first_token:end_token], known, timing)
        return spans

    def _plain_spans(self, writer: Writer, words: Array, tokens: Array) -> list[Span]:
        names = self.vocabulary.words
        spans = []
        for word, first_token, end_token, start, end, num_frames, _, confidence in words.tolist():
            if num_frames:
                text = (
                    names[word]
                    if word >= 0
                    else self._unknown_text(writer, tokens[first_token:end_token])
                )
                spans.append(_new_span((text, start, end, confidence, False, True, False)))
        return spans

    def spelt_out(self, tokens: Array) -> str:
        """The letters of one word's tokens, without the punctuation round them."""
        written = tokens[self._token_rows[tokens, roles.KIND] != roles.UNUSED]
        text = self._writer.text_of(written.tolist())
        return self._written(text.strip() if self._has_phones else parted(text)[1], known="")

    def _unknown_text(self, writer: Writer, tokens: Array) -> str:
        letters = writer.text_of(tokens.tolist()).strip()
        return self._written(letters, known="")

    def _write_word(self, writer: Writer, tokens: Array, known: str, timing: Timing) -> list[Span]:
        """Gives the writer a word and the punctuation round it. Returns the spans that it finishes.

        `known` is the word as the vocabulary has it, or empty.
        """
        text = writer.text_of(tokens.tolist())
        lead, letters, trail = parted(text)
        if self._has_phones and timing.frames:  # Phones such as ? and a:
            lead = " " if text.startswith(" ") else ""
            letters = text.strip()
            trail = ""
        writer.add_gap(lead)
        spans = []
        if timing.frames and (letters or known):
            spans = writer.add_word(self._written(letters, known), timing)
        writer.add_gap(trail)
        return spans

    def _written(self, letters: str, known: str) -> str:
        """The tokens' own letters, unless a lexicon has the word or it has letters that they lack."""
        vocabulary = self.vocabulary
        if vocabulary.lexicon is not None:
            return known or vocabulary.recased(letters)
        if not known or caseless(parted(known)[1]) == caseless(letters):
            return letters
        return known[0].upper() + known[1:] if letters[:1].isupper() else known
