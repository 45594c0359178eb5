"""Reading and writing k2's text format, in which label 0 may be epsilon or the blank."""

from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias

import numpy as np

from gtnpy.core.arguments import ArgumentError, DType, Flag, checked, one_of
from gtnpy.core.constants import ACCEPT, DST, EPSILON, FLOAT32, ILABEL, OLABEL, START, Array
from gtnpy.core.topology import Topology, is_acceptor
from gtnpy.formats import k2_text
from gtnpy.formats.arc_lines import refuse_failure_arcs
from gtnpy.formats.files import File, Source, Target, decode_text, read_bytes, writing
from gtnpy.formats.k2_normal_form import SingleEnded, k2_normal_form
from gtnpy.formats.other_kinds import naming_other_kinds
from gtnpy.formats.precision import rounded
from gtnpy.formats.printing import row_chunks
from gtnpy.graph import Graph, leaf, snapshot

ZERO_MEANINGS = ("epsilon", "blank", "label")
Zero: TypeAlias = Annotated[str, one_of(*ZERO_MEANINGS)]

_ASK_FOR_ZERO = (
    'pass zero="epsilon" if label 0 is epsilon on both sides, zero="blank" if it is the blank '
    'as an input and epsilon as an output, or zero="label" if it is never epsilon'
)


def _epsilon_sides(zero: str | None, acceptor: bool) -> tuple[int, ...]:
    """The rows of the arcs in which the file's label 0 is epsilon. An acceptor stays one."""
    if zero == "epsilon":
        return ILABEL, OLABEL
    if zero == "blank" and not acceptor:
        return (OLABEL,)
    return ()


def parse(
    file: File, data: bytes, acceptor: bool | None, zero: str | None, dtype: np.dtype[Any]
) -> Graph:
    with naming_other_kinds(file, data):
        fsa = k2_text.parse(file, decode_text(file, data), acceptor, dtype)
    if fsa is None:
        return Graph(dtype=dtype)
    if zero is None and (fsa.arcs[ILABEL:] == 0).any():
        raise ValueError(f"{file}: label 0 occurs, and k2 gives it two meanings; {_ASK_FOR_ZERO}")
    for side in _epsilon_sides(zero, fsa.acceptor):
        fsa.arcs[side, fsa.arcs[side] == 0] = EPSILON
    node_flags = np.zeros(fsa.num_states, np.uint8)
    node_flags[0] = START
    node_flags[fsa.final] = ACCEPT
    return leaf(Topology(fsa.arcs, node_flags), fsa.scores, calc_grad=True)


@checked
def load_k2(
    path: Source, *, acceptor: Flag | None = None, zero: Zero | None = None, dtype: DType = FLOAT32
) -> Graph:
    """Reads the text that `k2.to_str(fsa)` or `fsa.to_str()` gives.

    State 0 starts, scores are kept as they are, and label -1 becomes epsilon.

    Args:
        path: A file's name, or a binary file object.
        acceptor: Whether lines of four fields end in a score. By default the lines tell.
        zero: What label 0 means: "epsilon" on both sides, "blank" (a label as an input, and epsilon
            as a transducer's output), or "label" on both sides. It must be given if label 0 occurs.
        dtype: float32 or float64.

    Raises:
        ValueError: If the file is missing, damaged or ambiguous. The message names it, and the
            line.
    """
    return parse(path, read_bytes(path), acceptor, zero, dtype)


def _refuse_arcs(bad: Array, problem: str) -> None:
    """`problem` has {} for the first bad arc."""
    if bad.any():
        raise ArgumentError(ValueError, problem.format(bad.argmax()), "g")


def _check_labels(arcs: Array, zero: str | None, acceptor: bool) -> None:
    """Refuses what the file would give back as other labels, or k2 could not invert."""
    refuse_failure_arcs(arcs, "k2")
    has_input = arcs[ILABEL] != EPSILON
    has_output = arcs[OLABEL] != EPSILON
    only_output = has_output & ~has_input
    only_input = has_input & ~has_output
    if zero is None:
        has_zero = (arcs[ILABEL] == 0) | (arcs[OLABEL] == 0)
        _refuse_arcs(has_zero, "has label 0 on arc {}; " + _ASK_FOR_ZERO)
        problem = "has an epsilon on arc {}, which k2 writes as label 0; " + _ASK_FOR_ZERO
        _refuse_arcs(only_output | only_input, problem)
    for side in _epsilon_sides(zero, acceptor):
        problem = (
            f'has label 0 on arc {{}}, which zero="{zero}" would turn into epsilon; '
            "relabel the graph, or give label 0 another meaning"
        )
        _refuse_arcs(arcs[side] == 0, problem)
    if zero != "epsilon":
        problem = 'has an output label but no input on arc {}, which only zero="epsilon" can write'
        _refuse_arcs(only_output, problem)
    if zero == "label":
        problem = 'has an epsilon output on arc {}, which needs zero="blank" or zero="epsilon"'
        _refuse_arcs(only_input, problem)


def _check_scores(scores: Array) -> None:
    unreadable = scores[~np.isfinite(rounded(scores, FLOAT32))]
    if len(unreadable):
        problem = f"has the score {unreadable[0]}, but k2 reads only finite float32 scores"
        raise ArgumentError(ValueError, problem, "g")


def _arc_chunks(fsa: SingleEnded, acceptor: bool) -> Iterator[Any]:
    """The lines of the arcs, in pieces of bytes."""
    if not acceptor:
        yield from row_chunks(fsa.arcs, fsa.scores)
        return
    for chunk in row_chunks(fsa.arcs[:OLABEL], fsa.scores):
        # The point keeps a final arc's score from looking like an output label.
        yield bytes(chunk).replace(b" -1 -1\n", b" -1 -1.0\n")


@checked
def save_k2(path: Target, g: Graph, *, zero: Zero | None = None) -> None:
    """Writes k2's text format, with a path of the same labels and score for each path of a graph.

    Nodes are renumbered, and arcs that score -inf are left out.

    Args:
        path: A file's name, or a binary file object.
        g: Any graph without failure arcs.
        zero: As for `load_k2`. It is needed if the graph has label 0, or an arc with epsilon on one
            side. Unless it is "epsilon", arcs with epsilon on both sides are merged into the arcs
            after them.

    Raises:
        ValueError: If the format cannot hold the graph with this `zero`, as for a cycle of
            epsilons.
    """
    value = snapshot(g)
    topology = value.topology
    acceptor = is_acceptor(topology)
    _check_labels(topology.arcs, zero, acceptor)
    fsa = k2_normal_form(value, merge_epsilons=zero != "epsilon")
    _check_scores(fsa.scores)
    for side in _epsilon_sides(zero, acceptor):
        is_inner_epsilon = (fsa.arcs[side] == EPSILON) & (fsa.arcs[DST] != fsa.final)
        fsa.arcs[side, is_inner_epsilon] = 0
    with writing(path) as file:
        file.writelines(_arc_chunks(fsa, acceptor))
        if topology.num_nodes:
            file.write(f"{fsa.final}\n".encode())
