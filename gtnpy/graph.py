"""Graph: a mutable handle on a topology, weights and a gradient."""

import operator
import struct
from collections.abc import Callable, Iterable
from typing import Any, Self, cast

import numpy as np

from gtnpy.core import arguments as check
from gtnpy.core.arguments import ArgumentError, DType, Flag, Labels, Naturals, Weights, checked
from gtnpy.core.constants import ACCEPT, DST, FLOAT32, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.pickling import from_state, to_state, topology_from_arrays
from gtnpy.core.topology import EMPTY, Topology
from gtnpy.core.values import Draft, Value, pack_arc
from gtnpy.device import Device, require_cpu
from gtnpy.tape import storage
from gtnpy.tape.arc_maps import fitted
from gtnpy.tape.nodes import Node, Tracked


class _Absent:
    """The default of an argument that only some forms of a call have."""

    def __repr__(self) -> str:
        return "..."


_ABSENT: Any = _Absent()
_NO_WEIGHT = float("0")  # Told by identity from a weight that the caller gave.
_LOWEST_ADDRESS = 1 << 16
# What `add_arc`'s quick test raises with no draft, or on comparing and packing odd arguments.
_UNUSUAL_CALL = (AttributeError, TypeError, ValueError, OverflowError, RuntimeError, struct.error)


