"""Lazy products of any shape, against the lattice that is built in the order written."""

import contextlib
import functools
import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from reference import EPS, INF, close, gradient, make, randoms

import gtnpy as gtn
from gtnpy.core.topology import LinearTopology, Topology
from gtnpy.graph import snapshot
from gtnpy.ops.products.lazy import LazyProduct
from gtnpy.ops.results import from_arc_map
from gtnpy.tape.arc_maps import IDENTITY

CLASSES = 3
FRAMES = 3


def built(graph):
    """The same arcs, sorting and history, as a graph that is neither lazy nor linear."""
    value = snapshot(graph)
    topology = value.topology
    plain = Topology(topology.arcs, topology.node_flags, topology.sorted_by, topology.sorted_flags)
    return from_arc_map(plain, IDENTITY, value)


def random_transducer(rng, kind):
    """Its cycles all take a label on both sides, so a product with frames has none."""
    size = rng.integers(1, 4)
    arcs = []
    for src in range(size):
        for ilabel in [*range(CLASSES), *rng.integers(CLASSES, size=1)]:
            olabel = ilabel if kind == "acceptor" else rng.integers(CLASSES)
            if rng.random() < (0.5 if kind == "failure" else 0.9):
                arcs.append((src, rng.integers(size), ilabel, olabel, rng.normal()))
        if src + 1 < size and kind == "epsilons":
            for labels in ((EPS, 1), (2, EPS), (EPS, EPS)):
                arcs.append((src, rng.integers(src + 1, size), *labels, rng.normal()))
        if src + 1 < size and kind == "failure":
            arcs.append((src, src + 1, gtn.failure, EPS, rng.normal()))
    graph = gtn.Graph(dtype=np.float64)
    for node in range(size):
        graph.add_node(node == 0, node == size - 1 or rng.random() < 0.5)
    for arc in arcs:
        graph.add_arc(*arc)
    return graph


def random_emissions(rng):
    return gtn.emissions_graph(rng.normal(size=(FRAMES, CLASSES)))


def random_step(rng, is_first):
    """A function of the product so far, and the graph that it brings in, if any."""
    choice = rng.integers(2 if is_first else 9)
    if choice in (0, 2, 3):
        kind = rng.choice(["acceptor", "plain", "epsilons", "failure"])
        other = (
            random_emissions(rng)
            if choice == 3 and rng.random() < 0.5
            else random_transducer(rng, kind)
        )
        return lambda product: gtn.compose(product, other), other
    if choice in (1, 4):
        other = random_transducer(rng, rng.choice(["acceptor", "plain", "epsilons"]))
        return lambda product: gtn.compose(other, product), other
    if choice == 5:
        renames = [{0: 1, 1: 0}, {2: EPS}, None]
        ilabels, olabels = (renames[index] for index in rng.integers(3, size=2))
        return lambda product: gtn.relabel(product, ilabels, olabels), None
    if choice == 6:
        factor = rng.choice([0.5, -2])
        return lambda product: gtn.scale(product, factor), None
    ops = [gtn.project_input, gtn.project_output, gtn.invert, gtn.clone, gtn.connect]
    return ops[rng.integers(len(ops))], None


def random_program(rng):
    steps = [random_step(rng, step == 0) for step in range(rng.integers(2, 6))]
    emissions = random_emissions(rng)
    factors = [emissions, *(graph for _, graph in steps if graph is not None)]

    def run(finish):
        products = [finish(emissions)]
        for step, _ in steps:
            products.append(finish(step(products[-1])))
        return products[1:]

    return run, factors


@contextlib.contextmanager
def nothing_built():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LazyProduct, "built", None)
        yield


def flat(graphs):
    return np.concatenate([graph.weights_to_numpy() for graph in graphs])


def derivatives(op, product, graphs):
    score = op(product)
    found = gtn.grad(score, graphs, gtn.scalar_graph(-1.5), retain_graph=True)
    return np.append(flat(found), score.item())


