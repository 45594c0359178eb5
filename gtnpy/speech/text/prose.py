"""A large text as its sentences, and as the words that would be spoken, for a model to count.

A *chunk* is what stands between spaces. A text has far fewer different chunks than words, so each is
read once by the rules of `words.py`, and the results are put together as arrays.
"""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import INT32, Array
from gtnpy.formats.word_table import LINE_END
from gtnpy.speech.text.letters import (
    APOSTROPHE,
    common_case,
    with_plain_apostrophes,
    without_outer_punctuation,
)
from gtnpy.speech.text.prose_kernels import FULL_LINE, Chunks, put_words
from gtnpy.speech.text.spoken import spoken_parts
from gtnpy.speech.text.words import DASH, Word, ends_sentence, join_words, split_words

SENTENCE_END = "</s>"

_MARKERS = ("<s>", SENTENCE_END, "<unk>")
_NOTE = re.compile(r"\[[^\[\]\n]{1,60}\]")  # Such as [laughs] or [12], which nobody says.
_WORDS_A_STOP = 200  # A text with fewer full stops than one in this many words has no punctuation.


def as_lines(texts: list[str], keeps_notes: bool) -> bytes:
    """In UTF-8, with a line feed after each text."""
    joined = "\n".join([*(text.removesuffix("\n").removesuffix("\r") for text in texts), ""])
    if "\r" in joined:
        joined = joined.replace("\r\n", "\n").replace("\r", "\n")
    if "[" in joined and not keeps_notes:
        joined = _NOTE.sub(" ", joined)
    return joined.encode(errors="surrogateescape")


class _Style(NamedTuple):
    """What the whole text tells about its chunks."""

    recased: Callable[[str], str]
    has_quotes: bool  # If not, an apostrophe at the end of a word belongs to it.
    wraps_lines: bool  # Whether a sentence may go on in the next line.


def _style(chunks: list[str], num_words: int, num_stops: int) -> _Style:
    is_punctuated = num_stops * _WORDS_A_STOP > num_words
    recased, has_both_cases = common_case(chunks)
    return _Style(recased, is_punctuated, is_punctuated and has_both_cases)


def _words(chunk: str, style: _Style) -> list[str]:
    """Without punctuation, and with a SENTENCE_END between any sentences inside the chunk."""
    if chunk.isalpha() and chunk.isascii():
        return [style.recased(chunk)]
    if chunk.lower() in _MARKERS:
        return [chunk.lower()]
    chunk = with_plain_apostrophes(unicodedata.normalize("NFC", chunk))
    if chunk == APOSTROPHE and not style.has_quotes:
        return [chunk]
    words = []
    for place, word in enumerate(split_words(DASH.sub(" ", chunk))):
        if place and word.starts_sentence:
            words.append(SENTENCE_END)
        bare = without_outer_punctuation(word.text).lower()
        if bare in _MARKERS:
            words.append(bare)
        else:
            parts = spoken_parts(word.text, keeps_outer_apostrophes=not style.has_quotes)
            words += map(style.recased, parts)
    return words


def _goes_on(line: list[str], following: list[str]) -> bool:
    """For the chunks of two lines. `put_words` decides in the same way."""
    if not (line and following):
        return False
    is_full = len(line) >= FULL_LINE and not ends_sentence(line[-1], "A")
    return is_full or without_outer_punctuation(following[0])[:1].islower()


def _unwrapped(text: str) -> str:
    lines = [line.split() for line in text.splitlines()]
    pairs = zip(lines, [*lines[1:], []], strict=True)
    return "".join(
        " ".join(line) + (" " if _goes_on(line, after) else "\n") for line, after in pairs
    )


def split_sentences(text: str) -> list[str]:
    """Each with its punctuation. As in `read_prose`, a sentence may go on past a line's end."""
    chunks = text.split()
    num_stops = sum(ends_sentence(chunk, "A") for chunk in chunks)
    if _style(chunks, len(chunks), num_stops).wraps_lines:
        text = _unwrapped(text)
    sentences: list[list[Word]] = []
    for word in split_words(text):
        if word.starts_sentence:
            sentences.append([])
        sentences[-1].append(word)
    return list(map(join_words, sentences))


def read_prose(chunks: list[str], sequence: Array, label: Callable[[list[str]], Array]) -> Array:
    """The labels of a text's words, and that of SENTENCE_END after each of its sentences.

    The text is `chunks[i]` for each i of the sequence, or LINE_END. `label` numbers words.
    """
    counts = np.bincount(sequence - LINE_END, minlength=len(chunks) + 1)[1:]
    stops = np.array([ends_sentence(chunk, "A") for chunk in chunks], bool)
    style = _style(chunks, counts.sum(), counts[stops].sum())
    readings = [_words(chunk, style) for chunk in chunks]
    sizes = np.fromiter(map(len, readings), np.int64)
    meanings = Chunks(
        bounds=np.append(0, sizes.cumsum()),
        labels=label([word for reading in readings for word in reading]),
        begins_small=np.array(
            [without_outer_punctuation(each)[:1].islower() for each in chunks], bool
        ),
        stops_before_capital=stops,
        stops_anyway=np.array([ends_sentence(chunk, "a") for chunk in chunks], bool),
        wraps_lines=bool(style.wraps_lines),
    )
    out = np.empty(int(counts @ sizes) + len(sequence), INT32)
    return out[: put_words(meanings, sequence, label([SENTENCE_END]).item(), out)]
