"""Parses k2's text: a line for each arc, then the final state, which only label -1 enters."""

import re
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import DST, EPSILON, ILABEL, OLABEL, SRC, Array
from gtnpy.formats.arc_lines import ArcLines
from gtnpy.formats.fields import SEPARATORS
from gtnpy.formats.files import File, check_node_count
from gtnpy.formats.table import Table
from gtnpy.formats.text_kernels import INTEGER

# `fsa.to_str()` has these before and after the lines of `k2.to_str(fsa)`.
HEADING = re.compile(r"\s*k2\.(?:Fsa:|FsaVec:\s*FsaVec\[0\]:)")
_ATTRIBUTES = "properties_str ="

# A ragged line is `src dst label [ outputs ] score`, with any number of output labels.
_GAP = f"[{SEPARATORS}]"
_FIELD = f"[^{SEPARATORS}]+"
_OUTPUTS = rf"\[{_GAP}[^][]*(?<={_GAP})\]"  # Each bracket is a field of its own.
_RAGGED_LINE = re.compile(
    f"{_GAP}*(?:{_FIELD}{_GAP}+){{3}}{_OUTPUTS}{_GAP}+{_FIELD}{_GAP}*".encode()
)
_BRACKET_COLUMN = 3
_FIELDS_BESIDE_OUTPUTS = 6


class Fsa(NamedTuple):
    arcs: Array  # As a topology's, with the file's labels.
    scores: Array
    final: int
    num_states: int  # Lists of output labels add states after the final one.
    acceptor: bool


def _without_wrapping(file: File, text: str) -> tuple[str, str | None]:
    """The lines of the arcs and the final state, and the attributes that `fsa.to_str()` adds."""
    heading = HEADING.match(text)
    if heading is None:
        return text, None
    body, _, attributes = text[heading.end() :].partition(_ATTRIBUTES)
    if "FsaVec[1]:" in body:
        raise ValueError(
            f"{file}: this is a k2 FsaVec of several graphs; write each fsa_vec[i] to its own file"
        )
    empty_lines = "\n" * heading[0].count("\n")  # So that errors give the file's line numbers.
    return empty_lines + body, attributes


def _final_state(table: Table, line: int) -> int:
    if table.widths[line] != 1:
        problem = "the last line must hold only the final state; the file may be cut short"
        raise table.error(line, problem)
    final = int(table.integers(table.fields_of(line), "the final state")[0])
    if final == 0:
        raise table.error(line, "the final state cannot be 0, which is the start state")
    return final


def _arcs_with_inputs(table: Table, src_fields: Array, final: int) -> Array:
    """Arcs from the first three fields of their lines, with the outputs left to fill in."""
    dst_fields = src_fields + 1
    label_fields = src_fields + 2
    arcs = np.empty((4, len(src_fields)), np.int32)
    arcs[SRC] = table.integers(src_fields, "a state")
    arcs[DST] = table.integers(dst_fields, "a state")
    arcs[ILABEL] = table.integers(label_fields, "a label", EPSILON)

    name = f"the final state, {final},"
    problem = name + " is the last and has no arcs, but {} has one"
    table.refuse(src_fields, arcs[SRC] >= final, problem)
    table.refuse(dst_fields, arcs[DST] > final, name + " must be the last, but here is state {}")
    has_final_label = arcs[ILABEL] == EPSILON
    enters_final = arcs[DST] == final
    problem = f"label -1 must enter {name} not {{}}"
    table.refuse(dst_fields, has_final_label & ~enters_final, problem)
    problem = f"an arc into {name} needs label -1, not {{}}"
    table.refuse(label_fields, enters_final & ~has_final_label, problem)
    return arcs


def _could_be_unweighted_transducer(lines: ArcLines) -> bool:
    """For lines of 4 fields: whether the last are all like labels, and -1 on the final arcs."""
    table = lines.table
    last_values = table.values[lines.fourth_fields]
    are_integers = (table.kinds[lines.fourth_fields] == INTEGER).all()
    if not are_integers or (last_values < EPSILON).any():
        return False
    on_final_arcs = last_values[table.values[lines.ilabel_fields] == EPSILON]
    return len(on_final_arcs) > 0 and bool((on_final_arcs == EPSILON).all())


