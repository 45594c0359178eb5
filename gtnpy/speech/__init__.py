"""Tokens, lexicons and language models, and the alignment and decoding that use them."""

from gtnpy.speech.lexicon import Lexicon
from gtnpy.speech.ngram import NgramLM
from gtnpy.speech.tokens import Tokens

__all__ = ["Lexicon", "NgramLM", "Tokens"]
