"""Random programs of public calls, against a model that keeps each graph as Python lists.

The model's weights are numbers on a scalar tape of its own, and its scores come from listing paths.
GTNPY_TEST_PROGRAMS sets how many programs run.
"""

import ctypes
import math
import os
import pickle
from collections import defaultdict

import numpy as np
import pytest
from reference import EPS, INF, arcs_of, close, described, log_sum, path_pairs, paths, random_graph

import gtnpy as gtn

PROGRAMS = int(os.environ.get("GTNPY_TEST_PROGRAMS", 120))
TOLERANCE = 2e-3


class Step:
    """A graph's place on the model's tape. Terms are (arc, operand's step, its arc, derivative)."""

    def __init__(self, operands=None, terms=()):
        self.operands, self.terms = operands, terms
        self.freed, self.gradient = False, None

    def history(self, seen):
        """Operands come before their results."""
        if self not in seen:
            for operand in self.operands or ():
                operand.history(seen)
            seen[self] = defaultdict(float)
        return seen

    def gradients(self, seed):
        found = self.history({})
        found[self].update(enumerate(seed))
        for step in reversed(found):
            for arc, operand, source, derivative in step.terms if step.operands else ():
                found[operand][source] += derivative * found[step][arc]
        return found


class Model:
    """What `graph` should hold. `described` and `paths` read it as they would a Graph."""

    def __init__(self, graph, arcs, start, accept, nodes, dtype, step):
        self.graph, self.arcs, self.nodes, self.dtype, self.step = graph, arcs, nodes, dtype, step
        self.start, self.accept = sorted(start), sorted(accept)

    @staticmethod
    def of(graph, step):
        marks = graph.start_nodes.tolist(), graph.accept_nodes.tolist()
        return Model(graph, arcs_of(graph), *marks, graph.num_nodes(), graph.dtype, step)

    def column(self, k):
        return np.array([arc[k] for arc in self.arcs], float if k == 4 else int)

    src, dst, ilabels, olabels = (property(lambda m, k=k: m.column(k)) for k in range(4))
    start_nodes = property(lambda m: np.array(m.start, int))
    accept_nodes = property(lambda m: np.array(m.accept, int))

    def weights_to_numpy(self):
        return self.column(4)

    def set_weights(self, weights):
        self.arcs = [(*arc[:4], float(w)) for arc, w in zip(self.arcs, weights, strict=True)]

    def reaches(self, origin, goal):
        seen = {origin}
        for _ in range(self.nodes):
            seen |= {arc[1] for arc in self.arcs if arc[0] in seen}
        return goal in seen

    def check(self):
        graph = self.graph
        assert (graph.num_nodes(), graph.dtype) == (self.nodes, self.dtype)
        assert (graph.start_nodes.tolist(), graph.accept_nodes.tolist()) == (
            self.start,
            self.accept,
        )
        assert [arc[:4] for arc in arcs_of(graph)] == [arc[:4] for arc in self.arcs]
        close(graph.weights_to_numpy(), self.column(4), TOLERANCE)
        assert graph.calc_grad == (self.step is not None)

    def check_gradient(self):
        expected = self.step and self.step.gradient
        assert self.graph.is_grad_available() == (expected is not None)
        if expected is not None:
            self.same_gradient(self.graph.grad(), expected)

    def same_gradient(self, actual, expected):
        assert actual.dtype == self.dtype
        close(actual.weights_to_numpy(), [expected[i] for i in range(len(self.arcs))], TOLERANCE)


def result(graph, operands, rows, start=(0,), accept=(1,), nodes=2):
    """Rows are (src, dst, ilabel, olabel, weight, [(operand, its arc, derivative)])."""
    steps = [model.step for model in operands if model.step]
    terms = [(i, m.step, a, d) for i, row in enumerate(rows) for m, a, d in row[5] if m.step]
    dtype = np.result_type(*(model.dtype for model in operands))
    step = Step(steps, terms) if steps else None
    return Model(graph, [row[:5] for row in rows], start, accept, nodes, dtype, step)


def rows_of(model, shift=0, order=(0, 1, 2, 3), factor=1):
    return [
        (*(arc[k] + shift * (k < 2) for k in order), factor * arc[4], [(model, i, factor)])
        for i, arc in enumerate(model.arcs)
    ]


