"""Tokens, lexicons and language models, and the alignment and decoding that use them."""

from gtnpy.speech.alignment.aligner import Alignment, align
from gtnpy.speech.decoding.decoder import Decoder, Hypothesis, Stream
from gtnpy.speech.emissions import Span
from gtnpy.speech.lm.ngram import NgramLM
from gtnpy.speech.text.error_rates import word_errors
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.tokens import Tokens

__all__ = [
    "Alignment",
    "Decoder",
    "Hypothesis",
    "Lexicon",
    "NgramLM",
    "Span",
    "Stream",
    "Tokens",
    "align",
    "word_errors",
]
