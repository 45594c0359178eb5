"""Find the decoder's best weights and beam on utterances whose text is known."""

import argparse
import sys

from gtnpy.cli import decoder_options, speech_inputs, texts
from gtnpy.cli.jobs import Listening
from gtnpy.cli.progress import work_through
from gtnpy.cli.streams import STANDARD
from gtnpy.cli.utterances import Utterance
from gtnpy.core.constants import Array


def add_arguments(parser: argparse.ArgumentParser) -> None:
    speech_inputs.add_arguments(parser)
    decoder_options.add_arguments(parser)
    texts.add_arguments(parser, "--ref", "the true text", required=True)


def run(options: argparse.Namespace) -> int:
    corpus = speech_inputs.find_corpus(options)
    others = [*decoder_options.files(options), options.ref]
    speech_inputs.protect_inputs(options, corpus, others, [STANDARD])
    corpus, _ = texts.with_texts(corpus, options.ref, options.plain)
    hearing = speech_inputs.load_hearing(options, writes_times=False)
    decoder = decoder_options.make_decoder(options, hearing.tokens)
    emissions = []
    references = []

    def keep(utterance: Utterance, scores: Array) -> None:
        emissions.append(scores)
        references.append(utterance.text or "")

    status = work_through(Listening(hearing), corpus, options.scheduler, keep)
    if not emissions:
        return status
    tuned = decoder.tune(emissions, references)
    files = f"{len(emissions)} of {len(corpus)}"
    for when, counts in zip(("before", "after"), tuned.tuning or (), strict=True):
        print(f"{when}: {decoder_options.error_rate(counts, references, files)}", file=sys.stderr)
    print(
        f"--lm-weight {tuned.lm_weight:g} --word-score {tuned.word_score:g} --beam {tuned.beam:g}"
    )
    return status
