"""What `info`, `draw` and `convert` share: reading a graph in any format."""

import argparse

from gtnpy.formats.graph_files import FORMATS, candidate_formats, load_graph
from gtnpy.graph import Graph


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--from", dest="source", choices=FORMATS, help="the format (default: told from the file)")
    add(
        "--acceptor",
        action=argparse.BooleanOptionalAction,
        help="whether a fourth field is a weight",
    )
    add(
        "--label-offset", type=int, default=0, metavar="N", help="OpenFst's labels less the graph's"
    )
    add("--isymbols", metavar="FILE", help="the names of the input labels")
    add("--osymbols", metavar="FILE", help="the names of the output labels")


def read(path: str, options: argparse.Namespace, names_in_file: bool = True) -> tuple[Graph, str]:
    """The graph and its format."""
    forms = [options.source] if options.source else candidate_formats(path)
    if len(forms) != 1:
        problem = f"this could be {' or '.join(forms)}" if forms else "this fits no graph format"
        raise ValueError(f"{path}: {problem}; name the format with --from")
    tables = {"isymbols": options.isymbols, "osymbols": options.osymbols} if names_in_file else {}
    try:
        graph = load_graph(
            path, forms[0], acceptor=options.acceptor, label_offset=options.label_offset, **tables
        )
    except ValueError as error:
        if not options.source and forms[0] not in ("gtn", "openfst"):
            error.add_note(f"(read as {forms[0]}; --from names another format)")
        raise
    return graph, forms[0]
