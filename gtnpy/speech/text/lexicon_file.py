"""Lexicon files: a line has a word, up to four numbers, and the tokens of one pronunciation."""

import math
import re
import sys
from typing import NamedTuple, TypeAlias

from gtnpy.formats.fields import split_fields
from gtnpy.formats.files import File, read_text
from gtnpy.formats.words import encoding_advice, has_undecoded_bytes, warn_of_undecoded

Entry: TypeAlias = tuple[str, tuple[str, ...], float]
Rows: TypeAlias = dict[int, list[str]]  # The fields of each line, by its number.

MOST_COLUMNS = 4

_VARIANT = re.compile(r"(.+)\([0-9]+\)")
# A decimal comma matches, so that it is reported and not taken for a token.
_NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_PROSE = re.compile(r"[^\W\d_]{3,}[,.:;]?")
_CSV_START = re.compile(r"[^,;]+[,;](?![0-9]{3}).+")  # But not a number such as 1,000.
_OTHER_SPACE = re.compile(r"[^\S\x00-\x7f]")
_NO_BREAK_SPACES = "\u00a0\u2007\u202f"
# A byte-order mark between a token and a word: the first of two joined files had no last line end.
_JOINT = re.compile(r"([ \t]\S+)\ufeff(?=\S+[ \t])")


def _split_at_other_spaces(line: str, known_tokens: set[str]) -> list[str]:
    """Spaces outside ASCII are typed between fields, but text from the web has them in its words."""
    word, *rest = split_fields(line)
    tokens = []
    for field in rest:
        # Such a space by itself is a token, unless it is a no-break space that the word lacks.
        if field.isspace() and (field in word or field.strip(_NO_BREAK_SPACES)):
            tokens.append(field)
        else:
            tokens += field.split()
    if word.isspace() or any(token.isspace() and token in word for token in tokens):
        return [word, *tokens]
    parts = word.split()
    ends_in_prose = _PROSE.fullmatch(parts[-1]) and parts[-1] not in known_tokens
    if tokens and (ends_in_prose or f"{word}\t" in line):
        return [word.strip(), *tokens]
    return [*parts, *tokens]


def _split_rows(path: File, text: str, encoding: str) -> Rows:
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        problem = f"this is not {encoding.upper()} text; {encoding_advice('lexicon')}"
        raise ValueError(f"{path}, line {line}: {problem}")
    if "\ufeff" in text:
        text = _JOINT.sub("\\1\n", text)
    lines = text.split("\n")
    rows = {number: split_fields(line) for number, line in enumerate(lines, 1) if line.strip()}
    if not text.isascii() and _OTHER_SPACE.search(text):
        known_tokens = {token for fields in rows.values() for token in fields[1:]}
        for number in rows:
            if _OTHER_SPACE.search(lines[number - 1]):
                rows[number] = _split_at_other_spaces(lines[number - 1], known_tokens)
    return {number: fields for number, fields in rows.items() if not fields[0].startswith(";;;")}


class _Hash(NamedTuple):
    """A lone # that may begin a comment."""

    line: int
    field: int
    unknown: list[str]  # What stands between it and the next #, and is nowhere a token.

    def starts_prose(self) -> bool:
        return any(map(_PROSE.fullmatch, self.unknown))


def _before_hash(fields: list[str]) -> list[str]:
    return fields[: fields.index("#")] if "#" in fields else fields


def _find_hashes(rows: Rows, comments: bool | None) -> list[_Hash]:
    with_hashes = {line: fields for line, fields in rows.items() if "#" in fields[:-1]}
    known_tokens: set[str] = set()
    if with_hashes and comments is None:
        for fields in rows.values():
            known_tokens.update(_before_hash(fields)[1:])
    hashes = []
    for line, fields in with_hashes.items():
        for place, field in enumerate(fields):
            # Right after the word it is a token, since a pronunciation cannot be empty.
            if field == "#" and place != 1:
                following = _before_hash(fields[place + 1 :])
                unknown = [each for each in following if each not in known_tokens]
                hashes.append(_Hash(line, place, unknown))
    return hashes


def _cut_comments(rows: Rows, comments: bool | None) -> None:
    """A lone # may begin a comment, or be a word or a token. What follows it tells which."""
    hashes = _find_hashes(rows, comments)
    if not comments and not any(sign.starts_prose() for sign in hashes):
        return
    for sign in hashes:
        may_be_the_word = not comments and sign.field == 0 and not sign.starts_prose()
        if sign.unknown and not may_be_the_word:
            del rows[sign.line][sign.field :]


