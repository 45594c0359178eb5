"""One step of the subset construction: finding the arcs that leave a subset.

Following each arc of each member gives the *candidates*. Those with one input label are merged into
a subset, and the weight and the output that they share go on the arc to it.

A member may accept while it still has residual output. That output is emitted on arcs with an
epsilon input, by way of an extra accept node without arcs, the *superfinal* node.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import DST, EPSILON, ILABEL, OLABEL, Array
from gtnpy.core.index import at, sort_range
from gtnpy.jit.decorators import i64, inline, routine, u32
from gtnpy.ops.optimize.machine import Machine
from gtnpy.ops.optimize.output_strings import Strings, append_label, string_length
from gtnpy.ops.optimize.subset_table import Members, Subsets, new_members

NOT_FINAL = -1  # In place of a final output: no member accepts.
CONFLICT = -2  # In place of a result: two paths with one input have different outputs.
FINAL_LABEL = EPSILON - 1  # Keeps the candidate for the superfinal node apart from all others.


class Options(NamedTuple):
    is_acceptor: bool
    log_semiring: bool  # Otherwise it is the tropical one.
    delta: float
    max_work: int


class Operand(NamedTuple):
    """A machine, with its arcs grouped by source. The superfinal node follows its last node."""

    machine: Machine
    bounds: Array
    leaving: Array


class Candidates(NamedTuple):
    members: Members
    keys: Array  # For sorting: the input label, or later the node, << 32 | the candidate's number.


class Survey(NamedTuple):
    num_arcs: int  # Of all the members.
    final_weight: float
    final_output: int  # A string, NOT_FINAL or CONFLICT.


@routine
def new_candidates(room: int) -> Candidates:
    return Candidates(new_members(room), np.empty(room, np.int64))


@inline
def _plus(first: float, second: float, log_semiring: bool) -> float:
    larger = max(first, second)
    smaller = min(first, second)
    if log_semiring and smaller > -np.inf:
        return larger + np.log1p(np.exp(smaller - larger))
    return larger


@inline
def survey_subset(operand: Operand, subsets: Subsets, subset: int, options: Options) -> Survey:
    """Counts the arcs of a subset's members, and sums over the members that accept."""
    members = subsets.members
    finals = operand.machine.finals
    superfinal = finals.size
    num_arcs = 0
    weight = -np.inf
    output = NOT_FINAL
    for member in range(i64(subsets.bounds[subset]), i64(subsets.bounds[subset + 1])):
        node = at(members.nodes, member)
        num_arcs += at(operand.bounds, node + 1) - at(operand.bounds, node)
        final = 0.0 if node == superfinal else at(finals, node)
        if final == -np.inf:
            continue
        weight = _plus(weight, members.weights[member] + final, options.log_semiring)
        if output == NOT_FINAL:
            output = members.outputs[member]
        elif output != members.outputs[member]:
            output = CONFLICT
    return Survey(num_arcs, weight, output)


@inline
def set_candidate(
    candidates: Candidates, candidate: int, label: int, node: int, output: int, weight: float
) -> None:
    candidates.keys[candidate] = label << 32 | candidate
    candidates.members.nodes[candidate] = node
    candidates.members.outputs[candidate] = output
    candidates.members.weights[candidate] = weight


@inline
def follow_arcs(
    operand: Operand,
    subsets: Subsets,
    subset: int,
    strings: Strings,
    num_strings: int,
    candidates: Candidates,
    options: Options,
) -> tuple[int, int]:
    """Makes a candidate of each arc of each member.

    Returns the new count of strings, and the length of the longest output that got a new label.
    """
    members = subsets.members
    arcs = operand.machine.arcs
    candidate = 0
    longest = 0
    for member in range(i64(subsets.bounds[subset]), i64(subsets.bounds[subset + 1])):
        node = members.nodes[member]
        for i in range(operand.bounds[node], operand.bounds[node + 1]):
            arc = u32(at(operand.leaving, i))
            output = i64(members.outputs[member])
            if not options.is_acceptor and arcs[OLABEL, arc] != EPSILON:
                output, num_strings = append_label(strings, num_strings, output, arcs[OLABEL, arc])
                longest = max(longest, string_length(strings, output))
            label = i64(arcs[ILABEL, arc])
            weight = members.weights[member] + operand.machine.weights[arc]
            set_candidate(candidates, candidate, label, i64(arcs[DST, arc]), output, weight)
            candidate += 1
    return num_strings, longest


@inline
def sort_run_by_node(candidates: Candidates, begin: int, num_candidates: int) -> int:
    """Sorts by node the run of keys that have the label of keys[begin], and returns its end."""
    keys = candidates.keys
    label = keys[begin] >> 32
    end = begin
    while end < num_candidates and keys[end] >> 32 == label:
        candidate = u32(keys[end])
        keys[end] = i64(candidates.members.nodes[candidate]) << 32 | candidate
        end += 1
    sort_range(keys, begin, end)
    return end


@inline
def merge_run(
    candidates: Candidates, begin: int, end: int, members: Members, first: int, options: Options
) -> int:
    """Writes a member for each node in a sorted run of candidates, from members[first] on.

    Returns the end of those members, or CONFLICT.
    """
    member = first - 1
    for i in range(begin, end):
        candidate = u32(candidates.keys[i])
        node = candidates.members.nodes[candidate]
        output = candidates.members.outputs[candidate]
        weight = candidates.members.weights[candidate]
        if member < first or members.nodes[member] != node:
            member += 1
            members.nodes[member] = node
            members.outputs[member] = output
            members.weights[member] = weight
        elif members.outputs[member] == output:
            members.weights[member] = _plus(members.weights[member], weight, options.log_semiring)
        else:
            return CONFLICT
    return member + 1


@inline
def factor_out(
    members: Members, begin: int, end: int, strings: Strings, options: Options
) -> tuple[float, int]:
    """Takes from these members their total weight, and the first output label if they all share it.

    Returns the weight and the label, which is epsilon if there is none.
    """
    weight = -np.inf
    label = i64(strings.entries[members.outputs[begin]].first_label)
    for member in range(begin, end):
        weight = _plus(weight, members.weights[member], options.log_semiring)
        if strings.entries[members.outputs[member]].first_label != label:
            label = EPSILON
    for member in range(begin, end):
        members.weights[member] -= weight
        if label != EPSILON:
            members.outputs[member] = strings.entries[members.outputs[member]].suffix
    return weight, label
