"""Transcripts: `id text` lines, or one recording's text alone.

A transcript is prose, so any white space separates its words, and not only that of fields.py.
"""

import glob
import re
import unicodedata
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from gtnpy.formats.files import File, read_text
from gtnpy.formats.markup import is_subtitles, without_markup
from gtnpy.formats.npy import is_npy_name, stem_of

_EXTENSION = re.compile(r"(?<=.)\.(?:npy|wav|flac|ogg|opus|mp3)$", re.IGNORECASE)
_PLAIN_ADVICE = "if the file is a plain transcript, give --plain"


class _Line(NamedTuple):
    number: int
    head: str  # The id or, in a plain transcript, the first word.
    text: str  # What follows the head.


def _key(name: str) -> str:
    """What an id and its recording's name have in common.

    An id may end in its file's extension, and may have underscores for the name's spaces. Some
    file systems store the accents in a name apart from their letters.
    """
    words = _EXTENSION.sub("", name).split()
    return unicodedata.normalize("NFC", "_".join(words))


class _IdFinder:
    """Tells how many of a line's words make its id. That is one, unless a name has spaces."""

    def __init__(self, names: Collection[str]) -> None:
        self.length_by_key = {}
        for name in names:
            length = len(name.split())
            if length > 1:
                self.length_by_key[_key(name)] = length
        self.longest_first = sorted(set(self.length_by_key.values()), reverse=True)

    def id_length(self, words: list[str]) -> int:
        for length in self.longest_first:
            if self.length_by_key.get(_key(" ".join(words[:length]))) == length:
                return length
        return 1


def _read_lines(path: File, names: Collection[str]) -> list[_Line]:
    """The lines that are not empty."""
    finder = _IdFinder(names)
    lines = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if "\0" in line:
            raise ValueError(f"{path}, line {number}: this is not UTF-8 text")
        words = line.split()
        if words:
            length = finder.id_length(words)
            lines.append(_Line(number, " ".join(words[:length]), " ".join(words[length:])))
    if not lines:
        raise ValueError(f"{path}: the file holds no text")
    return lines


def _texts_by_name(path: File, lines: list[_Line], names: Collection[str]) -> dict[str, str]:
    name_by_key = {_key(name): name for name in names}
    line_by_name: dict[str, _Line] = {}
    for line in lines:
        name = name_by_key.get(_key(line.head))
        if name is None:
            continue
        earlier = line_by_name.get(name)
        if earlier is not None and earlier.text != line.text:
            problem = f"the id {line.head!r} has another text on line {earlier.number}"
            raise ValueError(f"{path}, line {line.number}: {problem}")
        line_by_name[name] = line
    if not line_by_name:
        example = next(iter(names))
        raise ValueError(
            f"{path}: no line begins with the id of an input, such as {example!r}, "
            f"and then a space; line {lines[0].number} begins {lines[0].head[:40]!r}"
        )
    return {name: line.text for name, line in line_by_name.items()}


def _looks_like_id(head: str, name: str) -> bool:
    # The recording's own name with punctuation after it, as in a CSV file.
    if re.match(rf'\W*{re.escape(name)}[.,;:|"]', head, re.IGNORECASE):
        return True
    # A number in a list, or a digit in a script without spaces, is more likely to be text.
    if not head.isascii() or re.fullmatch(r"\d+[,.!?]", head):
        return False
    return re.search(r"[\d_]", head) is not None


def _keys_beside(recording: Path) -> set[str]:
    """The keys of the other recordings in this one's folder."""
    pattern = "*.npy*" if is_npy_name(recording) else f"*{glob.escape(recording.suffix)}"
    recordings = recording.parent.glob(pattern)
    keys = {_key(stem_of(other)) for other in recordings}
    return keys - {_key(stem_of(recording))}


def _whole_text(lines: list[_Line]) -> str:
    """With its blank lines, which end paragraphs and cues."""
    texts = [""] * lines[-1].number
    for line in lines:
        texts[line.number - 1] = f"{line.head} {line.text}".rstrip()
    return "\n".join(texts).lstrip("\n")


def _words_alone(path: File, whole: str) -> str:
    text = without_markup(whole)
    if not text:
        raise ValueError(f"{path}: the subtitles hold no text")
    return text


def read_own_file(path: File, name: str) -> str:
    """The text of a file that is for one recording alone. Its one line may begin with the id."""
    lines = _read_lines(path, [name])
    first = lines[0]
    has_id = (
        len(lines) == 1 and _key(first.head) == _key(name) and not name.replace(" ", "").isalpha()
    )
    return first.text if has_id and first.text else _words_alone(path, _whole_text(lines))


def read_transcripts(path: File, names: Collection[str]) -> dict[str, str]:
    """The text for each of `names` that has an `id text` line."""
    return _texts_by_name(path, _read_lines(path, names), names)


def read_transcript(path: File, recording: Path, *, plain: bool = False) -> str:
    """One recording's text: the line that begins with its id if there is one, or else all lines."""
    name = stem_of(recording)
    lines = _read_lines(path, [name])
    whole = _whole_text(lines)
    if plain or is_subtitles(whole):
        return _words_alone(path, whole)

    head_keys = {_key(line.head) for line in lines}
    lists_others = not head_keys.isdisjoint(_keys_beside(recording))
    if _key(name) in head_keys:
        text = _texts_by_name(path, lines, [name])[name]
        could_be_spoken = name.replace(" ", "").isalpha() and not lists_others
        if could_be_spoken:
            if not text:
                problem = f"{name!r} could be an id or a spoken word; {_PLAIN_ADVICE}"
                raise ValueError(f"{path}: {problem}")
            warnings.warn(f"{path}: {name!r} is taken as an id; {_PLAIN_ADVICE}", stacklevel=2)
        return text

    # Aligning other recordings' lines, ids and all, would silently give nonsense.
    num_like_ids = sum(_looks_like_id(line.head, name) for line in lines)
    if lists_others or 2 * num_like_ids >= len(lines):
        problem = f"the lines seem to begin with ids, but none with {name!r}; {_PLAIN_ADVICE}"
        raise ValueError(f"{path}: {problem}")
    return _words_alone(path, whole)
