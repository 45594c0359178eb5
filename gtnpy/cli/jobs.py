"""What is done to each file of a corpus. A job holds its models, and can be pickled."""

from dataclasses import dataclass
from typing import NamedTuple

from gtnpy.cli.corpus import Utterance
from gtnpy.speech.alignment.aligner import align
from gtnpy.speech.alignment.fit import check_fit
from gtnpy.speech.alignment.result import Alignment
from gtnpy.speech.alignment.timings import FORMATS
from gtnpy.speech.decoding.decoder import Decoder
from gtnpy.speech.text.error_rates import word_errors
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.tokens import Tokens


class Aligned(NamedTuple):
    text: str  # In one of `FORMATS`.
    alignment: Alignment | None  # Only if the job keeps it.


class Decoded(NamedTuple):
    sentences: list[str]  # The best first.
    errors: int | None  # The best one's word errors, if there is a reference.


@dataclass(frozen=True)
class Aligning:
    tokens: Tokens
    lexicon: Lexicon | None
    form: str
    frame_seconds: float
    keeps_alignment: bool
    exact: bool

    def __call__(self, utterance: Utterance) -> Aligned:
        emissions = utterance.emissions()
        if utterance.text is None:
            raise ValueError(f"the transcripts have no line for {utterance.id!r}")
        found = align(
            emissions, utterance.text, self.tokens, lexicon=self.lexicon, exact=self.exact
        )
        if not self.exact:
            check_fit(found)
        text = FORMATS[self.form].write(utterance.id, found, self.frame_seconds)
        return Aligned(text, found if self.keeps_alignment else None)


@dataclass(frozen=True)
class Decoding:
    decoder: Decoder
    num_sentences: int

    def __call__(self, utterance: Utterance) -> Decoded:
        hypotheses = self.decoder.nbest(utterance.emissions(), self.num_sentences)
        sentences = [hypothesis.text for hypothesis in hypotheses]
        if utterance.text is None:
            return Decoded(sentences, errors=None)
        return Decoded(sentences, word_errors(utterance.text, sentences[0]))
