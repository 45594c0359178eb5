"""The options and the input files that `align` and `decode` share."""

import argparse
import math
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from gtnpy.cli.corpus import Utterance, distinct, find_utterances
from gtnpy.cli.streams import STANDARD, check_files, input_file
from gtnpy.core.arguments import ArgumentError
from gtnpy.formats.files import as_encoding, read_stored
from gtnpy.formats.transcripts import read_transcript, read_transcripts
from gtnpy.speech import Lexicon, Tokens
from gtnpy.speech.text.lexicon_file import MOST_COLUMNS
from gtnpy.speech.text.token_files import files_read

_STANDARD_INPUT = Path("stdin")  # Its stem is the id of emissions that come from there.


def positive(kind: type[int] | type[float]) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return value

    return number


def encoding(name: str) -> str:
    try:
        return as_encoding(name)
    except ArgumentError as error:
        raise argparse.ArgumentTypeError(error.problem) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("emissions", nargs="+", metavar="EMISSIONS", help=".npy files, folders of them, or -")
    add(
        "--tokens",
        required=True,
        metavar="FILE",
        help="the model's symbols, such as vocab.json or tokens.txt, or its folder",
    )
    add("--language", metavar="CODE", help="which tokens to use, if the file has several languages")
    add("--blank", type=int, metavar="INDEX", help="the blank's column (default: found by name)")
    add("--lexicon", metavar="FILE", help="the spellings or pronunciations of words")
    add("--lexicon-encoding", type=encoding, default="utf-8", metavar="NAME", help="default: utf-8")
    add(
        "--numeric-columns",
        type=int,
        choices=range(MOST_COLUMNS + 1),
        metavar="N",
        help="how many numbers follow each word of the lexicon (default: found from the file)",
    )
    add(
        "--comments",
        action=argparse.BooleanOptionalAction,
        help="whether a lone # begins a comment in the lexicon (default: found from the file)",
    )
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def find_corpus(names: Sequence[str]) -> list[Utterance]:
    corpus = []
    for name in dict.fromkeys(names):
        if name == STANDARD:
            corpus.append(Utterance(_STANDARD_INPUT, data=read_stored(input_file(name))))
        else:
            corpus += find_utterances(name)
    return distinct(corpus)


def protect_inputs(
    options: argparse.Namespace,
    corpus: Sequence[Utterance],
    others: Iterable[str | None],
    outputs: Iterable[str],
) -> None:
    """`others` are the inputs that only this command has."""
    # An absolute path cannot be taken for `-`.
    emissions = [os.path.abspath(each.path) if each.data is None else STANDARD for each in corpus]
    tokens = [STANDARD] if options.tokens == STANDARD else files_read(options.tokens)
    check_files([*emissions, *tokens, options.lexicon, *others], outputs)


def load_tokens_and_lexicon(options: argparse.Namespace) -> tuple[Tokens, Lexicon | None]:
    """What would fail for every file fails here, once."""
    file = input_file(options.tokens)
    tokens = Tokens.load(file, blank=options.blank, language=options.language)
    if tokens.blank is None:
        raise ValueError(
            f"{file}: no token is plainly the blank; give --blank INDEX "
            f"({len(tokens)} if it comes after these tokens, as in NeMo's models)"
        )
    if options.lexicon is None:
        return tokens, None
    lexicon = Lexicon.load(
        input_file(options.lexicon),
        numeric_columns=options.numeric_columns,
        comments=options.comments,
        encoding=options.lexicon_encoding,
    )
    lexicon.indexed(tokens)  # This raises if the lexicon uses a token that the model lacks.
    return tokens, lexicon


def with_texts(corpus: Sequence[Utterance], name: str, plain: bool) -> list[Utterance]:
    """The utterances, each with its line of the file. That of a single one needs no id."""
    file = input_file(name)
    if len(corpus) == 1:
        return [corpus[0]._replace(text=read_transcript(file, corpus[0].path, plain=plain))]
    texts = read_transcripts(file, [utterance.stem for utterance in corpus])
    return [utterance._replace(text=texts.get(utterance.stem)) for utterance in corpus]
