"""Sums and maxima over a graph's accepting paths, by whichever algorithm suits the graph."""

from gtnpy.core.topology import LinearTopology
from gtnpy.core.values import Value
from gtnpy.ops.paths.base import Paths
from gtnpy.ops.paths.cyclic import CyclicPaths
from gtnpy.ops.paths.dag import DagPaths, is_acyclic
from gtnpy.ops.paths.frames import FramePaths
from gtnpy.ops.paths.layered import LayeredPaths
from gtnpy.ops.paths.sweep import SweepPaths
from gtnpy.ops.products.lazy import Deferred
from gtnpy.ops.results import refuse_failure

__all__ = ["Paths", "paths_of"]


def paths_of(value: Value, allow_cycles: bool = False) -> Paths:
    if type(value) is Deferred:
        lattice, side = value.lattice, value.lattice.frames_side
        frames, graph = lattice.topologies[side], lattice.topologies[1 - side]
        paths = (SweepPaths if type(frames) is LinearTopology else LayeredPaths)(
            lattice, frames, graph
        )
        if paths.layout:
            return paths
    topology = value.topology
    if type(topology) is LinearTopology:
        return FramePaths(topology, (value.weights,))
    if topology.has_failure_arcs is not False:
        refuse_failure(topology, "g")
    if allow_cycles and not topology.cached(is_acyclic):
        return CyclicPaths(topology, (value.weights,))
    return DagPaths(topology, (value.weights,))
