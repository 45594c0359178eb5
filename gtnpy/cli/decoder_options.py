"""The options that make a `Decoder`, which `decode` and `tune` share."""

import argparse
import re

from gtnpy.cli import speech_inputs
from gtnpy.cli.graphs import read_named_graph
from gtnpy.cli.streams import input_file
from gtnpy.formats.files import read_text
from gtnpy.formats.symbols import load_symbols
from gtnpy.graph import Graph
from gtnpy.speech import Decoder, ErrorCounts, NgramLM, Tokens
from gtnpy.speech.decoding.defaults import HOTWORD_SCORE
from gtnpy.speech.text.letters import is_unspaced

_COMMA = re.compile("[,\uff0c\u3001\u060c]")  # Also as Chinese, Japanese and Arabic write it.
# After a space alone, a whole number could be part of the phrase, as in "Catch 22".
_WITH_BONUS = re.compile(
    r"(?P<phrase>.*?\S)(?:\s*[\t,:]\s*|\s+(?=[-+]|\d*\.\d))"
    r"(?P<bonus>[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)"
)
_ARC = re.compile(r"\d+\s+\d+\s+\S")
_NUMBERS = {
    "beam": "how far behind the best a hypothesis may fall",
    "lm_weight": "the factor on the model's natural logarithms",
    "word_score": "added for each word",
    "hotword_score": "added for each hotword",
    "unknown_score": "the log-probability of an unknown word",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--lm",
        metavar="FILE",
        help="an n-gram model: ARPA, plain or gzipped, or one from `gtnpy lm`",
    )
    add(
        "--lm-encoding",
        type=speech_inputs.encoding,
        default="utf-8",
        metavar="NAME",
        help="default: utf-8",
    )
    add(
        "--grammar",
        metavar="FILE",
        help="the only sentences allowed, one a line, or with --words a graph",
    )
    add("--words", metavar="FILE", help="the symbol table of that graph's labels")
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
    add(
        "--hotwords-file",
        metavar="FILE",
        help="a phrase a line, with any bonus after a tab or a colon",
    )
    add("--closed", action="store_true", help="allow only the lexicon's or the model's words")


def files(options: argparse.Namespace) -> list[str | None]:
    return [options.lm, options.grammar, options.words, options.hotwords_file]


def _lines(name: str) -> list[str]:
    """Without blank lines and comments."""
    lines = (line.strip() for line in read_text(input_file(name)).split("\n"))
    return [line for line in lines if line and not line.startswith("#")]


def _hotwords(options: argparse.Namespace) -> dict[str, float]:
    default = HOTWORD_SCORE if options.hotword_score is None else options.hotword_score
    bonuses = dict.fromkeys(_COMMA.split(",".join(options.hotwords)), default)
    for line in [] if options.hotwords_file is None else _lines(options.hotwords_file):
        line = re.sub(r"\s+", lambda gap: "\t" if "\t" in gap[0] else " ", line)
        if fields := _WITH_BONUS.fullmatch(line):
            bonuses[fields["phrase"]] = float(fields["bonus"])
        else:
            bonuses[line] = default
    return bonuses


def _grammar(options: argparse.Namespace, words: dict[int, str] | None) -> Graph | list[str] | None:
    if options.grammar is None:
        return None
    if words is not None:
        return read_named_graph(options.grammar, words)
    lines = _lines(options.grammar)
    if lines and _ARC.match(lines[0]) and all(line[0].isdigit() for line in lines):
        raise ValueError(
            f"{options.grammar}: this looks like a graph, so --words must name its labels"
        )
    return lines


def make_decoder(options: argparse.Namespace, tokens: Tokens) -> Decoder:
    lexicon = speech_inputs.load_lexicon(options, tokens)
    lm = None
    if options.lm is not None:
        lm = NgramLM.load(input_file(options.lm), encoding=options.lm_encoding)
    if options.lm is not None and options.grammar is not None:
        raise ValueError("--grammar takes the place of --lm; give only one of them")
    if options.words is not None and options.grammar is None:
        raise ValueError("--words names the labels of a graph, so it needs --grammar")
    words = None if options.words is None else load_symbols(input_file(options.words))
    numbers = {name: getattr(options, name) for name in _NUMBERS}
    given = {name: value for name, value in numbers.items() if value is not None}
    try:
        return Decoder(
            tokens,
            lm=lm,
            lexicon=lexicon,
            grammar=_grammar(options, words),
            words=words,
            hotwords=_hotwords(options),
            closed=options.closed,
            **given,
        )
    except ValueError as error:
        if options.hotwords_file and re.search(r"hotwords has '\d+'", str(error)):
            error.add_note(f"(in {options.hotwords_file}, put a tab or a colon before a bonus)")
        raise


def error_rate(counts: ErrorCounts, references: list[str], files: str) -> str:
    """It is of characters if most of the text is in a script without spaces."""
    letters = [letter for text in references[:100] for letter in text if letter.isalpha()]
    name, units = (
        ("CER", "characters")
        if 2 * sum(map(is_unspaced, letters)) > len(letters)
        else ("WER", "words")
    )
    rate = f"{counts.rate:.2%}" if counts.words else "undefined"
    return (
        f"{name} {rate} (errors {counts.errors}, {units} {counts.words}, files {files}): "
        f"substitutions {counts.substitutions}, insertions {counts.insertions}, "
        f"deletions {counts.deletions}"
    )
