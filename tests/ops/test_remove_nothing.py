"""`remove` on a graph with no removable arc, which still drops nodes and reorders arcs as GTN does."""

import numpy as np
import pytest
from hypothesis import given
from reference import arcs_of, gradient, make, random_graph, randoms

import gtnpy as gtn


@pytest.mark.parametrize("sorted_side", [None, "input", "output"])
@given(rng=randoms)
def test_survivors_keep_their_arcs_in_visiting_order(sorted_side, rng):
    g = random_graph(rng, 8, 12, epsilon=0)
    arcs = arcs_of(g)
    order = list(range(len(arcs)))
    if sorted_side:
        g.arc_sort(sorted_side == "output")
        column = 3 if sorted_side == "output" else 2
        order.sort(key=lambda arc: arcs[arc][column])
    survivors = sorted({*g.start_nodes.tolist(), *g.dst.tolist()})
    kept = [arc for node in survivors for arc in order if arcs[arc][0] == node]

    result = gtn.remove(g)

    def renumbered(nodes):
        return [survivors.index(node) for node in nodes if node in survivors]

    assert arcs_of(result) == [(*renumbered(arcs[arc][:2]), *arcs[arc][2:]) for arc in kept]
    assert result.num_nodes() == len(survivors)
    assert result.start_nodes.tolist() == renumbered(g.start_nodes)
    assert result.accept_nodes.tolist() == renumbered(g.accept_nodes)
    seed = result.detach()
    seed.set_weights(np.arange(1.0, 1 + len(kept)))
    gtn.backward(result, seed)
    expected = np.zeros(len(arcs))
    expected[kept] = seed.weights_to_numpy()
    assert gradient(g).tolist() == expected.tolist()


def test_a_result_that_equals_its_operand_is_independent_of_it():
    g = make([(0, 1, 1, 0.5), (1, 2, 2, 1.5)])
    result = gtn.remove(g)
    g.set_weights([7, 8])
    result.add_arc(0, 2, 3)
    assert arcs_of(g) == [(0, 1, 1, 1, 7), (1, 2, 2, 2, 8)]
    assert arcs_of(result) == [(0, 1, 1, 1, 0.5), (1, 2, 2, 2, 1.5), (0, 2, 3, 3, 0)]
