"""A list form gives what a loop over its items gives, whichever way it takes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import INF, NAN, close, gradient, make, random_graph, randoms

import gtnpy as gtn
from gtnpy.ops.paths import batches


def loss(firsts, seconds):
    products = gtn.compose(firsts, seconds)
    wanted = gtn.forward_score(products)
    return products, gtn.negate(gtn.add(wanted, gtn.forward_score(gtn.compose(seconds, firsts))))


def outcome(firsts, seconds, in_lists):
    for graph in firsts + seconds:
        graph.zero_grad()
    if in_lists:
        products, losses = loss(firsts, seconds)
        gtn.backward(losses)
    else:
        products, losses = zip(*map(loss, firsts, seconds), strict=True)
        for each in losses:
            gtn.backward(each)
    graphs = [*firsts, *seconds, *products, *losses]
    return np.concatenate([[each.item() for each in losses], *map(gradient, graphs)])


@given(randoms, st.booleans(), st.sampled_from([0, -INF, INF, NAN]))
def test_lists_of_small_products(rng, are_frames, odd):
    pool = [random_graph(rng, nodes=4, arcs=8, labels=3, dtype=np.float64) for _ in range(9)]
    seconds = [pool[index] for index in rng.integers(9, size=40)]
    firsts = [pool[index] for index in rng.integers(9, size=40)]
    if are_frames:
        firsts = [gtn.emissions_graph(rng.normal(size=(rng.integers(4), 3))) for _ in range(40)]
    weights = firsts[5].weights_to_numpy()
    weights[:1] += odd
    firsts[5].set_weights(weights)
    close(outcome(firsts, seconds, True), outcome(firsts, seconds, False), 1e-10)


def chains(count):
    return [make([(0, 1, 0, 0.5), (0, 1, 1, 0.1 * item), (1, 2, 1, 1.0)]) for item in range(count)]


def test_small_graphs_are_summed_together_and_have_second_derivatives(monkeypatch):
    sums = []
    monkeypatch.setattr(
        batches,
        "small_sums",
        lambda items, real=batches.small_sums: sums.append(real(items)) or sums[0],
    )
    graphs = chains(40)
    gtn.forward_score(gtn.intersect(graphs, graphs))
    assert sums[0] is not None
    monkeypatch.undo()
    assert gtn.gradgradcheck(
        lambda g: gtn.forward_score(gtn.intersect([g] * 40, graphs))[7], graphs[:1]
    )


def test_a_cycle_in_one_small_product_names_its_item():
    graphs = chains(40)
    graphs[11] = make([(0, 0, 0, -1.0)], accept=[0])
    with pytest.raises(ValueError, match="cycle") as caught:
        gtn.forward_score(gtn.intersect(graphs, graphs))
    assert "item 11" in caught.value.__notes__[0]


def scores_of_three():
    emissions = [gtn.emissions_graph(np.zeros((2, 2))) for _ in range(3)]
    return emissions, gtn.forward_score(gtn.intersect(emissions, [gtn.criterion.ngram_graph(2, 2)]))


def test_items_of_one_batch_go_backward_one_at_a_time():
    emissions, scores = scores_of_three()
    gtn.backward(scores[2])
    assert [each.is_grad_available() for each in emissions] == [False, False, True]
    gtn.backward(scores[:2], [True])
    gtn.backward(scores[:2])
    close([gradient(each).sum() for each in emissions], [4, 4, 2])
    with pytest.raises(ValueError, match="freed"):
        gtn.backward(scores[:2])


def test_a_result_that_two_items_share_is_freed_by_the_first():
    emissions, scores = scores_of_three()
    with pytest.raises(ValueError, match="freed"):
        gtn.backward(gtn.negate([scores[0], scores[1], scores[0]]))
    close([gradient(each).sum() for each in emissions[:2]], [-2, -2])


def test_a_product_that_is_cut_off_after_it_is_scored_sends_nothing_on():
    emissions = [gtn.emissions_graph(np.zeros((2, 2))) for _ in range(3)]
    products = gtn.intersect(emissions, [gtn.criterion.ngram_graph(2, 2)])
    scores = gtn.forward_score(products)
    products[1].calc_grad = False
    gtn.backward(scores)
    assert [each.is_grad_available() for each in emissions] == [True, False, True]


@pytest.mark.parametrize(
    "first", [lambda: gtn.linear_graph(1, 2), lambda: gtn.clone(gtn.chain_graph([0]))]
)
def test_an_item_with_no_path_has_a_zero_gradient_for_an_infinite_seed(first):
    firsts = [first() for _ in range(40)]
    for each in firsts:
        each.calc_grad = True
    totals = gtn.forward_score(gtn.intersect(firsts, [gtn.chain_graph([1, 1])]))
    gtn.backward(totals, [gtn.scalar_graph(np.inf)])
    assert not any(each.grad().weights_to_numpy().any() for each in firsts)


def test_a_list_goes_backward_through_an_op_on_the_emissions():
    scores = np.random.default_rng(0).normal(size=(40, 6, 300))
    target = gtn.criterion.ctc_graph([5, 9], 0)
    together = [gtn.emissions_graph(each) for each in scores]
    gtn.backward(gtn.forward_score(gtn.intersect(gtn.scale(together, 0.5), [target])))
    for each, emissions in zip(scores, together, strict=True):
        alone = gtn.emissions_graph(0.5 * each)
        gtn.backward(gtn.forward_score(gtn.intersect(alone, target)))
        expected = 0.5 * alone.grad().weights_to_numpy()
        np.testing.assert_allclose(emissions.grad().weights_to_numpy(), expected, atol=1e-12)
