"""Reading and writing OpenFst's files, as text or binary."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

from gtnpy.arguments import (
    FLOAT32,
    DType,
    FileName,
    Flag,
    as_int,
    as_path,
    checked,
    one_of,
    wrong_type,
)
from gtnpy.formats import openfst_binary, openfst_text
from gtnpy.formats.files import is_path
from gtnpy.formats.openfst_machine import from_graph, to_graph
from gtnpy.formats.symbols import as_symbol_table, load_symbols
from gtnpy.graph import Graph


def _as_table_or_path(value: Any) -> dict[int, str] | str:
    if isinstance(value, Mapping):
        return as_symbol_table(value)
    if is_path(value):
        return as_path(value)
    raise wrong_type("a file name or a dict", value)


SymbolSource: TypeAlias = Annotated[Any, _as_table_or_path]
Offset: TypeAlias = Annotated[int, as_int]
ArcType: TypeAlias = Annotated[str, one_of(*openfst_binary.COST_TYPES)]


@checked
def load_openfst(
    path: FileName,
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

    `acceptor` and the symbol tables (dicts or file names) matter only for text. By default the
    lines tell whether it is an acceptor, and the graph is float32 unless the arcs are log64.
    """
    data = openfst_binary.contents(path)
    if data is None:
        inputs, outputs = (
            load_symbols(table, side=side) if isinstance(table, str) else table
            for table, side in zip((isymbols, osymbols), openfst_binary.SIDES, strict=True)
        )
        machine = openfst_text.read(path, acceptor, inputs, outputs, dtype or FLOAT32)
    else:
        machine = openfst_binary.Reader(path, data).machine()
    return to_graph(machine, path, label_offset, dtype or machine.costs.dtype)


@checked
def save_openfst(
    path: FileName,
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
    machine = from_graph(g._snapshot(), label_offset)
    if text:
        openfst_text.write(path, machine)
    else:
        openfst_binary.write(path, machine, arc_type)
