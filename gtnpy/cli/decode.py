"""Turn emissions into text."""

import argparse
import collections
import re
import sys

from gtnpy.cli import speech_inputs
from gtnpy.cli.corpus import Utterance
from gtnpy.cli.jobs import Decoding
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
    given = {name: value for name in _NUMBERS if (value := getattr(options, name)) is not None}
    hotwords = _COMMA.split(",".join(options.hotwords))
    return Decoder(
        tokens, lm=lm, lexicon=lexicon, hotwords=hotwords, closed=options.closed, **given
    )


def run(options: argparse.Namespace) -> int:
    corpus = speech_inputs.find_corpus(options.emissions)
    speech_inputs.protect_inputs(options, corpus, [options.lm, options.ref], [STANDARD])
    if options.ref:
        corpus = speech_inputs.with_texts(corpus, options.ref, options.plain)
    decoder = _make_decoder(options)
    totals: collections.Counter[str] = collections.Counter()

    def show(utterance: Utterance, result: tuple[list[str], int | None]) -> None:
        texts, errors = result
        for text in texts:
            print(f"{utterance.id} {text}".rstrip())
        if utterance.text is not None and errors is not None:
            totals.update(errors=errors, words=len(split_words(utterance.text)), files=1)
        elif options.ref:
            raise ValueError(f"{input_file(options.ref)} has no line for {utterance.id!r}")

    job = Decoding(decoder, options.nbest)
    status = speech_inputs.work_through(job, corpus, options.scheduler, show)
    if totals["files"]:
        errors, words = totals["errors"], totals["words"]
        rate = f"{errors / words:.2%}" if words else "undefined"
        counts = f"errors {errors}, words {words}, files {totals['files']} of {len(corpus)}"
        print(f"WER {rate} ({counts})", file=sys.stderr)
    return status
