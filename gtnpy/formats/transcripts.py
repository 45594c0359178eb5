"""Transcripts: `id text` lines, or one recording's text alone."""

import re
import unicodedata
import warnings
from collections.abc import Collection
from pathlib import Path

from gtnpy.formats.files import File, read_text
from gtnpy.formats.npy import is_npy_name, stem_of


def _key(name: str) -> str:
    """An id may end in .npy. Some file systems store the accents in a name apart from their letters."""
    return unicodedata.normalize("NFC", "_".join(name.removesuffix(".npy").split()))


def _lines(path: File, names: Collection[str]) -> list[tuple[int, str, str]]:
    """Each line's number, id and text. An id is one field, unless a file's name has spaces."""
    spaced = {_key(name): count for name in names if (count := len(name.split())) > 1}
    counts, found = sorted(set(spaced.values()), reverse=True), []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if "\0" in line:
            raise ValueError(f"{path}, line {number}: this is not UTF-8 text")
        # Joining files leaves their byte order marks inside the result.
        if fields := line.lstrip("\ufeff").split():
            count = next((n for n in counts if spaced.get(_key(" ".join(fields[:n]))) == n), 1)
            found.append((number, " ".join(fields[:count]), " ".join(fields[count:])))
    if not found:
        raise ValueError(f"{path}: the file holds no text")
    return found


def _by_name(
    path: File, lines: list[tuple[int, str, str]], names: Collection[str]
) -> dict[str, str]:
    wanted, texts, places = {_key(name): name for name in names}, dict[str, str](), dict[str, int]()
    for number, first, text in lines:
        if (name := wanted.get(_key(first))) is None:
            continue
        if texts.setdefault(name, text) != text:
            raise ValueError(
                f"{path}, line {number}: the id {first!r} has another text on line {places[name]}"
            )
        places[name] = number
    if not texts:
        raise ValueError(
            f"{path}: no line begins with the id of an emissions file, such as "
            f"{next(iter(names))!r}, and then a space; line {lines[0][0]} begins {lines[0][1][:40]!r}"
        )
    return texts


def _is_like_id(field: str, name: str) -> bool:
    if re.match(rf'\W*{re.escape(name)}[.,;:|"]', field, re.IGNORECASE):
        return True
    # A number in a list, or a digit in a script without spaces, is more likely to be text.
    if not field.isascii() or re.fullmatch(r"\d+[,.!?]", field):
        return False
    return re.search(r"[\d_]", field) is not None


def read_transcripts(path: File, names: Collection[str]) -> dict[str, str]:
    """The text for each of `names` that has an `id text` line."""
    return _by_name(path, _lines(path, names), names)


def read_transcript(path: File, recording: Path, *, plain: bool = False) -> str:
    """One recording's text: the line that begins with its id if there is one, or else all lines."""
    name = stem_of(recording)
    lines = _lines(path, [name])
    firsts = [first for _, first, _ in lines]
    whole = "\n".join(f"{first} {text}".rstrip() for _, first, text in lines)
    if plain:
        return whole
    advice = "if the file is a plain transcript, give --plain"
    beside = filter(is_npy_name, recording.parent.glob("*.npy*"))
    others = {_key(stem_of(each)) for each in beside} - {_key(name)}
    lists_others = any(_key(first) in others for first in firsts)
    if _key(name) in map(_key, firsts):
        text = _by_name(path, lines, [name])[name]
        if name.replace(" ", "").isalpha() and not lists_others:
            if not text:
                raise ValueError(f"{path}: {name!r} could be an id or a spoken word; {advice}")
            warnings.warn(f"{path}: {name!r} is taken as an id; {advice}", stacklevel=2)
        return text
    # Aligning another recording's lines, ids and all, would give nonsense without a word said.
    like_ids = sum(_is_like_id(first, name) for first in firsts)
    if lists_others or 2 * like_ids >= len(firsts):
        raise ValueError(
            f"{path}: the lines seem to begin with ids, but none with {name!r}; {advice}"
        )
    return whole
