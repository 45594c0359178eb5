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
    """Reads an OpenFst file, text or binary. States keep their numbers.

    Label 0 becomes epsilon, and other labels lose `label_offset`. Costs are negated. A final cost
    other than 0 becomes an epsilon arc to one new accept node.

    `acceptor` and the symbol tables (dicts or files) matter only for text. By default the
    lines tell whether it is an acceptor, and the graph is float32 unless the arcs are log64.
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
    """Writes a binary vector FST, or the text that `fstcompile` reads. Arcs are grouped by source.

    Epsilon becomes 0, so a graph that uses label 0 needs `label_offset=1`. Several start nodes, or
    none, get a new start state. Binary "standard" and "log" arcs hold float32, and weights that
    would round are an error; "log64" arcs and text hold float64.
    """
    machine = from_graph(snapshot(g), label_offset)
    if text:
        openfst_text.write(path, machine)
    else:
        openfst_binary.write(path, machine, arc_type)
