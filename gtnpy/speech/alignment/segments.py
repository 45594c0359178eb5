"""Cutting a long recording by its sentences, with a score for how well each fits."""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.arguments import as_items, checked, instance_of, list_of
from gtnpy.speech.alignment.aligner import align_words
from gtnpy.speech.alignment.greedy import GreedyPath, Spikes
from gtnpy.speech.emissions import Emissions, TokensWithBlank, read_frames
from gtnpy.speech.spans import Span
from gtnpy.speech.text.letters import is_all_punctuation
from gtnpy.speech.text.numbers import LanguageCode
from gtnpy.speech.text.pronunciations import AnyLexicon
from gtnpy.speech.text.prose import split_sentences
from gtnpy.speech.text.spelling import Speller
from gtnpy.speech.text.words import Word, is_tag, join_words, split_words

_WIDEST_MARGIN = 25  # Frames of a pause that a segment takes on each side.
_WINDOW = 4  # The score is that of the worst run of this many words.
_LEAST_CONFIDENCE = 1e-3  # That of a word which is not spoken, or not in the text.


class Segment(NamedTuple):
    """One sentence of a long recording. `segment` makes them.

    Attributes:
        text: The sentence, as it was given.
        start: Its first frame, in the pause before its words.
        end: The frame after its last, in the pause after them.
        score: From 0 to 1: the geometric mean of the confidences of its worst four words in a row.
            Speech inside it that the text lacks counts as words of no confidence.
        spoken: False if under half of its words are spoken. It then has no frames, and its score is
            0.
        words: A `Span` for each word. Tags such as [laughs] have none.
    """

    text: str
    start: int
    end: int
    score: float
    spoken: bool
    words: list[Span]


def _as_sentences(value: Any) -> list[str]:
    if isinstance(value, str):
        return split_sentences(value)
    return list_of(instance_of(str))(as_items(value))


Sentences: TypeAlias = Annotated[Any, _as_sentences, "str | Iterable[str]"]


def _score(words: Sequence[Span], unmatched: Sequence[Span]) -> float:
    extra = [
        span._replace(confidence=0.0) for span in unmatched for _ in span.text.split()[:_WINDOW]
    ]
    # An unspoken word is surely a fault of the text, whereas a low confidence may be the model's.
    extra += [word for word in words if not word.spoken]
    in_order = sorted([*words, *extra], key=lambda span: span.start)
    logs = np.log([max(span.confidence, _LEAST_CONFIDENCE) for span in in_order])
    width = min(len(logs), _WINDOW)
    return math.exp(np.convolve(logs, np.ones(width) / width, "valid").min())


class _Pauses:
    """Tells how far the silence goes on each side of a frame. Words and any other speech end it."""

    def __init__(self, words: Sequence[Span], spikes: Spikes, num_frames: int) -> None:
        spoken = [word for word in words if word.spoken]
        self._starts = np.sort([*(word.start for word in spoken), *spikes.starts.tolist()])
        self._ends = np.sort([*(word.end for word in spoken), *spikes.ends.tolist()])
        self._num_frames = num_frames

    def before(self, frame: int) -> int:
        place = self._ends.searchsorted(frame, "right")
        middle = (int(self._ends[place - 1]) + frame) // 2 if place else 0
        return max(middle, frame - _WIDEST_MARGIN)

    def after(self, frame: int) -> int:
        place = self._starts.searchsorted(frame)
        is_last = place == len(self._starts)
        middle = self._num_frames if is_last else (frame + int(self._starts[place])) // 2
        return min(middle, frame + _WIDEST_MARGIN)


def _segment(
    text: str, words: list[Span], unmatched: list[Span], pauses: _Pauses, reached: int
) -> Segment:
    spoken = [word for word in words if word.spoken]
    if not spoken or 2 * len(spoken) < len(words):
        return Segment(text, reached, reached, 0.0, False, words)
    start = spoken[0].start
    end = spoken[-1].end
    first, last = (
        bisect.bisect(unmatched, at, key=lambda span: span.start) for at in (start, end - 1)
    )
    score = _score(words, unmatched[first:last])
    return Segment(text, max(pauses.before(start), reached), pauses.after(end), score, True, words)


def _words_of(sentence: str) -> list[Word]:
    """Without tags and stars. As wildcards, they would bring unwritten speech into the segment."""
    words = split_words(" ".join(sentence.split()))
    said = [word for word in words if not (is_tag(word.text) or is_all_punctuation(word.text))]
    return words if len(said) == len(words) else split_words(join_words(said))


@checked
def segment(
    emissions: Emissions,
    sentences: Sentences,
    tokens: TokensWithBlank,
    *,
    lexicon: AnyLexicon | None = None,
    language: LanguageCode | None = None,
) -> list[Segment]:
    """Cuts a long recording by its sentences.

    The text may lack some of the speech, and may have sentences that nobody says.

    Args:
        emissions: Frames x tokens of log-probabilities or logits, in an array or a tensor.
        sentences: A list of strings, or one text, which is split at its full stops and line ends.
        tokens: The model's tokens, with a blank.
        lexicon: A `Lexicon` or its file, which phones need. A word takes the best of its
            pronunciations there, or else of its splits into tokens.
        language: A code such as "en". With it, a number, a date or an amount is tried as the words
            that may be said for it.

    Returns:
        A `Segment` for each sentence, in order. They do not overlap.

    Raises:
        ValueError: If no word can be spelt.
    """
    greedy = GreedyPath(read_frames(emissions, tokens), tokens)
    by_sentence = list(map(_words_of, sentences))
    words = list(itertools.chain.from_iterable(by_sentence))
    speller = Speller(tokens, lexicon, language)
    alignment = align_words(greedy, words, speller, exact=False, name="sentences")
    pauses = _Pauses(alignment.words, greedy.spikes, len(alignment.path))
    spans = iter(alignment.words)
    segments: list[Segment] = []
    for text, own in zip(sentences, by_sentence, strict=True):
        reached = segments[-1].end if segments else 0
        own_spans = list(itertools.islice(spans, len(own)))
        segments.append(_segment(text, own_spans, alignment.unmatched, pauses, reached))
    return segments
