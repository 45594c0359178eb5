"""Graph files of any format, and telling which one a file is in."""

import os
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from gtnpy.formats import gtn_binary, gtn_text, k2, openfst, openfst_binary
from gtnpy.formats.files import naming
from gtnpy.formats.table import Table
from gtnpy.graph import Graph

FORMATS = ("gtn", "gtn-text", "openfst", "openfst-text", "k2")
_GTN_HEADER = struct.Struct("<4i")


def _lists_nodes(words: list[bytearray]) -> bool:
    return all(word.isdigit() for word in words) and len(set(map(bytes, words))) == len(words)


def _text_formats(path: str) -> list[str]:
    """Those that the lines' shapes allow."""
    table = Table(path)
    filled = np.flatnonzero(table.widths)
    if not len(filled):
        return ["gtn-text", "openfst-text", "k2"]
    widths, arcs = table.widths[filled], filled[table.widths[filled] > 2]
    labels = table.values[table.firsts[arcs] + 2]
    header = [table.words(line) for line in range(min(2, len(table.widths)))]
    fits = {
        "gtn-text": len(header) == 2
        and all(map(_lists_nodes, header))
        and (table.widths[filled[filled > 1]] > 2).all(),
        "openfst-text": widths.max() <= 5 and not (labels < 0).any(),
        "k2": widths[-1] == 1 and (widths[:-1] > 2).all() and (labels == -1).any(),
    }
    # OpenFst prints the start state's arcs first, if it has any.
    if fits["gtn-text"] and len(arcs) and max(map(len, header)) < 3:
        start = table.values[0]
        if len(header[0]) != 1 or start in table.values[table.firsts[arcs]]:
            return ["gtn-text"]
    return [name for name, fit in fits.items() if fit]


def candidate_formats(path: str) -> list[str]:
    """The formats that a file could be in, by its first bytes or the shape of its lines."""
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
        return list(FORMATS)  # A look at a pipe would use it up.
    if openfst_binary.contents(path) is not None:
        return ["openfst"]
    with naming(path), open(path, "rb") as file:
        start = file.read(_GTN_HEADER.size)
    if b"\0" not in start:
        return _text_formats(path)
    _, arcs, starts, accepts = _GTN_HEADER.unpack(start.ljust(_GTN_HEADER.size))
    size = _GTN_HEADER.size + 4 * (starts + accepts + 5 * arcs)
    return ["gtn"] if size == os.path.getsize(path) else []


def load_graph(
    path: str, form: str, *, acceptor: bool | None = None, label_offset: int = 0, **options: Any
) -> Graph:
    """`options` are `load_openfst`'s symbol tables, which other formats ignore."""
    if form.startswith("openfst"):
        return openfst.load_openfst(path, acceptor=acceptor, label_offset=label_offset, **options)
    if form == "k2":
        return k2.load_k2(path, acceptor=acceptor)
    return gtn_binary.load(path) if form == "gtn" else gtn_text.loadtxt(path)


def save_graph(path: str, g: Graph, form: str, *, label_offset: int = 0) -> None:
    if form.startswith("openfst"):
        arc_type = "log64" if g.dtype == np.float64 else "standard"
        text = form == "openfst-text"
        openfst.save_openfst(path, g, text=text, label_offset=label_offset, arc_type=arc_type)
    else:
        savers: dict[str, Callable[[str, Graph], None]] = {
            "gtn": gtn_binary.save,
            "gtn-text": gtn_text.savetxt,
            "k2": k2.save_k2,
        }
        savers[form](path, g)
