"""Token files of one symbol a line, with the numbers that each toolkit writes after it."""

import ast
import os
import re
import statistics
from typing import NamedTuple

from gtnpy.formats.fields import split_fields
from gtnpy.formats.files import File
from gtnpy.formats.symbols import SENTENCEPIECE_MARK, Entry, line_entries
from gtnpy.speech.text.pieces import is_special
from gtnpy.speech.text.token_list import TokenList, sentencepiece_list, symbols_of

_FAIRSEQ_SPECIALS = ("<s>", "<pad>", "</s>", "<unk>")
_FAIRSEQ_BLANK = "<ctc_blank>"  # Without it, <s> is the blank.
_FAIRSEQ_NAME = re.compile(r"dict\..+\.txt(\.gz)?", re.IGNORECASE)
_FAIRSEQ_LINE = re.compile(r"(.*)[ \t]([0-9]{1,18})( #fairseq:overwrite)?[ \t]*")
_SCORE = r"0(?:\.0*)?|-[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?"  # Never above 0.
_SCORED_LINE = re.compile(rf"[ \t]*(?P<piece>[^ \t]+)[ \t]+(?P<score>{_SCORE})[ \t]*")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_SPEECHBRAIN_LINE = re.compile(rf"\s*(?P<label>{_QUOTED})\s+=>\s+(?P<id>[0-9]{{1,18}})\s*")
_SPEECHBRAIN_BLANK = re.compile(rf"\s*'blank_label'\s+=>\s+(?P<label>{_QUOTED})\s*")
_SPEECHBRAIN_RULE = "=" * 16  # Settings follow it.


class _Line(NamedTuple):
    place: str
    text: str


class _Counted(NamedTuple):
    """A line as fairseq reads it."""

    place: str
    symbol: str
    number: int
    overwrites: bool


def _unquoted(path: File, place: str, literal: str) -> str:
    try:
        return str(ast.literal_eval(literal))
    except (SyntaxError, ValueError):
        raise ValueError(f"{path}, {place}: {literal[:40]} is not a Python string") from None


def _speechbrain_entry(path: File, place: str, text: str) -> Entry:
    fields = _SPEECHBRAIN_LINE.fullmatch(text)
    if fields is None:
        raise ValueError(f"{path}, {place}: {text[:40]!r} is not of the form 'label' => id")
    return Entry(place, _unquoted(path, place, fields["label"]), int(fields["id"]))


def _from_speechbrain(path: File, lines: list[_Line]) -> TokenList:
    entries = []
    blank = None
    in_settings = False
    for place, text in lines:
        if text.strip() == _SPEECHBRAIN_RULE:
            in_settings = True
        elif in_settings:
            setting = _SPEECHBRAIN_BLANK.fullmatch(text)
            if setting is not None:
                blank = _unquoted(path, place, setting["label"])
        else:
            entries.append(_speechbrain_entry(path, place, text))
    return TokenList(symbols_of(path, entries), blank=blank)


def _scored_pieces(lines: list[_Line]) -> list[Entry] | None:
    """None unless the lines are those of SentencePiece's `.vocab`."""
    entries: list[Entry] = []
    has_negative_score = False
    for place, text in lines:
        fields = _SCORED_LINE.fullmatch(text)
        if fields is None:
            return None
        entries.append(Entry(place, fields["piece"], len(entries)))
        if fields["score"].startswith("-"):
            has_negative_score = True
    return entries if has_negative_score else None


def _counted(lines: list[_Line]) -> list[_Counted] | None:
    """None unless every line ends in a number."""
    rows = []
    for place, text in lines:
        fields = _FAIRSEQ_LINE.fullmatch(text)
        if fields is None or len(split_fields(fields[1])) > 1:
            return None
        before, number, overwrite = fields.groups()
        symbol = before.strip(" \t") or before[:1]  # The symbol may itself be a space.
        rows.append(_Counted(place, symbol, int(number), overwrites=overwrite is not None))
    return rows


