"""Telling a language model over the tokens themselves from one over words."""

from typing import NamedTuple

from gtnpy.core.arguments import ArgumentError
from gtnpy.ops.beam.kernels import NOTHING
from gtnpy.speech.decoding.token_roles import UNSCORED, UNSEEN
from gtnpy.speech.lm.ngram import NgramLM
from gtnpy.speech.text.letters import WordFinder, clusters, is_all_punctuation, is_unspaced
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.pieces import is_special
from gtnpy.speech.text.tokens import Tokens

_MOST = 0.9  # The part of a model's words that must be tokens, since its text may have had others.
_FEWEST_LETTERS = 16  # A model with fewer one-letter words may be one over words.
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
    if lexicon is None:
        return False
    sample = list(lexicon)[:: max(len(lexicon) // 200, 1)]
    return 2 * sum(lm.label_of(word) is not None for word in sample) >= len(sample)


def _is_over_tokens(words: list[str], tokens: Tokens) -> bool:
    finder = WordFinder(tokens)
    letters = [word for word in words if len(clusters(word)) == 1]
    others = [word for word in words if len(clusters(word)) > 1]
    mark = tokens.word_mark
    nodes_with = [word for word in others if mark and mark in word]
    is_of_letters = len(letters) >= _MOST * len(words)
    if mark and not nodes_with and is_of_letters and len(letters) >= _FEWEST_LETTERS:
        has_long_pieces = any(len(text.strip()) > 1 for text in tokens.texts)
        if has_long_pieces and 2 * sum(is_unspaced(word[0]) for word in letters) < len(letters):
            raise ArgumentError(ValueError, "is over letters, but the tokens are word pieces", "lm")
    if mark and not (nodes_with or is_of_letters):
        return False
    known = sum(bool(finder.find(word)) for word in others)
    if known + len(letters) >= _MOST * len(words):
        return known > 0 or any(finder.find(word) for word in letters)
    if 4 * len(nodes_with) > len(words):
        stranger = next(word for word in others if not finder.find(word))
        raise ArgumentError(
            ValueError, f"is over other word pieces than the tokens, as {stranger!r}", "lm"
        )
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
    if len(lm.words) > 4 * len(tokens) + 20_000 or _is_for_lexicon(lm, lexicon):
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
        else:
            labels.append(UNSEEN if label is None else label)
    return TokenModel(labels, _pause_label(lm, tokens))
