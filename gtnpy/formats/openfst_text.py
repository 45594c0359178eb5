"""OpenFst's text format: a line for each arc, and `state [cost]` for each final state."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from gtnpy.core.constants import ILABEL, SRC, Array
from gtnpy.formats.arc_lines import ArcLines, count_nodes
from gtnpy.formats.files import File, check_node_count, decode_text, writing
from gtnpy.formats.openfst_machine import NO_STATE, Machine, sorted_by_source
from gtnpy.formats.other_kinds import naming_other_kinds, refuse_text_archive
from gtnpy.formats.table import Table, format_weight, row_chunks
from gtnpy.formats.text_kernels import INTEGER, WORD

Names: TypeAlias = Mapping[int, str] | None

_EPSILON_NAME = "<eps>"


def _looked_up(table: Table, fields: Array, names: Mapping[int, str]) -> Array:
    """Each field's label, or -1."""
    known = {0: _EPSILON_NAME, **names}
    labels = {name: label for label, name in known.items()}
    return np.array([labels.get(text, -1) for text in table.texts(fields)], np.int32)


def _are_ids(table: Table, fields: Array, names: Mapping[int, str]) -> bool:
    """Whether the fields are numbers from the symbol table, and none is a name in it."""
    if (table.kinds[fields] != INTEGER).any() or (_looked_up(table, fields, names) >= 0).any():
        return False
    return bool(np.isin(table.values[fields], [0, *names]).all())


def _labels(table: Table, fields: Array, names: Names, option: str) -> Array:
    if names is not None and not _are_ids(table, fields, names):
        labels = _looked_up(table, fields, names)
        table.refuse(fields, labels < 0, "the symbol {} is not in " + option)
        return labels
    labels = np.zeros(len(fields), np.int32)
    symbolic = table.kinds[fields] == WORD
    if symbolic.any():
        unknown = _looked_up(table, fields[symbolic], {}) < 0
        problem = "the label {} is not a number; pass its symbol table as " + option + "="
        table.refuse(fields[symbolic], unknown, problem)
    labels[~symbolic] = table.integers(fields[~symbolic], "a label")
    return labels


def _is_acceptor(arcs: ArcLines, isymbols: Names, osymbols: Names) -> bool:
    settled = arcs.kind_by_width()
    if settled is not None:
        return settled
    table = arcs.table
    inputs = arcs.firsts + 2
    last = arcs.firsts + 3
    if (table.kinds[last] == WORD).any():
        return False
    named = _looked_up(table, last, osymbols) >= 0 if osymbols is not None else np.zeros(1, bool)
    if named.all():
        return False
    # k2 writes a cost of zero as -0.
    if (table.kinds[last] != INTEGER).any() or np.signbit(table.values[last]).any():
        return True
    named_inputs = isymbols is not None and not _are_ids(table, inputs, isymbols)
    if osymbols is not None:
        if not named_inputs:
            return False  # As in fstcompile.
        if not named.any():
            return True  # A file that names its inputs would name its outputs.
    # This is how fstprint shows an unweighted acceptor. Costs would not all equal their labels.
    if not named_inputs and np.array_equal(table.values[last], table.values[inputs]):
        return False
    _labels(table, inputs, isymbols, "isymbols")  # A missing table is the first thing to say.
    raise arcs.ambiguous("cost")


def _final_costs(table: Table, lines: Array, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """The final states and their costs. As in fstcompile, a state's last line wins."""
    firsts = table.firsts[lines]
    states = table.integers(firsts, "a state")
    weighted = table.widths[lines] == 2
    costs = np.zeros(len(lines), dtype)
    costs[weighted] = table.floats(firsts[weighted] + 1, "a final cost", dtype)
    states, latest = np.unique(states[::-1], return_index=True)
    return states, costs[::-1][latest]


def _machine(
    table: Table, acceptor: bool | None, isymbols: Names, osymbols: Names, dtype: np.dtype[Any]
) -> Machine:
    filled = np.flatnonzero(table.widths)
    arcs = ArcLines(table, filled[table.widths[filled] > 2])
    src, dst = arcs.states()
    acceptor = _is_acceptor(arcs, isymbols, osymbols) if acceptor is None else acceptor
    inputs, outputs = arcs.label_fields(acceptor)
    ilabels = _labels(table, inputs, isymbols, "isymbols")
    olabels = ilabels if acceptor else _labels(table, outputs, osymbols, "osymbols")
    costs = arcs.weights(acceptor, "a cost", dtype)

    states, final_costs = _final_costs(table, filled[table.widths[filled] <= 2], dtype)
    num_states = count_nodes(src, dst, states)
    check_node_count(table.file, num_states, len(states) + 2 * len(src))
    finals = np.full(num_states, np.inf, dtype)
    finals[states] = final_costs
    start = int(table.values[0]) if len(filled) else NO_STATE
    return Machine(start, np.stack((src, dst, ilabels, olabels)), costs, finals)


def parse(
    file: File,
    data: bytes,
    acceptor: bool | None,
    isymbols: Names,
    osymbols: Names,
    dtype: np.dtype[Any],
) -> Machine:
    with naming_other_kinds(file, data):
        refuse_text_archive(file, data)
        return _machine(Table(file, decode_text(file, data)), acceptor, isymbols, osymbols, dtype)


def _final_lines(finals: Array, chosen: Array) -> bytes:
    lines = (
        f"{state} {format_weight(cost)}\n" if cost else f"{state}\n"
        for state, cost in zip(np.flatnonzero(chosen).tolist(), finals[chosen], strict=True)
    )
    return "".join(lines).encode().replace(b"inf", b"Infinity")


def write(file: File, machine: Machine) -> None:
    """Every arc gets five fields, so that no reader takes a cost for a label."""
    machine = sorted_by_source(machine)
    start = machine.start
    finals = machine.finals
    if start == NO_STATE and len(finals):  # Text always has a start, so add one that leads nowhere.
        start = len(finals)
        finals = np.append(finals, finals.dtype.type(np.inf))
    mentioned = np.zeros(len(finals), bool)
    mentioned[machine.arcs[:ILABEL]] = True
    # The first line names the start state, so without arcs it comes first as a final line.
    leading = machine.arcs[SRC] == start
    early = np.arange(len(finals)) == (NO_STATE if leading.any() else start)
    late = ((finals != np.inf) | ~mentioned) & ~early
    with writing(file) as opened:
        opened.write(_final_lines(finals, early))
        for part in (leading, ~leading):
            for chunk in row_chunks(machine.arcs.compress(part, axis=1), machine.costs[part]):
                opened.write(bytes(chunk).replace(b"inf", b"Infinity"))
        opened.write(_final_lines(finals, late))
