"""OpenFst's text format: a line for each arc, and `state [cost]` for each final state."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from gtnpy.formats.arc_lines import ArcLines
from gtnpy.formats.files import check_node_count, writing
from gtnpy.formats.openfst_machine import NO_STATE, Machine
from gtnpy.formats.table import Table, row_chunks
from gtnpy.kernels.index import ILABEL, SRC
from gtnpy.kernels.jit import Array
from gtnpy.kernels.text import INTEGER, WORD

Names: TypeAlias = Mapping[int, str] | None

_EPSILON_NAME = "<eps>"


def _looked_up(table: Table, fields: Array, names: Mapping[int, str]) -> Array:
    """Each field's label, or -1."""
    labels = {name.encode(): label for label, name in ({0: _EPSILON_NAME} | dict(names)).items()}
    return np.array([labels.get(text, -1) for text in table.texts(fields)], np.int32)


def _labels(table: Table, fields: Array, names: Names, option: str) -> Array:
    if names is not None:
        labels = _looked_up(table, fields, names)
        table.refuse(fields, labels < 0, "the symbol {} is not in " + option)
        return labels
    labels, symbolic = np.zeros(len(fields), np.int32), table.kinds[fields] == WORD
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
    table, last = arcs.table, arcs.firsts + 3
    kinds, values = table.kinds[last], table.values[last]
    if (kinds == WORD).any():
        return False
    if osymbols is not None:
        return bool((_looked_up(table, last, osymbols) < 0).any())
    if (kinds != INTEGER).any() or (values < 0).any():
        return True
    # This is how fstprint shows an unweighted acceptor. Costs would not all equal their labels.
    if isymbols is None and np.array_equal(values, table.values[last - 1]):
        return False
    if isymbols is None:  # A missing table is the first thing to say.
        _labels(table, last - 1, None, "isymbols")
    raise arcs.ambiguous("cost")


def read(
    path: str, acceptor: bool | None, isymbols: Names, osymbols: Names, dtype: np.dtype[Any]
) -> Machine:
    table = Table(path)
    filled = np.flatnonzero(table.widths)
    arcs = ArcLines(table, filled[table.widths[filled] > 2])
    src, dst = arcs.states()
    acceptor = _is_acceptor(arcs, isymbols, osymbols) if acceptor is None else acceptor
    inputs, outputs = arcs.label_fields(acceptor)
    ilabels = _labels(table, inputs, isymbols, "isymbols")
    olabels = ilabels if acceptor else _labels(table, outputs, osymbols, "osymbols")
    costs = arcs.weights(acceptor, "a cost", dtype)

    lines = filled[table.widths[filled] <= 2]
    firsts, weighted = table.firsts[lines], table.widths[lines] == 2
    states, final_costs = table.integers(firsts, "a state"), np.zeros(len(lines), dtype)
    final_costs[weighted] = table.floats(firsts[weighted] + 1, "a final cost", dtype)
    num_states = 1 + max(int(named.max(initial=-1)) for named in (src, dst, states))
    check_node_count(path, num_states, len(states) + 2 * len(src))
    finals = np.full(num_states, np.inf, dtype)
    states, latest = np.unique(states[::-1], return_index=True)  # As in fstcompile, the last wins.
    finals[states] = final_costs[::-1][latest]
    start = int(table.values[0]) if len(filled) else NO_STATE
    return Machine(start, np.stack((src, dst, ilabels, olabels)), costs, finals)


def write(path: str, machine: Machine) -> None:
    """Every arc gets five fields, so that no reader takes a cost for a label."""
    start, arcs, costs, finals = machine
    mentioned = np.zeros(len(finals), bool)
    mentioned[arcs[:ILABEL]] = True
    # The first line names the start state, so without arcs it comes first as a final line.
    leading = arcs[SRC] == start
    early = np.arange(len(finals)) == (NO_STATE if leading.any() else start)
    late = ((finals == 0) | ~mentioned) & ~early

    def final_lines(chosen: Array) -> bytes:
        states = zip(np.flatnonzero(chosen).tolist(), finals[chosen].tolist(), strict=True)
        return "".join(f"{s} Infinity\n" if cost else f"{s}\n" for s, cost in states).encode()

    with writing(path) as file:
        file.write(final_lines(early))
        for part in (leading, ~leading):
            for chunk in row_chunks(arcs.compress(part, axis=1), costs[part]):
                file.write(bytes(chunk).replace(b"inf", b"Infinity"))
        file.write(final_lines(late))
