"""Turn emissions into text."""

import argparse
import re
import sys
from dataclasses import dataclass

from gtnpy.cli import speech_inputs
from gtnpy.cli.corpus import Utterance
from gtnpy.cli.jobs import Decoded, Decoding
from gtnpy.cli.progress import work_through
from gtnpy.cli.streams import STANDARD, input_file
from gtnpy.speech import Decoder, NgramLM
from gtnpy.speech.text.words import split_words

_COMMA = re.compile("[,\uff0c\u3001\u060c]")  # Also as Chinese, Japanese and Arabic write it.
_NUMBERS = {
    "beam": "how far behind the best a hypothesis may fall",
    "lm_weight": "the factor on the model's natural logarithms",
    "word_score": "added for each word",
    "hotword_score": "added for each hotword",
    "unknown_score": "the log-probability of an unknown word",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    speech_inputs.add_arguments(parser)
    add = parser.add_argument
    add("--lm", metavar="FILE", help="an ARPA n-gram model, plain or gzipped")
    add(
        "--lm-encoding",
        type=speech_inputs.encoding,
        default="utf-8",
        metavar="NAME",
        help="default: utf-8",
    )
    add("--ref", metavar="FILE", help="`id text` lines, to report the word error rate against")
    add("--plain", action="store_true", help="the reference has no ids, whatever it looks like")
    add(
        "--nbest",
        type=speech_inputs.positive(int),
        default=1,
        metavar="N",
        help="sentences for each file",
    )
    for name, meaning in _NUMBERS.items():
        add("--" + name.replace("_", "-"), type=float, metavar="X", help=meaning)
    add(
        "--hotwords",
        nargs="+",
        action="extend",
        default=[],
        metavar="PHRASE",
        help="phrases to favour; quote each, or put commas between them",
    )
    add("--closed", action="store_true", help="allow only the lexicon's or the model's words")


def _make_decoder(options: argparse.Namespace) -> Decoder:
    tokens, lexicon = speech_inputs.load_tokens_and_lexicon(options)
    lm = None
    if options.lm is not None:
        lm = NgramLM.load(input_file(options.lm), encoding=options.lm_encoding)
    numbers = {name: getattr(options, name) for name in _NUMBERS}
    given = {name: value for name, value in numbers.items() if value is not None}
    hotwords = _COMMA.split(",".join(options.hotwords))
    return Decoder(
        tokens, lm=lm, lexicon=lexicon, hotwords=hotwords, closed=options.closed, **given
    )


@dataclass
class _ErrorCounts:
    errors: int = 0
    words: int = 0
    files: int = 0

    def summary(self, num_files: int) -> str:
        rate = f"{self.errors / self.words:.2%}" if self.words else "undefined"
        counts = f"errors {self.errors}, words {self.words}, files {self.files} of {num_files}"
        return f"WER {rate} ({counts})"


def run(options: argparse.Namespace) -> int:
    corpus = speech_inputs.find_corpus(options.emissions)
    speech_inputs.protect_inputs(options, corpus, [options.lm, options.ref], [STANDARD])
    if options.ref:
        corpus = speech_inputs.with_texts(corpus, options.ref, options.plain)
    decoder = _make_decoder(options)
    counts = _ErrorCounts()

    def show(utterance: Utterance, result: Decoded) -> None:
        for sentence in result.sentences:
            print(f"{utterance.id} {sentence}".rstrip())
        if utterance.text is not None and result.errors is not None:
            counts.errors += result.errors
            counts.words += len(split_words(utterance.text))
            counts.files += 1
        elif options.ref:
            raise ValueError(f"{input_file(options.ref)} has no line for {utterance.id!r}")

    job = Decoding(decoder, options.nbest)
    status = work_through(job, corpus, options.scheduler, show)
    if counts.files:
        print(counts.summary(len(corpus)), file=sys.stderr)
    return status
