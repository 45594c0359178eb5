"""Standard output, and one-line messages on standard error."""

import io
import re
import sys
from collections.abc import Callable

# The library's messages name its functions' arguments, for which the commands have options.
_OPTION_ARGUMENTS = (
    "beam|blank|closed|device|grammar|hotwords|lm|lm_weight|prune|words"
    "|(?:hotword|unknown|word)_score"
)
_IN_COMMAND_TERMS: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    (rf"\w+\(\): argument ({_OPTION_ARGUMENTS})\b", lambda name: "--" + name[1].replace("_", "-")),
    (r"\w+\(\): argument (?:\d+ \((\w+)\)|(\w+))", r"\1\2"),
    (r"^sentences has", "the text has"),
    (r"^order must", "--order must"),
    (r"^g(?:raph)? has", "the graph has"),
    (r"acceptor=True", "--acceptor"),
    (r"acceptor=False", "--no-acceptor"),
    (r'\bzero="(\w+)"', r"--zero \1"),
    (r"\bzero=", "--zero"),
    (r"\blabel_offset=", "--label-offset="),
    (r"\b([io]symbols)=", r"--\1"),
    (r"\bnumeric_columns=", "--numeric-columns="),
    (r"(the lexicon is in .*) encoding=", r"\1 --lexicon-encoding"),
    (r"(the model is in .*) encoding=", r"\1 --lm-encoding"),
    (r"(the table is in another encoding), name it with encoding=", r"\1, save it as UTF-8"),
    (r"choose one with language=", "choose one with --language"),
    (r"Tokens\(\.\.\., blank=INDEX\)", "--blank INDEX"),
    (r"give blank=(\d+) with the tokens", r"give --blank \1"),
)


def use_utf8() -> None:
    """Results are UTF-8 files wherever they are sent. A terminal gets escapes for what it lacks."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def described(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join([str(error) or type(error).__name__, *getattr(error, "__notes__", ())])


def complain(message: str) -> None:
    for pattern, replacement in _IN_COMMAND_TERMS:
        message = re.sub(pattern, replacement, message)
    print("gtnpy:", " ".join(message.strip().splitlines()), file=sys.stderr, flush=True)
