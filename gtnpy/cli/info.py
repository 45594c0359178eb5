"""Describe graph files."""

import argparse

import numpy as np

import gtnpy as gtn
from gtnpy.cli import console, graphs
from gtnpy.kernels.jit import Array
from gtnpy.ops.paths.dag import is_acyclic


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("graphs", nargs="+", metavar="GRAPH")
    graphs.add_arguments(parser)


def _extent(values: Array) -> str:
    return f"{values.min()!s} to {values.max()!s}" if len(values) else "none"


def _facts(g: gtn.Graph) -> dict[str, object]:
    return {
        "kind": "acceptor" if np.array_equal(g.ilabels, g.olabels) else "transducer",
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
        "useful nodes": gtn.connect(g).num_nodes(),
        "useful cycles": "no" if is_acyclic(g._snapshot().topology) else "yes",
    }


def run(options: argparse.Namespace) -> int:
    status = 0
    for path in options.graphs:
        try:
            g, form = graphs.read(path, options)
        except (OSError, ValueError, IndexError) as error:
            console.complain(console.described(error))
            status = 1
            continue
        print(path)
        for name, value in {"format": form, **_facts(g)}.items():
            print(f"  {name:<16}{value}")
    return status