def total(graph, operands, listed):
    """The log-sum over (weight, [(operand, arc)]) pairs."""
    score = log_sum(weight for weight, _ in listed)
    terms = [(m, a, math.exp(w - score)) for w, uses in listed if w > -INF for m, a in uses]
    return result(graph, operands, [(0, 1, 0, 0, score, terms)])


def weighed(model):
    return [(weight, [(model, a) for a in path]) for *_, weight, path in described(model)]


def weighed_pairs(a, b):
    return [
        (weight, [(a, arc) for arc in one] + [(b, arc) for arc in two])
        for *_, weight, one, two in path_pairs(a, b)
    ]


class Program:
    def __init__(self, seed):
        self.rng, self.models = np.random.default_rng(seed), []
        for _ in range(3):
            self.new()

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def pick(self):
        return self.choose(self.models[-6:] if self.rng.random() < 0.5 else self.models)

    def numbers(self, size):
        return self.rng.normal(size=size).astype(np.float32)

    def keep(self, model):
        tame = all(abs(arc[4]) < 30 for arc in model.arcs)
        if tame and len(model.arcs) <= 24 and len(list(paths(model))) <= 60:
            self.models.append(model)
        else:
            model.check()

    def call(self, op, *graphs):
        """By itself, in a list form, or on a worker thread."""
        way = self.rng.integers(4)
        if way == 0:
            return op(*([graph, graph] for graph in graphs))[1]
        return gtn.parallel_map(lambda _: op(*graphs), range(2))[1] if way == 1 else op(*graphs)

    def new(self):
        dtype, wanted = self.choose([np.float32, np.float64]), self.rng.random() < 0.85
        if self.rng.random() < 0.35:
            shape = self.rng.integers(4), self.rng.integers(1, 4)
            graph = gtn.emissions_graph(self.numbers(shape).astype(dtype), wanted)
        else:
            graph = random_graph(self.rng, 4, 7, 2, dtype=dtype, calc_grad=wanted)
        self.keep(Model.of(graph, Step() if wanted else None))

    def add_arc(self):
        m = self.pick()
        if m.nodes < 2 or self.rng.random() < 0.3:
            start, accept = (self.rng.random(2) < 0.3).tolist()
            assert m.graph.add_node(start, accept) == m.nodes
            m.start, m.accept = m.start + [m.nodes] * start, m.accept + [m.nodes] * accept
            m.nodes += 1
        src, dst = self.rng.integers(m.nodes, size=2).tolist()
        if not m.reaches(dst, src):
            arc = (src, dst, *self.rng.integers(EPS, 2, size=2).tolist(), self.numbers(1).item())
            assert m.graph.add_arc(*arc) == len(m.arcs)
            m.arcs = [*m.arcs, arc]

    def set_weights(self):
        m, way = self.pick(), self.rng.integers(4)
        weights = self.numbers(len(m.arcs))
        if way == 0 and m.dtype == np.float32:
            ctypes.memmove(m.graph.weights(), weights.ctypes.data, weights.nbytes)
        elif way == 1 and m.dtype == np.float32:
            m.graph.set_weights(weights.ctypes.data)
        else:
            m.graph.set_weights(weights.tolist() if way == 2 else weights)
        m.set_weights(weights)

    def sort(self):
        graph = self.pick().graph
        self.choose([graph.arc_sort, graph.mark_arc_sorted])(self.rng.random() < 0.5)

    def calc_grad(self):
        m = self.pick()
        m.graph.calc_grad = wanted = self.rng.random() < 0.6
        if m.step and not wanted:
            m.step.operands, m.step.freed = None, False
        m.step = (m.step or Step()) if wanted else None

    def zero_grad(self):
        m = self.pick()
        m.graph.zero_grad()
        if m.step:
            m.step.gradient = None

    def edit_gradient(self):
        m = self.pick()
        if m.step and m.step.gradient is not None:
            weights = self.numbers(len(m.arcs))
            m.graph.grad().set_weights(weights)
            m.step.gradient = defaultdict(float, enumerate(weights.tolist()))

    def copy(self):
        m, detached = self.pick(), self.rng.random() < 0.3
        graph = m.graph.detach() if detached else pickle.loads(pickle.dumps(m.graph))
        step = Step() if m.step and not detached else None
        self.keep(Model(graph, m.arcs, m.start, m.accept, m.nodes, m.dtype, step))

    def rearrange(self):
        m = self.pick()
        op, order = self.choose(
            [
                (gtn.clone, (0, 1, 2, 3)),
                (gtn.project_input, (0, 1, 2, 2)),
                (gtn.project_output, (0, 1, 3, 3)),
                (gtn.invert, (0, 1, 3, 2)),
                (gtn.reverse, (1, 0, 2, 3)),
            ]
        )
        marks = (m.accept, m.start) if op is gtn.reverse else (m.start, m.accept)
        self.keep(result(self.call(op, m.graph), [m], rows_of(m, 0, order), *marks, m.nodes))

    def scale(self):
        m, factor = self.pick(), self.numbers(1).item()
        rows = rows_of(m, factor=factor)
        self.keep(result(gtn.scale(m.graph, factor), [m], rows, m.start, m.accept, m.nodes))

    def join(self):
        a, b = self.pick(), self.pick()
        rows = rows_of(a) + rows_of(b, a.nodes)
        start, accept = ([node + a.nodes for node in nodes] for nodes in (b.start, b.accept))
        if self.rng.random() < 0.5:
            graph, start, accept = gtn.union([a.graph, b.graph]), a.start + start, a.accept + accept
        else:
            rows += [(src, dst, EPS, EPS, 0.0, []) for src in a.accept for dst in start]
            graph, start = self.call(gtn.concat, a.graph, b.graph), a.start
        self.keep(result(graph, [a, b], rows, start, accept, a.nodes + b.nodes))

    def arithmetic(self):
        if scalars := [m for m in self.models if len(m.arcs) == 1]:
            a, b = self.choose(scalars), self.choose(scalars)
            x, y = a.arcs[0][4], b.arcs[0][4]
            op, value, by_a, by_b = self.choose(
                [(gtn.add, x + y, 1, 1), (gtn.subtract, x - y, 1, -1), (gtn.multiply, x * y, y, x)]
            )
            rows = [(*a.arcs[0][:4], value, [(a, 0, by_a), (b, 0, by_b)])]
            graph = self.call(op, a.graph, b.graph)
            self.keep(result(graph, [a, b], rows, a.start, a.accept, a.nodes))

    def score(self):
        """Of a graph, or of what an op that keeps each path's weight makes of it."""
        m = self.pick()
        op = self.choose(
            [None, None, None, gtn.connect, gtn.top_sort, gtn.push, gtn.remove_epsilon]
        )
        graph = self.call(op, m.graph) if op else m.graph
        self.keep(total(self.call(gtn.forward_score, graph), [m], weighed(m)))

    def best(self):
        m = self.pick()
        graph = self.choose([lambda g: g, lambda g: gtn.prune(g, 0.5)])(m.graph)
        self._best(graph, [m], weighed(m))

    def _best(self, graph, operands, listed):
        listed = sorted(listed, key=lambda path: -path[0])[:2]
        if len(listed) < 2 or listed[0][0] - listed[1][0] > 0.01:
            if listed and self.rng.random() < 0.6:
                path = (
                    gtn.viterbi_path(graph) if self.rng.random() < 0.6 else gtn.nbest(graph, 2)[0]
                )
                score = gtn.forward_score(path)
            else:
                score = self.call(gtn.viterbi_score, graph)
            self.keep(total(score, operands, listed[:1]))

    def posteriors(self):
        m = self.pick()
        listed = described(m)
        uses = np.zeros((len(listed), len(m.arcs)))
        for row, (*_, path) in zip(uses, listed, strict=True):
            row[list(path)] = 1
        scores = uses @ m.column(4)
        probabilities = np.exp(scores - log_sum(scores))
        mean = probabilities @ uses
        covariance = uses.T * probabilities @ uses - np.outer(mean, mean)
        if self.rng.random() < 0.5:
            rows = [
                (*arc[:4], mean[i], [(m, j, d) for j, d in enumerate(covariance[i])])
                for i, arc in enumerate(m.arcs)
            ]
            self.keep(result(gtn.arc_posteriors(m.graph), [m], rows, m.start, m.accept, m.nodes))
        else:
            terms = [(m, j, -d) for j, d in enumerate(covariance @ m.column(4))]
            value = -probabilities @ (scores - log_sum(scores))
            self.keep(result(gtn.entropy(m.graph), [m], [(0, 1, 0, 0, value, terms)]))

    def product(self):
        """Operands may change between the product, which may be deferred, and its use."""
        a, b = self.pick(), self.pick()
        graph = self.call(self.choose([gtn.compose, gtn.intersect]), a.graph, b.graph)
        listed = weighed_pairs(a, b)
        for _ in range(self.rng.integers(3)):
            self.choose([self.set_weights, self.add_arc, self.sort, graph.num_arcs])()
        if self.rng.random() < 0.3:
            self._best(graph, [a, b], listed)
        else:
            self.keep(total(self.call(gtn.forward_score, graph), [a, b], listed))

    def lattice(self):
        """A product that is kept, and so may be scored, edited or seeded while still deferred."""
        a, b = self.pick(), self.pick()
        twin = gtn.compose(a.graph.detach(), b.graph.detach())
        shape, sources = Model.of(twin, None), []
        for side, m in enumerate((a, b)):  # Weights that name their arcs show where each one goes.
            probes = a.graph.detach(), b.graph.detach()
            probes[side].set_weights(np.arange(1, len(m.arcs) + 1))
            probes[1 - side].set_weights(np.zeros(probes[1 - side].num_arcs()))
            sources.append([(m, int(w) - 1, 1) for w in gtn.compose(*probes).weights_to_list()])
        rows = []
        for arc, *pair in zip(shape.arcs, *sources, strict=True):
            terms = [term for term in pair if term[1] >= 0]
            rows.append((*arc[:4], sum(m.arcs[i][4] for m, i, _ in terms), terms))
        graph = gtn.compose(a.graph, b.graph)
        self.keep(result(graph, [a, b], rows, shape.start, shape.accept, shape.nodes))

    def backward(self):
        m, retain, way = self.pick(), self.rng.random() < 0.75, self.rng.integers(5)
        if not m.step:
            return
        weights, seed = np.ones(len(m.arcs)), []
        if self.rng.random() < 0.5:
            weights = self.numbers(len(m.arcs))
            seed = [gtn.emissions_graph(weights[None])]
        found, times = m.step.gradients(weights.tolist()), 1
        if any(step.freed for step in found):
            with pytest.raises(ValueError, match="retain_graph"):
                gtn.backward(m.graph, *seed, retain)
            return
        if way == 0:
            inputs = [each for each in self.models if each.step]
            actual = gtn.grad(m.graph, [each.graph for each in inputs], *seed, retain_graph=retain)
            for each, gradient in zip(inputs, actual, strict=True):
                each.same_gradient(gradient, found.get(each.step, defaultdict(float)))
            times = 0
        elif way == 1:
            gtn.backward([m.graph], *[[each] for each in seed], [retain])
        elif way == 2 and retain:
            times = 3
            gtn.parallel_for(lambda _: gtn.backward(m.graph, *seed, True), range(times))
        else:
            gtn.backward(m.graph, *seed, retain)
        for step, gradient in found.items():
            if times:
                step.gradient = step.gradient or defaultdict(float)
                for arc, value in gradient.items():
                    step.gradient[arc] += times * value
            if not retain and step.operands:
                step.operands, step.freed = None, True

    def look(self):
        m = self.pick()
        self.choose([m.check, m.check_gradient])()

    def run(self, length):
        calls = [
            self.new,
            self.add_arc,
            self.set_weights,
            self.sort,
            self.calc_grad,
            self.zero_grad,
        ]
        calls += [self.edit_gradient, self.copy, self.rearrange, self.scale, self.join, self.best]
        calls += [self.arithmetic, self.posteriors, self.lattice]
        calls += [self.score, self.product, self.look] * 2 + [self.backward] * 5
        for _ in range(length):
            self.choose(calls)()
        for model in self.models:
            model.check()
            model.check_gradient()


@pytest.mark.parametrize("part", range(4))
def test_random_programs(threads, part):
    threads(1 + part % 2)
    for seed in range(part, PROGRAMS, 4):
        try:
            Program(seed).run(60)
        except BaseException as error:
            error.add_note(f"in the program with seed {seed}")
            raise
