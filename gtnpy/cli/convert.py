"""Write a graph file in another format."""

import argparse

from gtnpy.cli import graphs
from gtnpy.formats.graph_files import FORMATS, save_graph


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graph", metavar="GRAPH")
    parser.add_argument("output", metavar="OUTPUT")
    parser.add_argument("--to", required=True, choices=FORMATS, help="the format to write")
    graphs.add_arguments(parser)


def run(options: argparse.Namespace) -> int:
    g, form = graphs.read(options.graph, options)
    if options.label_offset and "openfst" not in form + options.to:
        raise ValueError("--label-offset applies only to OpenFst's files")
    save_graph(options.output, g, options.to, label_offset=options.label_offset)
    return 0
