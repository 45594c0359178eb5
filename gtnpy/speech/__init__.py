"""Tokens, lexicons and language models, and the alignment and decoding that use them."""

from gtnpy.speech.alignment import Alignment, align
from gtnpy.speech.decoder import Decoder, Hypothesis, Stream
from gtnpy.speech.emissions import Span
from gtnpy.speech.errors import word_errors
from gtnpy.speech.lexicon import Lexicon
from gtnpy.speech.ngram import NgramLM
from gtnpy.speech.tokens import Tokens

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
