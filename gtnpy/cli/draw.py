"""Draw a graph file with Graphviz."""

import argparse
import os

import gtnpy as gtn
from gtnpy.cli import graphs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", metavar="GRAPH")
    parser.add_argument("picture", metavar="PICTURE", help="such as g.svg, g.pdf, g.png or g.dot")
    graphs.add_arguments(parser)


def _names(path: str | None, side: str, offset: int) -> dict[int, str]:
    table = gtn.load_symbols(path, side=side) if path else {}
    return {label - offset: name for label, name in table.items()}


def run(options: argparse.Namespace) -> int:
    kind = os.path.splitext(options.picture)[1].lower()
    if not kind:
        raise ValueError(f"{options.picture}: the name must end in a format, such as .svg or .dot")
    try:  # A text file's labels may be numbers or names, and the tables serve the picture anyway.
        g, form = graphs.read(options.graph, options)
    except ValueError as error:
        try:
            g, form = graphs.read(options.graph, options, names_in_file=False)
        except ValueError:
            raise error from None
    offset = options.label_offset if form.startswith("openfst") else 0
    inputs, outputs = (
        _names(options.isymbols, "input", offset),
        _names(options.osymbols, "output", offset),
    )
    (gtn.write_dot if kind in (".dot", ".gv") else gtn.draw)(g, options.picture, inputs, outputs)
    return 0
