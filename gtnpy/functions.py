"""GTN's `functions` module: the ops on graphs that GTN has."""

from gtnpy.ops.arithmetic import add, negate, subtract
from gtnpy.ops.best import viterbi_path, viterbi_score
from gtnpy.ops.epsilons.remove import remove
from gtnpy.ops.products.compose import compose, intersect
from gtnpy.ops.scores import forward_score
from gtnpy.ops.structure import clone, closure, concat, project_input, project_output, union

__all__ = [
    "add",
    "clone",
    "closure",
    "compose",
    "concat",
    "forward_score",
    "intersect",
    "negate",
    "project_input",
    "project_output",
    "remove",
    "subtract",
    "union",
    "viterbi_path",
    "viterbi_score",
]
