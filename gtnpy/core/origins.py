"""Where a result's arcs came from. It names each operand by its token, and so keeps none alive."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import Array

DEEPEST_ORIGIN = 8
_LARGEST_RATIO = 8  # Of the arcs of a graph whose origin a result keeps, to its own.
_ALWAYS_KEPT = 512  # Arcs.


class FramesToken:
    """The token of a linear graph."""

    __slots__ = ("num_classes", "num_frames")

    def __init__(self, num_frames: int, num_classes: int) -> None:
        self.num_frames = num_frames
        self.num_classes = num_classes


class Operand(NamedTuple):
    token: object
    origin: "Origin | None"
    # Its arc behind each of the result's, or -1. None if the numbers are the same.
    arcs: Array | None
    num_arcs: int
    # A row of the result's arcs, and a row of the operand's failure arcs that they went over.
    failures: Array | None = None


def look_up(indexes: Array, arcs: Array) -> Array:
    """The entries for some arcs, in a row of indexes or in each of several. For -1 they are -1."""
    is_arc = arcs >= 0
    entries = np.full((*indexes.shape[:-1], len(arcs)), -1, np.int32)
    entries[..., is_arc] = indexes.take(arcs[is_arc], axis=-1)
    return entries


def arcs_behind(arcs: Array | None, operand: Operand) -> Array | None:
    """The operand's arcs behind some of the result's. In both, -1 is none, and None is all."""
    if arcs is None or operand.arcs is None:
        return operand.arcs if arcs is None else arcs
    return look_up(operand.arcs, arcs)


def _failures_behind(arcs: Array | None, operand: Operand) -> Array | None:
    """The operand's `failures`, for some of the result's arcs."""
    if arcs is None or operand.failures is None:
        return operand.failures
    takers, failures = operand.failures[:, operand.failures[0].argsort(kind="stable")]
    firsts = takers.searchsorted(arcs)
    counts = takers.searchsorted(arcs, side="right") - firsts
    owners = np.arange(len(arcs)).repeat(counts)
    ranks = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
    return np.array((owners, failures[firsts[owners] + ranks]), np.int32)


def _lightened(operand: Operand, most_arcs: int) -> Iterator[Operand]:
    """If its origin is that of a larger graph, those behind it become operands in their own right."""
    origin = operand.origin
    if origin is None or origin.most_arcs <= most_arcs or operand.failures is not None:
        yield operand
        return
    yield operand._replace(origin=None)
    for earlier in origin.operands():
        arcs = arcs_behind(operand.arcs, earlier)
        failures = _failures_behind(operand.arcs, earlier)
        yield from _lightened(earlier._replace(arcs=arcs, failures=failures), most_arcs)


class Origin:
    """None of the rows of indexes that it keeps, however far back, is longer than `most_arcs`."""

    __slots__ = ("_failures", "_operands", "_rows", "depth", "most_arcs")

    def __init__(
        self, indexes: Array | None, *topologies: Any, failures: Array | None = None
    ) -> None:
        """`indexes` has a row for each operand, or is None if the arcs keep their numbers.

        The `failures` are those of the second operand.
        """
        self._failures = None if failures is None else [None, failures]
        self._rows: Any = (None,) * len(topologies) if indexes is None else indexes
        self._operands = []  # Plain tuples, since every small composition makes them.
        depth = 0
        most_arcs = 0
        for topology in topologies:
            origin = topology.origin
            self._operands.append((topology.token, origin, topology.num_arcs))
            if origin is not None:
                depth = max(depth, origin.depth)
                most_arcs = max(most_arcs, origin.most_arcs)
        num_arcs = topologies[0].num_arcs if indexes is None else indexes.shape[1]
        if most_arcs > _LARGEST_RATIO * num_arcs + _ALWAYS_KEPT:
            most_arcs = _LARGEST_RATIO * num_arcs + _ALWAYS_KEPT
            self._lighten(most_arcs)
        self.most_arcs: int = max(most_arcs, num_arcs)
        self.depth: int = depth + 1
        if depth == DEEPEST_ORIGIN:
            self._forget_past(DEEPEST_ORIGIN)

    def operands(self) -> list[Operand]:
        all_failures = self._failures or [None] * len(self._operands)
        entries = zip(self._operands, self._rows, all_failures, strict=True)
        return [
            Operand(token, origin, row, num_arcs, failures)
            for (token, origin, num_arcs), row, failures in entries
        ]

    def _lighten(self, most_arcs: int) -> None:
        """A small result, such as a path, must not keep the indexes of a whole lattice."""
        operands = [each for own in self.operands() for each in _lightened(own, most_arcs)]
        self._failures = [each.failures for each in operands]
        self._rows = [each.arcs for each in operands]
        self._operands = [(each.token, each.origin, each.num_arcs) for each in operands]

    def _forget_past(self, depth: int) -> None:
        """Otherwise a loop of compositions would keep every one's indexes."""
        self.depth = depth
        self._operands = [
            (token, _within(origin, depth - 1), num_arcs)
            for token, origin, num_arcs in self._operands
        ]


def _within(origin: Origin | None, depth: int) -> Origin | None:
    if origin is None or origin.depth <= depth:
        return origin
    if depth == 0:
        return None
    shorter = copy.copy(origin)
    shorter._forget_past(depth)
    return shorter
