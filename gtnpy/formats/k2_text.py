"""Parses k2's text: a line for each arc, then the final state, which only label -1 enters."""

import re
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import DST, EPSILON, ILABEL, OLABEL, SRC, Array
from gtnpy.formats.arc_lines import ArcLines
from gtnpy.formats.files import File, check_node_count
from gtnpy.formats.table import Table
from gtnpy.formats.text_kernels import INTEGER

# `fsa.to_str()` has these before and after the lines of `k2.to_str(fsa)`.
HEADING = re.compile(r"\s*k2\.(?:Fsa:|FsaVec:\s*FsaVec\[0\]:)")
_ATTRIBUTES = "properties_str ="

_RAGGED_LINE = re.compile(rb"\s*(?:\S+\s+){3}\[\s[^][]*(?<=\s)\]\s+\S+\s*")
_BESIDE_THE_LIST = 6  # The fields of `src dst label [ ] score`.


class Fsa(NamedTuple):
    arcs: Array  # As a topology's, with the file's labels.
    scores: Array
    final: int
    num_states: int  # Lists of output labels add states after the final one.
    acceptor: bool


def _without_wrapping(file: File, text: str) -> tuple[str, str | None]:
    """The arcs and the final state on their own lines, and any attributes that were after them."""
    heading = HEADING.match(text)
    if heading is None:
        return text, None
    body, _, attributes = text[heading.end() :].partition(_ATTRIBUTES)
    if "FsaVec[1]:" in body:
        raise ValueError(
            f"{file}: this is a k2 FsaVec of several graphs; write each fsa_vec[i] to its own file"
        )
    return "\n" * heading[0].count("\n") + body, attributes


def _final_state(table: Table, line: int) -> int:
    if table.widths[line] != 1:
        problem = "the last line must hold only the final state; the file may be cut short"
        raise table.error(line, problem)
    final = int(table.integers(table.fields_of(line), "the final state")[0])
    if final == 0:
        raise table.error(line, "the final state cannot be 0, which is the start state")
    return final


def _arcs_with_inputs(table: Table, firsts: Array, final: int) -> Array:
    """Arcs from the first three fields of their lines, with the outputs left to fill in."""
    arcs = np.empty((4, len(firsts)), np.int32)
    arcs[SRC] = table.integers(firsts, "a state")
    arcs[DST] = table.integers(firsts + 1, "a state")
    arcs[ILABEL] = table.integers(firsts + 2, "a label", EPSILON)
    ends = arcs[ILABEL] == EPSILON
    enters = arcs[DST] == final
    name = f"the final state, {final},"
    table.refuse(firsts, arcs[SRC] >= final, name + " is the last and has no arcs, but {} has one")
    table.refuse(firsts + 1, arcs[DST] > final, name + " must be the last, but here is state {}")
    table.refuse(firsts + 1, ends & ~enters, f"label -1 must enter {name} not {{}}")
    table.refuse(firsts + 2, enters & ~ends, f"an arc into {name} needs label -1, not {{}}")
    return arcs


def _is_acceptor(lines: ArcLines, attributes: str | None) -> bool:
    settled = lines.kind_by_width()
    if attributes and settled is False and "\naux_labels:" not in attributes:
        problem = (
            "the fourth field is an attribute other than aux_labels; "
            "pass acceptor=False to read it as the output label"
        )
        raise lines.table.error(lines.lines[0], problem)
    if settled is not None:
        return settled
    if attributes is not None:
        return True
    # k2 writes every score. Only `-1 -1` on all final arcs hints at a transducer without them.
    table = lines.table
    last = lines.firsts + 3
    values = table.values[last]
    endings = values[table.values[last - 1] == EPSILON]
    could_be_labels = (table.kinds[last] == INTEGER).all() and (values >= EPSILON).all()
    if could_be_labels and len(endings) and (endings == EPSILON).all():
        raise lines.ambiguous("score")
    return True


def _plain(lines: ArcLines, final: int, acceptor: bool, dtype: np.dtype[Any]) -> Fsa:
    _, outputs = lines.label_fields(acceptor)
    arcs = _arcs_with_inputs(lines.table, lines.firsts, final)
    arcs[OLABEL] = lines.table.integers(outputs, "an output label", EPSILON)
    return Fsa(arcs, lines.weights(acceptor, "a score", dtype), final, final + 1, acceptor)


def _ragged(table: Table, lines: Array, final: int, dtype: np.dtype[Any]) -> Fsa:
    """From `src dst label [ outputs ] score`. Each output after the first gets an epsilon arc."""
    for line in lines.tolist():
        if not _RAGGED_LINE.fullmatch(table.data, table.offsets[line], table.offsets[line + 1]):
            raise table.error(
                line, "like the first arc, this must be `src dst label [ ... ] score`"
            )
    firsts = table.firsts[lines]
    num_outputs = table.widths[lines] - _BESIDE_THE_LIST
    lengths = np.maximum(num_outputs, 1)
    arcs = _arcs_with_inputs(table, firsts, final).repeat(lengths, axis=1)

    places = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
    listed = places < num_outputs.repeat(lengths)
    fields = firsts.repeat(lengths) + 4 + places
    arcs[OLABEL] = EPSILON
    arcs[OLABEL, listed] = table.integers(fields[listed], "an output label", EPSILON)
    scores = np.zeros(len(places), dtype)
    scores[places == 0] = table.floats(table.firsts[lines + 1] - 1, "a score", dtype)

    added = np.flatnonzero(places)
    new_states = final + 1 + np.arange(len(added))
    arcs[DST, added - 1] = new_states
    arcs[SRC, added] = new_states
    arcs[ILABEL, added] = EPSILON
    return Fsa(arcs, scores, final, final + 1 + len(added), acceptor=False)


def parse(file: File, text: str, acceptor: bool | None, dtype: np.dtype[Any]) -> Fsa | None:
    """None for the graph without states."""
    text, attributes = _without_wrapping(file, text)
    table = Table(file, text)
    filled = np.flatnonzero(table.widths)
    if not len(filled):
        return None
    if attributes and table.widths[filled[-1]] == 2:
        raise ValueError(
            f"{file}: this has final costs, as fsa.to_str(openfst=True) gives; "
            "write fsa.to_str() instead"
        )
    final = _final_state(table, filled[-1])
    check_node_count(file, final + 1, 2 * len(filled))
    if not acceptor and table.words(filled[0])[3:4] == ["["]:
        return _ragged(table, filled[:-1], final, dtype)
    lines = ArcLines(table, filled[:-1])
    if acceptor is None:
        acceptor = _is_acceptor(lines, attributes)
    return _plain(lines, final, acceptor, dtype)
