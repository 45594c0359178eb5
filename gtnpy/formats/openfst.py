"""Reading and writing OpenFst's files, as text or binary."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

import numpy as np

from gtnpy.core.arguments import DType, Flag, as_int, checked, one_of, wrong_type
from gtnpy.core.constants import FLOAT32
from gtnpy.formats import openfst_binary, openfst_text
from gtnpy.formats.files import File, Source, Target, as_source, is_source, read_bytes
from gtnpy.formats.openfst_machine import Machine, from_graph, to_graph
from gtnpy.formats.symbols import as_symbol_table, load_symbols
from gtnpy.graph import Graph, snapshot


def _as_table_or_file(value: Any) -> dict[int, str] | File:
    if isinstance(value, Mapping):
        return as_symbol_table(value)
    if is_source(value):
        return as_source(value)
    raise wrong_type("a file name, a binary file object or a dict", value)


SymbolSource: TypeAlias = Annotated[Any, _as_table_or_file, "Mapping[int, str] | PathLike"]
Offset: TypeAlias = Annotated[int, as_int]
ArcType: TypeAlias = Annotated[str, one_of(*openfst_binary.COST_TYPES)]


def parse(
    file: File,
    data: bytes,
    acceptor: bool | None,
    isymbols: openfst_text.Names,
    osymbols: openfst_text.Names,
    text_dtype: np.dtype[Any],
) -> Machine:
    """Reads text or binary. The arguments after `data` matter only for text."""
    if openfst_binary.is_fst(data):
        return openfst_binary.Reader(file, data).machine()
    return openfst_text.parse(file, data, acceptor, isymbols, osymbols, text_dtype)


def _loaded_table(table: dict[int, str] | File | None, side: str) -> openfst_text.Names:
    if table is None or isinstance(table, dict):
        return table
    return load_symbols(table, side=side)


@checked
def load_openfst(
    path: Source,
    *,
    acceptor: Flag | None = None,
    isymbols: SymbolSource | None = None,
    osymbols: SymbolSource | None = None,
    label_offset: Offset = 0,
    dtype: DType | None = None,
) -> Graph:
    """Reads an OpenFst file, text or binary.

    States keep their numbers, label 0 becomes epsilon, and costs are negated into scores. A final
    cost other than 0 becomes an epsilon arc to one new accept node.

    Args:
        path: A file's name, or a binary file object.
        acceptor: For text, whether lines of four fields end in a cost. By default the lines tell.
        isymbols: For text with names as labels, the input table: a dict or a file.
        osymbols: The same for the output labels.
        label_offset: This is subtracted from every label but 0.
        dtype: By default float32, unless the arcs are log64.

    Raises:
        ValueError: If the file is missing, damaged or ambiguous. The message names it, and the line
            or byte.
    """
    data = read_bytes(path)
    if not openfst_binary.is_fst(data):
        isymbols = _loaded_table(isymbols, "input")
        osymbols = _loaded_table(osymbols, "output")
    machine = parse(path, data, acceptor, isymbols, osymbols, dtype or FLOAT32)
    return to_graph(machine, path, label_offset, dtype)


@checked
def save_openfst(
    path: Target,
    g: Graph,
    *,
    text: Flag = False,
    label_offset: Offset = 0,
    arc_type: ArcType = "standard",
) -> None:
    """Writes a binary vector FST, or the text that `fstcompile` reads.

    Scores are negated into costs, epsilon becomes label 0, and arcs are grouped by source. Several
    start nodes, or none, get a new start state.

    Args:
        path: A file's name, or a binary file object.
        g: Any graph without failure arcs.
        text: Whether to write text, which holds float64.
        label_offset: This is added to every label. A graph that uses label 0 needs 1.
        arc_type: For a binary file: "standard" or "log", which hold float32, or "log64".

    Raises:
        ValueError: If a label would become 0, or a float64 weight would round.
    """
    machine = from_graph(snapshot(g), label_offset)
    if text:
        openfst_text.write(path, machine)
    else:
        openfst_binary.write(path, machine, arc_type)
