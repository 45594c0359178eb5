"""Losses composed from the left, as papers write them, against the same with the emissions last."""

import functools
import tracemalloc

import numpy as np

import gtnpy as gtn
from benchmarks import programs
from benchmarks.harness import Row

IN_THE_MIDDLE = {
    "": lambda graphs: graphs,
    ", with `project_output`": gtn.project_output,
    ", with `scale`": lambda graphs: gtn.scale(graphs, 1.0001),
}


def transcripts(batch, length, classes):
    return [gtn.chain_graph(programs.labels(length, classes, seed)) for seed in range(batch)]


def ctc_graphs(batch, length, classes):
    targets = [programs.labels(length, classes, seed) for seed in range(batch)]
    return [gtn.criterion.ctc_graph(target, 0) for target in targets]


def topology_and_transcript(batch, classes):
    topology = [gtn.criterion.ctc_topology(classes, 0).detach()]
    return lambda: [topology, transcripts(batch, 40, classes)]


def bigram_and_ctc(batch, classes):
    bigram = [programs.bigram_graph(gtn, classes, programs.log_probs(classes + 1, classes, 1))]
    return lambda: [bigram, ctc_graphs(batch, 40, classes)]


def with_a_lexicon(batch, classes, num_words=2000):
    topology = [gtn.criterion.ctc_topology(classes, 0).detach()]
    lexicon = gtn.Graph(False)
    lexicon.add_node(True, True)
    for word in range(num_words):
        tokens = programs.labels(4, classes, word)
        nodes = [0, *(lexicon.add_node() for _ in tokens[1:]), 0]
        for place, token in enumerate(tokens):
            lexicon.add_arc(nodes[place], nodes[place + 1], token, gtn.epsilon if place else word)
    return lambda: [topology, [lexicon], transcripts(batch, 8, num_words)]


def penalties_and_ctc(batch, classes):
    penalties = [gtn.emissions_graph(programs.log_probs(400, classes, 99), calc_grad=False)]
    return lambda: [penalties, ctc_graphs(batch, 40, classes)]


def from_the_left(emissions, graphs, middle):
    product = middle(gtn.compose(emissions, graphs[0]))
    return functools.reduce(gtn.compose, graphs[1:], product)


def emissions_last(emissions, graphs, middle):
    graph = functools.reduce(lambda later, earlier: gtn.compose(earlier, later), graphs[::-1])
    return gtn.compose(middle(emissions), graph)


def emissions_added(emissions, graphs, middle):
    """The best order for two linear graphs is to add them by hand."""
    (penalties,), targets = graphs
    extra = penalties.weights_to_numpy().reshape(emissions[0].num_nodes() - 1, -1)
    added = [each.weights_to_numpy().reshape(extra.shape) + extra for each in emissions]
    emissions[:] = map(gtn.emissions_graph, added)
    return gtn.compose(middle(emissions), targets)


def order_row(name, problem, shape, middle, by_hand=emissions_last):
    batch, frames, classes = shape

    def make(ours):
        scores = [programs.log_probs(frames, classes, seed) for seed in range(batch)]
        make_graphs = problem(batch, classes)
        order = from_the_left if ours else by_hand

        def work():
            emissions = [gtn.emissions_graph(each) for each in scores]
            totals = gtn.forward_score(order(emissions, make_graphs(), IN_THE_MIDDLE[middle]))
            gtn.backward(totals)
            gradients = [each.grad().weights_to_numpy() for each in emissions]
            return lambda: (totals[0].item(), gradients[-1])

        return lambda: work

    size = " x ".join(map(str, shape))
    return Row(f"From the left: {name}, {size}{middle}", "emissions last", 0.67, make)


ORDER_ROWS = [
    row
    for middle in IN_THE_MIDDLE
    for row in (
        order_row("topology, transcript", topology_and_transcript, (16, 300, 50), middle),
        order_row("topology, transcript", topology_and_transcript, (1, 300, 500), middle),
        order_row("bigram, CTC graph", bigram_and_ctc, (16, 300, 50), middle),
        order_row("topology, lexicon, transcript", with_a_lexicon, (1, 100, 500), middle),
        order_row(
            "penalties, CTC graph", penalties_and_ctc, (16, 400, 500), middle, emissions_added
        ),
    )
]


def peak_bytes(contender):
    contender()()
    tracemalloc.start()
    contender()()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def memory_of_orders():
    ratios = [peak_bytes(row.make(True)) / peak_bytes(row.make(False)) for row in ORDER_ROWS]
    return f"{min(ratios):.2f} to {max(ratios):.2f} times that with the emissions last"


def expected_cost_row():
    def make(ours):
        bigram = programs.bigram_graph(gtn, 50, programs.log_probs(51, 50, 1))
        scores = programs.log_probs(300, 50)
        costs = np.ones(scores.size)

        def work():
            emissions = gtn.emissions_graph(scores)
            product = gtn.intersect(emissions, bigram)
            if ours:
                result = gtn.expected_cost(product, costs, on=emissions)
            else:
                result = gtn.forward_score(product)
            gtn.backward(result)
            # Either way, each frame's posteriors add up to 1.
            return lambda: result.item() if ours else emissions.grad().weights_to_numpy().sum()

        return lambda: work

    name = "`expected_cost` on emissions with a bigram, 300 frames, 50 classes"
    return Row(name, "`forward_score`", 0.25, make)


def long_chains_row(frames=30_000):
    def make(ours):
        scores = programs.log_probs(frames, 28)
        texts = [programs.labels(frames, 28, seed) for seed in range(2)]

        def work():
            emissions = gtn.emissions_graph(scores)
            product = gtn.intersect(emissions, gtn.union([gtn.chain_graph(text) for text in texts]))
            total = gtn.forward_score(product if ours else gtn.union([product]))
            gtn.backward(total)
            return total.item

        return lambda: work

    return Row(f"Two chains as long as {frames:,} frames", "the built lattice", 0.67, make)


ROWS = [*ORDER_ROWS, expected_cost_row(), long_chains_row()]
