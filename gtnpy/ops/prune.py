"""Pruning a graph to the paths that score near the best."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_float
from gtnpy.core.constants import ACCEPT, DST, EPSILON, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.topology import Topology, chain_flags
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.list_forms import operation
from gtnpy.ops.arithmetic import scale
from gtnpy.ops.best import viterbi_score
from gtnpy.ops.distances.distances import Distances
from gtnpy.ops.origins import frame_posteriors, origins
from gtnpy.ops.paths import swept_paths_of
from gtnpy.ops.paths.locating import PartOrigin, locate_part
from gtnpy.ops.paths.rules import ThroughProduct
from gtnpy.ops.products.lazy import LazyProduct, extendable_product, swept_product
from gtnpy.ops.rearrange import trimmed
from gtnpy.ops.results import finite_operand, from_rule, in_double
from gtnpy.ops.scores import forward_score
from gtnpy.tape.arc_maps import Gather

_ROUNDING = 1e-11  # A path's weight depends a little on the order in which its arcs are added.
_FLOAT32_ROUNDING = 1e-5  # A lattice's weights are rounded sums, and a sweep's are not.
_FEWEST_TO_NARROW = 1 << 16  # Frames times arcs.
_LARGEST_WEIGHT = 1e6  # Past this, rounding could defeat the bound on the posteriors.
_SHARPENED_BEAM = 120.0
_LEAST_LOG_POSTERIOR = -200.0  # A float64 sweep gives posteriors down to here.


def _as_beam(value: Any) -> float:
    beam = as_float(value)
    if not beam >= 0:  # NaN fails this too.
        raise ArgumentError(ValueError, f"must be 0 or more, not {beam}")
    return beam


Beam = Annotated[float, _as_beam]


def _pruned(value: Value, beam: float) -> Graph:
    topology = value.topology
    arcs = topology.arcs
    from_start = Distances(topology, value.weights, "tropical").weights
    to_accept = Distances(topology, value.weights, "tropical", to_accept=True).weights
    with np.errstate(over="ignore"):
        through_arc = from_start.take(arcs[SRC]) + value.weights + to_accept.take(arcs[DST])
    best = float(to_accept[topology.nodes_with(START)].max(initial=-np.inf))
    threshold = best - beam - _ROUNDING * (1 + abs(best))
    threshold = max(threshold, np.finfo(float).min)  # Even an infinite beam drops paths of -inf.

    # A node can lie on a good path although no good path starts or ends there.
    start_flags = np.where(to_accept >= threshold, topology.node_flags & START, 0)
    accept_flags = np.where(from_start >= threshold, topology.node_flags & ACCEPT, 0)
    reflagged = Value(
        topology.with_node_flags(start_flags | accept_flags), value.weights, value.node
    )
    return trimmed(reflagged, allowed=through_arc >= threshold)


def _may_meet_two_epsilons(product: LazyProduct) -> bool:
    """Where epsilons on both sides meet, the lattice's nodes depend on which emissions there are."""
    side = product.frames_side or 0
    earlier = swept_product(product.operands[side])
    if earlier is None:
        return False
    if len(product.operands) == 2:
        met = product.operands[1 - side].topology.arcs[OLABEL if side else ILABEL]
        if (met == EPSILON).any():
            return True
    return _may_meet_two_epsilons(earlier)


def _can_be_narrowed(product: LazyProduct) -> bool:
    """Whether leaving out emissions is worth it, and gives a part of the lattice that can be located.

    That needs one graph of emissions, and one place in the lattice for each series of the factors'
    arcs. The bound on the posteriors also needs positive scales and moderate weights.
    """
    chain = product.as_chain()
    graphs = [factor.topology for factor in chain.graph_factors()]
    if chain.layers is not None or len(chain.frames) > 1 or _may_meet_two_epsilons(product):
        return False
    if chain.linear.num_frames * max(graph.num_arcs for graph in graphs) < _FEWEST_TO_NARROW:
        return False
    if any(graph.has_failure() or len(graph.nodes_with(START)) != 1 for graph in graphs):
        return False
    weights = (factor.weights for factor in chain.factors)
    return min(chain.scales) > 0 and all(
        ((abs(each) < _LARGEST_WEIGHT) | (each == -np.inf)).all() for each in weights
    )


