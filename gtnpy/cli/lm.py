"""Estimate an n-gram language model from text."""

import argparse
import sys
from collections.abc import Iterator

from gtnpy.cli import speech_inputs
from gtnpy.cli.streams import STANDARD, check_files, input_file, output_file
from gtnpy.formats.files import read_text
from gtnpy.formats.markup import without_markup
from gtnpy.speech import NgramLM


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("texts", nargs="+", metavar="TEXT", help="text files, plain or gzipped, or -")
    add("--order", type=speech_inputs.positive(int), default=3, metavar="N", help="default: 3")
    add(
        "--output",
        required=True,
        metavar="FILE",
        help="ARPA for .arpa, .arpa.gz or -, and otherwise the mapped format, which loads at once",
    )
    add(
        "--prune",
        type=int,
        nargs="+",
        metavar="COUNT",
        help="leave out n-grams that occur at most this often; several counts are for orders from 1 up",
    )
    add(
        "--verbatim",
        action="store_true",
        help="each line is a sentence, and its fields are its words",
    )
    add(
        "--encoding",
        type=speech_inputs.encoding,
        default="utf-8",
        metavar="NAME",
        help="default: utf-8",
    )


def _texts(options: argparse.Namespace) -> Iterator[str]:
    for name in options.texts:
        text = read_text(input_file(name), encoding=options.encoding)
        if "\0" in text:
            problem = (
                f"this is not {options.encoding.upper()} text; name its encoding with --encoding"
            )
            raise ValueError(f"{input_file(name)}: {problem}")
        text = text if options.verbatim else without_markup(text)
        yield text + "\n\n"  # No sentence goes on in the next file.


def run(options: argparse.Namespace) -> int:
    check_files(options.texts, [options.output])
    prune = options.prune[0] if options.prune and len(options.prune) == 1 else options.prune
    lm = NgramLM.estimate(_texts(options), options.order, prune=prune, verbatim=options.verbatim)
    lm.save(output_file(options.output), format="arpa" if options.output == STANDARD else None)
    counts = [f"{count:,} {order}-grams" for order, count in enumerate(lm.counts, 1)]
    print(f"{output_file(options.output)}: {', '.join(counts)}", file=sys.stderr)
    return 0
