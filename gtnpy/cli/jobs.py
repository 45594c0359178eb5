"""What is done to each file of a corpus. A job holds its models, and can be pickled."""

from dataclasses import dataclass

from gtnpy.cli.corpus import Utterance
from gtnpy.speech.alignment.aligner import align
from gtnpy.speech.alignment.fit import check_fit
from gtnpy.speech.alignment.result import Alignment
from gtnpy.speech.alignment.timings import FORMATS
from gtnpy.speech.decoding.decoder import Decoder
from gtnpy.speech.text.error_rates import word_errors
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.tokens import Tokens


@dataclass(frozen=True)
class Aligning:
    """Gives the text in one of `FORMATS`, and if asked to `keep` it, the alignment."""

    tokens: Tokens
    lexicon: Lexicon | None
    form: str
    frame_seconds: float
    keep: bool
    exact: bool

    def __call__(self, utterance: Utterance) -> tuple[str, Alignment | None]:
        emissions = utterance.emissions()
        if utterance.text is None:
            raise ValueError(f"the transcripts have no line for {utterance.id!r}")
        found = align(
            emissions, utterance.text, self.tokens, lexicon=self.lexicon, exact=self.exact
        )
        if not self.exact:
            check_fit(found)
        text = FORMATS[self.form].write(utterance.id, found, self.frame_seconds)
        return text, found if self.keep else None


@dataclass(frozen=True)
class Decoding:
    """Gives up to `n` sentences, and the first one's word errors if there is a reference."""

    decoder: Decoder
    n: int

    def __call__(self, utterance: Utterance) -> tuple[list[str], int | None]:
        texts = [each.text for each in self.decoder.nbest(utterance.emissions(), self.n)]
        return texts, None if utterance.text is None else word_errors(utterance.text, texts[0])
