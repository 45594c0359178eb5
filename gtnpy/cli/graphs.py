"""What `info`, `draw` and `convert` share: reading a graph in any format."""

import argparse
import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from gtnpy.cli.streams import input_file
from gtnpy.core.constants import FLOAT32
from gtnpy.formats import openfst_binary
from gtnpy.formats.files import File
from gtnpy.formats.graph_files import (
    BINARY_FORMATS,
    FORMATS,
    OPENFST_FORMATS,
    GraphFile,
    candidate_formats,
    in_float32,
)
from gtnpy.formats.gtn_binary import read_graph_bytes
from gtnpy.formats.k2 import ZERO_MEANINGS
from gtnpy.formats.precision import overflowing
from gtnpy.formats.symbols import load_symbols
from gtnpy.graph import Graph

GRAPH_HELP = "a graph file, or - for standard input"


class Tables(NamedTuple):
    isymbols: dict[int, str] | None
    osymbols: dict[int, str] | None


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
    add("--zero", choices=ZERO_MEANINGS, help="what label 0 is in k2's files")
    add("--isymbols", metavar="FILE", help="the names of the input labels")
    add("--osymbols", metavar="FILE", help="the names of the output labels")


def _table(name: str | None, side: str) -> dict[int, str] | None:
    return load_symbols(input_file(name), side=side) if name else None


def read_tables(options: argparse.Namespace) -> Tables:
    return Tables(_table(options.isymbols, "input"), _table(options.osymbols, "output"))


def _guessed_format(file: File, data: bytes) -> str:
    if not data:
        raise ValueError(f"{file}: this is empty; for the empty graph, name the format with --from")
    forms = candidate_formats(file, data)
    if len(forms) != 1:
        problem = f"this could be {' or '.join(forms)}" if forms else "this fits no graph format"
        raise ValueError(f"{file}: {problem}; name the format with --from")
    return forms[0]


def _format(file: File, data: bytes, named: str | None) -> str:
    if named is None:
        return _guessed_format(file, data)
    if named == "openfst" and not data:  # As when a command earlier in the pipeline has failed.
        raise ValueError(
            f"{file}: this is empty, which a binary FST never is; "
            "for the empty graph as text, give --from openfst-text"
        )
    if named in OPENFST_FORMATS:  # Either name reads both, as `load_openfst` does.
        return "openfst" if openfst_binary.is_fst(data) else "openfst-text"
    return named


def read_file(name: str, options: argparse.Namespace, tables: Tables) -> GraphFile:
    file = input_file(name)
    data = read_graph_bytes(file)
    return GraphFile(
        file,
        data,
        _format(file, data, options.source),
        acceptor=options.acceptor,
        isymbols=tables.isymbols,
        osymbols=tables.osymbols,
        label_offset=options.label_offset,
        zero=options.zero,
    )


def read_named_graph(name: str, names: dict[int, str]) -> Graph:
    """A graph in GTN's or OpenFst's formats, whose labels on both sides have these names."""
    file = input_file(name)
    data = read_graph_bytes(file)
    forms = [form for form in candidate_formats(file, data) if form != "k2"] or ["openfst-text"]
    if len(forms) > 1:
        raise ValueError(
            f"{file}: this could be {' or '.join(forms)}; convert it to a binary format"
        )
    return GraphFile(file, data, forms[0], isymbols=names, osymbols=names).graph()


@contextlib.contextmanager
def naming_the_format(source: GraphFile, options: argparse.Namespace) -> Iterator[None]:
    """A complaint about a line may only mean that the format was guessed wrong."""
    try:
        yield
    except ValueError as error:
        guessed = not options.source and source.form not in BINARY_FORMATS
        if guessed and str(error).startswith(f"{source.file}, line "):
            error.add_note(f"(read as {source.form}; --from names another format)")
        raise


def graph_to_show(source: GraphFile, options: argparse.Namespace) -> Graph:
    """Text is read as float32, as the library reads it, unless a weight is too large for that."""
    with naming_the_format(source, options):
        g = source.graph()
    if source.form in BINARY_FORMATS or len(overflowing(g.weights_to_numpy(), FLOAT32)):
        return g
    return in_float32(g)
