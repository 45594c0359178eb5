"""Weighted finite-state graphs with automatic differentiation."""

from gtnpy import creations, criterion, cuda, functions, rand, utils
from gtnpy.alias import install_as_gtn
from gtnpy.autograd import backward, grad, no_grad
from gtnpy.device import CPU, CUDA, Device, DeviceType
from gtnpy.formats.dot import draw, write_dot
from gtnpy.formats.gtn_binary import load, save
from gtnpy.formats.gtn_text import loadtxt, savetxt
from gtnpy.function import Function, checkpoint
from gtnpy.gradcheck import GradcheckError, gradcheck, gradgradcheck
from gtnpy.graph import Graph
from gtnpy.kernels.index import EPSILON as epsilon
from gtnpy.ops.arithmetic import add, dot, multiply, negate, scale, subtract
from gtnpy.ops.best import viterbi_path, viterbi_score
from gtnpy.ops.compare import equal, isomorphic, rand_equivalent
from gtnpy.ops.compose import compose, intersect
from gtnpy.ops.creations import chain_graph, emissions_graph, linear_graph, scalar_graph
from gtnpy.ops.remove import remove
from gtnpy.ops.sample import sample
from gtnpy.ops.scores import arc_posteriors, entropy, expected_cost, forward_score
from gtnpy.ops.structure import clone, closure, concat, project_input, project_output, union
from gtnpy.parallel import get_num_threads, parallel_for, parallel_map, set_num_threads

__version__ = "0.1.0"

__all__ = [
    "CPU",
    "CUDA",
    "Device",
    "DeviceType",
    "Function",
    "GradcheckError",
    "Graph",
    "add",
    "arc_posteriors",
    "backward",
    "chain_graph",
    "checkpoint",
    "clone",
    "closure",
    "compose",
    "concat",
    "creations",
    "criterion",
    "cuda",
    "dot",
    "draw",
    "emissions_graph",
    "entropy",
    "epsilon",
    "equal",
    "expected_cost",
    "forward_score",
    "functions",
    "get_num_threads",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "install_as_gtn",
    "intersect",
    "isomorphic",
    "linear_graph",
    "load",
    "loadtxt",
    "multiply",
    "negate",
    "no_grad",
    "parallel_for",
    "parallel_map",
    "project_input",
    "project_output",
    "rand",
    "rand_equivalent",
    "remove",
    "sample",
    "save",
    "savetxt",
    "scalar_graph",
    "scale",
    "set_num_threads",
    "subtract",
    "union",
    "utils",
    "viterbi_path",
    "viterbi_score",
    "write_dot",
]
