"""Random paths, drawn one arc at a time."""

import random
import weakref
from typing import Annotated, NamedTuple

import numpy as np

from gtnpy.core.arguments import Count, Flag, as_int
from gtnpy.core.constants import DST, ILABEL, Array
from gtnpy.core.topology import EMPTY, MAX_COUNT, Topology, chain, check_size
from gtnpy.core.values import Value
from gtnpy.engine import SweptPaths, draw_path, is_acyclic
from gtnpy.graph import Graph, leaf, snapshot
from gtnpy.list_forms import operation
from gtnpy.ops import best
from gtnpy.ops.distances.distances import Distances
from gtnpy.ops.listing import sample_kernels as kernels
from gtnpy.ops.listing.sample_kernels import Choices
from gtnpy.ops.paths import swept_paths_of
from gtnpy.ops.results import SAFE_TO_ADD, checked_operand, finite_operand, from_arc_map
from gtnpy.tape.arc_maps import Gather

Seed = Annotated[int, lambda value: as_int(value, 0, 2**64 - 1)]

_default_generator = random.Random(0)  # As in GTN, each process draws the same sequence.
_LONGEST_AIMLESS_WALK = 1000
_USUAL_LENGTH = 1024  # A longer walk is taken twice: first to learn its length.
_FEWEST_SWEPT_ARCS = 100_000  # A smaller lattice is built, and then serves any number of samples.
_UNUSED = np.zeros(0)  # The kernel takes probabilities even when it reads none.


class _CachedProbabilities(NamedTuple):
    weights: weakref.ref[Array]  # A topology outlives its weights, and must not keep them alive.
    cumulative: Array


@operation
def sample(
    g: Graph, max_length: Count | None = None, *, weighted: Flag = False, seed: Seed | None = None
) -> Graph:
    """A random accepting path. Gradients reach the graph through the path's weights.

    Args:
        g: Any graph without failure arcs.
        max_length: A walk that reaches this many arcs is cut back to its last accept node. By
            default there is no limit, except for GTN's 1,000 on an unweighted walk with cycles.
        weighted: Whether a path is drawn in proportion to exp(score). Otherwise each step picks
            evenly among a node's arcs and, on an accept node, stopping.
        seed: The same seed gives the same path.

    Returns:
        A chain that keeps its epsilon arcs, or a graph of no nodes if the walk fails.
    """
    generator = _default_generator if seed is None else random.Random(seed)
    if max_length is None:
        max_length = MAX_COUNT if weighted else _longest_aimless_walk(snapshot(g).topology)
    if weighted:
        drawn = _sample_of_product(snapshot(g), max_length, generator)
        if drawn is not None:
            return drawn
        value = finite_operand(g)
        path = random_walk(value.topology, max_length, generator, _cached_probabilities(value))
    else:
        value = checked_operand(g)
        path = random_walk(value.topology, max_length, generator)
    if path is None:
        return leaf(EMPTY, np.zeros(0, value.dtype), calc_grad=True)
    return path_graph(value, path)


def _longest_aimless_walk(topology: Topology) -> int:
    """`is_acyclic` overlooks a cycle that leads nowhere, so the limit stays finite."""
    if is_acyclic(topology):
        return max(topology.num_nodes, _LONGEST_AIMLESS_WALK)
    return _LONGEST_AIMLESS_WALK


def _sample_of_product(value: Value, max_length: int, generator: random.Random) -> Graph | None:
    """None unless `value` is a large lazy product, with weights that are safe to add."""
    paths = swept_paths_of(value)
    if paths is None or not isinstance(paths.swept, SweptPaths):
        return None
    swept = paths.swept
    if swept.num_frames * len(swept.arc_weights) < _FEWEST_SWEPT_ARCS:
        return None
    if not all(float(weights.max(initial=0)) < SAFE_TO_ADD for weights in swept.weights):
        return None
    path = draw_path(swept, max_length, np.random.default_rng(generator.getrandbits(63)))
    return best.path_graph(value, paths, path)


def path_graph(value: Value, path: Array) -> Graph:
    """These arcs of a graph, as a chain."""
    ilabels, olabels = value.topology.arcs[ILABEL:, path]
    return from_arc_map(chain(ilabels, olabels), Gather(path[None], len(value.weights)), value)


def random_walk(
    topology: Topology, max_length: int, generator: random.Random, cumulative: Array | None = None
) -> Array | None:
    """The arcs of a walk that ends on an accept node, or None if it fails.

    Without the `cumulative` probabilities of the choices, all of a node's are equally likely.
    """
    choices = topology.cached(_list_choices)
    weighted = cumulative is not None
    if cumulative is None:
        cumulative = _UNUSED
    seed = generator.getrandbits(63)
    path = np.empty(min(max_length, _USUAL_LENGTH), np.int32)
    length = kernels.walk(choices, weighted, cumulative, seed, max_length, path)
    if length == kernels.FAILED:
        return None
    if length > len(path):
        check_size("sample", length + 1, length, 32)
        path = np.empty(length, np.int32)
        kernels.walk(choices, weighted, cumulative, seed, max_length, path)
    return path[:length]


def _list_choices(topology: Topology) -> Choices:
    check_size("sample", 0, 3 * topology.num_nodes + 2 + topology.num_arcs, 8)
    arcs = topology.arcs
    node_flags = topology.node_flags
    bounds = np.empty(topology.num_nodes + 2, np.int32)
    options = kernels.list_choices(arcs, node_flags, topology.visiting_order(), bounds)
    return Choices(bounds, options, arcs[DST], node_flags)


def _cached_probabilities(value: Value) -> Array:
    """`_cumulative_probabilities`, which a topology remembers for its latest weights."""
    cache = value.topology.cache
    cached: _CachedProbabilities | None = cache.get(_CachedProbabilities)
    if cached is None or cached.weights() is not value.weights:
        cached = _CachedProbabilities(weakref.ref(value.weights), _cumulative_probabilities(value))
        cache[_CachedProbabilities] = cached
    return cached.cumulative


def _cumulative_probabilities(value: Value) -> Array:
    """Running totals, within each node, of its choices' unnormalised probabilities.

    A choice is as likely as the sum over all the paths to acceptance that begin with it.
    """
    topology = value.topology
    choices = topology.cached(_list_choices)
    to_accept = Distances(topology, value.weights, "log", to_accept=True).weights
    with np.errstate(over="ignore"):
        arc_scores = value.weights + to_accept[choices.destinations]
    arc_scores = np.append(arc_scores, 0)  # STOP is -1, so this last entry is its score.
    first_start = choices.bounds[topology.num_nodes]
    arcs = choices.options[:first_start]
    starts = choices.options[first_start:]
    scores = np.concatenate((arc_scores[arcs], to_accept[starts]))

    # Scores are taken against the node's best, since with huge weights its total is rounded too far.
    best = np.maximum.reduceat(np.append(scores, -np.inf), choices.bounds[:-1])
    # Where no choice is possible, subtracting inf gives probabilities of 0 and not NaN.
    best = np.where(best > -np.inf, best, np.inf)
    probabilities = np.exp(scores - best.repeat(np.diff(choices.bounds)))
    kernels.accumulate_within_nodes(choices.bounds, probabilities)
    return probabilities