def _are_counts(path: File, rows: list[_Counted]) -> bool:
    """Whether the numbers are fairseq's, which it ignores, and not ids."""
    if any(row.overwrites for row in rows):
        return True
    if not rows or any(row.symbol in _FAIRSEQ_SPECIALS for row in rows):  # fairseq refuses those.
        return False
    numbers = [row.number for row in rows]
    could_be_ids = sorted(numbers) == list(range(len(rows)))
    if _FAIRSEQ_NAME.fullmatch(os.path.basename(str(path))):
        # Some recipes number the lines in place of counting, but they list no blank.
        return not (could_be_ids and any(is_special(row.symbol) for row in rows))
    if could_be_ids or len(rows) == 1:
        return False
    if numbers == sorted(numbers, reverse=True):  # fairseq puts the commonest symbol first.
        return numbers[0] > 0
    # A table with a mistyped id must stay an error, so most numbers must be far too high for ids.
    return numbers != sorted(numbers) and statistics.median_low(numbers) > 2 * len(rows)


def _from_counts(path: File, rows: list[_Counted]) -> TokenList:
    entries = [Entry("line 1", symbol, number) for number, symbol in enumerate(_FAIRSEQ_SPECIALS)]
    for row in rows:
        entries.append(Entry(row.place, row.symbol, len(entries)))
    symbols = symbols_of(path, entries)
    return TokenList(symbols, blank=_FAIRSEQ_BLANK if _FAIRSEQ_BLANK in symbols else "<s>")


def _with_espnet_ends(entries: list[Entry]) -> list[Entry]:
    """The first ESPnet's dictionaries start with `<unk> 1`, and its models add both ends."""
    starts_with_unknown = bool(entries) and entries[0].symbol == "<unk>"
    numbers = [entry.number for entry in entries]
    if not starts_with_unknown or numbers != list(range(1, len(entries) + 1)):
        return entries
    first = Entry(entries[0].place, "<blank>", 0)
    last = Entry(entries[-1].place, "<eos>", len(entries) + 1)
    return [first, *entries, last]


def _without_graph_epsilon(symbols: tuple[str, ...]) -> tuple[str, ...]:
    """WeNet and Eesen label a decoding graph with <eps>, then the model's columns, then #0."""
    is_for_a_graph = symbols[:2] in (("<eps>", "<blank>"), ("<eps>", "<blk>")) and "#0" in symbols
    return symbols[1:] if is_for_a_graph else symbols


def _refuse_nemo_vocabulary(path: File, symbols: tuple[str, ...]) -> None:
    """NeMo rewrites pieces in WordPiece's style, except for the lone mark, and drops some."""
    is_rewritten = SENTENCEPIECE_MARK in symbols and any(each.startswith("##") for each in symbols)
    if not is_rewritten or any(each.lower() in ("<unk>", "[unk]") for each in symbols):
        return
    if sum(each.startswith(SENTENCEPIECE_MARK) for each in symbols) == 1:
        raise ValueError(
            f"{path}: this is NeMo's vocab.txt, which leaves out <unk> and its like, so its lines "
            "are not the model's columns; use the model's tokenizer.model or tokenizer.vocab"
        )


def read_lines(path: File, text: str) -> TokenList:
    lines = [
        _Line(f"line {number}", line)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip(" \t")
    ]
    if lines and _SPEECHBRAIN_LINE.fullmatch(lines[0].text):
        return _from_speechbrain(path, lines)
    pieces = _scored_pieces(lines)
    if pieces is not None:
        return sentencepiece_list(path, pieces)
    rows = _counted(lines)
    if rows is not None and _are_counts(path, rows):
        return _from_counts(path, rows)
    symbols = symbols_of(path, _with_espnet_ends(list(line_entries(path, text))))
    _refuse_nemo_vocabulary(path, symbols)
    return TokenList(_without_graph_epsilon(symbols))
