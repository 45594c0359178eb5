"""Draw a graph file with Graphviz."""

import argparse
import dataclasses
import os

import gtnpy as gtn
from gtnpy.cli import graphs
from gtnpy.cli.streams import STANDARD, check_files, output_file
from gtnpy.core.constants import Array
from gtnpy.formats import openfst_binary
from gtnpy.formats.graph_files import OPENFST_FORMATS, GraphFile


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("graph", metavar="GRAPH", help=graphs.GRAPH_HELP)
    add("picture", metavar="PICTURE", help="such as g.svg or g.dot, or - for standard output")
    add("--format", help="such as svg (default: the picture's extension, or dot for -)")
    graphs.add_arguments(parser)


def _picture_format(options: argparse.Namespace) -> str:
    if options.format:
        kind: str = options.format
    elif options.picture == STANDARD:
        kind = "dot"
    else:
        _, extension = os.path.splitext(options.picture)
        kind = extension.removeprefix(".")
    if not kind:
        raise ValueError(
            f"{options.picture}: the name must end in a format, such as .svg or .dot, "
            "unless you give --format"
        )
    return kind.lower()


def _graph(source: GraphFile, options: argparse.Namespace) -> gtn.Graph:
    """A text file's labels may be numbers or names, and the tables serve the picture anyway."""
    try:
        return graphs.graph_to_show(source, options)
    except ValueError as error:
        numbered = dataclasses.replace(source, isymbols=None, osymbols=None)
        try:
            return graphs.graph_to_show(numbered, options)
        except ValueError:
            raise error from None


def _shifted(table: dict[int, str], offset: int) -> dict[int, str]:
    return {label - offset: name for label, name in table.items()}


def _table_inside(source: GraphFile, side: str) -> dict[int, str]:
    if source.form != "openfst":
        return {}
    table = openfst_binary.Reader(source.file, source.data).tables.get(side)
    if table is None:
        return {}
    return {label: symbol.decode(errors="replace") for _, symbol, label in table.entries}


def _names(
    source: GraphFile, side: str, given: dict[int, str] | None, labels: Array
) -> dict[int, str]:
    """From the table that was given, or else from the one inside a binary FST."""
    offset = source.label_offset if source.form in OPENFST_FORMATS else 0
    if given is not None:
        return _shifted(given, offset)
    inside = _table_inside(source, side)
    if not inside:
        return {}
    # Nobody asked for this table, so a label that it lacks is no error.
    numbers = {label: str(label) for label in labels.tolist()}
    return numbers | _shifted(inside, offset)


def run(options: argparse.Namespace) -> int:
    kind = _picture_format(options)
    check_files([options.graph, options.isymbols, options.osymbols], [options.picture])
    tables = graphs.read_tables(options)
    source = graphs.read_file(options.graph, options, tables)
    g = _graph(source, options)
    isymbols = _names(source, "input", tables.isymbols, g.ilabels)
    osymbols = _names(source, "output", tables.osymbols, g.olabels)
    picture = output_file(options.picture)
    if kind in ("dot", "gv"):
        gtn.write_dot(g, picture, isymbols, osymbols)
    else:
        gtn.draw(g, picture, isymbols, osymbols, format=kind)
    return 0
