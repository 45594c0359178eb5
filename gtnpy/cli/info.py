"""Describe graph files."""

import argparse

import numpy as np

import gtnpy as gtn
from gtnpy.cli import console, graphs
from gtnpy.cli.streams import STANDARD, check_files
from gtnpy.core.constants import Array
from gtnpy.engine import is_acyclic
from gtnpy.graph import snapshot


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graphs", nargs="+", metavar="GRAPH", help=graphs.GRAPH_HELP)
    graphs.add_arguments(parser)


def _extent(values: Array) -> str:
    return f"{values.min()!s} to {values.max()!s}" if len(values) else "none"


def _unlabelled(g: gtn.Graph) -> gtn.Graph:
    """The same nodes and arcs, for the ops that refuse failure arcs."""
    labels = np.zeros(g.num_arcs(), np.int32)
    return gtn.Graph.from_arrays(
        g.src, g.dst, labels, start=g.start_nodes, accept=g.accept_nodes, num_nodes=g.num_nodes()
    )


def _facts(g: gtn.Graph) -> dict[str, object]:
    is_failure = g.ilabels == gtn.failure
    structure = _unlabelled(g)
    # A failure arc has no output, whether that is written as epsilon or as failure.
    acceptor = ((g.ilabels == g.olabels) | (is_failure & (g.olabels < 0))).all()
    facts: dict[str, object] = {
        "kind": "acceptor" if acceptor else "transducer",
        "nodes": g.num_nodes(),
        "start nodes": len(g.start_nodes),
        "accept nodes": len(g.accept_nodes),
        "arcs": g.num_arcs(),
        "input epsilons": np.count_nonzero(g.ilabels == gtn.epsilon),
        "output epsilons": np.count_nonzero(g.olabels == gtn.epsilon),
        "input labels": _extent(g.ilabels[g.ilabels >= 0]),
        "output labels": _extent(g.olabels[g.olabels >= 0]),
        "scores": _extent(g.weights_to_numpy()),
        "precision": g.dtype,
        "useful nodes": gtn.connect(structure).num_nodes(),
        "useful cycles": "no" if is_acyclic(snapshot(structure).topology) else "yes",
    }
    if is_failure.any():
        facts["failure arcs"] = np.count_nonzero(is_failure)
    return facts


def run(options: argparse.Namespace) -> int:
    check_files([*options.graphs, options.isymbols, options.osymbols], [STANDARD])
    tables = graphs.read_tables(options)
    status = 0
    for path in options.graphs:
        try:
            source = graphs.read_file(path, options, tables)
            g = graphs.graph_to_show(source, options)
        except (OSError, ValueError, IndexError) as error:
            console.complain(console.described(error))
            status = 1
            continue
        print(path)
        for name, value in {"format": source.form, **_facts(g)}.items():
            print(f"  {name:<16}{value}")
    return status
