"""Pictures of graphs, through Graphviz."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_int, checked, wrong_type
from gtnpy.core.constants import ACCEPT, EPSILON, FAILURE, ILABEL, START
from gtnpy.core.topology import Topology
from gtnpy.core.values import Value
from gtnpy.formats.files import Stream, Target, writing
from gtnpy.graph import Graph, snapshot

# A notebook's picture shows at most this much, and may take this long to draw.
_SHOWN_NODES = 50
_SHOWN_ARCS = 120
_NOTEBOOK_SECONDS = 20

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


def _symbol(label: int, table: Mapping[int, str], argument: str) -> str:
    """A label's text. `argument` is the table's name, for errors."""
    if label == EPSILON:
        return "ε"
    if label == FAILURE:
        return "φ"
    if not table:
        return str(label)
    if label not in table:
        raise ArgumentError(IndexError, f"has no symbol for label {label}", argument)
    return table[label].translate(_ESCAPES)


def _arc_lines_by_source(
    value: Value, isymbols: Mapping[int, str], osymbols: Mapping[int, str]
) -> list[list[str]]:
    """For each node, the statements for the arcs that leave it, in visiting order."""
    topology = value.topology
    arcs = topology.arcs.T.tolist()
    weights = value.weights.tolist()
    order = topology.visiting_order().tolist() if topology.sorted_by else range(len(arcs))
    lines: list[list[str]] = [[] for _ in range(topology.num_nodes)]
    for arc in order:
        src, dst, ilabel, olabel = arcs[arc]
        text = _symbol(ilabel, isymbols, "isymbols")
        if osymbols or olabel != ilabel:
            text += ":" + _symbol(olabel, osymbols, "osymbols")
        lines[src].append(f'  {src} -> {dst} [label = "{text}/{weights[arc]:g}", fontsize = 14];')
    return lines


def _drawing_order(node_flags: list[int]) -> list[int]:
    """Start nodes first and accept nodes last, so that the picture reads from left to right."""
    starts = [node for node, flags in enumerate(node_flags) if flags & START]
    inner = [node for node, flags in enumerate(node_flags) if not flags]
    accepts = [node for node, flags in enumerate(node_flags) if flags == ACCEPT]
    return starts + inner + accepts


def _dot(
    value: Value, isymbols: Mapping[int, str], osymbols: Mapping[int, str], caption: str = ""
) -> str:
    """The graph in Graphviz's language."""
    arc_lines = _arc_lines_by_source(value, isymbols, osymbols)
    node_flags = value.topology.node_flags.tolist()
    lines = [
        "digraph FST {",
        "  margin = 0;",
        "  rankdir = LR;",
        f'  label = "{caption}";',
        "  center = 1;",
        '  ranksep = "0.4";',
        '  nodesep = "0.25";',
    ]
    for node in _drawing_order(node_flags):
        outline = "doublecircle" if node_flags[node] & ACCEPT else "circle"
        width = "2.0" if node_flags[node] & START else "1.0"
        lines.append(
            f'  {node} [label = "{node}", shape = {outline}, penwidth = {width}, fontsize = 14];'
        )
        lines += arc_lines[node]
    lines.append("}")
    return "\n".join(lines)


def _encoded(dot: str) -> bytes:
    """Graphviz reads only UTF-8, so a word's stray bytes become question marks."""
    return dot.encode(errors="replace")


def _render(dot: str, picture_format: str, timeout: float | None = None) -> bytes:
    program = shutil.which("dot")
    if program is None:
        raise GraphvizMissingError(
            "draw() needs Graphviz's dot program: install it with `apt install graphviz`, "
            "`brew install graphviz` or `conda install graphviz`. write_dot works without it"
        )
    done = subprocess.run(
        [program, f"-T{picture_format}"], input=_encoded(dot), capture_output=True, timeout=timeout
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
    """Writes a graph in Graphviz's dot language, which needs no Graphviz.

    Args:
        g: Any graph. A lazy product is built.
        file_name: A file's name, or a binary file object.
        isymbols: A dict from input label to name.
        osymbols: The same for the output labels.
    """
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
    """Draws a graph with Graphviz, which must be installed.

    Args:
        graph: Any graph. A lazy product is built.
        file_name: A file's name, or a binary file object.
        isymbols: A dict from input label to name.
        osymbols: The same for the output labels.
        format: One of Graphviz's, such as "svg". By default it is the file's extension.
    """
    _, extension = os.path.splitext(str(file_name))
    picture_format = format or extension.removeprefix(".").lower()
    if not picture_format and isinstance(file_name, Stream):
        raise ArgumentError(ValueError, 'must be given for a file object, such as "svg"', "format")
    dot = _dot(snapshot(graph), isymbols, osymbols)
    # Given a format that it lacks, Graphviz lists those that it has.
    picture = _render(dot, picture_format or "none")
    with writing(file_name) as file:
        file.write(picture)


def _first_part(value: Value) -> Value:
    """The first nodes, and the first arcs among them."""
    topology = value.topology
    higher_ends = topology.arcs[:ILABEL].max(axis=0)
    shown_arcs = np.flatnonzero(higher_ends < _SHOWN_NODES)[:_SHOWN_ARCS]
    num_nodes = _SHOWN_NODES
    if len(shown_arcs) == _SHOWN_ARCS:  # Later nodes would only seem to have no arcs.
        num_nodes = int(higher_ends[shown_arcs].max()) + 1
    arcs = np.ascontiguousarray(topology.arcs[:, shown_arcs])
    return Value(Topology(arcs, topology.node_flags[:num_nodes]), value.weights[shown_arcs], None)


def notebook_picture(graph: Graph) -> str | None:
    """SVG of the first nodes and arcs, or None if Graphviz cannot make it."""
    value = snapshot(graph)
    whole = value.topology
    caption = ""
    if whole.num_nodes > _SHOWN_NODES or whole.num_arcs > _SHOWN_ARCS:
        value = _first_part(value)
        caption = (
            f"Showing {value.topology.num_nodes} of {whole.num_nodes:,} nodes "
            f"and {value.topology.num_arcs} of {whole.num_arcs:,} arcs"
        )
    dot = _dot(value, _NO_SYMBOLS, _NO_SYMBOLS, caption)
    try:
        return _render(dot, "svg", _NOTEBOOK_SECONDS).decode()
    except (OSError, subprocess.SubprocessError):
        return None