def _leading_numbers(fields: list[str], most: int = MOST_COLUMNS) -> list[str]:
    """Those that follow the word."""
    count = 0
    while count < most and count + 1 < len(fields) and _NUMBER.fullmatch(fields[count + 1]):
        count += 1
    return fields[1 : count + 1]


def _count_columns(path: File, rows: Rows) -> int:
    """Digits can be tokens, so the evidence for a column is a number that is more than digits."""
    numbers_by_line = [numbers for numbers in map(_leading_numbers, rows.values()) if numbers]
    proven = 0
    for numbers in numbers_by_line:
        for column, number in enumerate(numbers, 1):
            if column > proven and not number.isdigit():
                proven = column
    if proven == 1:
        return 1
    if proven > 1:  # Then whole numbers that each of these lines has are columns too.
        return max(proven, min(map(len, numbers_by_line)))
    # Kaldi's lexiconp.txt may give every word the probability 1.
    if not all(len(fields) > 2 and fields[1] == "1" for fields in rows.values()):
        return 0
    for line, (word, _, *rest) in rows.items():
        if word == "1" or any(map(str.isdigit, rest)):
            raise ValueError(
                f"{path}, line {line}: the 1 after each word could be a probability or a token; "
                "pass numeric_columns=1 for a probability, or numeric_columns=0 for a token"
            )
    return 1


def _refuse_csv(path: File, rows: Rows) -> None:
    """Read at its spaces, each line would give a word with the first token stuck to it."""
    if all(_CSV_START.fullmatch(fields[0]) for fields in rows.values()):
        line, fields = next(iter(rows.items()))
        raise ValueError(
            f"{path}, line {line}: {fields[0][:40]!r} looks like two columns of a CSV file; "
            "put a tab or a space after each word"
        )


def _log_probability(path: File, line: int, text: str) -> float:
    probability = math.nan if "," in text else float(text)
    if not 0 <= probability <= 1:
        raise ValueError(
            f"{path}, line {line}: a probability must be a number from 0 to 1, not {text[:40]!r}; "
            "if this is a token, pass numeric_columns=0"
        )
    return math.log(probability) if probability else -math.inf


def _entries(path: File, rows: Rows, fewest_numbers: int, most_numbers: int) -> list[Entry]:
    entries = []
    for line, fields in rows.items():
        word = fields[0]
        numbers = _leading_numbers(fields, most_numbers)
        if len(numbers) < fewest_numbers:
            raise ValueError(
                f"{path}, line {line}: numeric_columns={fewest_numbers}, "
                f"but {len(numbers)} numbers follow {word[:40]!r}"
            )
        tokens = tuple(map(sys.intern, fields[1 + len(numbers) :]))
        if not tokens:
            raise ValueError(f"{path}, line {line}: the word {word[:40]!r} has no tokens")
        if word.endswith(")"):  # CMUdict numbers a word's pronunciations, as in read(2).
            variant = _VARIANT.fullmatch(word)
            if variant:
                word = variant[1]
        score = _log_probability(path, line, numbers[0]) if numbers else 0.0
        entries.append((word, tokens, score))
    return entries


def read_lexicon(
    path: File, numeric_columns: int | None, comments: bool | None, encoding: str
) -> list[Entry]:
    text = read_text(path, encoding=encoding, errors="surrogateescape")
    rows = _split_rows(path, text, encoding)
    if comments is not False:
        _cut_comments(rows, comments)
        rows = {line: fields for line, fields in rows.items() if fields}
    if not rows:
        raise ValueError(f"{path}: the file holds no pronunciations")
    _refuse_csv(path, rows)
    if numeric_columns is None:
        # The Montreal aligner's dictionaries leave the numbers out on some lines.
        entries = _entries(path, rows, fewest_numbers=0, most_numbers=_count_columns(path, rows))
    else:
        entries = _entries(path, rows, fewest_numbers=numeric_columns, most_numbers=numeric_columns)
    if has_undecoded_bytes(text):
        spoilt = [
            word for word, tokens, _ in entries if has_undecoded_bytes("".join((word, *tokens)))
        ]
        warn_of_undecoded(path, "lexicon", encoding, dict.fromkeys(spoilt))
    return entries
