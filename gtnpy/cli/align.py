"""Find when each word of a transcript is spoken."""

import argparse
import os
import sys
from pathlib import Path

from gtnpy.cli import batch
from gtnpy.formats.files import writing
from gtnpy.speech import Alignment
from gtnpy.speech.corpus import Utterance, find_emissions, utterances
from gtnpy.speech.jobs import Aligning
from gtnpy.speech.plot import plot_alignment, plot_format
from gtnpy.speech.timings import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    batch.add_arguments(parser)
    add = parser.add_argument
    add("--text", required=True, metavar="FILE", help="`id text` lines, or one file's transcript")
    add("--plain", action="store_true", help="the text has no ids, whatever it looks like")
    add("--format", choices=FORMATS, default="table", type=str.lower, help="default: table")
    add(
        "--frame-seconds",
        type=batch.positive(float),
        default=0.02,
        metavar="S",
        help="default: 0.02",
    )
    add("--output", metavar="DIR", help="write a file for each utterance in this folder")
    add("--plot", metavar="FILE", help="draw the alignment; {id} stands for the utterance")


def _output_path(options: argparse.Namespace, emissions: Path) -> str:
    return os.path.join(options.output, emissions.stem + FORMATS[options.format].suffix)


def _check(options: argparse.Namespace, paths: list[Path]) -> None:
    if len(paths) > 1:
        if options.plain:
            raise ValueError(f"--plain is for one emissions file, but there are {len(paths)}")
        if not (options.output or FORMATS[options.format].joins):
            raise ValueError(f"a {options.format} file holds one utterance; give --output DIR")
        if options.plot and "{id}" not in options.plot:
            raise ValueError("for several utterances, --plot needs {id}, as in 'plots/{id}.png'")
    if options.plot:
        plot_format(options.plot)
    if options.output:
        given = (options.text, options.tokens, options.lexicon)
        inputs = {os.path.realpath(name) for name in given if name}
        for path in paths:
            if os.path.realpath(name := _output_path(options, path)) in inputs:
                raise ValueError(f"{name}: this input would be overwritten; give another --output")


def run(options: argparse.Namespace) -> int:
    paths = find_emissions(options.emissions)
    _check(options, paths)
    tokens, lexicon = batch.load_tokens_and_lexicon(options)
    texts = batch.load_texts(options.text, paths, options.plain)
    if options.output:
        os.makedirs(options.output, exist_ok=True)

    def show(utterance: Utterance, result: tuple[str, Alignment | None]) -> None:
        text, alignment = result
        if options.output:
            with writing(_output_path(options, utterance.path)) as file:
                file.write(text.encode(errors="backslashreplace"))
        else:
            sys.stdout.write(text)
        if alignment is not None:
            name = options.plot.replace("{id}", utterance.path.stem)
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            emissions = utterance.emissions()
            plot_alignment(name, emissions, alignment, tokens, options.frame_seconds, utterance.id)

    job = Aligning(tokens, lexicon, options.format, options.frame_seconds, bool(options.plot))
    return batch.work_through(job, utterances(paths, texts), options.scheduler, show)
