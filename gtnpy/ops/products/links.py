"""The graphs of a chain, and composing them in the cheapest order.

Composition is associative, so any order gives the same paths. Each result remembers how its arcs come
from those of the product's factors.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.constants import ILABEL, SRC, Array
from gtnpy.core.origins import look_up
from gtnpy.core.topology import Topology, chain_flags, check_size
from gtnpy.ops.products.build import build_product
from gtnpy.ops.products.reuse import reused
from gtnpy.tape.arc_maps import Gather
from gtnpy.tape.lazy import resolve


class Composed(NamedTuple):
    arc_map: Gather
    first: "Source"
    second: "Source"


Source: TypeAlias = int | Composed  # A factor's number, if the arcs are that factor's own.


class Link(NamedTuple):
    topology: Topology  # Its input meets the link before it, and its output the next.
    source: Source


@functools.lru_cache(maxsize=8)
def class_loops(num_classes: int) -> Topology:
    """One node with a loop for each class. In a chain it stands for the emissions, of any length."""
    check_size("compose", 1, num_classes)
    loops = np.zeros((4, num_classes), np.int32)
    loops[ILABEL:] = np.arange(num_classes)
    return Topology(loops, chain_flags(0), has_failure_arcs=False)


def joined(first: Link, second: Link) -> Link:
    operands = (first.topology, second.topology)
    topology, arc_map = reused(joined, operands, lambda: build_product(*operands))
    return Link(topology, Composed(arc_map, first.source, second.source))


def _breadth(topology: Topology) -> tuple[int, int]:
    """The most arcs out of one node, and then the number of arcs. A transcript is narrow."""
    return int(np.bincount(topology.arcs[SRC]).max(initial=0)), topology.num_arcs


def composed(links: Sequence[Link]) -> Link:
    """Begins with the narrowest link, which restricts its neighbours most, and works outwards."""
    if len(links) <= 2:
        return functools.reduce(joined, links)
    breadths = [link.topology.cached(_breadth) for link in links]
    first = breadths.index(min(breadths))
    last = first
    result = links[first]
    while last - first + 1 < len(links):
        if last + 1 == len(links) or (first > 0 and breadths[first - 1] <= breadths[last + 1]):
            first -= 1
            result = joined(links[first], result)
        else:
            last += 1
            result = joined(result, links[last])
    return result


def weights_of(source: Source, by_factor: Sequence[Array]) -> Array:
    if isinstance(source, int):
        return by_factor[source]
    return source.arc_map.forward(
        weights_of(source.first, by_factor), weights_of(source.second, by_factor)
    )


def send_gradient(source: Source, gradient: Any, by_factor: list[Any]) -> None:
    """The transpose of `weights_of`."""
    if isinstance(source, int):
        by_factor[source] = gradient
        return
    for_first, for_second = source.arc_map.backward(resolve(gradient), (None, None))
    send_gradient(source.first, for_first, by_factor)
    send_gradient(source.second, for_second, by_factor)


def arcs_by_factor(source: Source, arcs: Array) -> dict[int, Array]:
    """Each factor's arc behind each of a link's `arcs`. In both, -1 is none."""
    if isinstance(source, int):
        return {source: arcs}
    behind = look_up(source.arc_map.indexes, arcs)
    return arcs_by_factor(source.first, behind[0]) | arcs_by_factor(source.second, behind[1])
