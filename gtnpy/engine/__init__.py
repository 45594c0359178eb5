"""Sums and best paths on plain arrays: forward-backward and Viterbi. It knows no Graph and no tape.

A *sweep* scores a graph against frames of scores without building their product. A batch is a
`PaddedBatch` or a `ListBatch`, and `sum_paths` and `best_paths` sweep it. `SweptPaths` is one item.

The engine chooses each item's step, the precision, the blocks and the split over threads.
`DagPaths` and `LinearPaths` answer the same questions about a single graph that is already built.
`Grid` sums over the lattices of transducers, and `Rows` takes the softmax of their logits.
"""

from gtnpy.engine.acyclic import CycleError, DagPaths, is_acyclic
from gtnpy.engine.batches import ListBatch, PackedGraphs, PaddedBatch
from gtnpy.engine.grid import Grid, Move
from gtnpy.engine.linear import LinearPaths
from gtnpy.engine.paths import BestPath, ByColumn, Paths
from gtnpy.engine.prepared import PreparedGraph, prepare
from gtnpy.engine.sampling import draw_path
from gtnpy.engine.softmax import Rows
from gtnpy.engine.sums import Sums, Wanted, best_paths, sum_paths
from gtnpy.engine.swept import SweptPaths

__all__ = [
    "BestPath",
    "ByColumn",
    "CycleError",
    "DagPaths",
    "Grid",
    "LinearPaths",
    "ListBatch",
    "Move",
    "PackedGraphs",
    "PaddedBatch",
    "Paths",
    "PreparedGraph",
    "Rows",
    "Sums",
    "SweptPaths",
    "Wanted",
    "best_paths",
    "draw_path",
    "is_acyclic",
    "prepare",
    "sum_paths",
]
