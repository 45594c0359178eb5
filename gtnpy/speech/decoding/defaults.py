"""The decoder's default settings."""

from gtnpy.speech.decoding.model import Grammar
from gtnpy.speech.text.tokens import Tokens

HOTWORD_SCORE = 6.0
WIDEST_LATTICE = 16.0  # Of words, unless the call gives a beam.
_SMALL_GRAMMAR = 10_000  # Arcs.


def are_word_pieces(tokens: Tokens) -> bool:
    num_long = sum(len(text.strip()) > 1 for text in tokens.texts)
    return bool(tokens.word_mark) and 2 * num_long > len(tokens)


def beam(is_open: bool, grammar: Grammar, tokens: Tokens) -> float:
    """A closed vocabulary needs a wider one.

    It must find a way round each unknown word, and at first that looks far worse than following the
    word's own beginning. In a small grammar the way round is longer still, above all in letters.
    """
    if grammar.exists and len(grammar.arcs) <= _SMALL_GRAMMAR:
        return 40.0 if are_word_pieces(tokens) else 100.0
    return 6.0 if is_open else 16.0


def most_active(grammar: Grammar, tokens: Tokens) -> int:
    """The most that `max_active` rises to."""
    if not grammar.exists:
        return 5000
    return 300 if are_word_pieces(tokens) else 1000


def max_active(beam: float, most: int) -> int:
    bounded_beam = min(beam, 1e3)  # It may be infinite.
    return min(8 + int(bounded_beam**3 / 20), most)


def lm_weight(tokens: Tokens) -> float:
    """An acoustic model of word pieces has learnt much of the language, so it needs less help."""
    return 0.35 if are_word_pieces(tokens) else 0.6


def word_score(has_lm: bool) -> float:
    """It offsets what a language model takes for each word."""
    return 0.5 if has_lm else 0.0
