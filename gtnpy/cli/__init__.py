"""The `gtnpy` command."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

import gtnpy
from gtnpy.cli import align, console, convert, decode, demo, draw, info, lm, segment, tune, warmup

# What a shell reports for a program that SIGINT or SIGPIPE ends.
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gtnpy", description=gtnpy.__doc__)
    parser.add_argument("--version", action="version", version=gtnpy.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (demo, align, segment, decode, tune, lm, info, draw, convert, warmup):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        if hasattr(module, "add_arguments"):
            module.add_arguments(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    console.use_utf8()
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: console.complain(f"warning: {message}")
            status: int = options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception as error:
        if os.environ.get("GTNPY_TRACEBACK"):
            raise
        console.complain(console.described(error))
        return 1
    return status
