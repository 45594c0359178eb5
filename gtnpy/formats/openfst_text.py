"""OpenFst's text format: a line for each arc, and `state [cost]` for each final state."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from gtnpy.core.constants import ILABEL, SRC, Array
from gtnpy.formats.arc_lines import FEWEST_ARC_FIELDS, ArcLines, count_nodes
from gtnpy.formats.files import File, check_node_count, decode_text, writing
from gtnpy.formats.openfst_machine import NO_STATE, Machine, sorted_by_source
from gtnpy.formats.other_kinds import naming_other_kinds, refuse_text_archive
from gtnpy.formats.printing import format_weight, row_chunks
from gtnpy.formats.table import Table
from gtnpy.formats.text_kernels import INTEGER, WORD

Names: TypeAlias = Mapping[int, str] | None  # A symbol table, if one was given.

_EPSILON_NAME = "<eps>"
_NOT_FOUND = -1


def _looked_up(table: Table, fields: Array, names: Mapping[int, str]) -> Array:
    """The label that each field names, or _NOT_FOUND."""
    with_epsilon = {0: _EPSILON_NAME, **names}
    labels = {name: label for label, name in with_epsilon.items()}
    return np.array([labels.get(text, _NOT_FOUND) for text in table.texts(fields)], np.int32)


def _are_names(table: Table, fields: Array, names: Mapping[int, str]) -> bool:
    """Fields are names, unless all are ids from the symbol table and none is also a name in it."""
    if (table.kinds[fields] != INTEGER).any():
        return True
    if (_looked_up(table, fields, names) != _NOT_FOUND).any():
        return True
    return not np.isin(table.values[fields], [0, *names]).all()


def _labels(table: Table, fields: Array, names: Names, option: str) -> Array:
    """The labels of one side. `option` is the argument that gives that side's symbol table."""
    if names is not None and _are_names(table, fields, names):
        labels = _looked_up(table, fields, names)
        table.refuse(fields, labels == _NOT_FOUND, "the symbol {} is not in " + option)
        return labels
    # Among numbers, the only name that can stand is epsilon's.
    is_word = table.kinds[fields] == WORD
    if is_word.any():
        unknown = _looked_up(table, fields[is_word], {}) == _NOT_FOUND
        problem = "the label {} is not a number; pass its symbol table as " + option + "="
        table.refuse(fields[is_word], unknown, problem)
    labels = np.zeros(len(fields), np.int32)
    labels[~is_word] = table.integers(fields[~is_word], "a label")
    return labels


def _fourth_is_cost(lines: ArcLines, isymbols: Names, osymbols: Names) -> bool:
    """Where every arc has 4 fields, whether the last is a cost and not an output label."""
    table = lines.table
    inputs = lines.ilabel_fields
    fourth = lines.fourth_fields
    if (table.kinds[fourth] == WORD).any():
        return False
    names_any_output = False
    if osymbols is not None:
        is_output_name = _looked_up(table, fourth, osymbols) != _NOT_FOUND
        if is_output_name.all():
            return False
        names_any_output = bool(is_output_name.any())
    # The sign bit, because k2 writes a cost of zero as -0.
    if (table.kinds[fourth] != INTEGER).any() or np.signbit(table.values[fourth]).any():
        return True

    # From here on the last fields are whole numbers from 0, which could be either.
    names_inputs = isymbols is not None and _are_names(table, inputs, isymbols)
    if osymbols is not None:
        if not names_inputs:
            return False  # As in fstcompile.
        if not names_any_output:
            return True  # A file that names its inputs would name its outputs.
    # This is how fstprint shows an unweighted acceptor. Costs would not all equal their labels.
    if not names_inputs and np.array_equal(table.values[fourth], table.values[inputs]):
        return False
    _labels(table, inputs, isymbols, "isymbols")  # A missing table is the first thing to report.
    raise lines.ambiguity_error("cost")


