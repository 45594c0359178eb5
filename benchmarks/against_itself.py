"""Two threads against one, and inputs that just miss a fast layout against those that do not."""

import numpy as np

import gtnpy as gtn
from benchmarks import programs
from benchmarks.harness import Row


def threaded(name, target, work):
    def make(ours):
        def prepare():
            gtn.set_num_threads(2 if ours else 1)
            return work

        return prepare

    return Row(f"Two threads: {name}", "one thread", target, make, tolerance=0)


SCORES = [programs.log_probs(1000, 28, seed) for seed in range(32)]
TARGETS = [programs.labels(100, 28, seed) for seed in range(32)]
SCALARS = [gtn.scalar_graph(i) for i in range(1000)]
CHAIN = gtn.clone(gtn.chain_graph(range(15)))


def ctc_batch():
    emissions = [gtn.emissions_graph(scores) for scores in SCORES]
    gtn.backward(gtn.criterion.ctc_loss(emissions, TARGETS, 0))
    return lambda: emissions[-1].grad().weights_to_numpy()


def ctc_tasks():
    def task(item):
        emissions = programs.emissions(gtn, SCORES[item])
        lattice = gtn.intersect(programs.ctc_graph(gtn, TARGETS[item]), emissions)
        gtn.backward(gtn.forward_score(lattice))
        return emissions.grad().weights_to_numpy()

    gradients = gtn.parallel_map(task, range(32))
    return lambda: gradients


def tiny_lists():
    scores = gtn.forward_score(gtn.intersect([CHAIN] * 500, [CHAIN]))
    return lambda: scores[-1].item()


def tiny_tasks():
    negated = gtn.parallel_map(gtn.negate, SCALARS[:8])
    return lambda: negated[-1].item()


def near_miss(name):
    scores, plain = SCORES[0], gtn.criterion.ctc_graph(TARGETS[0], 0)
    names = np.arange(plain.num_nodes())
    if name == "shuffled node numbers":
        names = np.random.default_rng(0).permutation(names)
    extra = {"one long arc": [(150, 3, 1, 1, -np.inf)], "one epsilon": [(50, 51, -1, -1, -np.inf)]}

    def work(changed):
        emissions = gtn.emissions_graph(
            scores.astype(float) if changed and name == "float64" else scores
        )
        rename = names.__getitem__ if changed else np.asarray
        ends = {"start": rename(plain.start_nodes), "accept": rename(plain.accept_nodes)}
        graph = gtn.Graph.from_arrays(
            rename(plain.src), rename(plain.dst), plain.ilabels, **ends, calc_grad=False
        )
        for arc in extra.get(name, ()) if changed else ():
            graph.add_arc(*arc)
        score = gtn.forward_score(gtn.intersect(emissions, graph))
        gtn.backward(score)
        gradient = emissions.grad().weights_to_numpy()
        return lambda: (score.item(), gradient[: scores.size])

    return Row(f"CTC with {name}", "plain CTC", 0.33, lambda ours: lambda: lambda: work(ours), 1e-4)


def shared_bigram():
    bigram = programs.bigram_graph(gtn, 80, programs.log_probs(81, 80, seed=1))
    scores = [programs.log_probs(250, 80, seed) for seed in range(8)]

    def work(graphs):
        bigram.zero_grad()
        emissions = [gtn.emissions_graph(each) for each in scores]
        gtn.backward(gtn.forward_score(gtn.intersect(emissions, graphs)))
        return lambda: bigram.grad().weights_to_numpy()

    def make(ours):
        return lambda: lambda: work([bigram] * 8 if ours else [bigram])

    return Row("A batch of 8 against an 80-class bigram, given as `[g] * 8`", "`[g]`", 1, make)


ROWS = [
    shared_bigram(),
    threaded("`ctc_loss`, 32 x 1000 frames", 1.7, ctc_batch),
    threaded("the same with `add_arc` in `parallel_map`", 1.7, ctc_tasks),
    threaded("list forms on 15-arc graphs", 0.9, tiny_lists),
    threaded("`parallel_map` of 8 scalars", 0.9, tiny_tasks),
    *map(
        near_miss,
        (
            "one long arc",
            "one epsilon",
            "shuffled node numbers",
            "float64",
        ),
    ),
]
