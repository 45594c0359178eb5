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
from gtnpy.speech.text.letters import (
    APOSTROPHE,
    common_case,
    with_plain_apostrophes,
    without_outer_punctuation,
)
from gtnpy.speech.text.words import DASH, Word, ends_sentence, join_words, split_words
from gtnpy.speech.text.writing import parted

SENTENCE_END = "</s>"
LINE_BREAK = "\0"

_MARKERS = ("<s>", SENTENCE_END, "<unk>")
_NOTE = re.compile(r"\[[^\[\]\n\0]{1,60}\]")  # Such as [laughs] or [12], which nobody says.
_WRAP = re.compile(r"(?<=\S)[ \t]*\r?\n[ \t]*(?=[^\w\n]*(?P<next>\w))")
_WORDS_A_STOP = 200  # A text with fewer full stops than one in this many words has no punctuation.


def chunks_of(texts: list[str]) -> list[str]:
    """With a LINE_BREAK after each line, and a SENTENCE_END for a blank one."""
    lines = [line.strip() or SENTENCE_END for text in texts for line in text.splitlines() or [""]]
    joined = f" {LINE_BREAK} ".join([*lines, ""])
    return (_NOTE.sub(" ", joined) if "[" in joined else joined).split()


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
        letters = _bare(word.text, style.has_quotes)
        if letters.lower() in _MARKERS:
            words.append(letters.lower())
        elif letters and letters != LINE_BREAK:
            words += style.recased(letters).split()
    return words


def _bare(word: str, has_quotes: bool) -> str:
    return without_outer_punctuation(word) if has_quotes else parted(word)[1]


def _sentence_ends(
    chunks: list[str], sequence: Array, stops_before_capital: Array, wraps_lines: bool
) -> Array:
    """Whether a sentence ends after each place of the sequence."""
    begins_small = np.array([without_outer_punctuation(each)[:1].islower() for each in chunks])
    stops_anyway = np.array([ends_sentence(chunk, "a") for chunk in chunks])
    line_break = chunks.index(LINE_BREAK)
    stops_before_capital[line_break] = True
    stops_anyway[line_break] = not wraps_lines
    next_is_small = np.roll(begins_small.take(sequence), -1)
    # The next word is beyond any line break, which then makes the decision again.
    next_is_small |= np.roll(sequence == line_break, -1)
    return np.where(next_is_small, stops_anyway.take(sequence), stops_before_capital.take(sequence))


def split_sentences(text: str) -> list[str]:
    """Each with its punctuation. As in `read_prose`, a sentence may go on past a line's end."""
    chunks = text.split()
    num_stops = sum(ends_sentence(chunk, "A") for chunk in chunks)
    if _style(chunks, len(chunks), num_stops).wraps_lines:
        text = _WRAP.sub(lambda wrap: " " if wrap["next"].islower() else wrap[0], text)
    sentences: list[list[Word]] = []
    for word in split_words(text):
        if word.starts_sentence:
            sentences.append([])
        sentences[-1].append(word)
    return list(map(join_words, sentences))


def read_prose(chunks: list[str], sequence: Array, label: Callable[[list[str]], Array]) -> Array:
    """The labels of a text's words, and that of SENTENCE_END after each of its sentences.

    The text is `chunks[i]` for each i of the sequence. `label` numbers words.
    """
    counts = np.bincount(sequence, minlength=len(chunks))
    stops = np.array([ends_sentence(chunk, "A") for chunk in chunks])
    style = _style(chunks, len(sequence), counts[stops].sum())
    ends = _sentence_ends(chunks, sequence, stops, style.wraps_lines)

    # Each chunk's words are followed by a SENTENCE_END, which is taken only where one is due.
    readings = [[*_words(chunk, style), SENTENCE_END] for chunk in chunks]
    labels = label([word for reading in readings for word in reading])
    sizes = np.array(list(map(len, readings)), INT32)
    firsts = (sizes.cumsum() - sizes).take(sequence)
    taken = (sizes - 1).take(sequence) + ends
    places = (firsts - (taken.cumsum() - taken)).repeat(taken)
    places += np.arange(len(places))
    return labels.take(places)
