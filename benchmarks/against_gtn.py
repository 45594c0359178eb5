"""The same programs on gtnpy and on GTN, on one thread."""

import tempfile
from pathlib import Path

import numpy as np

import gtnpy
from benchmarks import programs
from benchmarks.harness import Row, peer

ROWS = []


def row(name, target, *cases, **options):
    """Registers `function(library, *case)`, which returns a contender, for each case."""

    def register(function):
        for case, wanted in zip(
            cases or [()], np.broadcast_to(target, len(cases) or 1), strict=True
        ):

            def make(ours, case=case):
                return function(gtnpy if ours else peer("gtn"), *case)

            ROWS.append(Row(name.format(*case), "GTN", wanted, make, **options))
        return function

    return register


def trained(gtn, score, *graphs):
    """Goes backward, and reads the gradients."""
    gtn.backward(score)
    gradients = [graph.grad().weights_to_numpy() for graph in graphs]
    for graph in graphs:
        graph.zero_grad()
    return lambda: (score.item(), *gradients)


def sizes(graph):
    return lambda: (graph.num_nodes(), graph.num_arcs(), np.sort(graph.weights_to_numpy()))


@row(
    "CTC, {} frames, {} labels, {:,} classes",
    [40, 12, 5],
    (1000, 100, 28),
    (250, 44, 80),
    (150, 35, 10_001),
    tolerance=1e-2,
)
def ctc(gtn, frames, length, classes):
    scores, target = programs.log_probs(frames, classes), programs.labels(length, classes)

    def work():
        emissions = programs.emissions(gtn, scores)
        lattice = gtn.intersect(programs.ctc_graph(gtn, target), emissions)
        return trained(gtn, gtn.negate(gtn.forward_score(lattice)), emissions)

    return lambda: work


@row("CTC at 1000 frames with an arc added to the emissions", 13, tolerance=1e-2)
def edited_emissions(gtn):
    scores, target = programs.log_probs(1000, 28), programs.labels(100, 28)

    def work():
        emissions = programs.emissions(gtn, scores)
        emissions.add_arc(5, 6, 0)
        lattice = gtn.intersect(programs.ctc_graph(gtn, target), emissions)
        return trained(gtn, gtn.forward_score(lattice), emissions)

    return lambda: work


def swept(gtn, graph, frames, classes, score="forward_score"):
    scores = programs.log_probs(frames, classes)

    def work():
        emissions = programs.emissions(gtn, scores)
        return trained(gtn, getattr(gtn, score)(gtn.intersect(emissions, graph)), emissions, graph)

    return lambda: work


@row("Dense bigrams, {} frames, {} classes", 100, (250, 80), (400, 45))
def dense(gtn, frames, classes):
    weights = programs.log_probs(classes + 1, classes, seed=1)
    return swept(gtn, programs.bigram_graph(gtn, classes, weights), frames, classes)


@row("Whole ASG loss, {} frames, {} labels, {} classes", 30, (250, 44, 80))
def asg(gtn, frames, length, classes):
    scores, target = programs.log_probs(frames, classes), programs.labels(length, classes)
    weights = programs.log_probs(classes + 1, classes, seed=1)

    def work():
        emissions = programs.emissions(gtn, scores)
        transitions = programs.bigram_graph(gtn, classes, weights)
        loss = programs.asg_loss(gtn, emissions, transitions, target)
        return trained(gtn, loss, emissions, transitions)

    return lambda: work


@row(
    "Irregular graph, {} nodes, {:,} arcs, `{}`",
    [20, 40],
    (300, 1500, "forward_score"),
    (300, 1500, "viterbi_score"),
)
def irregular(gtn, nodes, arcs, score):
    graph = programs.irregular_graph(gtn, nodes, arcs, 40)
    graph.arc_sort()
    return swept(gtn, graph, 200, 40, score)


@row("One node with {} loops, {} frames", 15, (500, 200))
def unigram(gtn, classes, frames):
    graph = programs.build(gtn, 1, [(0, 0, label, label) for label in range(classes)])
    graph.arc_sort()
    return swept(gtn, graph, frames, classes)


