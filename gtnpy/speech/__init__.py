"""Tokens, lexicons and language models, and the alignment and decoding that use them."""

from gtnpy.speech.alignment.aligner import align
from gtnpy.speech.alignment.result import Alignment
from gtnpy.speech.alignment.segments import Segment, segment
from gtnpy.speech.audio.acoustic_model import AcousticModel
from gtnpy.speech.decoding.decoder import Decoder
from gtnpy.speech.decoding.stream import Stream
from gtnpy.speech.decoding.transcript import Hypothesis
from gtnpy.speech.decoding.word_lattice import WordArc, WordLattice
from gtnpy.speech.lm.ngram import NgramLM
from gtnpy.speech.plot import plot_alignment
from gtnpy.speech.spans import Span
from gtnpy.speech.text.error_rates import ErrorCounts, error_counts, word_errors
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.writers import format_times, save_times

__all__ = [
    "AcousticModel",
    "Alignment",
    "Decoder",
    "ErrorCounts",
    "Hypothesis",
    "Lexicon",
    "NgramLM",
    "Segment",
    "Span",
    "Stream",
    "Tokens",
    "WordArc",
    "WordLattice",
    "align",
    "error_counts",
    "format_times",
    "plot_alignment",
    "save_times",
    "segment",
    "word_errors",
]