def _final_costs(table: Table, lines: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The final states and their costs. As in fstcompile, a state's last line wins."""
    state_fields = table.first_fields[lines]
    states = table.integers(state_fields, "a state")
    has_cost = table.widths[lines] == 2
    costs = np.zeros(len(lines), dtype)
    costs[has_cost] = table.floats(state_fields[has_cost] + 1, "a final cost", dtype)
    states, latest = np.unique(states[::-1], return_index=True)
    return states, costs[::-1][latest]


def _machine(
    table: Table, acceptor: bool | None, isymbols: Names, osymbols: Names, dtype: np.dtype[Any]
) -> Machine:
    filled = table.filled_lines()
    is_arc = table.widths[filled] >= FEWEST_ARC_FIELDS
    lines = ArcLines(table, filled[is_arc])
    src = table.integers(lines.src_fields, "a state")
    dst = table.integers(lines.dst_fields, "a state")
    if acceptor is None:
        acceptor = lines.is_acceptor_by_width()
    if acceptor is None:
        acceptor = _fourth_is_cost(lines, isymbols, osymbols)
    lines.check_widths(acceptor)
    ilabels = _labels(table, lines.ilabel_fields, isymbols, "isymbols")
    olabels = ilabels if acceptor else _labels(table, lines.fourth_fields, osymbols, "osymbols")
    costs = lines.weights(acceptor, "a cost", dtype)

    final_states, final_costs = _final_costs(table, filled[~is_arc], dtype)
    num_states = count_nodes(src, dst, final_states)
    check_node_count(table.file, num_states, len(final_states) + 2 * len(src))
    finals = np.full(num_states, np.inf, dtype)
    finals[final_states] = final_costs
    start = int(table.values[0]) if len(filled) else NO_STATE  # The file's first field.
    return Machine(start, np.stack((src, dst, ilabels, olabels)), costs, finals)


def parse(
    file: File,
    data: bytes,
    acceptor: bool | None,
    isymbols: Names,
    osymbols: Names,
    dtype: np.dtype[Any],
) -> Machine:
    """If `acceptor` is None, the lines tell."""
    with naming_other_kinds(file, data):
        refuse_text_archive(file, data)
        table = Table(file, decode_text(file, data))
        return _machine(table, acceptor, isymbols, osymbols, dtype)


def _with_openfst_infinity(lines: bytes) -> bytes:
    return lines.replace(b"inf", b"Infinity")


def _final_lines(finals: Array, states: Array) -> bytes:
    lines = []
    for state, cost in zip(states.tolist(), finals[states], strict=True):
        lines.append(f"{state} {format_weight(cost)}\n" if cost else f"{state}\n")
    return _with_openfst_infinity("".join(lines).encode())


def write(file: File, machine: Machine) -> None:
    """Every arc gets five fields, so that no reader takes a cost for a label."""
    machine = sorted_by_source(machine)
    start = machine.start
    finals = machine.finals
    if start == NO_STATE and len(finals):  # Text always has a start, so add one that leads nowhere.
        start = len(finals)
        finals = np.append(finals, finals.dtype.type(np.inf))
    # A state without arcs is kept by a final line, even if its cost is infinite.
    has_arcs = np.zeros(len(finals), bool)
    has_arcs[machine.arcs[:ILABEL]] = True
    needs_final_line = (finals != np.inf) | ~has_arcs
    leaves_start = machine.arcs[SRC] == start

    with writing(file) as opened:
        # The first line names the start state. That is one of its arcs, or else its final line.
        if start != NO_STATE and not leaves_start.any():
            opened.write(_final_lines(finals, np.array([start])))
            needs_final_line[start] = False
        for chosen in (leaves_start, ~leaves_start):
            for chunk in row_chunks(machine.arcs.compress(chosen, axis=1), machine.costs[chosen]):
                opened.write(_with_openfst_infinity(bytes(chunk)))
        opened.write(_final_lines(finals, np.flatnonzero(needs_final_line)))