@row("Back-off trigrams, {} classes, {} bigrams, {:,} trigrams", 15, (40, 300, 1200))
def back_off(gtn, classes, bigrams, trigrams):
    graph = programs.back_off_graph(gtn, classes, bigrams, trigrams)
    graph.arc_sort()
    return swept(gtn, graph, 200, classes)


@row(
    "Word decomposition, {:,} pieces, {} frames, {} letters, {} token graph",
    8,
    (1000, 100, 15, "a million-arc"),
    (1000, 100, 15, "a 3,000-arc"),
)
def decomposition(gtn, count, frames, length, kind):
    graphs = programs.piece_graphs(gtn, programs.word_pieces(count), "million" not in kind)
    scores, letters = programs.log_probs(frames, count + 1), programs.labels(length, 26)

    def work():
        emissions = programs.emissions(gtn, scores)
        return trained(
            gtn, programs.decomposition_loss(gtn, emissions, *graphs, letters), emissions
        )

    return lambda: work


@row(
    "`{}` of a 400,000-arc DAG, {} call",
    [1.5, 4, 1.5, 4],
    *[(score, call) for score in ("forward_score", "viterbi_score") for call in ("first", "later")],
)
def dag(gtn, score, call):
    graph = programs.build(gtn, 80_000, programs.dag_arcs(80_000, 400_000))

    def prepare():
        # A union of one graph is a copy that has none of the original's indexes.
        used = gtn.union([graph]) if call == "first" else graph
        used.calc_grad = False
        used.calc_grad = True
        return lambda: trained(gtn, getattr(gtn, score)(used), used)

    return prepare


@row("`forward_score` of `linear_graph({}, {})`", 10, (100, 20_000))
def linear(gtn, frames, classes):
    graph = programs.emissions(gtn, programs.log_probs(frames, classes))
    return lambda: lambda: trained(gtn, gtn.forward_score(graph), graph)


@row(
    "`compose` giving 400,000 arcs, {}, {} epsilons",
    3,
    *[(s, e) for s in ("sorted", "unsorted") for e in ("no", "with")],
)
def compose(gtn, order, epsilons):
    rows = programs.transducer_arcs(200, 10, 10, 0.1 * (epsilons == "with"), seed=5)
    first = programs.build(gtn, 200, rows)
    second = programs.build(gtn, 200, programs.transducer_arcs(200, 10, 10, 0, seed=6))
    if order == "sorted":
        first.arc_sort(True)
        second.arc_sort()

    def work():
        result = gtn.compose(first, second)
        gtn.backward(result)
        gradients = first.grad().weights_to_numpy(), second.grad().weights_to_numpy()
        first.zero_grad(), second.zero_grad()
        return lambda: (*sizes(result)(), *gradients)

    return lambda: work


@row(
    "`compose` where the {} graph has 400 labels a node, {}",
    4,
    *[(side, order) for side in ("first", "second") for order in ("sorted", "unsorted")],
)
def lopsided(gtn, side, order):
    rng = np.random.default_rng(7)
    rows = programs.transducer_arcs(200, 400, 500, 0, seed=7)
    rows[:, 2] = rows[:, 3] = np.concatenate([rng.permutation(500)[:400] for _ in range(200)])
    wide = programs.build(gtn, 200, rows, accept=range(200))
    narrow = programs.build(gtn, 500, programs.transducer_arcs(500, 4, 500, 0, seed=8))
    first, second = (wide, narrow) if side == "first" else (narrow, wide)
    if order == "sorted":
        first.arc_sort(True)
        second.arc_sort()
    return lambda: lambda: sizes(gtn.compose(first, second))


@row(
    "`{}`, 100,000 arcs",
    3,
    *[(op,) for op in ("clone", "closure", "union", "concat", "project_input")],
)
def structural(gtn, op):
    halves = op in ("union", "concat")
    graph = programs.build(gtn, 10_000, programs.dag_arcs(10_000, 50_000 if halves else 100_000))

    def work():
        result = getattr(gtn, op)([graph, graph] if halves else graph)
        gtn.backward(result)
        gradient = graph.grad().weights_to_numpy()
        graph.zero_grad()
        return lambda: (*sizes(result)(), gradient)

    return lambda: work


