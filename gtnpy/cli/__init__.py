"""The `gtnpy` command."""

import argparse
from collections.abc import Sequence

import gtnpy
from gtnpy.cli import demo


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="gtnpy", description=gtnpy.__doc__)
    parser.add_argument("--version", action="version", version=gtnpy.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("demo", help=demo.__doc__).set_defaults(run=demo.run)
    parser.parse_args(arguments).run()
    return 0