def _useful_emissions(value: Value, beam: float) -> Array | None:
    """The emissions' arcs that good paths may take, or None if sweeps cannot rule out most.

    A path within the beam has at least a known probability, and so has each of its arcs. Multiplying
    all the scores first gives the worse paths less of the total, which makes that bound tight.
    """
    exact = in_double(value.with_node(None))
    if swept_paths_of(exact) is None:
        return None
    best = viterbi_score(wrap(exact)).item()
    width = beam + _FLOAT32_ROUNDING * (1 + abs(best)) + 0.01
    if not math.isfinite(width):
        return None
    factor = _SHARPENED_BEAM / width
    sharpened = scale(wrap(exact), factor)
    least = factor * (best - width) - forward_score(sharpened).item()
    if not least > _LEAST_LOG_POSTERIOR:
        return None
    is_useful = frame_posteriors(sharpened).weights_to_numpy() >= math.exp(least)
    return np.flatnonzero(is_useful).astype(np.int32) if is_useful.mean() < 0.5 else None


class _Narrowed(NamedTuple):
    """The lattice of a lazy product, for only some of its emissions."""

    value: Value
    rows: Array  # For each factor, its arc behind each of the lattice's, or -1.


def _narrowed(product: LazyProduct, kept: Array) -> _Narrowed:
    chain = product.as_chain()
    factor = chain.frames[0]
    frames, classes = np.divmod(kept, np.int32(chain.linear.num_classes))
    arcs = np.stack([frames, frames + 1, classes, classes])
    topology = Topology(arcs, chain_flags(chain.linear.num_frames), has_failure_arcs=False)
    narrow = product.with_emissions(Value(topology, chain.factors[factor].weights[kept], None))
    rows = narrow.factor_arcs().copy()
    rows[factor] = np.append(kept, -1)[rows[factor]]
    built = narrow.built()
    return _Narrowed(Value(built.topology, built.weights, None), rows)


def _pruned_product(value: Value, product: LazyProduct, narrowed: _Narrowed, beam: float) -> Graph:
    result = _pruned(narrowed.value, beam)
    rows = narrowed.rows.take(origins(result, wrap(narrowed.value)), axis=1)
    pruned = snapshot(result)
    factors = [factor.topology for factor in product.factors()]
    topology = Topology(pruned.topology.arcs, pruned.topology.node_flags, has_failure_arcs=False)
    topology.origin = PartOrigin(rows, *factors)

    def from_lattice() -> Gather:
        return Gather(locate_part(product, topology, rows)[None], len(product.built().weights))

    from_factors = Gather(rows, *[factor.num_arcs for factor in factors])
    rule = ThroughProduct(from_factors, len(factors), from_lattice)
    return from_rule(topology, pruned.weights, rule, value)


@operation
def prune(g: Graph, beam: Beam) -> Graph:
    """A copy of a graph with only the nodes and arcs that lie on good enough paths.

    Epsilon arcs are kept, and gradients of any order reach the operand. A large lazy product
    is usually pruned without being built.

    Args:
        g: Any graph without failure arcs.
        beam: How far below the best path's score a path's may be.

    Raises:
        ValueError: If a weight is NaN or +inf, or a cycle has positive weight.
    """
    value = snapshot(g)
    product = extendable_product(value)
    if product is not None and _can_be_narrowed(product):
        kept = _useful_emissions(value, beam)
        if kept is not None:
            return _pruned_product(value, product, _narrowed(product, kept), beam)
    return _pruned(finite_operand(g), beam)
