"""Graph files of any format, and telling which one a file is in."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from gtnpy.core.constants import EPSILON, FLOAT32, FLOAT64, Array
from gtnpy.formats import gtn_binary, gtn_text, k2, k2_text, openfst, openfst_binary
from gtnpy.formats.arc_lines import FEWEST_ARC_FIELDS, MOST_ARC_FIELDS
from gtnpy.formats.files import File, decode_text
from gtnpy.formats.openfst_machine import Machine, to_graph
from gtnpy.formats.other_kinds import naming_other_kinds, refuse_other_kinds
from gtnpy.formats.precision import rounded
from gtnpy.formats.table import Table
from gtnpy.graph import Graph, leaf, snapshot

FORMATS = ("gtn", "gtn-text", "openfst", "openfst-text", "k2")
BINARY_FORMATS = ("gtn", "openfst")
OPENFST_FORMATS = ("openfst", "openfst-text")


def _lists_nodes(texts: list[str]) -> bool:
    are_numbers = all(text.isascii() and text.isdigit() for text in texts)
    return are_numbers and len(set(texts)) == len(texts)


class _TextEvidence:
    """What the lines of a text file, which is not empty, say about its format."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.filled = table.filled_lines()
        self.widths = table.widths[self.filled]
        # These take every line that is wide enough for an arc.
        src_fields = table.first_fields[self.filled[self.widths >= FEWEST_ARC_FIELDS]]
        self.src: Array = table.values[src_fields]
        self.dst: Array = table.values[src_fields + 1]
        self.labels: Array = table.values[src_fields + 2]

    def fits_gtn(self) -> bool:
        """Two lines list nodes, and only arcs follow."""
        if self.table.num_lines < 2:
            return False
        if not all(_lists_nodes(self.table.line_texts(line)) for line in (0, 1)):
            return False
        return bool((self.widths[self.filled >= 2] >= FEWEST_ARC_FIELDS).all())

    def is_surely_gtn(self) -> bool:
        """Whether the file fits GTN's format, and OpenFst would not print it so.

        Two short lines could be OpenFst's final states. But the first line then names the start
        state, and OpenFst prints that state's arcs first if it has any.
        """
        if not self.fits_gtn() or not len(self.src):
            return False
        if self.table.widths[:2].max() >= FEWEST_ARC_FIELDS:
            return False
        first_node = self.table.values[0]
        return bool(self.table.widths[0] != 1 or first_node in self.src)

    def fits_openfst(self) -> bool:
        return bool(self.widths.max() <= MOST_ARC_FIELDS and not (self.labels < 0).any())

    def fits_k2(self) -> bool:
        """Arcs, and then the final state. Either label -1 occurs, or nothing enters that state."""
        if self.widths[-1] != 1 or (self.widths[:-1] < FEWEST_ARC_FIELDS).any():
            return False
        if (self.labels == EPSILON).any():
            return True
        final = self.table.values[-1]
        return bool(final > np.concatenate((self.src, self.dst)).max(initial=0))


def _text_formats(file: File, text: str) -> list[str]:
    """The text formats that the file's lines allow."""
    if k2_text.HEADING.match(text):
        return ["k2"]
    table = Table(file, text)
    if not len(table.values):
        return ["gtn-text", "openfst-text", "k2"]
    evidence = _TextEvidence(table)
    if evidence.is_surely_gtn():
        return ["gtn-text"]
    fits = {
        "gtn-text": evidence.fits_gtn(),
        "openfst-text": evidence.fits_openfst(),
        "k2": evidence.fits_k2(),
    }
    return [name for name, fit in fits.items() if fit]


def candidate_formats(file: File, data: bytes) -> list[str]:
    """The formats that a file could be in, by its first bytes or the fields in its lines."""
    if openfst_binary.is_fst(data):
        return ["openfst"]
    if gtn_binary.fits(data):
        return ["gtn"]
    formats = []
    if b"\0" not in data:
        with naming_other_kinds(file, data):
            formats = _text_formats(file, decode_text(file, data))
    if len(formats) != 1:
        refuse_other_kinds(file, data)
    return formats


@dataclasses.dataclass(frozen=True)
class GraphFile:
    """A file's content and how to read it. A format ignores the options that it has no use for."""

    file: File
    data: bytes
    form: str  # One of FORMATS.
    acceptor: bool | None = None
    isymbols: Mapping[int, str] | None = None
    osymbols: Mapping[int, str] | None = None
    label_offset: int = 0
    zero: str | None = None

    def machine(self) -> Machine:
        """The content of a file in one of OpenFst's formats. Text gives float64 costs."""
        return openfst.parse(
            self.file, self.data, self.acceptor, self.isymbols, self.osymbols, FLOAT64
        )

    def graph(self) -> Graph:
        """The file's graph. Text gives float64 weights."""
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
