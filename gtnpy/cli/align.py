"""Find when each word of a transcript is spoken."""

import argparse
from pathlib import Path

from gtnpy.cli import outputs, speech_inputs, texts
from gtnpy.cli.hearing import Hearing
from gtnpy.cli.jobs import Aligned, Aligning
from gtnpy.cli.journal import Journal
from gtnpy.cli.progress import work_through
from gtnpy.cli.streams import STANDARD, output_file
from gtnpy.cli.utterances import Utterance
from gtnpy.speech.plot import plot_alignment, plot_format


def add_arguments(parser: argparse.ArgumentParser) -> None:
    speech_inputs.add_arguments(parser)
    texts.add_arguments(parser, "--text", "the text, by default in a file beside each input")
    outputs.add_arguments(parser, "table")
    add = parser.add_argument
    add("--exact", action="store_true", help="force every word and every frame to match")
    add("--plot", metavar="FILE", help="draw the alignment; {id} stands for the utterance")


def _plot_name(options: argparse.Namespace, utterance: Utterance) -> str:
    return options.plot.replace("{id}", utterance.file_stem)


def _plot_names(options: argparse.Namespace, corpus: list[Utterance]) -> list[str]:
    if not options.plot:
        return []
    if len(corpus) > 1 and "{id}" not in options.plot:
        raise ValueError("for several utterances, --plot needs {id}, as in 'plots/{id}.png'")
    if options.plot == STANDARD and options.output == STANDARD:
        raise ValueError("with --plot -, standard output takes the picture; give --output DIR")
    try:
        plot_format(output_file(options.plot))
    except ValueError as error:
        raise ValueError(f"{error}; for a PNG on standard output, give --plot -") from None
    return [_plot_name(options, utterance) for utterance in corpus]


def _plot(
    options: argparse.Namespace, hearing: Hearing, utterance: Utterance, result: Aligned
) -> list[str]:
    """Returns the picture's name, if there is one."""
    if result.alignment is None:
        return []
    picture = _plot_name(options, utterance)
    Path(picture).parent.mkdir(parents=True, exist_ok=True)
    plot_alignment(
        output_file(picture),
        result.emissions,
        result.alignment,
        hearing.tokens,
        hearing.frame_seconds,
        title=utterance.id,
    )
    return [picture]


def run(options: argparse.Namespace) -> int:
    corpus = speech_inputs.find_corpus(options)
    names = outputs.output_names(options, corpus) + _plot_names(options, corpus)
    speech_inputs.protect_inputs(options, corpus, [options.text], names)
    corpus, text_files = texts.with_texts(corpus, options.text, options.plain)
    speech_inputs.protect_inputs(options, [], text_files, names)
    hearing = speech_inputs.load_hearing(options)
    job = Aligning(
        hearing,
        speech_inputs.load_lexicon(options, hearing.tokens),
        speech_inputs.language_of_text(options),
        options.format,
        options.exact,
        keeps_alignment=bool(options.plot),
    )
    outputs.make_folder(options)
    journal = Journal(options, speech_inputs.model_files(options))

    def show(utterance: Utterance, result: Aligned) -> None:
        name = outputs.output_name(options, utterance)
        journal.write(name, result.text)
        journal.record(utterance, [name, *_plot(options, hearing, utterance, result)])

    status = work_through(job, journal.remaining(corpus), options.scheduler, show)
    journal.finish()
    return status
