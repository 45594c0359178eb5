"""Token files in JSON: Hugging Face's, with the files that lie beside them, and pyctcdecode's."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gtnpy.formats.files import File, read_text
from gtnpy.formats.symbols import Entry, json_entries, parse_json
from gtnpy.speech.text.pieces import BYTE_LEVEL, Convention, Role
from gtnpy.speech.text.token_list import TokenList, symbols_of

_ADDED_TOKENS = "added_tokens.json"
_SETTINGS = "tokenizer_config.json"
_SPECIAL_TOKENS = "special_tokens_map.json"
_COMPANIONS = (_ADDED_TOKENS, _SETTINGS, _SPECIAL_TOKENS)
_WITH_COMPANIONS = ("tokenizer.json", "vocab.json", "vocab.txt")
_SPECIAL_SETTINGS = ("pad_token", "unk_token", "bos_token", "eos_token")
_MOST_LANGUAGES_SHOWN = 10


def _members(value: Any) -> dict[str, Any]:
    """Those of an object from `parse_json`. Anything else has none."""
    return dict(value) if isinstance(value, tuple) else {}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _token_text(value: Any) -> str | None:
    """A token in the settings is a string, or an object that holds one."""
    text = _members(value).get("content", value)
    return text if isinstance(text, str) and text else None


def _with_added(path: File, vocabulary: list[Entry], added: Iterable[Entry]) -> tuple[str, ...]:
    """Added tokens may repeat what the vocabulary says, but not contradict it."""
    ids = {entry.symbol: entry.number for entry in vocabulary if isinstance(entry.symbol, str)}
    new = [entry for entry in added if entry.symbol not in ids or ids[entry.symbol] != entry.number]
    return symbols_of(path, vocabulary + new)


def _steps(stage: Any) -> list[dict[str, Any]]:
    """A tokenizer's decoder or pre-tokenizer is one step, or a sequence of them."""
    step = _members(stage)
    inner = _items(step.get("decoders")) + _items(step.get("pretokenizers"))
    return [step, *map(_members, inner)]


def _stated_convention(tokenizer: dict[str, Any], symbols: tuple[str, ...]) -> Convention | None:
    model = _members(tokenizer["model"])
    steps = _steps(tokenizer.get("decoder")) + _steps(tokenizer.get("pre_tokenizer"))
    is_byte_level = any(step.get("type") == "ByteLevel" for step in steps)
    marks = [
        (model.get("end_of_word_suffix"), Role.ENDS_WORD),
        (model.get("continuing_subword_prefix"), Role.JOINS_LAST),
        *((step.get("replacement"), Role.SPACE) for step in steps),
    ]
    for mark, role in marks:
        # A list of letters or phones may be saved with a default mark that it never uses.
        if isinstance(mark, str) and mark and any(mark in symbol for symbol in symbols):
            return Convention(mark, role, is_byte_level)
    return BYTE_LEVEL if is_byte_level else None


def _from_tokenizer(path: File, tokenizer: dict[str, Any]) -> TokenList:
    vocabulary = _members(tokenizer["model"])["vocab"]
    if isinstance(vocabulary, list):  # Unigram's pieces come with their scores.
        vocabulary = [each[0] if _items(each) else each for each in vocabulary]
    added = []
    special = set()
    for place, token in enumerate(map(_members, _items(tokenizer.get("added_tokens"))), 1):
        entry = Entry(f"added token {place}", _token_text(token.get("content")), token.get("id"))
        added.append(entry)
        if token.get("special"):
            special.add(entry.symbol)
    symbols = _with_added(path, list(json_entries(path, vocabulary)), added)
    convention = _stated_convention(tokenizer, symbols)
    return TokenList(symbols, special=frozenset(special), convention=convention)


def _chosen_language(path: File, languages: list[str], language: str | None) -> str:
    if language is None and len(languages) == 1:
        return languages[0]
    if language in languages:
        return language
    shown = ", ".join(languages[:_MOST_LANGUAGES_SHOWN])
    if len(languages) > _MOST_LANGUAGES_SHOWN:
        shown += f" and {len(languages) - _MOST_LANGUAGES_SHOWN:,} more"
    problem = f"the file has tokens for {shown}"
    if language is not None:
        problem += f", but not for {language!r}"
        # Some codes go on to name a script or a dialect, as in srp-script_latin.
        near = [each for each in languages if each.lower().startswith(language.lower())]
        if near and len(languages) > _MOST_LANGUAGES_SHOWN:
            problem += f" (nearest: {', '.join(near[:_MOST_LANGUAGES_SHOWN])})"
    raise ValueError(f"{path}: {problem}; choose one with language=")


