"""Graph files of any format, and telling which one a file is in."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from gtnpy.core.constants import FLOAT32, FLOAT64, Array
from gtnpy.formats import gtn_binary, gtn_text, k2, k2_text, openfst, openfst_binary
from gtnpy.formats.files import File, decode_text
from gtnpy.formats.openfst_machine import Machine, to_graph
from gtnpy.formats.other_kinds import naming_other_kinds, refuse_other_kinds
from gtnpy.formats.precision import rounded
from gtnpy.formats.table import Table
from gtnpy.graph import Graph, leaf, snapshot

FORMATS = ("gtn", "gtn-text", "openfst", "openfst-text", "k2")
BINARY_FORMATS = ("gtn", "openfst")
OPENFST_FORMATS = ("openfst", "openfst-text")


def _lists_nodes(words: list[str]) -> bool:
    return all(word.isascii() and word.isdigit() for word in words) and len(set(words)) == len(
        words
    )


def _has_k2s_ending(table: Table, arcs: Array) -> bool:
    """Whether label -1 enters the final state, or else it is a last state that nothing enters."""
    firsts = table.firsts[arcs]
    if (table.values[firsts + 2] == -1).any():
        return True
    final = table.values[-1]
    return bool(final > table.values[np.concatenate((firsts, firsts + 1))].max(initial=0))


def _text_formats(file: File, text: str) -> list[str]:
    """Those that the lines' shapes allow."""
    if k2_text.HEADING.match(text):
        return ["k2"]
    table = Table(file, text)
    filled = np.flatnonzero(table.widths)
    if not len(filled):
        return ["gtn-text", "openfst-text", "k2"]
    widths = table.widths[filled]
    arcs = filled[widths > 2]
    labels = table.values[table.firsts[arcs] + 2]
    header = [table.words(line) for line in range(min(2, len(table.widths)))]
    fits = {
        "gtn-text": len(header) == 2
        and all(map(_lists_nodes, header))
        and (table.widths[filled[filled > 1]] > 2).all(),
        "openfst-text": widths.max() <= 5 and not (labels < 0).any(),
        "k2": widths[-1] == 1 and (widths[:-1] > 2).all() and _has_k2s_ending(table, arcs),
    }
    # OpenFst prints the start state's arcs first, if it has any.
    if fits["gtn-text"] and len(arcs) and max(map(len, header)) < 3:
        start = table.values[0]
        if len(header[0]) != 1 or start in table.values[table.firsts[arcs]]:
            return ["gtn-text"]
    return [name for name, fit in fits.items() if fit]


def candidate_formats(file: File, data: bytes) -> list[str]:
    """The formats that a file could be in, by its first bytes or the shape of its lines."""
    if openfst_binary.is_fst(data):
        return ["openfst"]
    if gtn_binary.fits(data):
        return ["gtn"]
    forms = []
    if b"\0" not in data:
        with naming_other_kinds(file, data):
            forms = _text_formats(file, decode_text(file, data))
    if len(forms) != 1:
        refuse_other_kinds(file, data)
    return forms


@dataclasses.dataclass(frozen=True)
class GraphFile:
    """A file's content and how to read it. A format ignores the options that it has no use for."""

    file: File
    data: bytes
    form: str
    acceptor: bool | None = None
    isymbols: Mapping[int, str] | None = None
    osymbols: Mapping[int, str] | None = None
    label_offset: int = 0
    zero: str | None = None

    def machine(self) -> Machine:
        """Of a file in one of OpenFst's formats. Text gives float64 costs."""
        return openfst.parse(
            self.file, self.data, self.acceptor, self.isymbols, self.osymbols, FLOAT64
        )

    def graph(self) -> Graph:
        """Text gives float64 weights."""
        if self.form in OPENFST_FORMATS:
            return to_graph(self.machine(), self.file, self.label_offset)
        if self.form == "k2":
            return k2.parse(self.file, self.data, self.acceptor, self.zero, FLOAT64)
        if self.form == "gtn-text":
            return gtn_text.parse(self.file, self.data, FLOAT64)
        return gtn_binary.parse(self.file, self.data)


def in_float32(g: Graph) -> Graph:
    """A graph just read from a file, with its weights rounded."""
    value = snapshot(g)
    return leaf(value.topology, rounded(value.weights, FLOAT32), calc_grad=False)
