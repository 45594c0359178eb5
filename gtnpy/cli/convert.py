"""Write a graph file in another format."""

import argparse

from gtnpy.cli import graphs
from gtnpy.cli.streams import check_files, output_file
from gtnpy.core.constants import FLOAT32, Array
from gtnpy.formats import gtn_binary, gtn_text, k2, openfst_binary, openfst_text
from gtnpy.formats.arc_lines import count_nodes
from gtnpy.formats.files import File
from gtnpy.formats.graph_files import (
    BINARY_FORMATS,
    FORMATS,
    OPENFST_FORMATS,
    GraphFile,
    in_float32,
)
from gtnpy.formats.openfst import save_openfst
from gtnpy.formats.openfst_machine import Machine, to_graph
from gtnpy.formats.precision import lost_in_float32, overflowing, rounded
from gtnpy.graph import Graph


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("graph", metavar="GRAPH", help=graphs.GRAPH_HELP)
    add("output", metavar="OUTPUT", help="the file to write, or - for standard output")
    add("--to", required=True, choices=FORMATS, help="the format to write")
    add(
        "--arc-type",
        choices=openfst_binary.COST_TYPES,
        help="for --to openfst (default: the input's, or else standard)",
    )
    add("--round", action="store_true", help="round the weights to float32")
    add("--drop-symbols", action="store_true", help="leave out the tables inside a binary FST")
    add("--drop-nodes", action="store_true", help="leave out last nodes that gtn-text cannot hold")
    graphs.add_arguments(parser)


def _writes_float32(
    weights: Array, arc_type: str, source: GraphFile, options: argparse.Namespace
) -> bool:
    """Whether the weights go to float32, which loses a digit only with --round."""
    if options.round:
        too_large = overflowing(weights, FLOAT32)
        if len(too_large):
            size = abs(too_large[0])
            raise ValueError(f"{source.file}: a weight of size {size} is too large for float32")
        return True
    if options.to == "gtn":
        way_to_keep = "write a text format"
    elif options.to == "openfst" and arc_type != "log64":
        # Never chosen unasked: OpenFst would sum the paths where it now takes the best.
        way_to_keep = "--arc-type log64 for float64 arcs, which are in the log semiring"
    else:
        return False
    lost = lost_in_float32(weights, decimal=source.form not in BINARY_FORMATS)
    if lost is not None:
        raise ValueError(
            f"{source.file}: the output holds float32, which would change the weight {lost}; "
            f"give --round to allow that, or {way_to_keep}"
        )
    return True


def _write_machine(
    output: File, machine: Machine, source: GraphFile, options: argparse.Namespace
) -> None:
    """Between OpenFst's formats, which have final costs, symbol tables and arc types to keep."""
    arc_type = options.arc_type or machine.arc_type or "standard"
    if _writes_float32(machine.all_costs(), arc_type, source, options):
        machine = machine._replace(
            costs=rounded(machine.costs, FLOAT32), finals=rounded(machine.finals, FLOAT32)
        )
    if options.to == "openfst-text":
        openfst_text.write(output, machine)
    else:
        openfst_binary.write(output, machine, arc_type)


def _refuse_to_lose_nodes(g: Graph, source: GraphFile) -> None:
    kept = count_nodes(g.src, g.dst, g.start_nodes, g.accept_nodes)
    if kept < g.num_nodes():
        raise ValueError(
            f"{source.file}: the nodes from {kept} on have no arcs and neither start nor accept, "
            "so gtn-text has no place for them; give --drop-nodes to leave them out"
        )


def _write_graph(output: File, g: Graph, source: GraphFile, options: argparse.Namespace) -> None:
    arc_type = options.arc_type or "standard"
    if _writes_float32(g.weights_to_numpy(), arc_type, source, options):
        g = in_float32(g)
    if options.to == "gtn":
        gtn_binary.save(output, g)
    elif options.to == "gtn-text":
        if not options.drop_nodes:
            _refuse_to_lose_nodes(g, source)
        gtn_text.savetxt(output, g)
    elif options.to == "k2":
        k2.save_k2(output, g, zero=options.zero)
    else:
        text = options.to == "openfst-text"
        save_openfst(output, g, text=text, label_offset=options.label_offset, arc_type=arc_type)


def _read_machine(source: GraphFile, options: argparse.Namespace) -> Machine:
    with graphs.naming_the_format(source, options):
        machine = source.machine()
    if options.drop_symbols:
        return machine._replace(symbol_tables={})
    if machine.symbol_tables and options.to != "openfst":
        raise ValueError(
            f"{source.file}: this FST holds symbol tables, and {options.to} has no place for "
            "them; give --drop-symbols to write the labels' numbers alone"
        )
    return machine


def run(options: argparse.Namespace) -> int:
    if options.arc_type and options.to != "openfst":
        raise ValueError("--arc-type applies only to --to openfst")
    check_files([options.graph, options.isymbols, options.osymbols], [options.output])
    source = graphs.read_file(options.graph, options, graphs.read_tables(options))
    output = output_file(options.output)
    if source.form in OPENFST_FORMATS:
        machine = _read_machine(source, options)
        if options.to in OPENFST_FORMATS:
            _write_machine(output, machine, source, options)
            return 0
        g = to_graph(machine, source.file, options.label_offset)
    elif options.label_offset and options.to not in OPENFST_FORMATS:
        raise ValueError("--label-offset applies only to OpenFst's files")
    else:
        with graphs.naming_the_format(source, options):
            g = source.graph()
    _write_graph(output, g, source, options)
    return 0
