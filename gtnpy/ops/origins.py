"""Questions about a product in terms of its operands: where arcs came from, and their posteriors."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_numbers, own_floats
from gtnpy.core.constants import Array
from gtnpy.core.origins import DEEPEST_ORIGIN, FramesToken, Operand, Origin, arcs_behind
from gtnpy.core.topology import LinearTopology, Topology
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.list_forms import operation
from gtnpy.ops.arithmetic import dot
from gtnpy.ops.paths import swept_paths_of
from gtnpy.ops.paths.locating import PartOrigin, PathOrigin, locate, locate_part
from gtnpy.ops.paths.products import ProductPaths
from gtnpy.ops.paths.rules import FactorPosteriorsRule
from gtnpy.ops.products.lazy import LazyProduct, swept_product
from gtnpy.ops.results import from_arc_map, from_rule
from gtnpy.ops.scores import arc_posteriors
from gtnpy.tape.arc_maps import ArcMap
from gtnpy.tape.lazy import Sparse
from gtnpy.tape.nodes import Gradients, Parents


class _Route(NamedTuple):
    start: int  # Which of the graphs that were searched it starts from.
    hops: tuple[Operand, ...]  # Each is an operand of the one before.
    token: object  # Of the graph that it ends at.


def _descend(
    token: object, origin: Origin | None, route: _Route, is_wanted: Callable[[object], bool]
) -> Iterator[_Route]:
    if is_wanted(token):
        yield route._replace(token=token)
    elif origin is not None:
        for operand in origin.operands():
            longer = route._replace(hops=(*route.hops, operand))
            yield from _descend(operand.token, operand.origin, longer, is_wanted)


def _routes(topologies: Sequence[Topology], is_wanted: Callable[[object], bool]) -> list[_Route]:
    return [
        route
        for start, topology in enumerate(topologies)
        for route in _descend(topology.token, topology.origin, _Route(start, (), None), is_wanted)
    ]


_WithToken = TypeVar("_WithToken", _Route, Operand)


def _in_order(candidates: Iterable[_WithToken], tokens: Iterable[object]) -> list[_WithToken]:
    """For each token, its first candidate after the previous token's, while there is one."""
    remaining = iter(candidates)
    found = (next((each for each in remaining if each.token is token), None) for token in tokens)
    return [each for each in found if each is not None]


def _routes_by_factors(topology: Topology, product: LazyProduct) -> list[_Route]:
    """To the lattice of a product that was pruned without being built, so that no origin names it."""
    tokens = [factor.topology.token for factor in product.factors()]
    routes = _routes([topology], lambda token: token in tokens)
    firsts = _in_order(routes, tokens)
    lasts = _in_order(reversed(routes), reversed(tokens))
    if len(firsts) < len(tokens) or any(map(operator.is_not, firsts, reversed(lasts))):
        return []
    own_arcs = np.arange(topology.num_arcs, dtype=np.int32)
    rows = np.array([_followed(own_arcs, route.hops) for route in firsts])
    arcs = locate_part(product, topology, rows)
    if (rows[:, arcs < 0] >= 0).any():
        return []
    lattice = product.built().topology
    return [_Route(0, (Operand(lattice.token, None, arcs, lattice.num_arcs),), lattice.token)]


def _only_route(topologies: Sequence[Topology], operand: Value, name: str) -> _Route:
    wanted = operand.topology.token
    routes = _routes(topologies, lambda token: token is wanted)
    product = swept_product(operand)
    if not routes and product is not None:
        routes = _routes_by_factors(topologies[0], product)
    if not routes:
        problem = (
            f"is not an operand of the first argument within its last {DEEPEST_ORIGIN} ops, "
            "or has had arcs added since"
        )
        raise ArgumentError(ValueError, problem, name)
    if len(routes) > 1:
        problem = "occurs more than once in the product; give each use a copy, union([g])"
        raise ArgumentError(ValueError, problem, name)
    return routes[0]


def _followed(arcs: Array, hops: Sequence[Operand]) -> Array:
    return functools.reduce(arcs_behind, hops, arcs)  # type: ignore[arg-type]


def _path_origin(origin: Origin | None) -> PathOrigin | None:
    """That of a path or a part of a lazy product, which may have been relabelled since."""
    if origin is None or isinstance(origin, PathOrigin):
        return origin
    operands = origin.operands()
    is_relabelling = len(operands) == 1 and operands[0].arcs is None
    return _path_origin(operands[0].origin) if is_relabelling else None


def _factor_rows(origin: PathOrigin, product: LazyProduct) -> Array | None:
    """The arcs of the product's factors that lie behind the result's, if it came from them."""
    # The graphs behind a factor may have been listed between the factors.
    tokens = [factor.topology.token for factor in product.factors()]
    factors = _in_order(origin.operands(), tokens)
    return np.array([each.arcs for each in factors]) if len(factors) == len(tokens) else None


