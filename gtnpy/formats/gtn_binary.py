"""GTN's binary format: four counts, the start and accept nodes, the arcs, then the weights.

Counts, nodes and labels are int32, weights are float32, and all are little-endian.
"""

from pathlib import Path

import numpy as np

from gtnpy.arguments import FLOAT32, FileName, Unfit, checked, out_of_range
from gtnpy.formats.files import check_node_count, naming, writing
from gtnpy.graph import Graph, leaf
from gtnpy.kernels.index import ACCEPT, EPSILON, ILABEL, START
from gtnpy.tape.linear import converted
from gtnpy.topology import Topology

_INT, _FLOAT = np.dtype("<i4"), np.dtype("<f4")
_ARCS_A_CHUNK = 1 << 14


@checked
def save(file_name: FileName, graph: Graph) -> None:
    """Writes GTN's binary format. It holds float32, so weights that would round are an error."""
    value = graph._snapshot()
    shape = value.topology
    weights = converted(value.weights, shape.num_arcs, FLOAT32)
    if value.dtype != FLOAT32 and not np.array_equal(weights, value.weights, equal_nan=True):
        problem = "has float64 weights that this float32 format would round; use savetxt or pickle"
        raise Unfit(ValueError, problem, "graph")
    starts, accepts = shape.marked(START), shape.marked(ACCEPT)
    check_node_count(file_name, shape.num_nodes, len(starts) + len(accepts) + 2 * shape.num_arcs)
    counts = (shape.num_nodes, shape.num_arcs, len(starts), len(accepts))
    with writing(file_name) as file:
        file.write(np.concatenate((counts, starts, accepts)).astype(_INT).data)
        for first in range(0, shape.num_arcs, _ARCS_A_CHUNK):
            chunk = np.stack(shape.arcs[:, first : first + _ARCS_A_CHUNK], axis=1)  # type: ignore[call-overload]
            file.write(chunk.astype(_INT, copy=False).data)
        file.write(weights.astype(_FLOAT, copy=False).data)


@checked
def load(file_name: FileName) -> Graph:
    """Reads GTN's binary format."""
    with naming(file_name):
        data = Path(file_name).read_bytes()

    def damaged(word: int, problem: str) -> ValueError:
        return ValueError(f"{file_name}, byte {4 * word}: {problem}")

    words = np.frombuffer(data, _INT, len(data) // 4)
    if len(words) < 4:
        raise damaged(len(words), "the file ends inside its header")
    nodes, size, num_starts, num_accepts = words[:4].tolist()
    first_arc = 4 + num_starts + num_accepts
    if words[:4].min() < 0 or len(data) != 4 * (first_arc + 5 * size):
        raise damaged(
            0,
            f"the header says {nodes} nodes ({num_starts} start, {num_accepts} accept) and {size} "
            f"arcs, which does not fit {len(data)} bytes; the file is cut short or damaged, or is "
            "in another format (loadtxt reads text)",
        )
    check_node_count(file_name, nodes, num_starts + num_accepts + 2 * size)
    rows = words[first_arc : first_arc + 4 * size].reshape(size, 4)
    arcs, marked = rows.T.astype(np.int32, order="C"), words[4:first_arc]
    for i in np.flatnonzero((marked < 0) | (marked >= nodes))[:1]:
        raise damaged(4 + i, f"node {marked[i]} is not one of the {nodes} nodes")
    if size and (arcs[:ILABEL].view(np.uint32).max() >= nodes or arcs[ILABEL:].min() < EPSILON):
        bad = np.hstack(
            (out_of_range(rows[:, :2], 0, nodes - 1), out_of_range(rows[:, 2:], EPSILON))
        )
        for word in np.flatnonzero(bad)[:1].tolist():
            problem = f"arc {rows[word // 4].tolist()} needs nodes below {nodes} and labels from -1"
            raise damaged(first_arc + word, problem)
    marks = np.zeros(nodes, np.uint8)
    marks[marked[:num_starts]] = START
    marks[marked[num_starts:]] |= ACCEPT
    weights = words[first_arc + 4 * size :].view(_FLOAT).astype(FLOAT32)
    return leaf(Topology(arcs, marks), weights, calc_grad=True)