def second_derivatives(product, factors, graphs):
    firsts = gtn.grad(gtn.forward_score(product), factors, create_graph=True)
    penalty = gtn.scalar_graph(0, dtype=np.float64)
    for rank, first in enumerate(firsts):
        penalty = gtn.add(penalty, gtn.scale(gtn.dot(first, first), rank + 1))
    return flat(gtn.grad(penalty, graphs, retain_graph=True))


def without_epsilons(labels):
    return [label for label in labels if label != EPS]


@given(randoms)
def test_scores_and_derivatives_need_no_lattice(rng):
    run, factors = random_program(rng)

    def results(product):
        return [
            derivatives(gtn.forward_score, product, factors),
            derivatives(gtn.entropy, product, factors),
            second_derivatives(product, factors, factors),
            gtn.viterbi_score(product).item(),
            gtn.forward_score([product, product])[1].item(),
        ]

    with nothing_built():
        found = results(run(lambda graph: graph)[-1])
    for lazily, on_lattice in zip(found, results(run(built)[-1]), strict=True):
        close(lazily, on_lattice, 1e-9)


@given(randoms)
def test_the_best_path_is_one_of_the_lattice(rng):
    run, factors = random_program(rng)
    lattice = run(built)[-1]
    best = gtn.viterbi_score(lattice).item()
    with nothing_built():
        product = run(lambda graph: graph)[-1]
        path = gtn.viterbi_path(product)
    if best == -INF:
        assert path.num_nodes() == 0
        return
    ilabels, olabels = (
        gtn.chain_graph(without_epsilons(path.labels_to_list(side))) for side in (True, False)
    )
    close(gtn.viterbi_score(gtn.compose(gtn.compose(ilabels, lattice), olabels)).item(), best, 1e-9)
    close(sum(path.weights_to_list()), best, 1e-9)
    # The weights are linear in the factors', so their gradients must give the score back.
    uses = gtn.grad(path, [*factors, product], retain_graph=True)
    close(flat(uses[:-1]) @ flat(factors), best, 1e-9)
    close(flat(uses[-1:]) @ flat([product]), best, 1e-9)
    close(
        flat(uses), derivatives(gtn.viterbi_score, product, [*factors, product])[:-1] / -1.5, 1e-9
    )


@given(randoms)
def test_looking_builds_the_lattice_as_written_and_every_product_has_its_gradient(rng):
    run, factors = random_program(rng)
    products = run(lambda graph: graph)
    lattices = run(built)
    for op in (gtn.forward_score, gtn.entropy):
        close(*(derivatives(op, each[-1], each + factors) for each in (products, lattices)), 1e-9)
    close(*(second_derivatives(each[-1], factors, each) for each in (products, lattices)), 1e-9)
    for product, lattice in zip(products, lattices, strict=True):
        assert repr(product) == repr(lattice)


@given(randoms)
def test_posteriors_and_costs_by_operand(rng):
    run, factors = random_program(rng)
    operand = factors[rng.integers(len(factors))]
    costs = gtn.clone(operand).detach()
    costs.set_weights(rng.normal(size=costs.num_arcs()))
    # With a scale in the way, the gradient of the total is a multiple of the posteriors.
    product = run(lambda graph: graph)[-1]
    with nothing_built():
        posteriors = gtn.frame_posteriors(product)
        found = derivatives(lambda g: gtn.expected_cost(g, costs, on=operand), product, factors)
    lattice = gtn.prune(product, INF)
    if sum(isinstance(snapshot(each).topology, LinearTopology) for each in factors) == 1:
        close(flat([posteriors]), flat([gtn.frame_posteriors(lattice)]), 1e-9)
    if lattice.num_arcs():
        close(flat([posteriors]).reshape(FRAMES, CLASSES).sum(axis=1), 1, 1e-9)
        close(
            found,
            derivatives(lambda g: gtn.expected_cost(g, costs, on=operand), lattice, factors),
            1e-9,
        )


def test_a_label_for_epsilon_counts_every_step_that_lacks_one():
    product = gtn.compose(gtn.linear_graph(1, 2), gtn.chain_graph([0, EPS], [0, 1]))
    renamed = gtn.relabel(product, {EPS: 5})
    assert gtn.forward_score(gtn.compose(gtn.chain_graph([0, 5]), renamed)).item() == 0


