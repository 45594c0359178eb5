"""What each token means to the decoder: its symbols, and where words can end around it."""

import itertools
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from gtnpy.formats.words import has_undecoded_bytes
from gtnpy.speech.decoding import token_roles as roles
from gtnpy.speech.decoding.model import TokenTable
from gtnpy.speech.text.alphabet import BOUNDARY
from gtnpy.speech.text.letters import APOSTROPHE, caseless, is_ideographic, is_mark, is_unspaced
from gtnpy.speech.text.pieces import to_bytes
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.writing import parted

# Bytes that complete a letter, and not a mark, in most blocks of Unicode: one does if the other fails.
_LIKELY_ENDINGS = (b"\xb8\x81\x81", b"\x81\x81\x81")
_MAX_SPLITS = 64  # Of one token into words. Those with longer words are tried first.


class Usage(NamedTuple):
    """What the vocabulary says about the tokens."""

    has_words: bool
    signs: Container[str]  # Words that are punctuation.
    lexicon_tokens: Container[int] | None  # Those that its lexicon uses, if it has one.
    tells_case: bool  # Whether a word's first letter must be in the entry's own case.
    has_elisions: bool  # Whether words end at an apostrophe, with no space, as French l' does.
    spellings: str | None  # If only these can be written: all their symbols, as characters.


class _Role(NamedTuple):
    """`token_roles.py` has the values of the first three."""

    before: int
    after: int
    kind: int
    letters: str


def _first_letter(text: str) -> str:
    """For a byte that begins a letter, some letter that it could begin. Empty for a later byte."""
    if not has_undecoded_bytes(text[0]):
        return text[0]
    data = to_bytes(text)
    guesses = [(data + ending).decode(errors="replace")[0] for ending in _LIKELY_ENDINGS]
    letters = [guess for guess in guesses if guess.isalpha()]
    return letters[0] if letters else guesses[0].replace("\ufffd", "")


def _before(letters: str, tokens: Tokens, usage: Usage) -> int:
    first = _first_letter(letters)
    if not first or is_mark(first):
        return roles.ATTACHES
    if is_unspaced(first):
        return roles.UNSPACED
    if tokens.has_boundaries:
        return roles.JOINS
    if usage.has_words:
        return roles.MAY_BEGIN
    return roles.BEGINS if tokens.are_written_apart else roles.JOINS


def _punctuation_role(text: str, usage: Usage) -> _Role:
    sign = text.strip()
    if sign in usage.signs:
        return _Role(roles.BEGINS, roles.ENDS, roles.SIGN, sign)
    before = roles.BEGINS if BOUNDARY in text else roles.MAY_BEGIN
    return _Role(before, roles.GOES_ON, roles.PUNCTUATION, sign)


def _letters_role(lead: str, letters: str, trail: str, tokens: Tokens, usage: Usage) -> _Role:
    """`lead` and `trail` are the spaces and punctuation on either side of the token's letters."""
    if usage.has_words and tokens.word_mark is not None:
        # Chinese and Japanese are often parted letter by letter for the pieces, even inside a word.
        if is_ideographic(letters[0]):
            lead = lead.strip()
        if is_ideographic(letters[-1]):
            trail = trail.strip()
    before = roles.BEGINS if lead else _before(letters, tokens, usage)
    elides = usage.has_elisions and caseless(letters[-1]) == APOSTROPHE
    if trail:
        after = roles.ENDS
    elif elides or is_unspaced(letters[-1]):
        after = roles.MAY_END
    else:
        after = roles.GOES_ON
    return _Role(before, after, roles.LETTERS, letters)


def _role(token: int, tokens: Tokens, usage: Usage) -> _Role:
    text = tokens.texts[token]
    is_listed = usage.lexicon_tokens is not None and token in usage.lexicon_tokens
    if token == tokens.blank or not (text or is_listed):
        return _Role(roles.JOINS, roles.GOES_ON, roles.UNUSED, "")
    if text == BOUNDARY:
        after = roles.PAUSES if token == tokens.delimiter else roles.GOES_ON
        return _Role(roles.BEGINS, after, roles.SEPARATOR, "")

    written = text or tokens[token]
    if not tokens.are_letters and (is_listed or tokens.are_phones):
        # Phones such as ? and a: only look like punctuation.
        lead = ""
        letters = written
        trail = ""
    else:
        lead, letters, trail = parted(written)
    if not letters:
        return _punctuation_role(text, usage)
    return _letters_role(lead, letters, trail, tokens, usage)


def _symbols(token: int, role: _Role, tokens: Tokens, usage: Usage) -> list[int]:
    if usage.lexicon_tokens is None:
        return list(map(ord, tokens.alphabet.key_of(role.letters)))
    return [token] if role.letters or token in usage.lexicon_tokens else []


def _max_splits(role: _Role, symbols: list[int], usage: Usage) -> int:
    """In a script without spaces, a piece pays no heed to where the vocabulary's words end."""
    if usage.has_words and symbols and any(map(is_unspaced, role.letters)):
        return min(1 << (len(symbols) - 1), _MAX_SPLITS)
    return 1


def token_table(tokens: Tokens, usage: Usage, lm_labels: list[int] | None) -> TokenTable:
    """`lm_labels` are the tokens' own in a language model over them."""
    token_roles = [_role(token, tokens, usage) for token in range(len(tokens))]
    symbols = [_symbols(token, role, tokens, usage) for token, role in enumerate(token_roles)]

    # An extra row holds the end of the last token's symbols.
    all_rows = np.zeros((len(tokens) + 1, roles.TOKEN_COLUMNS), np.int32)
    all_rows[:, roles.FIRST_SYMBOL] = list(itertools.accumulate(map(len, symbols), initial=0))
    rows = all_rows[:-1]
    rows[:, roles.BEFORE] = [role.before for role in token_roles]
    rows[:, roles.AFTER] = [role.after for role in token_roles]
    rows[:, roles.KIND] = [role.kind for role in token_roles]
    if usage.tells_case:
        rows[:, roles.IS_CAPITAL] = [role.letters[:1].isupper() for role in token_roles]
    rows[:, roles.MAX_SPLITS] = [
        _max_splits(role, symbols[token], usage) for token, role in enumerate(token_roles)
    ]
    rows[:, roles.LM_LABEL] = roles.UNSCORED if lm_labels is None else lm_labels

    is_usable = rows[:, roles.KIND] != roles.UNUSED
    if usage.spellings is not None:  # A small grammar needs few of a model's pieces.
        can_occur = ["".join(map(chr, own)) in usage.spellings for own in symbols]
        is_usable &= (
            can_occur | (rows[:, roles.KIND] != roles.LETTERS) | (rows[:, roles.MAX_SPLITS] > 1)
        )
    is_usable[tokens.blank] = True
    return TokenTable(
        rows=all_rows,
        symbols=np.fromiter(itertools.chain.from_iterable(symbols), np.int32),
        is_usable=is_usable,
        blank=tokens.blank or 0,
        are_symbols=usage.lexicon_tokens is not None,
        total_splits=int(rows[:, roles.MAX_SPLITS].sum()),
    )