@row("`remove`, {:,} arcs, a tenth of them epsilons", 2, (100_000,), (1_000_000,))
def remove(gtn, arcs):
    rows = programs.dag_arcs(arcs // 5, arcs)
    # A weighted route to acceptance would add arcs that GTN, which drops weights, does without.
    rows[(np.arange(arcs) % 10 == 0) & (rows[:, 1] < rows[:, 1].max()), 2:] = -1
    graph = programs.build(gtn, arcs // 5, rows, calc_grad=False)

    def work():
        result = gtn.remove(graph)
        return lambda: result.labels_to_list()  # GTN zeroes the weights.

    return lambda: work


@row("`remove`, 100,000 arcs {}, with nothing to remove", 4, ("in order",), ("shuffled",))
def remove_nothing(gtn, order):
    rows = programs.dag_arcs(20_000, 100_000)
    if order == "shuffled":
        rows = np.random.default_rng(9).permutation(rows)
    graph = programs.build(gtn, 20_000, rows, calc_grad=False)
    return lambda: lambda: gtn.remove(graph).labels_to_list


@row("`{}`, a million arcs", 2, *[(op,) for op in ("save", "load", "savetxt", "loadtxt")])
def files(gtn, op):
    graph = programs.build(gtn, 200_000, programs.dag_arcs(200_000, 1_000_000))
    folder = tempfile.TemporaryDirectory()
    save, load = (gtn.savetxt, gtn.loadtxt) if op.endswith("txt") else (gtn.save, gtn.load)

    def path():
        return str(Path(folder.name, "graph"))

    def work():
        if op.startswith("load"):
            return sizes(load(path()))
        save(path(), graph)
        return lambda: sizes(load(path()))()

    save(path(), graph)
    return lambda: work


@row("`add_arc` in a Python loop, {} arguments", 0.67, (3,), (5,), repeats=10_000)
def add_arc(gtn, count):
    def work():
        graph = gtn.Graph()
        graph.add_node(True)
        graph.add_node(False, True)
        if count == 3:
            for label in range(10_000):
                graph.add_arc(0, 1, label)
        else:
            for label in range(10_000):
                graph.add_arc(0, 1, label, label, 0.5)
        weights = graph.weights_to_numpy()
        return lambda: weights

    return lambda: work


def small_pair(gtn, kind):
    rows = [(n, n + 1, label, label) for n in range(5) for label in range(3)]
    if kind == "linear":
        return programs.emissions(gtn, programs.log_probs(5, 3)), programs.build(gtn, 6, rows)
    return programs.build(gtn, 6, rows), programs.build(gtn, 6, rows)


@row(
    "`intersect`, `forward_score`, `backward` on 15 arcs, {}",
    0.33,
    ("built",),
    ("linear",),
    repeats=200,
)
def small(gtn, kind):
    first, second = small_pair(gtn, kind)

    def work():
        for _ in range(200):
            score = gtn.forward_score(gtn.intersect(first, second))
            gtn.backward(score)
        return lambda: (score.item(), second.grad().weights_to_numpy())

    return lambda: work


@row(
    "List forms of 1,000 such graphs, {}, against a plain loop",
    1,
    ("built",),
    ("linear",),
    repeats=1000,
)
def small_lists(gtn, kind):
    """GTN's own list forms are far slower than its loop, on items this small."""
    firsts, seconds = map(list, zip(*(small_pair(gtn, kind) for _ in range(1000)), strict=True))

    def in_lists():
        scores = gtn.forward_score(gtn.intersect(firsts, seconds))
        gtn.backward(scores)
        score = scores[-1]
        return lambda: (score.item(), seconds[-1].grad().weights_to_numpy())

    def in_a_loop():
        for first, second in zip(firsts, seconds, strict=True):
            score = gtn.forward_score(gtn.intersect(first, second))
            gtn.backward(score)
        return lambda: (score.item(), seconds[-1].grad().weights_to_numpy())

    def prepare():
        for graph in firsts + seconds:
            graph.zero_grad()
        return in_lists if gtn is gtnpy else in_a_loop

    return prepare


@row("`add` and `backward` on scalars", 0.2, repeats=1000)
def scalars(gtn):
    first, second = gtn.scalar_graph(1), gtn.scalar_graph(2)

    def work():
        for _ in range(1000):
            total = gtn.add(first, second)
            gtn.backward(total)
        return lambda: (total.item(), first.grad().item())

    return lambda: work