@pytest.mark.parametrize("failure", [False, True])
def test_few_frames_are_not_made_to_wait_for_the_product_of_large_graphs(failure):
    rng = np.random.default_rng(0)
    src, labels = np.divmod(np.arange(4 * 20_000), 4)
    graphs = [
        gtn.Graph.from_arrays(
            src, rng.integers(20_000, size=len(src)), labels, start=[0], accept=range(20_000)
        )
        for _ in range(2)
    ]
    if failure:
        graphs[1].add_arc(1, 0, gtn.failure, EPS)
    product = functools.reduce(gtn.compose, graphs, gtn.linear_graph(5, 4))
    close(gtn.forward_score(product).item(), 5 * np.log(4))


def test_many_views_in_a_row():
    emissions = gtn.linear_graph(2, 3)
    product = gtn.compose(emissions, gtn.chain_graph([1, 2]))
    for _ in range(400):
        product = gtn.invert(gtn.scale(product, 1.0))
        product.arc_sort()
    gtn.backward(gtn.forward_score(product))
    assert product.num_arcs() == 2 and gradient(emissions).tolist() == [0, 1, 0, 0, 0, 1]


@pytest.mark.parametrize("select", [gtn.viterbi_path, lambda g: gtn.prune(g, 0.05)])
def test_a_small_part_keeps_its_origins_but_not_the_lattices(select):
    scores = np.random.default_rng(0).normal(size=(300, 30))
    emissions = gtn.emissions_graph(scores, calc_grad=False)
    topology = gtn.criterion.ctc_topology(30, 0).detach()

    def make_part():
        return select(gtn.project_input(gtn.compose(emissions, topology, beam=20)))

    make_part()
    tracemalloc.start()
    part = make_part()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 50_000
    close(scores.ravel()[gtn.origins(part, emissions)], part.weights_to_numpy())


@pytest.mark.parametrize("beam", [None, 30])
def test_the_costs_of_failure_arcs_count_in_a_small_part_of_a_lattice(beam):
    rng = np.random.default_rng(0)
    arcs = [(0, 1, gtn.failure, EPS), (1, 2, gtn.failure, EPS), (0, 0, 0), (1, 0, 1)]
    graph = make(arcs + [(2, 0, label) for label in range(30)], accept=[0], dtype=np.float64)
    graph.set_weights(rng.normal(size=graph.num_arcs()))
    emissions = gtn.emissions_graph(rng.normal(size=(200, 30)))
    part = gtn.prune(gtn.compose(emissions, graph, beam=beam), 0.1)
    (posteriors,) = gtn.grad(gtn.forward_score(part), [graph], retain_graph=True)
    costs = rng.normal(size=graph.num_arcs())
    close(gtn.expected_cost(part, costs, on=graph).item(), costs @ flat([posteriors]), 1e-9)


def test_origins_through_projections_and_in_an_earlier_product():
    emissions, topology, transcript = ctc_problem()
    assert gtn.origins(gtn.invert(transcript), transcript).tolist() == [0, 1]
    tokens = gtn.compose(emissions, topology)
    path = gtn.project_input(gtn.viterbi_path(gtn.compose(tokens, transcript)))
    arcs = gtn.origins(path, tokens)
    close(tokens.weights_to_numpy()[arcs], path.weights_to_numpy())
    assert np.array_equal(tokens.dst[arcs[:-1]], tokens.src[arcs[1:]])


def test_a_best_path_over_a_failure_arc_is_found_among_several_starts():
    graph = make([(0, 1, gtn.failure, EPS, 1.0), (1, 2, 0)], start=[0, 1], accept=[2])
    product = gtn.compose(gtn.linear_graph(1, 1), graph)
    gtn.backward(gtn.viterbi_score(product))
    assert gradient(product) @ product.weights_to_numpy() == 1


