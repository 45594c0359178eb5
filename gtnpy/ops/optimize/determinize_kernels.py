"""The weighted subset construction (Mohri), for acceptors and functional transducers.

Subsets are expanded in the order in which they are found. `subset_table.py` says what they hold, and
`expansion.py` has the steps of expanding one.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.constants import EPSILON, SRC, Array
from gtnpy.core.index import group, sort_range, with_room
from gtnpy.jit.decorators import i64, inline, kernel
from gtnpy.jit.gil import interrupted
from gtnpy.ops.optimize.expansion import (
    CONFLICT,
    FINAL_LABEL,
    NOT_FINAL,
    Candidates,
    Operand,
    Options,
    factor_out,
    follow_arcs,
    merge_run,
    new_candidates,
    set_candidate,
    sort_run_by_node,
    survey_subset,
)
from gtnpy.ops.optimize.machine import Machine
from gtnpy.ops.optimize.output_strings import EMPTY_STRING, Strings, grown_strings, new_strings
from gtnpy.ops.optimize.subset_table import (
    Subsets,
    find_or_add,
    grown_subsets,
    new_subsets,
    spare_room,
)

_NEEDS_ROOM, DONE, TOO_MUCH_WORK, NOT_FUNCTIONAL = range(4)  # The outcomes.
ACCEPTS = -1  # The destination of an arc that only holds its source's final weight.
_POLL_BITS = 22  # It looks for Ctrl-C whenever the work passes a multiple of 2 ** this.

ARC = np.dtype(
    [
        ("src", np.int32),
        ("dst", np.int32),
        ("ilabel", np.int32),
        ("olabel", np.int32),
        ("weight", np.float64),
    ]
)
PROGRESS = np.dtype(
    [
        ("outcome", np.int64),
        ("num_subsets", np.int64),
        ("num_expanded", np.int64),
        ("num_arcs", np.int64),
        ("num_strings", np.int64),
        ("strings_per_arc", np.int64),  # The most strings that following one arc can add.
        ("room_needed", np.int64),  # The most candidates that the next subset can have.
        ("work", np.int64),
    ]
)
Progress: TypeAlias = Any  # One record of PROGRESS.


class _Workspace(NamedTuple):
    """All the arrays that grow."""

    subsets: Subsets
    strings: Strings
    candidates: Candidates
    arcs: Array  # Of ARC: the result.


@kernel
def construct_subsets(machine: Machine, options: Options, report: Array) -> Array:
    """The result's arcs, as records of ARC. Its nodes are the subsets, of which 0 is the start.

    `report` holds one zeroed record of PROGRESS. The result is whole if its outcome becomes DONE.
    """
    bounds, leaving = group(machine.arcs[SRC], machine.finals.size)
    operand = Operand(machine, bounds, leaving)
    arcs = np.empty(16, ARC)
    strings = new_strings()
    candidates = new_candidates(i64(16))
    subsets = new_subsets(machine.starts.size)
    for member in range(machine.starts.size):
        subsets.members.nodes[member] = machine.starts[member]
        subsets.members.outputs[member] = EMPTY_STRING
        subsets.members.weights[member] = 0.0
    find_or_add(subsets, i64(0), machine.starts.size, options.delta)

    progress = report[0]
    progress.num_subsets = 1
    progress.num_strings = 1
    progress.strings_per_arc = 1
    progress.room_needed = max(machine.finals.size // 4, 16)
    # Arrays grow only out here, so that the loops inside count no references.
    while progress.outcome == _NEEDS_ROOM:
        room = progress.room_needed
        subsets = grown_subsets(subsets, progress.num_subsets, room)
        arcs = with_room(arcs, progress.num_arcs + room)
        string_room = progress.num_strings + room * progress.strings_per_arc
        if not options.is_acceptor and string_room > strings.entries.size:
            strings = grown_strings(strings, progress.num_strings, string_room)
        if room > candidates.keys.size:
            candidates = new_candidates(max(room, 2 * candidates.keys.size))
        workspace = _Workspace(subsets, strings, candidates, arcs)
        progress.outcome = _expand_subsets(operand, workspace, options, progress)
    return arcs[: progress.num_arcs]


@inline
def _expand_subsets(
    operand: Operand, space: _Workspace, options: Options, progress: Progress
) -> int:
    """Expands subsets in turn for as long as it can, and returns the outcome that stopped it."""
    subsets = space.subsets
    while progress.num_expanded < progress.num_subsets:
        subset = progress.num_expanded
        survey = survey_subset(operand, subsets, subset, options)
        if survey.final_output == CONFLICT:
            return NOT_FUNCTIONAL
        progress.room_needed = survey.num_arcs + 1  # One more, for accepting.
        if not _has_room(space, options, progress):
            return _NEEDS_ROOM

        num_strings, longest = follow_arcs(
            operand, subsets, subset, space.strings, progress.num_strings, space.candidates, options
        )
        num_candidates = survey.num_arcs
        weight = survey.final_weight
        if survey.final_output == EMPTY_STRING:
            _add_arc(space.arcs, progress, i64(ACCEPTS), i64(EPSILON), i64(EPSILON), weight)
        elif survey.final_output != NOT_FINAL:
            superfinal = operand.machine.finals.size
            label = i64(FINAL_LABEL)
            output = survey.final_output
            set_candidate(space.candidates, num_candidates, label, superfinal, output, weight)
            num_candidates += 1
        if not _add_arc_for_each_label(space, num_candidates, options, progress):
            return NOT_FUNCTIONAL

        num_members = subsets.bounds[subset + 1] - subsets.bounds[subset]
        string_work = num_strings - progress.num_strings + longest
        progress.num_strings = num_strings
        progress.strings_per_arc = max(progress.strings_per_arc, longest + 1)
        progress.num_expanded += 1
        if not _may_go_on(progress.room_needed + num_members + string_work, options, progress):
            return TOO_MUCH_WORK
    return DONE


@inline
def _has_room(space: _Workspace, options: Options, progress: Progress) -> bool:
    """Whether the next subset can be expanded, even if each candidate makes an arc and a subset."""
    room = progress.room_needed
    string_room = progress.num_strings + room * progress.strings_per_arc
    return (
        room <= space.candidates.keys.size
        and room <= space.arcs.size - progress.num_arcs
        and room <= spare_room(space.subsets, progress.num_subsets)
        and (options.is_acceptor or string_room <= space.strings.entries.size)
    )


@inline
def _add_arc_for_each_label(
    space: _Workspace, num_candidates: int, options: Options, progress: Progress
) -> bool:
    """Turns the candidates into arcs and subsets. False if the operand is not functional."""
    subsets = space.subsets
    candidates = space.candidates
    sort_range(candidates.keys, i64(0), num_candidates)
    begin = i64(0)
    while begin < num_candidates:
        ilabel = candidates.keys[begin] >> 32
        if ilabel == FINAL_LABEL:
            ilabel = EPSILON
        end = sort_run_by_node(candidates, begin, num_candidates)
        members_begin = i64(subsets.bounds[progress.num_subsets])
        members_end = merge_run(candidates, begin, end, subsets.members, members_begin, options)
        if members_end == CONFLICT:
            return False
        weight, olabel = factor_out(
            subsets.members, members_begin, members_end, space.strings, options
        )
        if options.is_acceptor:
            olabel = ilabel
        dst = find_or_add(subsets, progress.num_subsets, members_end, options.delta)
        if dst == progress.num_subsets:
            progress.num_subsets += 1
        _add_arc(space.arcs, progress, dst, ilabel, olabel, weight)
        begin = end
    return True


@inline
def _add_arc(
    arcs: Array, progress: Progress, dst: int, ilabel: int, olabel: int, weight: float
) -> None:
    """Adds an arc from the subset that is being expanded."""
    arc = arcs[progress.num_arcs]
    arc.src = progress.num_expanded
    arc.dst = dst
    arc.ilabel = ilabel
    arc.olabel = olabel
    arc.weight = weight
    progress.num_arcs += 1


@inline
def _may_go_on(work: int, options: Options, progress: Progress) -> bool:
    """Counts work that has been done. False past the limit, and after Ctrl-C."""
    before = progress.work
    progress.work += work
    if progress.work > options.max_work:
        return False
    time_to_poll = progress.work >> _POLL_BITS != before >> _POLL_BITS
    return not (time_to_poll and interrupted())
