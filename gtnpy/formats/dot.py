"""Pictures of graphs, through Graphviz."""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_int, checked, wrong_type
from gtnpy.core.constants import ACCEPT, EPSILON, SRC, START
from gtnpy.core.topology import Topology
from gtnpy.core.values import Value
from gtnpy.formats.files import Stream, Target, writing
from gtnpy.graph import Graph, snapshot

_SHOWN_NODES, _SHOWN_ARCS, _NOTEBOOK_SECONDS = 50, 120, 20
_ESCAPES = str.maketrans(
    {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\n", "&": "&amp;", "\0": "␀"}
)
_NO_SYMBOLS: Mapping[int, str] = {}


class GraphvizMissingError(FileNotFoundError, RuntimeError):
    pass


def _as_symbols(table: Any) -> dict[int, str]:
    if not isinstance(table, Mapping):
        raise wrong_type("a dict from label to text", table)
    for symbol in table.values():
        if not isinstance(symbol, str):
            raise wrong_type("a dict whose values are str", symbol)
    return {as_int(label): symbol for label, symbol in table.items()}


Symbols: TypeAlias = Annotated[Mapping[int, str], _as_symbols]


def _symbol(label: int, table: Mapping[int, str], name: str) -> str:
    if label < 0:
        return "ε" if label == EPSILON else "φ"
    if table and label not in table:
        raise ArgumentError(IndexError, f"has no symbol for label {label}", name)
    return table[label].translate(_ESCAPES) if table else str(label)


def _dot(
    value: Value, isymbols: Mapping[int, str], osymbols: Mapping[int, str], note: str = ""
) -> str:
    shape, weights = value.topology, value.weights.tolist()
    leaving: list[list[str]] = [[] for _ in range(shape.num_nodes)]
    arcs, node_flags = shape.arcs.T.tolist(), shape.node_flags.tolist()
    for arc in shape.visiting_order().tolist() or range(len(arcs)):
        src, dst, ilabel, olabel = arcs[arc]
        text = _symbol(ilabel, isymbols, "isymbols")
        if osymbols or olabel != ilabel:
            text += ":" + _symbol(olabel, osymbols, "osymbols")
        leaving[src].append(f'  {src} -> {dst} [label = "{text}/{weights[arc]:g}", fontsize = 14];')
    settings = ("margin = 0", "rankdir = LR", f'label = "{note}"', "center = 1")
    lines = [
        "digraph FST {",
        *(f"  {s};" for s in (*settings, 'ranksep = "0.4"', 'nodesep = "0.25"')),
    ]
    for node in sorted(
        range(len(node_flags)), key=lambda n: -1 if node_flags[n] & START else node_flags[n]
    ):
        outline = "doublecircle" if node_flags[node] & ACCEPT else "circle"
        width = "2.0" if node_flags[node] & START else "1.0"
        lines.append(
            f'  {node} [label = "{node}", shape = {outline}, penwidth = {width}, fontsize = 14];'
        )
        lines += leaving[node]
    return "\n".join([*lines, "}"])


def _encoded(dot: str) -> bytes:
    """Graphviz reads only UTF-8, so a word's stray bytes become question marks."""
    return dot.encode(errors="replace")


def _render(dot: str, kind: str, timeout: float | None = None) -> bytes:
    program = shutil.which("dot")
    if program is None:
        raise GraphvizMissingError(
            "draw() needs Graphviz's dot program: install it with `apt install graphviz`, "
            "`brew install graphviz` or `conda install graphviz`. write_dot works without it"
        )
    done = subprocess.run(
        [program, f"-T{kind}"], input=_encoded(dot), capture_output=True, timeout=timeout
    )
    if done.returncode:
        error = subprocess.CalledProcessError(done.returncode, done.args, done.stdout, done.stderr)
        complaint = done.stderr.decode(errors="replace")
        error.add_note(f"The file's extension names the format, unless one is given. {complaint}")
        raise error
    return done.stdout


@checked
def write_dot(
    g: Graph, file_name: Target, isymbols: Symbols = _NO_SYMBOLS, osymbols: Symbols = _NO_SYMBOLS
) -> None:
    """Writes a Graphviz file. The tables give the labels' names."""
    text = _dot(snapshot(g), isymbols, osymbols)
    with writing(file_name) as file:
        file.write(_encoded(text))


@checked
def draw(
    graph: Graph,
    file_name: Target,
    isymbols: Symbols = _NO_SYMBOLS,
    osymbols: Symbols = _NO_SYMBOLS,
    *,
    format: str | None = None,
) -> None:
    """Draws a graph with Graphviz. The `format`, such as "svg", defaults to the file's extension."""
    kind = format or os.path.splitext(str(file_name))[1][1:].lower()
    if not kind and isinstance(file_name, Stream):
        raise ArgumentError(ValueError, 'must be given for a file object, such as "svg"', "format")
    picture = _render(_dot(snapshot(graph), isymbols, osymbols), kind or "none")
    with writing(file_name) as file:
        file.write(picture)


def notebook_picture(graph: Graph) -> str | None:
    """SVG of the first nodes and arcs, or None if Graphviz cannot make it."""
    value, note = snapshot(graph), ""
    shape = value.topology
    if shape.num_nodes > _SHOWN_NODES or shape.num_arcs > _SHOWN_ARCS:
        shown = np.flatnonzero(shape.arcs[SRC : SRC + 2].max(axis=0) < _SHOWN_NODES)[:_SHOWN_ARCS]
        arcs = np.ascontiguousarray(shape.arcs[:, shown])
        nodes = int(arcs[SRC : SRC + 2].max()) + 1 if len(shown) == _SHOWN_ARCS else _SHOWN_NODES
        value = Value(Topology(arcs, shape.node_flags[:nodes]), value.weights[shown], None)
        note = (
            f"Showing {value.topology.num_nodes} of {shape.num_nodes:,} nodes "
            f"and {len(shown)} of {shape.num_arcs:,} arcs"
        )
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return _render(_dot(value, {}, {}, note), "svg", _NOTEBOOK_SECONDS).decode()
    return None
