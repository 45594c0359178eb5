"""Turn sound or emissions into text."""

import argparse
import sys

from gtnpy.cli import decoder_options, outputs, speech_inputs, texts
from gtnpy.cli.jobs import Decoded, Decoding
from gtnpy.cli.journal import Journal
from gtnpy.cli.progress import work_through
from gtnpy.cli.streams import input_file
from gtnpy.cli.utterances import Utterance
from gtnpy.speech import ErrorCounts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    speech_inputs.add_arguments(parser)
    decoder_options.add_arguments(parser)
    texts.add_arguments(parser, "--ref", "the true text, to report the error rate against")
    outputs.add_arguments(parser, "text")
    parser.add_argument(
        "--nbest",
        type=speech_inputs.positive(int),
        default=1,
        metavar="N",
        help="sentences for each utterance, with their scores",
    )


def _report_errors(journal: Journal, corpus: list[Utterance]) -> None:
    counts = [ErrorCounts(*each) for each in journal.results.values() if each is not None]
    if counts:
        references = [utterance.text or "" for utterance in corpus]
        files = f"{len(counts)} of {len(corpus)}"
        print(
            decoder_options.error_rate(ErrorCounts.total(counts), references, files),
            file=sys.stderr,
        )


def run(options: argparse.Namespace) -> int:
    if options.nbest > 1 and options.format not in ("text", "json"):
        raise ValueError(
            f"a {options.format} file has no place for --nbest; give --format text or json"
        )
    corpus = speech_inputs.find_corpus(options)
    names = outputs.output_names(options, corpus)
    speech_inputs.protect_inputs(
        options, corpus, [*decoder_options.files(options), options.ref], names
    )
    if options.ref:
        corpus, text_files = texts.with_texts(corpus, options.ref, options.plain)
        speech_inputs.protect_inputs(options, [], text_files, names)
    hearing = speech_inputs.load_hearing(options, writes_times=options.format != "text")
    decoder = decoder_options.make_decoder(options, hearing.tokens)
    outputs.make_folder(options)
    journal = Journal(
        options, [*speech_inputs.model_files(options), *decoder_options.files(options)]
    )

    def show(utterance: Utterance, result: Decoded) -> None:
        name = outputs.output_name(options, utterance)
        journal.write(name, result.text)
        if options.ref and result.counts is None:
            raise ValueError(f"{input_file(options.ref)} has no line for {utterance.id!r}")
        journal.record(utterance, [name], result.counts)

    job = Decoding(hearing, decoder, options.format, options.nbest, options.grammar is not None)
    status = work_through(job, journal.remaining(corpus), options.scheduler, show)
    _report_errors(journal, corpus)
    journal.finish()
    return status
