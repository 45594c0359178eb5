"""Find when each word of a transcript is spoken."""

import argparse
import functools
import os
import sys
from pathlib import Path

from gtnpy.cli import speech_inputs
from gtnpy.cli.corpus import Utterance
from gtnpy.cli.jobs import Aligned, Aligning
from gtnpy.cli.progress import work_through
from gtnpy.cli.streams import STANDARD, output_file
from gtnpy.formats.files import writing
from gtnpy.speech import Tokens
from gtnpy.speech.alignment.timings import FORMATS
from gtnpy.speech.plot import plot_alignment, plot_format


def add_arguments(parser: argparse.ArgumentParser) -> None:
    speech_inputs.add_arguments(parser)
    add = parser.add_argument
    add("--text", required=True, metavar="FILE", help="`id text` lines, or one file's transcript")
    add("--plain", action="store_true", help="the text has no ids, whatever it looks like")
    add("--exact", action="store_true", help="force every word and every frame to match")
    add("--format", choices=FORMATS, default="table", type=str.lower, help="default: table")
    add(
        "--frame-seconds",
        type=speech_inputs.positive(float),
        default=0.02,
        metavar="S",
        help="default: 0.02",
    )
    add("--output", metavar="DIR", help="write a file for each utterance in this folder")
    add("--plot", metavar="FILE", help="draw the alignment; {id} stands for the utterance")


def _output_name(options: argparse.Namespace, utterance: Utterance) -> str:
    if options.output == STANDARD:
        return STANDARD
    return os.path.join(options.output, utterance.stem + FORMATS[options.format].suffix)


def _plot_name(options: argparse.Namespace, utterance: Utterance) -> str:
    return options.plot.replace("{id}", utterance.stem)


def _check(options: argparse.Namespace, corpus: list[Utterance]) -> None:
    if len(corpus) > 1:
        if options.plain:
            raise ValueError(f"--plain is for one emissions file, but there are {len(corpus)}")
        if options.output == STANDARD and not FORMATS[options.format].joins:
            raise ValueError(f"a {options.format} file holds one utterance; give --output DIR")
        if options.plot and "{id}" not in options.plot:
            raise ValueError("for several utterances, --plot needs {id}, as in 'plots/{id}.png'")
    if options.plot == STANDARD and options.output == STANDARD:
        raise ValueError("with --plot -, standard output takes the picture; give --output DIR")
    outputs = [_output_name(options, utterance) for utterance in corpus]
    if options.plot:
        try:
            plot_format(output_file(options.plot))
        except ValueError as error:
            raise ValueError(f"{error}; for a PNG on standard output, give --plot -") from None
        outputs += [_plot_name(options, utterance) for utterance in corpus]
    speech_inputs.protect_inputs(options, corpus, [options.text], dict.fromkeys(outputs))


def _show(
    options: argparse.Namespace, tokens: Tokens, utterance: Utterance, result: Aligned
) -> None:
    if options.output == STANDARD:
        sys.stdout.write(result.text)
    else:
        with writing(_output_name(options, utterance)) as file:
            file.write(result.text.encode(errors="backslashreplace"))
    if result.alignment is not None:
        name = _plot_name(options, utterance)
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        plot_alignment(
            output_file(name),
            utterance.emissions(),
            result.alignment,
            tokens,
            options.frame_seconds,
            title=utterance.id,
        )


def run(options: argparse.Namespace) -> int:
    options.output = options.output or STANDARD
    corpus = speech_inputs.find_corpus(options.emissions)
    _check(options, corpus)
    tokens, lexicon = speech_inputs.load_tokens_and_lexicon(options)
    corpus = speech_inputs.with_texts(corpus, options.text, options.plain)
    if options.output != STANDARD:
        os.makedirs(options.output, exist_ok=True)
    job = Aligning(
        tokens,
        lexicon,
        options.format,
        options.frame_seconds,
        keeps_alignment=bool(options.plot),
        exact=options.exact,
    )
    show = functools.partial(_show, options, tokens)
    return work_through(job, corpus, options.scheduler, show)