def _is_acceptor(lines: ArcLines, attributes: str | None) -> bool:
    acceptor = lines.is_acceptor_by_width()
    if acceptor is None:
        # k2 writes every score, so only a file from elsewhere may have an output label last.
        if attributes is None and _could_be_unweighted_transducer(lines):
            raise lines.ambiguity_error("score")
        return True
    if not acceptor and attributes and "\naux_labels:" not in attributes:
        problem = (
            "the fourth field is an attribute other than aux_labels; "
            "pass acceptor=False to read it as the output label"
        )
        raise lines.table.error(lines.lines[0], problem)
    return acceptor


def _plain_fsa(lines: ArcLines, final: int, acceptor: bool, dtype: np.dtype[Any]) -> Fsa:
    lines.check_widths(acceptor)
    arcs = _arcs_with_inputs(lines.table, lines.src_fields, final)
    if acceptor:
        arcs[OLABEL] = arcs[ILABEL]
    else:
        arcs[OLABEL] = lines.table.integers(lines.fourth_fields, "an output label", EPSILON)
    scores = lines.weights(acceptor, "a score", dtype)
    return Fsa(arcs, scores, final, num_states=final + 1, acceptor=acceptor)


def _begins_ragged_line(table: Table, line: int) -> bool:
    texts = table.line_texts(line)
    return len(texts) > _BRACKET_COLUMN and texts[_BRACKET_COLUMN] == "["


def _check_ragged_lines(table: Table, lines: Array) -> None:
    first_bytes = table.first_bytes
    for line in lines.tolist():
        if not _RAGGED_LINE.fullmatch(table.data, first_bytes[line], first_bytes[line + 1]):
            problem = "like the first arc, this must be `src dst label [ ... ] score`"
            raise table.error(line, problem)


def _ragged_fsa(table: Table, lines: Array, final: int, dtype: np.dtype[Any]) -> Fsa:
    """A line becomes a chain of arcs, one for each output. The first has the input and score."""
    _check_ragged_lines(table, lines)
    src_fields = table.first_fields[lines]
    num_outputs = table.widths[lines] - _FIELDS_BESIDE_OUTPUTS
    chain_lengths = np.maximum(num_outputs, 1)
    arcs = _arcs_with_inputs(table, src_fields, final).repeat(chain_lengths, axis=1)

    # Each arc's place in its chain is that of its output in the line's list.
    chain_starts = chain_lengths.cumsum() - chain_lengths
    places = np.arange(chain_lengths.sum()) - chain_starts.repeat(chain_lengths)
    has_output = places < num_outputs.repeat(chain_lengths)
    output_fields = src_fields.repeat(chain_lengths) + (_BRACKET_COLUMN + 1) + places
    arcs[OLABEL] = EPSILON
    arcs[OLABEL, has_output] = table.integers(output_fields[has_output], "an output label", EPSILON)

    score_fields = table.first_fields[lines + 1] - 1  # The last of each line.
    scores = np.zeros(len(places), dtype)
    scores[chain_starts] = table.floats(score_fields, "a score", dtype)

    # A new state joins each later arc of a chain to the one before it.
    later_arcs = np.flatnonzero(places)
    new_states = final + 1 + np.arange(len(later_arcs))
    arcs[DST, later_arcs - 1] = new_states
    arcs[SRC, later_arcs] = new_states
    arcs[ILABEL, later_arcs] = EPSILON
    return Fsa(arcs, scores, final, num_states=final + 1 + len(new_states), acceptor=False)


def parse(file: File, text: str, acceptor: bool | None, dtype: np.dtype[Any]) -> Fsa | None:
    """None for the graph without states. If `acceptor` is None, the lines tell."""
    text, attributes = _without_wrapping(file, text)
    table = Table(file, text)
    filled = table.filled_lines()
    if not len(filled):
        return None
    arc_lines = filled[:-1]
    final_line = filled[-1]
    if attributes and table.widths[final_line] == 2:
        raise ValueError(
            f"{file}: this has final costs, as fsa.to_str(openfst=True) gives; "
            "write fsa.to_str() instead"
        )
    final = _final_state(table, final_line)
    check_node_count(file, final + 1, 2 * len(filled))
    if not acceptor and _begins_ragged_line(table, filled[0]):
        return _ragged_fsa(table, arc_lines, final, dtype)
    lines = ArcLines(table, arc_lines)
    if acceptor is None:
        acceptor = _is_acceptor(lines, attributes)
    return _plain_fsa(lines, final, acceptor, dtype)
