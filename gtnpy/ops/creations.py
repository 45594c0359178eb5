"""Graphs that most programs need: a scalar, a chain of labels, and frames of class scores."""

from typing import Annotated, Any, TypeAlias

import numpy as np

from gtnpy.core.arguments import (
    ArgumentError,
    Count,
    DType,
    Flag,
    Labels,
    Number,
    Weights,
    as_flag,
    checked,
    own_floats,
)
from gtnpy.core.constants import FLOAT32
from gtnpy.core.topology import SCALAR, LinearTopology, Topology, chain, check_size
from gtnpy.core.values import Value
from gtnpy.device import Device, require_cpu
from gtnpy.graph import Graph, leaf, wrap
from gtnpy.tape.arc_maps import one_weight
from gtnpy.tape.nodes import Node


def _as_device_or_flag(value: Any) -> bool | None:
    """None for the CPU device, or else the value as a flag."""
    if isinstance(value, Device):
        require_cpu(value)
        return None
    if hasattr(value, "name"):  # A bare CPU or CUDA would pass for a number.
        raise ArgumentError(TypeError, "must be a Device, such as Device(CPU), or a bool")
    return as_flag(value)


DeviceOrFlag: TypeAlias = Annotated[Any, _as_device_or_flag, "Device | bool"]


def _wants_gradient(device: bool | None, calc_grad: bool) -> bool:
    """GTN's first release has `calc_grad` where its second has `device`."""
    if device is None:
        return calc_grad
    if not calc_grad:
        raise ArgumentError(TypeError, "must be a Device when calc_grad is given too", "device")
    return device


@checked
def scalar_graph(
    weight: Number,
    device: DeviceOrFlag | None = None,
    calc_grad: Flag = True,
    *,
    dtype: DType = FLOAT32,
) -> Graph:
    """A number as a graph, which is one epsilon arc from node 0 to node 1.

    Args:
        weight: The number.
        device: `Device(CPU)`. As in GTN, `calc_grad` may be given in this place.
        calc_grad: Whether the graph keeps a gradient. The default is True.
        dtype: float32 or float64.
    """
    node = Node() if _wants_gradient(device, calc_grad) else None
    return wrap(Value(SCALAR, one_weight(weight, dtype), node))


@checked
def linear_graph(
    M: Count,
    N: Count,
    device: DeviceOrFlag | None = None,
    calc_grad: Flag = True,
    *,
    dtype: DType = FLOAT32,
) -> Graph:
    """The graph of `emissions_graph` with weights of 0, under GTN's name.

    Arc `m * N + n` goes from node m to node m + 1, with label n.

    Args:
        M: The number of frames.
        N: The number of classes.
        device: `Device(CPU)`. As in GTN, `calc_grad` may be given in this place.
        calc_grad: Whether the graph keeps a gradient. The default is True.
        dtype: float32 or float64.
    """
    check_size("linear_graph", M + 1, M * N, dtype.itemsize)
    return leaf(LinearTopology(M, N), np.zeros(M * N, dtype), _wants_gradient(device, calc_grad))


@checked
def emissions_graph(scores: Weights, calc_grad: Flag = True) -> Graph:
    """A model's output as a graph, with an arc for each class from each frame's node to the next.

    Arc `frame * classes + class` has that class as its label. Nothing is normalised. Products with
    this graph are lazy. For a tensor that needs a gradient, use `gtnpy.torch.emissions_graphs`.

    Args:
        scores: An array of frames x classes, which is copied. The graph is float64 if the array is,
            and otherwise float32.
        calc_grad: Whether the graph keeps a gradient.
    """
    matrix, dtype = scores
    if matrix.ndim != 2:
        problem = f"must have shape (frames, classes), not {matrix.shape}"
        raise ArgumentError(ValueError, problem, "scores")
    num_frames, num_classes = matrix.shape
    check_size("emissions_graph", num_frames + 1, matrix.size, dtype.itemsize)
    return leaf(LinearTopology(num_frames, num_classes), own_floats(matrix, dtype), calc_grad)


@checked
def chain_graph(ilabels: Labels, olabels: Labels | None = None) -> Graph:
    """The graph that has one path, with these labels and weights of 0. It needs no gradient.

    Args:
        ilabels: The input labels in order, such as a transcript's tokens. They may include
            `epsilon`.
        olabels: As many output labels. By default they are the input labels.
    """
    if olabels is not None and len(olabels) != len(ilabels):
        problem = f"has {len(olabels)} labels, but ilabels has {len(ilabels)}"
        raise ArgumentError(ValueError, problem, "olabels")
    return unweighted(chain(ilabels, ilabels if olabels is None else olabels))


def unweighted(topology: Topology, dtype: np.dtype[Any] = FLOAT32) -> Graph:
    """A graph of weights 0 that needs no gradient."""
    return wrap(Value(topology, np.zeros(topology.num_arcs, dtype), None))