def companions(path: File) -> dict[str, str]:
    """The paths, by name, of the files that Hugging Face saved beside a vocabulary."""
    if not isinstance(path, str) or os.path.basename(path) not in _WITH_COMPANIONS:
        return {}
    paths = {name: os.path.join(os.path.dirname(path), name) for name in _COMPANIONS}
    return {name: each for name, each in paths.items() if os.path.isfile(each)}


def _read_companion(path: File, name: str) -> dict[str, Any]:
    """Empty if there is no such file."""
    file = companions(path).get(name)
    return {} if file is None else _members(parse_json(file, read_text(file)))


def _read_settings(path: File) -> dict[str, Any]:
    settings = _read_companion(path, _SETTINGS)
    if "added_tokens_decoder" in settings:
        return settings
    # Older versions have a file for the special tokens, which overrides the settings.
    return settings | _read_companion(path, _SPECIAL_TOKENS)


def _with_added_beside(
    path: File, symbols: tuple[str, ...], settings: dict[str, Any]
) -> tuple[str, ...]:
    """Newer versions list the added tokens in the settings, and older ones in a file of their own."""
    in_settings = _members(settings.get("added_tokens_decoder"))
    if in_settings:
        name = _SETTINGS
        pairs = [
            (_token_text(token), int(key) if key.isdecimal() else key)
            for key, token in in_settings.items()
        ]
    else:
        name = _ADDED_TOKENS
        pairs = list(_read_companion(path, name).items())
    vocabulary = [Entry(f"id {number}", symbol, number) for number, symbol in enumerate(symbols)]
    added = [Entry(f"with {name}", symbol, number) for symbol, number in pairs]
    try:
        return _with_added(path, vocabulary, added)
    except ValueError as error:
        raise ValueError(
            f"{error}; if the {name} beside it is another model's, copy this file to another folder"
        ) from None


def _is_for_ctc(settings: dict[str, Any]) -> bool:
    """Older versions do not save the class, but only CTC tokenizers have a word delimiter."""
    return "CTC" in str(settings.get("tokenizer_class")) or "word_delimiter_token" in settings


def with_companions(path: File, listed: TokenList, one_of_many: str | None = None) -> TokenList:
    """`one_of_many` is the tokens' language, if their file has others too."""
    if not companions(path):
        return listed
    settings = _read_settings(path)
    symbols = listed.symbols
    # The ids of added tokens hold only for the language that the tokenizer was saved with.
    if one_of_many is None or one_of_many == settings.get("target_lang"):
        symbols = _with_added_beside(path, symbols, settings)
    padding = _token_text(settings.get("pad_token"))
    # A CTC tokenizer's padding is its blank, even beside <pad>. A padding token that is not in the
    # vocabulary may be only the default, which the tokenizer added.
    is_blank = _is_for_ctc(settings) and padding in listed.symbols
    special = filter(None, (_token_text(settings.get(name)) for name in _SPECIAL_SETTINGS))
    return replace(
        listed,
        symbols=symbols,
        blank=padding if is_blank else listed.blank,
        padding=padding,
        delimiter=_token_text(settings.get("word_delimiter_token")),
        special=listed.special.union(special),
    )


def read_json(path: File, text: str, language: str | None) -> TokenList:
    content = parse_json(path, text)
    members = _members(content)
    if isinstance(_members(members.get("model")).get("vocab"), list | tuple):
        return with_companions(path, _from_tokenizer(path, members))
    one_of_many = None
    if isinstance(members.get("labels"), list):
        content = members["labels"]
    elif members and all(isinstance(value, tuple) for value in members.values()):
        language = _chosen_language(path, list(members), language)
        content = members[language]
        one_of_many = language if len(members) > 1 else None
    listed = TokenList(symbols_of(path, json_entries(path, content)))
    return with_companions(path, listed, one_of_many)