class Graph:
    """A weighted finite-state transducer whose weights can have a gradient.

    Nodes and arcs are numbered from 0 as they are added. Each arc has an input label, an output
    label and a weight. A label is an integer from 0, or `epsilon` for no label. Weights are scores:
    they add along a path, and higher is better. There are no start or final weights.

    Args:
        calc_grad: Whether the graph keeps a gradient.
        dtype: float32 or float64.
    """

    # A graph has either a value, or a draft while it is being changed.
    __slots__ = ("__weakref__", "_draft", "_value")
    _value: Value | None
    _draft: Draft | None

    @checked
    def __init__(self, calc_grad: Flag = True, *, dtype: DType = FLOAT32) -> None:
        self._value = None
        self._draft = Draft(EMPTY, np.empty(0, dtype), Node() if calc_grad else None, True)

    @staticmethod
    @checked
    def from_arrays(
        src: Naturals,
        dst: Naturals,
        ilabels: Labels,
        olabels: Labels | None = None,
        weights: Weights | None = None,
        *,
        start: Naturals,
        accept: Naturals,
        num_nodes: check.Count | None = None,
        calc_grad: Flag = True,
        dtype: DType | None = None,
    ) -> "Graph":
        """A graph with an arc for each entry of the arrays, which are copied.

        Args:
            src: Each arc's source node.
            dst: Each arc's destination node.
            ilabels: Each arc's input label, or `epsilon`.
            olabels: Each arc's output label. By default it is the input label.
            weights: Each arc's score. By default it is 0.
            start: The nodes at which paths begin.
            accept: The nodes at which paths end.
            num_nodes: By default the last node is the highest one named.
            calc_grad: Whether the graph keeps a gradient.
            dtype: By default float32, unless `weights` is a float64 array.

        Raises:
            ValueError: If the arrays differ in length, or a node or a label is out of range.
        """
        olabels = ilabels if olabels is None else olabels
        topology = topology_from_arrays(src, dst, ilabels, olabels, start, accept, num_nodes)
        if weights is None:
            return leaf(topology, np.zeros(len(src), dtype or FLOAT32), calc_grad)
        values, precision = weights
        if values.size != len(src):
            problem = f"has {values.size} entries, but src has {len(src)}"
            raise ArgumentError(ValueError, problem, "weights")
        return leaf(topology, check.own_floats(values, dtype or precision), calc_grad)

    def _freeze(self) -> Value:
        with storage.lock:
            draft = self._draft
            if draft is None:
                assert self._value is not None
                return self._value
            draft.flush()
            if draft.exposed:
                return Value(draft.topology, draft.weights.copy(), draft.node)
            draft.private = False
            value = Value(draft.topology, draft.weights, draft.node)
            self._value = value
            self._draft = None
            return value

    def _edit(self) -> Draft:
        with storage.lock:
            if self._draft is None:
                value = snapshot(self)
                self._draft = Draft(value.topology, value.weights, value.node, False)
                self._value = None
            return self._draft

    def _current(self) -> Value | Draft:
        """Whichever state the graph is in, without freezing it."""
        return self._value or self._draft or snapshot(self)

    def add_node(self, start: bool = False, accept: bool = False) -> int:
        """Adds a node and returns its number.

        Args:
            start: Whether paths may begin at it.
            accept: Whether paths may end at it.
        """
        if type(start) is not bool or type(accept) is not bool:
            start = check.convert_argument("add_node", 1, "start", check.as_flag, start)
            accept = check.convert_argument("add_node", 2, "accept", check.as_flag, accept)
        draft = self._draft or self._edit()
        draft.new_node_flags.append(start + ACCEPT * accept)
        number = draft.num_nodes
        draft.num_nodes = number + 1
        return number

    def add_arc(
        self,
        src_node: int,
        dst_node: int,
        ilabel: int = _ABSENT,
        olabel: int = _ABSENT,
        weight: float = _NO_WEIGHT,
        label: int | None = None,
    ) -> int:
        """Adds an arc between two nodes that exist, and returns its number.

        The forms are `add_arc(src_node, dst_node, label)`, with weight 0, and
        `add_arc(src_node, dst_node, ilabel, olabel, weight=0.0)`.

        Args:
            src_node: The node that it leaves.
            dst_node: The node that it enters.
            ilabel: Its input label, which is an integer from 0, or `epsilon`.
            olabel: Its output label.
            weight: Its score.
            label: Both labels, in the first form.

        Raises:
            ValueError: If a node does not exist, or a label is out of range.
        """
        draft: Any = self._draft
        try:
            # This is the whole cost of building a graph, so the usual calls get the quickest tests.
            if src_node < draft.num_nodes > dst_node and ilabel >= -1 and label is None:
                if olabel is _ABSENT and weight is _NO_WEIGHT:
                    draft.new_arcs.append(pack_arc(src_node, dst_node, ilabel, ilabel, weight))
                    return draft.last_arc + len(draft.new_arcs)
                if olabel >= -1 and (type(weight) is float or not hasattr(weight, "requires_grad")):
                    draft.new_arcs.append(pack_arc(src_node, dst_node, ilabel, olabel, weight))
                    return draft.last_arc + len(draft.new_arcs)
        except _UNUSUAL_CALL:
            pass  # The full checks below accept it, or say what is wrong.
        record = _checked_arc(self.num_nodes(), src_node, dst_node, ilabel, olabel, weight, label)
        draft = self._edit()
        if not draft.has_failure_arcs:
            draft.has_failure_arcs = None  # Unknown, since this path lets a failure label through.
        draft.new_arcs.append(record)
        return draft.num_arcs() - 1

    def num_nodes(self) -> int:
        """The number of nodes. Asking builds a lazy product."""
        state = self._current()
        return state.num_nodes if isinstance(state, Draft) else state.topology.num_nodes

    def num_arcs(self) -> int:
        """The number of arcs. Asking builds a lazy product."""
        state = self._current()
        return state.num_arcs() if isinstance(state, Draft) else state.topology.num_arcs

    def num_start(self) -> int:
        """The number of start nodes."""
        return len(self.start_nodes)

    def num_accept(self) -> int:
        """The number of accept nodes."""
        return len(self.accept_nodes)

    @property
    def src(self) -> Array:
        """Each arc's source node, as a read-only array."""
        return _read_only(snapshot(self).topology.arcs[SRC])

    @property
    def dst(self) -> Array:
        """Each arc's destination node, as a read-only array."""
        return _read_only(snapshot(self).topology.arcs[DST])

    @property
    def ilabels(self) -> Array:
        """Each arc's input label, as a read-only array. Epsilon is -1."""
        return _read_only(snapshot(self).topology.arcs[ILABEL])

    @property
    def olabels(self) -> Array:
        """Each arc's output label, as a read-only array. Epsilon is -1."""
        return _read_only(snapshot(self).topology.arcs[OLABEL])

    @property
    def start_nodes(self) -> Array:
        """The nodes at which paths begin, as a read-only array."""
        return _read_only(snapshot(self).topology.nodes_with(START))

    @property
    def accept_nodes(self) -> Array:
        """The nodes at which paths end, as a read-only array."""
        return _read_only(snapshot(self).topology.nodes_with(ACCEPT))

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32 or float64: the precision of the weights and of their gradient."""
        state = self._current()
        return state.weights.dtype if isinstance(state, Draft) else state.dtype

    @checked
    def labels_to_list(self, ilabel: Flag = True) -> list[int]:
        """Each arc's input label, or with `ilabel=False` its output label. Epsilon is -1."""
        return list(snapshot(self).topology.arcs[ILABEL if ilabel else OLABEL].tolist())

    def item(self) -> float:
        """The weight of a scalar graph's only arc, as a float. Any other graph raises a ValueError."""
        weights = snapshot(self).weights
        if len(weights) != 1:
            raise ValueError(f"item(): the graph must have exactly one arc, not {len(weights)}")
        return float(weights.item())

    def weights_to_list(self) -> list[float]:
        """Each arc's weight, as a list of floats."""
        return list(snapshot(self).weights.tolist())

    def weights_to_numpy(self) -> Array:
        """A copy of the weights, in the graph's precision."""
        return snapshot(self).weights.copy()

    def weights(self) -> int:
        """The address of the live float32 weights, valid until an arc is added. 0 with no arcs."""
        if self.dtype != FLOAT32:
            raise TypeError(
                "weights(): the address would be read as float32, but this graph is float64"
            )
        with storage.lock:
            draft = self._edit()
            draft.exposed = True
            weights = draft.own_weights(keep=True)
        return weights.ctypes.data if len(weights) else 0

    def set_weights(self, weights: Any, /) -> None:
        """Copies in a weight for each arc, from an array, a list, a tensor or a float32 address.

        Arrays of any shape are read row by row, and extra values are ignored. Results that were
        computed before, their gradients, and this graph's gradient are not affected.
        """
        try:
            if isinstance(weights, int | np.integer):
                self._read_weights(weights)
                return
            values = check.as_numbers(weights)
            if values.size < self.num_arcs():
                problem = f"has {values.size} values, but the graph has {self.num_arcs()} arcs"
                raise ArgumentError(ValueError, problem)
        except ArgumentError as error:
            raise error.error("set_weights", 1, "weights") from None
        self._write(Draft.set_weights, values)

    def _read_weights(self, address: Any) -> None:
        if self.dtype != FLOAT32:
            raise ArgumentError(
                TypeError, "is a memory address, which is read as float32, but the graph is float64"
            )
        if self.num_arcs() == 0:
            return
        if not _LOWEST_ADDRESS <= address < 1 << 63:
            raise ArgumentError(
                ValueError,
                f"is an integer, which is read as a memory address, but {address} is too small for one",
            )
        self._write(Draft.read_weights, operator.index(address))

    def _write(self, write: Callable[[Draft, Any], None], source: Any) -> None:
        """A long copy must not hold the lock, so it is redone if a reader froze the draft."""
        draft = None
        while draft is None or draft is not self._draft:
            draft = self._edit()
            write(draft, source)

    @checked
    def arc_sort(self, olabel: Flag = False) -> None:
        """Visits each node's arcs in order of input (or output) label. Arc numbers stay.

        No op needs this. It only decides ties, and how results are numbered.
        """
        row = OLABEL if olabel else ILABEL

        def sort(topology: Topology) -> Topology:
            is_sorted = topology.sorted_flags >> row & 1
            return topology if is_sorted else topology.with_sorting(row, 1 << row)

        self._change_sorting(sort)

    @checked
    def mark_arc_sorted(self, olabel: Flag = False) -> None:
        """Says that the arcs are sorted. No op relies on it, so a false claim loses nothing."""
        flag = 1 << (OLABEL if olabel else ILABEL)

        def mark(topology: Topology) -> Topology:
            if topology.sorted_flags & flag:
                return topology
            return topology.with_sorting(topology.sorted_by, topology.sorted_flags | flag)

        self._change_sorting(mark)

    def _change_sorting(self, change: Callable[[Topology], Topology]) -> None:
        with storage.lock:  # Tasks often sort a graph that they share.
            value = snapshot(self)
            if self._draft is None:
                self._value = value.with_topology(change)
            else:
                self._draft.topology = change(value.topology)

    @property
    def calc_grad(self) -> bool:
        """Whether a gradient is kept. Turning it off drops the gradient and the graph's history."""
        return self._current().node is not None

    @calc_grad.setter
    def calc_grad(self, wanted: bool) -> None:
        wanted = check.convert_argument("calc_grad", 1, "value", check.as_flag, wanted)
        with storage.lock:
            state = self._current()
            if wanted == (state.node is not None):
                return
            if state.node is not None:
                storage.clear(state.node)
                state.node.rule = None
                state.node.parents = ()
            self._set_node(Node() if wanted else None)

    def _set_node(self, node: Node | None) -> None:
        state = self._current()
        if isinstance(state, Draft):
            state.node = node
        else:
            self._value = state.with_node(node)

    def is_grad_available(self) -> bool:
        """Whether a gradient has reached this graph, so that `grad()` can be called."""
        node = self._current().node
        return node is not None and storage.has_gradient(node)

    def grad(self) -> "Graph":
        """The gradient, as the weights of a graph with these nodes and arcs.

        It is a live view: later passes add into it, and setting its weights edits the gradient.

        Raises:
            RuntimeError: If no gradient has reached this graph, or it has `calc_grad=False`.
        """
        node = self._current().node
        if node is None:
            raise RuntimeError("grad(): this graph has calc_grad=False, so it keeps no gradient")
        if not storage.has_gradient(node):
            raise RuntimeError(
                "grad(): no gradient has reached this graph; call backward first. A tensor's "
                "backward reaches only tensors, such as one given to gtnpy.torch.with_weights"
            )
        value = snapshot(self)

        def show(view: storage.View | None, total: Tracked) -> storage.View:
            total = fitted(total, len(value.weights), value.dtype)
            if view is None:
                return _GradientView(wrap(Value(value.topology, total.weights, total.node)))
            cast(_GradientView, view).show(value.topology, total)
            return view

        return cast(_GradientView, storage.view_of(node, show)).graph

    def zero_grad(self) -> None:
        """Discards this graph's gradient."""
        node = self._current().node
        if node is not None:
            storage.clear(node)

    def detach(self) -> "Graph":
        """An independent graph with the same nodes, arcs and weights, that needs no gradient."""
        return wrap(snapshot(self).with_node(None))

    def is_cuda(self) -> bool:
        """Always False. It is here for GTN's programs."""
        return False

    def cpu(self) -> Self:
        """The graph itself. It is here for GTN's programs."""
        return self

    @checked
    def cuda(self, device: Device | None = None) -> Any:
        """The graph itself for `Device(CPU)`. Anything else is an error."""
        require_cpu(device)
        return self

    def __repr__(self) -> str:
        from gtnpy.formats.gtn_text import summary

        return snapshot(self).summary() or summary(self)

    def _repr_svg_(self) -> str | None:
        from gtnpy.formats.dot import notebook_picture

        return None if snapshot(self).summary() else notebook_picture(self)

    def __getstate__(self) -> Any:
        return to_state(snapshot(self)), getattr(self, "__dict__", None)

    def __setstate__(self, state: Any) -> None:
        is_pair = isinstance(state, tuple) and len(state) == 2
        if not (is_pair and isinstance(state[0], dict) and isinstance(state[1], dict | None)):
            raise ValueError("this pickled graph is damaged: its state is not two dicts")
        arrays, attributes = state
        self._value = from_state(arrays)
        self._draft = None
        if attributes:
            vars(self).update(attributes)