def test_costs_on_each_items_emissions_and_posteriors_of_several_emissions():
    emissions = [gtn.linear_graph(frames, 2) for frames in (2, 3)]
    products = gtn.intersect(emissions, [gtn.criterion.ngram_graph(2, 1)])
    costs = gtn.expected_cost(products, [np.ones(4), np.ones(6)], on=emissions)
    close([cost.item() for cost in costs], [2, 3])
    other = gtn.viterbi_path(gtn.linear_graph(2, 2))
    with pytest.raises(ValueError, match="several emissions"):
        gtn.frame_posteriors(gtn.prune(gtn.intersect(other, emissions[0]), 9))


@pytest.mark.parametrize("frame", [0, 700, -1])
def test_a_masked_frame_leaves_the_others_samples_even(frame):
    scores = np.zeros((1500, 10))
    scores[frame] = -1e30
    product = gtn.compose(gtn.emissions_graph(scores), gtn.criterion.ctc_topology(10, 0))
    counts = np.bincount(gtn.sample(product, 1500, weighted=True, seed=0).ilabels, minlength=10)
    assert abs(counts - 150).max() < 50


@given(randoms)
def test_the_product_of_two_lazy_products_of_acceptors(rng):
    pairs = [[random_emissions(rng), random_transducer(rng, "acceptor")] for _ in range(2)]
    pairs = [pair[:: rng.choice([1, -1])] for pair in pairs]
    last = random_transducer(rng, "epsilons")
    factors = [*pairs[0], *pairs[1], last]

    def run(finish):
        first, second = (finish(gtn.intersect(*map(finish, pair))) for pair in pairs)
        both = finish(gtn.intersect(first, second))
        return [first, second, both, gtn.compose(both, last)]

    products = run(lambda graph: graph)
    lattices = run(built)
    for op in (gtn.forward_score, gtn.entropy, gtn.viterbi_score):
        with nothing_built():
            found = derivatives(op, products[-1], factors)
        expected = derivatives(op, lattices[-1], factors)
        close(*(each[-1 if op is gtn.viterbi_score else ...] for each in (found, expected)), 1e-9)
    both = (products, lattices)
    close(*(derivatives(gtn.forward_score, each[-1], each) for each in both), 1e-9)
    close(*(second_derivatives(each[-1], factors, each + factors) for each in both), 1e-9)
    path = gtn.viterbi_path(products[-1])
    for operands in ([*products[2:3], last], [*products[:2], last], factors):
        close(
            flat(gtn.grad(path, operands, retain_graph=True)) @ flat(operands), flat([path]).sum()
        )


