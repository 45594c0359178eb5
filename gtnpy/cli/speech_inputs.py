"""The options and the input files that the commands for speech share."""

import argparse
import math
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from gtnpy.cli.hearing import Hearing
from gtnpy.cli.streams import STANDARD, check_files, input_file
from gtnpy.cli.utterances import (
    Utterance,
    distinct,
    find_utterances,
    piped_utterances,
    warn_of_subfolders,
)
from gtnpy.core.arguments import ArgumentError
from gtnpy.formats.files import as_encoding, read_stored
from gtnpy.speech import AcousticModel, Lexicon, Tokens
from gtnpy.speech.audio.sound import SOUND_MAGICS, is_sound_name
from gtnpy.speech.decoding.defaults import are_word_pieces
from gtnpy.speech.text.lexicon_file import MOST_COLUMNS
from gtnpy.speech.text.numbers import is_language_code
from gtnpy.speech.text.token_files import files_read

_USUAL_FRAME_SECONDS = 0.02
_MODEL_ADVICE = "give a CTC model, such as --model facebook/wav2vec2-base-960h for English"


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
    add(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="sound files, emissions (.npy, .npz, .ark or .scp), folders of those, or -",
    )
    either = parser.add_mutually_exclusive_group().add_argument
    either("--model", metavar="NAME", help="for sound: a CTC model of transformers, or its folder")
    either(
        "--tokens", metavar="FILE", help="for emissions: the model's symbols, such as vocab.json"
    )
    add("--device", default="cpu", help="where the model runs, such as cuda (default: cpu)")
    add(
        "--language",
        metavar="CODE",
        help="such as en: spells out numbers, and chooses among a model's languages",
    )
    add(
        "--frame-seconds",
        type=positive(float),
        metavar="S",
        help="the time between frames (default: the model's, or 0.02 for --tokens that are letters)",
    )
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


def find_corpus(options: argparse.Namespace) -> list[Utterance]:
    if options.model is None and options.tokens is None:
        raise ValueError(f"for sound, {_MODEL_ADVICE}; for emissions, give their --tokens")
    corpus = []
    for name in dict.fromkeys(options.inputs):
        if name == STANDARD:
            corpus += piped_utterances(read_stored(input_file(name)))
        else:
            corpus += find_utterances(name, prefers_sound=options.model is not None)
    sounds = [
        each.path
        for each in corpus
        if is_sound_name(each.path) or (each.data or b"").startswith(SOUND_MAGICS)
    ]
    if sounds and options.model is None:
        raise ValueError(f"{sounds[0]} is sound, so in place of --tokens, {_MODEL_ADVICE}")
    for name in filter(os.path.isdir, dict.fromkeys(options.inputs)):
        warn_of_subfolders(Path(name), corpus)
    return distinct(corpus)


def model_files(options: argparse.Namespace) -> list[str]:
    """Those of the tokens or the model, and the lexicon."""
    if options.model is not None:
        names = [str(path) for path in sorted(Path(options.model).glob("*"))]
    else:
        names = [STANDARD] if options.tokens == STANDARD else list(files_read(options.tokens))
    return names if options.lexicon is None else [*names, options.lexicon]


def protect_inputs(
    options: argparse.Namespace,
    corpus: Sequence[Utterance],
    others: Iterable[str | None],
    outputs: Iterable[str],
) -> None:
    """`others` are the inputs that only this command has."""
    # An absolute path cannot be taken for `-`.
    files = {os.path.abspath(each.path) if each.data is None else STANDARD: None for each in corpus}
    lists = [name for name in options.inputs if name != STANDARD]
    check_files([*files, *lists, *model_files(options), *others], outputs)


def _tokens_with_blank(tokens: Tokens, name: object) -> Tokens:
    if tokens.blank is None:
        raise ValueError(
            f"{name}: no token is named like a blank; give --blank INDEX "
            f"({len(tokens)} if it comes after these tokens, as in NeMo's models)"
        )
    return tokens


def load_hearing(options: argparse.Namespace, writes_times: bool = True) -> Hearing:
    """What would fail for every file fails here, once."""
    if options.model is None:
        file = input_file(options.tokens)
        tokens = Tokens.load(file, blank=options.blank, language=options.language)
        tokens = _tokens_with_blank(tokens, file)
        if writes_times and options.frame_seconds is None and are_word_pieces(tokens):
            raise ValueError(
                "models of word pieces differ in the time between their frames, so give "
                "--frame-seconds: often 0.04, or 0.08 for NeMo's Parakeet and FastConformer"
            )
        return Hearing(tokens, options.frame_seconds or _USUAL_FRAME_SECONDS)
    model = AcousticModel(options.model, device=options.device, language=options.language)
    tokens = model.tokens if options.blank is None else Tokens(model.tokens, blank=options.blank)
    frame_seconds = options.frame_seconds or model.frame_seconds
    return Hearing(_tokens_with_blank(tokens, options.model), frame_seconds, model)


def load_lexicon(options: argparse.Namespace, tokens: Tokens) -> Lexicon | None:
    if options.lexicon is None:
        return None
    lexicon = Lexicon.load(
        input_file(options.lexicon),
        numeric_columns=options.numeric_columns,
        comments=options.comments,
        encoding=options.lexicon_encoding,
    )
    lexicon.indexed(tokens)  # This raises if the lexicon uses a token that the model lacks.
    return lexicon


def language_of_text(options: argparse.Namespace) -> str | None:
    """A file of tokens may give its languages any names."""
    if options.language is None or is_language_code(options.language):
        return options.language
    warnings.warn(
        f"{options.language!r} is no code such as en, so numbers are wildcards", stacklevel=1
    )
    return None
