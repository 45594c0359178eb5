"""Weighted finite-state graphs with automatic differentiation."""

import importlib

from gtnpy import creations, criterion, cuda, functions, rand, speech, utils
from gtnpy.alias import install_as_gtn
from gtnpy.autograd import backward, grad, no_grad
from gtnpy.core.constants import EPSILON as epsilon
from gtnpy.core.constants import FAILURE as failure
from gtnpy.custom.checkpoint import checkpoint
from gtnpy.custom.function import Function
from gtnpy.device import CPU, CUDA, Device, DeviceType
from gtnpy.formats.dot import draw, write_dot
from gtnpy.formats.gtn_binary import load, save
from gtnpy.formats.gtn_text import loadtxt, savetxt
from gtnpy.formats.k2 import load_k2, save_k2
from gtnpy.formats.openfst import load_openfst, save_openfst
from gtnpy.formats.symbols import load_symbols
from gtnpy.gradcheck import GradcheckError, gradcheck, gradgradcheck
from gtnpy.graph import Graph
from gtnpy.ops.arithmetic import add, dot, multiply, negate, scale, subtract
from gtnpy.ops.best import viterbi_path, viterbi_score
from gtnpy.ops.creations import chain_graph, emissions_graph, linear_graph, scalar_graph
from gtnpy.ops.difference import difference
from gtnpy.ops.epsilons.remove import remove
from gtnpy.ops.epsilons.remove_epsilon import remove_epsilon
from gtnpy.ops.equivalence.compare import equal, isomorphic, rand_equivalent
from gtnpy.ops.listing.nbest import nbest
from gtnpy.ops.listing.sample import sample
from gtnpy.ops.optimize.determinize import determinize
from gtnpy.ops.optimize.minimize import minimize
from gtnpy.ops.origins import expected_cost, frame_posteriors, origins
from gtnpy.ops.products.compose import compose, intersect
from gtnpy.ops.prune import prune
from gtnpy.ops.rearrange import connect, invert, relabel, reverse, top_sort
from gtnpy.ops.replace import replace
from gtnpy.ops.reweight import push
from gtnpy.ops.scores import arc_posteriors, entropy, forward_score
from gtnpy.ops.structure import clone, closure, concat, project_input, project_output, union
from gtnpy.parallel import get_num_threads, parallel_for, parallel_map, set_num_threads

__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    """`gtnpy.torch` and `gtnpy.jax` are imported only when they are first used."""
    if name in ("torch", "jax"):
        return importlib.import_module(f"gtnpy.{name}")
    raise AttributeError(f"module 'gtnpy' has no attribute {name!r}")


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
    "connect",
    "creations",
    "criterion",
    "cuda",
    "determinize",
    "difference",
    "dot",
    "draw",
    "emissions_graph",
    "entropy",
    "epsilon",
    "equal",
    "expected_cost",
    "failure",
    "forward_score",
    "frame_posteriors",
    "functions",
    "get_num_threads",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "install_as_gtn",
    "intersect",
    "invert",
    "isomorphic",
    "linear_graph",
    "load",
    "load_k2",
    "load_openfst",
    "load_symbols",
    "loadtxt",
    "minimize",
    "multiply",
    "nbest",
    "negate",
    "no_grad",
    "origins",
    "parallel_for",
    "parallel_map",
    "project_input",
    "project_output",
    "prune",
    "push",
    "rand",
    "rand_equivalent",
    "relabel",
    "remove",
    "remove_epsilon",
    "replace",
    "reverse",
    "sample",
    "save",
    "save_k2",
    "save_openfst",
    "savetxt",
    "scalar_graph",
    "scale",
    "set_num_threads",
    "speech",
    "subtract",
    "top_sort",
    "union",
    "utils",
    "viterbi_path",
    "viterbi_score",
    "write_dot",
]
