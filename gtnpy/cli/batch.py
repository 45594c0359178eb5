"""What `align` and `decode` share: their inputs, and the report on a corpus as it is worked through."""

import argparse
import contextlib
import logging
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gtnpy.cli import console
from gtnpy.formats.transcripts import read_transcript, read_transcripts
from gtnpy.speech import Lexicon, Tokens
from gtnpy.speech.corpus import Failure, Job, Results, Utterance, run_locally


def positive(kind: type[int] | type[float]) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return value

    return number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("emissions", nargs="+", metavar="EMISSIONS", help=".npy files, or folders of them")
    add("--tokens", required=True, metavar="FILE", help="the model's symbols, such as vocab.json")
    add("--blank", type=int, metavar="INDEX", help="the blank's column (default: found by name)")
    add("--lexicon", metavar="FILE", help="the spellings or pronunciations of words")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def load_tokens_and_lexicon(options: argparse.Namespace) -> tuple[Tokens, Lexicon | None]:
    """What would fail for every file fails here, once."""
    tokens = Tokens.load(options.tokens, blank=options.blank)
    if tokens.blank is None:
        raise ValueError(f"{options.tokens}: no token is plainly the blank; give --blank INDEX")
    if options.lexicon is None:
        return tokens, None
    lexicon = Lexicon.load(options.lexicon)
    lexicon.indexed(tokens)
    return tokens, lexicon


def load_texts(name: str, paths: Sequence[Path], plain: bool) -> dict[str, str]:
    """The text for each emissions file, by its stem. That of a single file needs no id."""
    if len(paths) == 1:
        return {paths[0].stem: read_transcript(name, paths[0], plain=plain)}
    return read_transcripts(name, [path.stem for path in paths])


def _results(job: Job, corpus: Sequence[Utterance], scheduler: str | None) -> Results:
    if not scheduler:
        return run_locally(job, corpus)
    from gtnpy.speech.cluster import run_on_cluster

    # Dask logs tracebacks for faults that it recovers from, or that it also raises.
    for name in ("distributed", "distributed.client", "tornado"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return run_on_cluster(job, corpus, scheduler)


def work_through(
    job: Job,
    corpus: Sequence[Utterance],
    scheduler: str | None,
    show: Callable[[Utterance, Any], None],
) -> int:
    """Shows each result as it is ready, and names each file that fails. Returns the exit status."""
    failed, bar = 0, None
    with contextlib.ExitStack() as stack:
        results = stack.enter_context(contextlib.closing(_results(job, corpus, scheduler)))
        if sys.stderr.isatty() and len(corpus) > 1:
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # No thread, since workers are about to be forked.
            bar = stack.enter_context(tqdm(total=len(corpus), unit="file", leave=False))
        for utterance, result in results:
            in_the_way = sys.stdout.isatty() or isinstance(result, Failure)
            with bar.external_write_mode() if bar and in_the_way else contextlib.nullcontext():
                try:
                    if not isinstance(result, Failure):
                        show(utterance, result)
                except ValueError as error:
                    result = Failure(console.described(error))
                if isinstance(result, Failure):
                    console.complain(f"{utterance.path}: {result.reason}")
                    failed += 1
                sys.stdout.flush()
            if bar:
                bar.update()
    if failed and len(corpus) > 1:
        console.complain(f"{failed} of {len(corpus)} files failed")
    return int(failed > 0)