@settings(max_examples=12)
@given(randoms)
def test_samples_take_each_arc_as_often_as_its_posterior(rng):
    run, factors = random_program(rng)
    expected = derivatives(gtn.forward_score, run(built)[-1], factors)
    with nothing_built(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("gtnpy.ops.listing.sample._FEWEST_SWEPT_ARCS", 0)
        product = run(lambda graph: graph)[-1]
        paths = [gtn.sample(product, weighted=True, seed=seed) for seed in range(300)]
        if expected[-1] == -INF:
            assert not any(path.num_nodes() for path in paths)
            return
        uses = [flat(gtn.grad(path, factors, retain_graph=True)) for path in paths]
        assert gtn.sample(product, FRAMES - 1, weighted=True).num_nodes() == 0
    error = np.mean(uses, axis=0) - expected[:-1] / -1.5
    assert np.all(abs(error) <= 5 * np.std(uses, axis=0) / 300**0.5 + 0.03 * np.abs(uses).max())


def ctc_problem():
    emissions = gtn.emissions_graph(np.random.default_rng(0).normal(size=(6, 4)))
    topology = gtn.criterion.ctc_topology(4, 0)
    transcript = gtn.chain_graph([1, 3])
    return emissions, topology, transcript


def test_frame_posteriors_and_expected_costs_against_the_gradient_and_the_lattice():
    emissions, topology, transcript = ctc_problem()
    product = gtn.compose(gtn.compose(emissions, topology), transcript)
    gtn.backward(gtn.criterion.ctc_loss(emissions, [1, 3], 0))
    close(flat([gtn.frame_posteriors(product)]), -gradient(emissions), 1e-10)
    assert gtn.gradcheck(
        lambda e: gtn.frame_posteriors(gtn.compose(gtn.compose(e, topology), transcript)),
        [emissions],
    )

    costs = np.arange(24.0) ** 2
    by_arc = costs[gtn.origins(product, emissions)]
    close(
        gtn.expected_cost(product, costs, on=emissions).item(),
        gtn.expected_cost(product, by_arc).item(),
        1e-10,
    )


@pytest.mark.parametrize("beam", [None, 3.0])
@pytest.mark.parametrize(
    "finish", [gtn.clone, gtn.viterbi_path, gtn.project_input, lambda g: gtn.nbest(g, 3)[2]]
)
def test_origins_give_each_arcs_labels_and_weight(beam, finish):
    emissions, topology, transcript = ctc_problem()
    emissions = emissions.detach()
    topology.set_weights(np.linspace(-1, 0, topology.num_arcs()))
    inner = gtn.compose(emissions, topology, beam=beam)
    result = finish(
        gtn.compose(inner, gtn.closure(gtn.union([gtn.chain_graph([x]) for x in (1, 2, 3)])))
    )
    cells = gtn.origins(result, emissions)
    arcs = gtn.origins(result, topology)
    takes_frame = cells >= 0
    assert takes_frame.any() and np.array_equal(takes_frame, arcs >= 0)
    assert np.array_equal(result.ilabels, np.where(takes_frame, cells % 4, EPS))
    expected = emissions.weights_to_numpy()[cells] + topology.weights_to_numpy()[arcs]
    close(result.weights_to_numpy(), np.where(takes_frame, expected, 0))
    with pytest.raises(ValueError, match=r"\(operand\) is not an operand"):
        gtn.origins(result, transcript)


def test_a_paths_origins_in_its_own_product_and_an_operand_that_occurs_twice():
    emissions, topology, transcript = ctc_problem()
    product = gtn.compose(gtn.compose(emissions, topology), transcript)
    path = gtn.viterbi_path(product)
    close(product.weights_to_numpy()[gtn.origins(path, product)], path.weights_to_numpy())
    assert gtn.origins(product, product).tolist() == list(range(product.num_arcs()))
    with pytest.raises(ValueError, match="more than once"):
        gtn.origins(gtn.compose(transcript, transcript), transcript)


@pytest.mark.parametrize("beam", [None, 5])
@pytest.mark.parametrize("finish", [gtn.clone, gtn.viterbi_path, lambda g: gtn.prune(g, 1)])
def test_with_no_path_the_frame_posteriors_are_zeros(beam, finish):
    emissions = gtn.linear_graph(3, 4)
    product = gtn.compose(emissions, gtn.chain_graph([1]), beam=beam)
    assert gtn.frame_posteriors(finish(product)).weights_to_list() == [0] * 12


def test_two_linear_graphs_multiply_to_a_linear_graph():
    first, second = (gtn.emissions_graph(np.arange(2.0 * n).reshape(2, n)) for n in (3, 2))
    product = gtn.intersect(first, second)
    assert gtn.equal(product, gtn.intersect(built(first), built(second)))
    assert gtn.origins(product, first).tolist() == [0, 1, 3, 4]
    assert gtn.gradgradcheck(
        lambda a, b: gtn.criterion.stc_loss(gtn.intersect(a, b), [1], 0), [first, second]
    )


def test_a_large_product_prints_and_sorts_without_being_built():
    product = gtn.compose(gtn.linear_graph(300, 500), gtn.criterion.ctc_topology(500, 0))
    product.arc_sort(True)
    assert repr(product) == "<a product, not built, of 300 frames and graphs of 250,000 arcs>"
    assert product._repr_svg_() is None
    in_double = gtn.compose(product, make([(0, 1, 7)], dtype=np.float64))
    close(gtn.forward_score(in_double).item(), np.log(300 * 301 / 2), 1e-12)
    assert "not built" in repr(product)
    small = gtn.compose(gtn.linear_graph(6, 5), gtn.criterion.ctc_topology(5, 0))
    for order in (3, 2, 3):
        small = gtn.compose(small, gtn.criterion.ngram_graph(5, order))
    assert repr(small) == repr(built(small))


def test_a_product_keeps_only_its_own_operands_and_kept_compositions_die_with_theirs():
    emissions = [gtn.linear_graph(3, 4) for _ in range(3)]
    topology = gtn.criterion.ctc_topology(4, 0)
    products = gtn.compose(gtn.compose(emissions, [topology]), [gtn.criterion.ngram_graph(4, 2)])
    gtn.forward_score(products)
    others = weakref.ref(snapshot(emissions[1]).weights)
    composed = weakref.ref(gtn.ops.paths.paths_of(snapshot(products[0])).swept.graph)
    first = products[0].detach()
    gc.disable()
    try:
        del emissions, products, topology
        assert others() is None and composed() is not None
        del first
        assert composed() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("joiner", [[], [EPS]])
def test_long_chains_are_unrolled(joiner):
    rng = np.random.default_rng(0)
    texts = rng.integers(4, size=(2, 3000)).tolist()
    graph = gtn.union([gtn.chain_graph(text[:9] + joiner + text[9:]) for text in texts])
    scores = 0.01 * rng.normal(size=(3000, 4))
    emissions = gtn.emissions_graph(scores)
    product = gtn.intersect(emissions, graph)
    assert type(gtn.ops.paths.paths_of(snapshot(product)).swept).__name__ == "UnrolledPaths"
    totals = scores[np.arange(3000), texts].sum(axis=1)
    close(gtn.forward_score(product).item(), np.logaddexp(*totals), 1e-10)
    assert without_epsilons(gtn.viterbi_path(product).labels_to_list()) == texts[totals.argmax()]
    for op in (gtn.forward_score, gtn.entropy):
        close(*(derivatives(op, each, [emissions]) for each in (product, built(product))), 1e-9)


@given(randoms)
def test_pruning_a_lazy_product_gives_the_pruned_lattice(rng):
    run, factors = random_program(rng)
    beam = rng.choice([0, 0.3, 1])

    def results(products):
        pruned = gtn.prune(products[-1], beam)
        if not pruned.num_arcs():
            return pruned, []
        weights = products[-1].weights_to_numpy()[gtn.origins(pruned, products[-1])]
        close(weights, pruned.weights_to_numpy(), 1e-12)
        again = gtn.prune(pruned, beam / 2)
        in_product = gtn.origins(pruned, products[-1])[gtn.origins(again, pruned)]
        assert np.array_equal(gtn.origins(again, products[-1]), in_product)
        costs = np.cos(np.arange(products[-1].num_arcs()))
        return pruned, [
            gtn.expected_cost(pruned, costs, on=products[-1]).item(),
            derivatives(gtn.forward_score, pruned, [*factors, *products]),
            second_derivatives(pruned, factors, factors),
            np.sort(gtn.origins(pruned, products[-1])),
        ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys.modules["gtnpy.ops.prune"], "_FEWEST_TO_NARROW", 0)
        lazily, found = results(run(lambda graph: graph))
    on_lattice, expected = results(run(built))
    assert gtn.isomorphic(lazily, on_lattice)
    for own, wanted in zip(found, expected, strict=True):
        close(own, wanted, 1e-9)


def test_pruning_a_large_product_builds_little():
    rng = np.random.default_rng(0)
    emissions = gtn.emissions_graph(4 * rng.standard_normal((200, 40), np.float32))
    bigrams = gtn.criterion.ngram_graph(40, 2)
    bigrams.set_weights(rng.normal(size=bigrams.num_arcs()))
    product = gtn.compose(gtn.compose(emissions, gtn.criterion.ctc_topology(40, 0)), bigrams)
    pruned = gtn.prune(product, 3)
    assert snapshot(product).product._built is None
    assert gtn.isomorphic(pruned, gtn.prune(built(product), 3))
    assert (gtn.origins(pruned, emissions) % 40 == pruned.ilabels).all()
    best = gtn.origins(gtn.viterbi_path(pruned), product)
    close(product.weights_to_numpy()[best].sum(), gtn.viterbi_score(product).item(), 1e-5)
