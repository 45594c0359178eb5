"""Sums and maxima over a graph's accepting paths, by whichever algorithm suits the graph."""

from gtnpy.draft import Value
from gtnpy.ops.deferred import Deferred
from gtnpy.ops.paths.base import Paths
from gtnpy.ops.paths.dag import DagPaths
from gtnpy.ops.paths.frames import FramePaths
from gtnpy.ops.paths.sweep import sweep_paths
from gtnpy.topology import LinearTopology

__all__ = ["Paths", "paths_of"]


def paths_of(value: Value) -> Paths:
    if type(value) is Deferred and (paths := sweep_paths(value.lattice)) is not None:
        return paths
    topology = value.topology
    if type(topology) is LinearTopology:
        return FramePaths(topology, (value.weights,))
    return DagPaths(topology, (value.weights,))
