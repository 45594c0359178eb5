"""What is done to each utterance of a corpus. A job holds its models, and can be pickled."""

from dataclasses import dataclass
from typing import NamedTuple

from gtnpy.cli.hearing import Hearing
from gtnpy.cli.utterances import Utterance
from gtnpy.core.constants import Array
from gtnpy.speech import (
    Alignment,
    Decoder,
    ErrorCounts,
    Hypothesis,
    Lexicon,
    Segment,
    align,
    error_counts,
    format_times,
    segment,
)
from gtnpy.speech.alignment.fit import check_fit
from gtnpy.speech.emissions import as_matrix, read_frames
from gtnpy.speech.text.prose import split_sentences
from gtnpy.speech.text.words import join_words

_LEAST_CONFIDENCE = 0.05


def text_of(utterance: Utterance) -> str:
    """It is asked for first, since listening takes far longer."""
    if utterance.problem is not None:
        raise ValueError(utterance.problem)
    if utterance.text is None:
        raise ValueError(f"the transcripts have no line for {utterance.id!r}")
    return utterance.text


class Aligned(NamedTuple):
    text: str  # In one of the writers' formats.
    warning: str | None
    alignment: Alignment | None = None  # These two only if the job keeps them.
    emissions: Array | None = None


class Decoded(NamedTuple):
    text: str
    warning: str | None
    counts: ErrorCounts | None  # The best sentence's, if there is a reference.


def _warning_of_unspoken(alignment: Alignment, form: str) -> str | None:
    """For the formats that leave such words out without a trace."""
    num_unspoken = sum(not word.spoken for word in alignment.words)
    if not num_unspoken or form not in ("ctm", "srt", "vtt"):
        return None
    return f"{num_unspoken} of the text's {len(alignment.words)} words are not spoken, and are left out"


def _warning_of_misfit(best: Hypothesis) -> str | None:
    """A grammar gives its nearest sentence, whatever was said."""
    if not best.complete:
        return "no sentence of the grammar fits, so this is only the beginning of one"
    confidence = min((word.confidence for word in best.words), default=1)
    if confidence < _LEAST_CONFIDENCE:
        return f"this may not be in the grammar, since a word has the confidence {confidence:.3f}"
    return None


@dataclass(frozen=True)
class Aligning:
    hearing: Hearing
    lexicon: Lexicon | None
    language: str | None
    form: str
    exact: bool
    keeps_alignment: bool

    def __call__(self, utterance: Utterance) -> Aligned:
        transcript = text_of(utterance)
        emissions = self.hearing.emissions(utterance)
        found = align(
            emissions,
            transcript,
            self.hearing.tokens,
            lexicon=self.lexicon,
            language=self.language,
            exact=self.exact,
        )
        if not self.exact:
            check_fit(found)
        text = format_times(found, self.hearing.frame_seconds, self.form, name=utterance.id)
        result = Aligned(text, _warning_of_unspoken(found, self.form))
        if self.keeps_alignment:
            return result._replace(alignment=found, emissions=emissions)
        return result


@dataclass(frozen=True)
class Segmenting:
    hearing: Hearing
    lexicon: Lexicon | None
    language: str | None
    keeps_lines: bool

    def __call__(self, utterance: Utterance) -> list[Segment]:
        text = text_of(utterance)
        sentences = text.split("\n") if self.keeps_lines else split_sentences(text)
        emissions = self.hearing.emissions(utterance)
        tokens = self.hearing.tokens
        found = segment(emissions, sentences, tokens, lexicon=self.lexicon, language=self.language)
        if not any(each.spoken for each in found):
            raise ValueError(
                "none of the text's sentences is spoken; check that it is this recording's"
            )
        # The words are those that the stretch of sound has, so they lack the text's tags.
        return [each._replace(text=join_words(each.words) or each.text, words=[]) for each in found]


@dataclass(frozen=True)
class Decoding:
    hearing: Hearing
    decoder: Decoder
    form: str
    num_sentences: int
    has_grammar: bool

    def _written(self, name: str, hypothesis: Hypothesis, num_frames: int) -> str:
        if self.form != "text":
            seconds = self.hearing.frame_seconds
            return format_times(hypothesis, seconds, self.form, name=name, num_frames=num_frames)
        score = f" {hypothesis.score:.3f}" if self.num_sentences > 1 else ""
        return f"{name}{score} {hypothesis.text}".rstrip() + "\n"

    def __call__(self, utterance: Utterance) -> Decoded:
        emissions = self.hearing.emissions(utterance)
        hypotheses = self.decoder.nbest(emissions, self.num_sentences)
        num_frames = emissions.shape[-2]
        text = "".join(self._written(utterance.id, each, num_frames) for each in hypotheses)
        best = hypotheses[0]
        warning = _warning_of_misfit(best) if self.has_grammar else None
        counts = None if utterance.text is None else error_counts(utterance.text, best.text)
        return Decoded(text, warning, counts)


@dataclass(frozen=True)
class Listening:
    hearing: Hearing

    def __call__(self, utterance: Utterance) -> Array:
        text_of(utterance)
        emissions = as_matrix(self.hearing.emissions(utterance))
        read_frames(emissions, self.hearing.tokens)  # So that a bad file fails alone.
        return emissions
