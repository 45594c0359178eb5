"""A call of every op, for the tests of what must hold for all of them."""

from functools import partial
from typing import NamedTuple

import numpy as np
from reference import EPS, make

import gtnpy as gtn

ARCS = [(0, 1, 0, 1), (0, 1, 1, 0), (0, 2, EPS, EPS), (1, 2, 1, EPS), (2, 3, 0, 0), (1, 3, EPS, 1)]
ARCS += [(2, 3, 1, 1), (3, 4, EPS, EPS), (1, 4, 0, 0), (0, 5, 1, 1)]


def graph(seed, dtype):
    weights = np.random.default_rng(seed).normal(size=len(ARCS)).astype(np.float32).tolist()
    return make(
        [(*arc, w) for arc, w in zip(ARCS, weights, strict=True)], accept=[2, 4], dtype=dtype
    )


def scalar(seed, dtype):
    return gtn.scalar_graph(0.75 - seed, dtype=dtype)


def frames(seed, dtype):
    return gtn.emissions_graph(
        np.random.default_rng(seed).normal(size=(2, 3)).astype("f").astype(dtype)
    )


ONE = gtn.chain_graph([1])


class Law(NamedTuple):
    op: object
    inputs: tuple = (graph,)
    options: tuple = ()
    twice: bool = True
    needs_emissions: bool = False

    def __call__(self, *graphs):
        return self.op(*graphs, *self.options)

    def operands(self, dtype, seed=0):
        return [build(seed + k, dtype) for k, build in enumerate(self.inputs)]


def of_product(op):
    return lambda a, b: op(gtn.compose(a, b))


def of_list(op):
    return lambda a, b: op(list(zip(a, b, strict=True)) if isinstance(a, list) else [a, b])


def costs_on_operand(emissions, operand, costs):
    if isinstance(emissions, list):
        return list(map(costs_on_operand, emissions, operand, costs))
    return gtn.expected_cost(gtn.compose(emissions, operand), costs, on=operand)


def looped(seed, dtype):
    g = graph(seed, dtype)
    g.add_arc(3, 1, EPS, EPS, -4.0)
    g.add_arc(2, 2, EPS, EPS, -1.0)
    return g


def joined(chains):
    return (
        gtn.union(chains or [gtn.Graph()])
        if not chains or isinstance(chains[0], gtn.Graph)
        else [*map(joined, chains)]
    )


LAWS = {
    **{op.__name__: Law(op) for op in (gtn.connect, gtn.reverse, gtn.invert, gtn.top_sort)},
    "relabel": Law(gtn.relabel, options=({0: 5},)),
    "replace": Law(lambda g: gtn.replace(g, {0: gtn.chain_graph([4, 5])})),
    "difference": Law(lambda g: gtn.difference(g, [ONE] if isinstance(g, list) else ONE)),
    "prune": Law(gtn.prune, options=(1.0,)),
    "nbest": Law(lambda g: joined(gtn.nbest(g, 3))),
    "nbest strings": Law(lambda g: joined(gtn.nbest(g, 3, unique=True))),
    "weighted sample": Law(lambda g: gtn.sample(g, weighted=True, seed=5)),
    "negate": Law(gtn.negate, (scalar,)),
    "add": Law(gtn.add, (scalar, scalar)),
    "subtract": Law(gtn.subtract, (scalar, scalar)),
    "multiply": Law(gtn.multiply, (scalar, scalar)),
    "scale": Law(gtn.scale, options=(-1.5,)),
    "dot": Law(gtn.dot, (graph, graph)),
    "clone": Law(gtn.clone),
    "project_input": Law(gtn.project_input),
    "project_output": Law(gtn.project_output),
    "closure": Law(gtn.closure),
    "union": Law(of_list(gtn.union), (graph, frames)),
    "concat": Law(gtn.concat, (graph, frames)),
    "concat of a list": Law(of_list(gtn.concat), (graph, graph)),
    "compose": Law(gtn.compose, (graph, graph)),
    "intersect": Law(gtn.intersect, (frames, graph)),
    "remove": Law(gtn.remove),
    "sample": Law(lambda g: gtn.sample(g, seed=5)),
    "arc_posteriors": Law(gtn.arc_posteriors, twice=False),
    "expected_cost": Law(gtn.expected_cost, (graph, graph), twice=False),
    "expected_cost on an operand": Law(
        costs_on_operand, (frames, graph, graph), twice=False, needs_emissions=True
    ),
    "frame_posteriors": Law(
        of_product(gtn.frame_posteriors), (frames, graph), twice=False, needs_emissions=True
    ),
    "compose of a product": Law(
        lambda a, b, c: gtn.forward_score(gtn.compose(gtn.compose(a, b), c)), (frames, graph, graph)
    ),
    "ctc_loss": Law(
        lambda g: gtn.criterion.ctc_loss(g, [[1]] if isinstance(g, list) else [1], 0), (frames,)
    ),
}
for op in (gtn.forward_score, gtn.viterbi_score, gtn.viterbi_path, gtn.entropy):
    LAWS[op.__name__] = Law(op, twice=op is not gtn.entropy)
    LAWS[f"{op.__name__} of frames"] = Law(op, (frames,), twice=op is not gtn.entropy)
    LAWS[f"{op.__name__} deferred"] = Law(
        of_product(op), (graph, frames), twice=op is not gtn.entropy
    )
for op in (gtn.push, gtn.remove_epsilon):
    for semiring in ("log", "tropical"):
        LAWS[f"{op.__name__} {semiring}"] = Law(partial(op, semiring=semiring))
        LAWS[f"{op.__name__} {semiring} with cycles"] = Law(
            partial(op, semiring=semiring), (looped,)
        )
for op in (gtn.forward_score, gtn.viterbi_score, gtn.viterbi_path):
    LAWS[f"{op.__name__} with cycles"] = Law(partial(op, allow_cycles=True), (looped,))
