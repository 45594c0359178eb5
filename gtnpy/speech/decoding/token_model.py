"""Telling a language model over the tokens themselves from one over words."""

from typing import NamedTuple

from gtnpy.core.arguments import ArgumentError
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding.token_roles import UNSCORED, UNSEEN
from gtnpy.speech.lm.ngram import NgramLM
from gtnpy.speech.text.letters import WordFinder, clusters, is_all_punctuation, is_unspaced
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.pieces import is_special
from gtnpy.speech.text.tokens import Tokens

# The part of a model's words that must be tokens. It is not all, as its text may have had others.
_MIN_SHARE = 0.9
_MIN_LETTERS = 16  # A model with fewer one-letter words may be one over words.
_NEMO_OFFSET = 100  # NeMo writes token i as the character i + 100.
_SPACE_NAMES = ("|", "<space>", "\u2581", "_", "<sp>", "#")


class TokenModel(NamedTuple):
    labels: list[int]  # For each token: its label, UNSEEN or UNSCORED.
    pause_label: int  # The delimiter's, or NOTHING.


def _is_nemo_coded(words: list[str], tokens: Tokens) -> bool:
    if tokens.word_mark is None or any(len(word) != 1 for word in words):
        return False
    if not all(0 <= ord(word) - _NEMO_OFFSET < len(tokens) for word in words):
        return False
    # Plain letters would be tokens themselves, or else include a, b or c.
    return any(word not in tokens for word in words)


def _is_for_lexicon(lm: NgramLM, lexicon: Lexicon | None) -> bool:
    """Whether the model has at least half of a sample of the lexicon's words."""
    if lexicon is None:
        return False
    sample = list(lexicon)[:: max(len(lexicon) // 200, 1)]
    return 2 * sum(lm.label_of(word) is not None for word in sample) >= len(sample)


def _refuse_letters_for_pieces(letters: list[str], tokens: Tokens) -> None:
    """A model over letters cannot score pieces. In a script without spaces, letters are words."""
    if len(letters) < _MIN_LETTERS:
        return
    has_long_pieces = any(len(text.strip()) > 1 for text in tokens.texts)
    num_unspaced = sum(is_unspaced(letter[0]) for letter in letters)
    if has_long_pieces and 2 * num_unspaced < len(letters):
        raise ArgumentError(ValueError, "is over letters, but the tokens are word pieces", "lm")


def _is_over_tokens(words: list[str], tokens: Tokens) -> bool:
    """Whether nearly all of a model's words are tokens. Raises if they are some other set's."""
    letters = [word for word in words if len(clusters(word)) == 1]
    longer = [word for word in words if len(clusters(word)) > 1]
    mark = tokens.word_mark
    marked = [word for word in longer if mark and mark in word]
    if mark and not marked:
        # Without the pieces' word mark, only a model of single letters can be over tokens.
        if len(letters) < _MIN_SHARE * len(words):
            return False
        _refuse_letters_for_pieces(letters, tokens)

    finder = WordFinder(tokens)
    num_known = sum(bool(finder.find(word)) for word in longer)
    if num_known + len(letters) >= _MIN_SHARE * len(words):
        return num_known > 0 or any(finder.find(letter) for letter in letters)
    if 4 * len(marked) > len(words):
        example = next(word for word in longer if not finder.find(word))
        problem = f"is over word pieces that the tokens lack, such as {example!r}"
        raise ArgumentError(ValueError, problem, "lm")
    return False


def _label_of(symbol: str, lm: NgramLM, tokens: Tokens) -> int | None:
    """Two phones that differ only in case, as SAMPA's t and T do, are different sounds."""
    label = lm.label_of(symbol)
    if label is None or not tokens.are_written_apart:
        return label
    name = lm.words[label]
    return None if name != symbol and name in tokens else label


def _pause_label(lm: NgramLM, tokens: Tokens) -> int:
    if tokens.delimiter is None:
        return NOTHING
    names = [tokens[tokens.delimiter], *(name for name in _SPACE_NAMES if name not in tokens)]
    labels = [label for label in map(lm.label_of, names) if label is not None]
    return labels[0] if labels else NOTHING


def as_token_model(lm: NgramLM, tokens: Tokens, lexicon: Lexicon | None) -> TokenModel | None:
    """None for a model over words."""
    has_too_many_words = len(lm.words) > 4 * len(tokens) + 20_000
    if has_too_many_words or _is_for_lexicon(lm, lexicon):
        return None
    words = [word for word in lm.labels if not is_special(word)]
    if not words:
        return None
    if _is_nemo_coded(words, tokens):
        found = [lm.labels.get(chr(token + _NEMO_OFFSET)) for token in range(len(tokens))]
    elif _is_over_tokens(words, tokens):
        found = [_label_of(symbol, lm, tokens) for symbol in tokens]
    else:
        return None
    labels = []
    for token, label in enumerate(found):
        if token == tokens.delimiter or (label is None and is_all_punctuation(tokens.texts[token])):
            labels.append(UNSCORED)
        elif label is None:
            labels.append(UNSEEN)
        else:
            labels.append(label)
    return TokenModel(labels, _pause_label(lm, tokens))
