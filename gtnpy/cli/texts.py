"""Finding each utterance's text: in one file of `id text` lines, or in a file of its own."""

import argparse
import collections
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gtnpy.cli import console
from gtnpy.cli.streams import input_file
from gtnpy.cli.utterances import Utterance
from gtnpy.formats.transcripts import read_own_file, read_transcript, read_transcripts

_SUFFIXES = (".lab", ".txt")  # If an utterance has both, the first counts.


class Texts(NamedTuple):
    corpus: list[Utterance]
    files: list[str]  # Those that were read.


def add_arguments(parser: argparse.ArgumentParser, flag: str, meaning: str, **more: bool) -> None:
    places = "`id text` lines, one input's transcript, or a folder of .txt or .lab files"
    parser.add_argument(flag, metavar="FILE", help=f"{meaning}: {places}", **more)  # type: ignore[arg-type]
    parser.add_argument(
        "--plain", action="store_true", help="the text has no ids, whatever it looks like"
    )


def _by_stem(paths: list[Path]) -> dict[str, list[Path]]:
    """For each stem, its files with the first of the suffixes that it has."""
    found: dict[str, list[Path]] = {}
    for suffix in reversed(_SUFFIXES):
        with_suffix = collections.defaultdict(list)
        for path in paths:
            if path.suffix.lower() == suffix:
                with_suffix[path.stem].append(path)
        found |= with_suffix
    return found


def _only_text(utterance: Utterance, paths: list[Path]) -> Path:
    """Of texts in several subfolders, the one in a folder named like the recording's."""
    alike = [path for path in paths if path.parent.name == utterance.path.absolute().parent.name]
    if len(paths) > 1 and len(alike) != 1:
        raise ValueError(f"its text could be {paths[0]} or {paths[1]}; rename one")
    return (alike or paths)[0]


def _in_own_files(corpus: Sequence[Utterance], folder: str | None) -> Texts:
    """In the folder or below it, or with no folder, beside each utterance."""

    @functools.cache
    def texts_in(place: Path) -> dict[str, list[Path]]:
        return _by_stem(sorted(place.glob("*") if folder is None else place.rglob("*")))

    found = Texts([], [])
    for utterance in corpus:
        place = utterance.path.parent if folder is None else Path(folder)
        paths = texts_in(place).get(utterance.stem)
        problem = f"there is no {utterance.stem}.txt or .lab for it in {place}"
        if paths is not None:
            found.files.extend(map(os.path.abspath, paths))
            try:
                path = _only_text(utterance, paths)
                utterance = utterance._replace(text=read_own_file(str(path), utterance.stem))
            except ValueError as error:
                problem = console.described(error)
        if utterance.text is None:
            utterance = utterance._replace(problem=utterance.problem or problem)
        found.corpus.append(utterance)
    if not found.files:
        raise ValueError(f"{found.corpus[0].name}: {found.corpus[0].problem}; give --text FILE")
    return found


def with_texts(corpus: Sequence[Utterance], name: str | None, plain: bool) -> Texts:
    """In a file of texts, that of a single utterance needs no id."""
    if name is None or os.path.isdir(name):
        return _in_own_files(corpus, name)
    if plain and len(corpus) > 1:
        raise ValueError(f"--plain is for one utterance, but there are {len(corpus)}")
    file = input_file(name)
    if len(corpus) == 1:
        only = corpus[0]
        recording = only.path if only.key is None else only.path.with_name(only.file_stem + ".npy")
        return Texts([only._replace(text=read_transcript(file, recording, plain=plain))], [name])
    texts = read_transcripts(file, [utterance.stem for utterance in corpus])
    return Texts([each._replace(text=texts.get(each.stem)) for each in corpus], [name])