class _GradientView:
    """The graph that `grad()` gave out, as the tape's storage reads and writes it."""

    __slots__ = ("graph",)

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def read(self) -> Tracked:
        return snapshot(self.graph)

    def write(self, total: Tracked) -> None:
        self.show(snapshot(self.graph).topology, total)

    def show(self, topology: Topology, total: Tracked) -> None:
        """If the address of the graph's weights was given out, they stay there."""
        draft = self.graph._draft
        if draft is not None and draft.exposed and draft.num_arcs() == len(total.weights):
            draft.set_weights(total.weights)
            draft.topology = topology
            draft.node = total.node
            draft.num_nodes = topology.num_nodes
        else:
            self.graph._value = Value(topology, total.weights, total.node)
            self.graph._draft = None


_new_graph = object.__new__


def snapshot(graph: Graph) -> Value:
    """The graph as it is now. Nothing that happens to it later changes this."""
    return graph._value or graph._freeze()


def snapshots(graphs: Iterable[Graph]) -> list[Value]:
    return [graph._value or graph._freeze() for graph in graphs]


def wrap(value: Value) -> Graph:
    """A new handle on a value."""
    graph = _new_graph(Graph)
    graph._value = value
    graph._draft = None
    return graph


def leaf(topology: Topology, weights: Array, calc_grad: bool) -> Graph:
    """A graph with no history, which takes `weights` for its own."""
    graph = _new_graph(Graph)
    graph._value = None
    graph._draft = Draft(topology, weights, Node() if calc_grad else None, True)
    return graph


