"""The decoder's default settings."""

from gtnpy.speech.text.tokens import Tokens


def beam(is_open: bool) -> float:
    """A closed vocabulary needs a wider one.

    It must find a way round each unknown word, and at first that looks far worse than following the
    word's own beginning.
    """
    return 6.0 if is_open else 16.0


def max_active(beam: float) -> int:
    bounded_beam = min(beam, 1e3)  # It may be infinite.
    return min(8 + int(bounded_beam**3 / 20), 5000)


def lm_weight(tokens: Tokens) -> float:
    """An acoustic model of word pieces has learnt much of the language, so it needs less help."""
    num_long = sum(len(text.strip()) > 1 for text in tokens.texts)
    if tokens.word_mark and 2 * num_long > len(tokens):
        return 0.35
    return 0.6


def word_score(has_lm: bool) -> float:
    """It offsets what a language model takes for each word."""
    return 0.5 if has_lm else 0.0