@operation
def origins(result: Graph, operand: Graph) -> Array:
    """Which arc of an operand each arc of a product or a path came from, as k2's arc maps tell.

    An arc of emissions with C classes is numbered `frame * C + class`. This builds a lazy `result`.

    Args:
        result: A product or a path.
        operand: A graph that it was made from, through up to 8 products, paths, projections or
            prunings.

    Returns:
        An integer for each arc of `result`. It is -1 where the operand did not move, as when the
        other graph took an epsilon arc.

    Raises:
        ValueError: If `result` was not made from `operand`, or was made from it more than once.
    """
    topology = snapshot(result).topology
    arcs = np.arange(topology.num_arcs, dtype=np.int32)
    if not len(arcs):
        return arcs
    product = swept_product(snapshot(operand))
    origin = _path_origin(topology.origin)
    rows = None if product is None or origin is None else _factor_rows(origin, product)
    if product is not None and rows is not None:
        if isinstance(origin, PartOrigin):
            return locate_part(product, topology, rows)
        located = locate(product, rows)
        # Where the lattice takes one step's epsilons on several arcs, the first stands for them.
        steps, firsts = np.unique(located.steps, return_index=True)
        arcs[:] = -1
        arcs[steps] = located.arcs[firsts]
        return arcs
    return _followed(arcs, _only_route([topology], snapshot(operand), "operand").hops)


class _ToOperand(ArcMap):
    """Adds up the numbers on a result's arcs, by the arcs of an operand that they came from."""

    __slots__ = ("hops",)

    def __init__(self, hops: Sequence[Operand]) -> None:
        self.hops = [hop._replace(origin=None) for hop in hops if hop.arcs is not None]

    def forward(self, *weights: Array) -> Array:
        (numbers,) = weights
        for hop in self.hops:
            assert hop.arcs is not None
            sums = Sparse(hop.num_arcs, hop.arcs, numbers).resolve()
            if hop.failures is not None:
                takers, failures = hop.failures
                Sparse(hop.num_arcs, failures, numbers.take(takers)).add_to(sums)
            numbers = sums
        return numbers

    def backward(self, delta: Array, parents: Parents) -> Gradients:
        for hop in reversed(self.hops):
            assert hop.arcs is not None
            sums = np.append(delta, delta.dtype.type(0)).take(hop.arcs)  # The last is for no arc.
            if hop.failures is not None:
                takers, failures = hop.failures
                Sparse(len(sums), takers, delta.take(failures)).add_to(sums)
            delta = sums
        return (delta,)


def _posteriors_along(
    g: Graph, paths: ProductPaths | None, route: _Route, topology: Topology
) -> Graph:
    """Those of the arcs at the end of a route from `g`, or from its factors if it has `paths`."""
    if paths is None:
        posteriors = arc_posteriors(g)
    else:
        paths.total(keep=True)
        rule = FactorPosteriorsRule(paths, route.start)
        start = paths.product.factors()[route.start].topology
        posteriors = from_rule(start, rule.posteriors(), rule, snapshot(g))
    return from_arc_map(topology, _ToOperand(route.hops), snapshot(posteriors))


@operation
def frame_posteriors(product: Graph) -> Graph:
    """The probability of each class at each frame, over the paths of a product with emissions.

    It has a first derivative only. A lazy product is not built.

    Args:
        product: A result of `compose` or `intersect` that has emissions among its operands.

    Returns:
        A graph with the arcs of the emissions, whose weights reshape to frames x classes. With no
        path, all are 0.
    """
    paths = swept_paths_of(snapshot(product))
    if paths is not None:
        factor = paths.product.as_chain().frames[0]
        emissions = paths.product.factors()[factor].topology
        return _posteriors_along(product, paths, _Route(factor, (), emissions.token), emissions)
    routes = _routes([snapshot(product).topology], lambda token: isinstance(token, FramesToken))
    if not routes:
        raise ArgumentError(
            ValueError, "must be a product with an emissions_graph, or a part of one", "product"
        )
    if len({route.token for route in routes}) > 1:
        problem = "was made from several emissions graphs; use expected_cost, and name one with on="
        raise ArgumentError(ValueError, problem, "product")
    frames: Any = routes[0].token
    return _posteriors_along(
        product, None, routes[0], LinearTopology(frames.num_frames, frames.num_classes)
    )


def _operand_posteriors(g: Graph, operand: Graph) -> Graph:
    paths = None if swept_product(snapshot(operand)) else swept_paths_of(snapshot(g))
    searched = [snapshot(g)] if paths is None else paths.product.factors()
    route = _only_route([value.topology for value in searched], snapshot(operand), "on")
    return _posteriors_along(g, paths, route, snapshot(operand).topology)


def _as_costs(value: Any) -> Any:
    return value if isinstance(value, Graph) else as_numbers(value)


@operation
def expected_cost(
    g: Graph, costs: Annotated[Any, _as_costs, "Graph | ArrayLike"], *, on: Graph | None = None
) -> Graph:
    """The mean cost of a graph's paths, if they are drawn in proportion to exp(score).

    A path's cost is the sum of its arcs' costs, epsilon arcs included. It has a first derivative
    only.

    Args:
        g: A graph with no cycle on an accepting path.
        costs: A number for each arc: an array, or the weights of a graph, which then get a
            gradient.
        on: An operand of the product `g`. The costs are then those of its arcs, and a lazy product
            is not built. In the list form it may be a list.

    Returns:
        A scalar graph, whose number `item()` gives.

    Raises:
        ValueError: If the numbers of costs and of arcs differ.
    """
    size = costs.num_arcs() if isinstance(costs, Graph) else costs.size
    num_arcs = (g if on is None else on).num_arcs()
    if size != num_arcs:
        problem = f"has {size} costs, but {'the graph' if on is None else 'on'} has {num_arcs} arcs"
        raise ArgumentError(ValueError, problem, "costs")
    posteriors = arc_posteriors(g) if on is None else _operand_posteriors(g, on)
    if not isinstance(costs, Graph):
        costs = wrap(Value(snapshot(posteriors).topology, own_floats(costs, g.dtype), None))
    return dot(posteriors, costs)