def _read_only(array: Array) -> Array:
    # Unlike a flag, a read-only buffer cannot be made writable again.
    return np.frombuffer(array.data.toreadonly(), array.dtype)


def _checked_arc(
    num_nodes: int, src: Any, dst: Any, ilabel: Any, olabel: Any, weight: Any, label: Any
) -> bytes:
    def as_node(value: Any) -> int:
        node = check.as_int(value)
        if not 0 <= node < num_nodes:
            raise ArgumentError(check.RangeError, f"is {node}, but the graph has {num_nodes} nodes")
        return node

    one_label = olabel is _ABSENT
    has_one_input_label = (ilabel is _ABSENT) != (label is None)
    has_extra = weight is not _NO_WEIGHT if one_label else label is not None
    if has_extra or not has_one_input_label:
        raise TypeError(
            "add_arc() takes (src_node, dst_node, label) "
            "or (src_node, dst_node, ilabel, olabel, weight=0.0)"
        )
    ilabel = label if ilabel is _ABSENT else ilabel
    fields = (
        ("src_node", as_node, src),
        ("dst_node", as_node, dst),
        ("label" if one_label else "ilabel", check.as_label, ilabel),
        ("olabel", check.as_label, ilabel if one_label else olabel),
        ("weight", check.as_float, weight),
    )
    numbers = [
        check.convert_argument("add_arc", position, name, convert, value)
        for position, (name, convert, value) in enumerate(fields, 1)
    ]
    return pack_arc(*numbers)
