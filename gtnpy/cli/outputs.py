"""Where `align` and `decode` write: standard output, or a file for each utterance."""

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Sequence

from gtnpy.cli.streams import STANDARD
from gtnpy.cli.utterances import Utterance
from gtnpy.formats.files import writing
from gtnpy.speech.writers import FORMATS

_TABLE_ROW = re.compile(rb"\S+( +\d+\.\d\d){3}  ")


def add_arguments(parser: argparse.ArgumentParser, default_format: str) -> None:
    add = parser.add_argument
    formats = list(dict.fromkeys([default_format, *FORMATS]))
    add(
        "--format",
        choices=formats,
        default=default_format,
        type=str.lower,
        help=f"default: {default_format}",
    )
    add(
        "--output",
        default=STANDARD,
        type=lambda name: name or STANDARD,
        metavar="DIR",
        help="write a file for each utterance in this folder; an interrupted run then resumes",
    )


def output_name(options: argparse.Namespace, utterance: Utterance) -> str:
    if options.output == STANDARD:
        return STANDARD
    # Decoded text has a suffix of its own, so that it cannot replace a transcript beside the input.
    suffix = FORMATS[options.format].suffix if options.format in FORMATS else ".hyp"
    return os.path.join(options.output, utterance.file_stem + suffix)


def _refuse_other_text(name: str) -> None:
    """A table's name ends in .txt, as a transcript's does, so it replaces only an earlier table."""
    with contextlib.suppress(OSError), open(name, "rb") as file:
        first_line = file.readline(4096)
        if first_line and not _TABLE_ROW.match(first_line):
            raise ValueError(
                f"{name}: writing this would destroy an input or another text; name another output"
            )


def output_names(options: argparse.Namespace, corpus: Sequence[Utterance]) -> list[str]:
    holds_one = options.format in FORMATS and not FORMATS[options.format].joins
    if holds_one and len(corpus) > 1 and options.output == STANDARD:
        raise ValueError(f"a {options.format} file holds one utterance; give --output DIR")
    names = list(dict.fromkeys(output_name(options, utterance) for utterance in corpus))
    if options.format == "table" and options.output != STANDARD:
        for name in names:
            _refuse_other_text(name)
    return names


def make_folder(options: argparse.Namespace) -> None:
    if options.output != STANDARD:
        os.makedirs(options.output, exist_ok=True)


def write_text(name: str, text: str) -> None:
    if name == STANDARD:
        sys.stdout.write(text)
        return
    with writing(name) as file:
        file.write(text.encode(errors="backslashreplace"))
