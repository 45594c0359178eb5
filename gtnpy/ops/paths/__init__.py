"""Sums and maxima over a graph's accepting paths, by whichever algorithm suits the graph."""

from typing import TypeAlias

from gtnpy.core.topology import LinearTopology
from gtnpy.core.values import Value
from gtnpy.engine import DagPaths, LinearPaths, Paths, is_acyclic
from gtnpy.ops.paths.cyclic import CyclicPaths
from gtnpy.ops.paths.forms import sweep_of
from gtnpy.ops.paths.products import ProductPaths
from gtnpy.ops.products.lazy import LazyValue, swept_product
from gtnpy.ops.results import refuse_failure

AnyPaths: TypeAlias = Paths | ProductPaths


def paths_of(value: Value, allow_cycles: bool = False) -> AnyPaths:
    if type(value) is LazyValue:
        sweep = sweep_of(value.product)
        if sweep is not None:
            return ProductPaths(value.product, *sweep)
    topology = value.topology
    if type(topology) is LinearTopology:
        return LinearPaths(topology.num_frames, topology.num_classes, value.weights)
    if topology.has_failure_arcs is not False:
        refuse_failure(topology, "g")
    if allow_cycles and not is_acyclic(topology):
        return CyclicPaths(topology, value.weights)
    return DagPaths(topology, value.weights)


def swept_paths_of(value: Value) -> ProductPaths | None:
    """None unless it is a lazy product that can be scored without its lattice."""
    paths = paths_of(value) if swept_product(value) else None
    return paths if isinstance(paths, ProductPaths) else None
