"""What must hold for every op."""

import numpy as np
import pytest
from laws import LAWS, scalar
from reference import close

import gtnpy as gtn

pytestmark = pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)


def test_gradients(law):
    assert law(*law.operands(np.float64)).num_arcs()
    assert gtn.gradcheck(law, law.operands(np.float64))


def test_second_order(law):
    def squared(*graphs):
        result = law(*graphs)
        return gtn.dot(result, result)

    if law.twice:
        assert gtn.gradgradcheck(squared, law.operands(np.float64))
    else:
        with pytest.raises(RuntimeError, match="no second derivative"):
            gtn.gradgradcheck(law, law.operands(np.float64))


def test_both_precisions_agree(law):
    found = []
    for dtype in (np.float32, np.float64):
        operands = law.operands(dtype)
        result = law(*operands)
        gtn.backward(result, gtn.scale(result.detach(), 0.5))
        graphs = [result, *(g.grad() for g in operands)]
        assert {g.dtype for g in graphs} == {np.dtype(dtype)}
        found.append(np.concatenate([g.weights_to_numpy() for g in graphs]))
    close(*found)
    mixed = law.operands(np.float32)[:-1] + law.operands(np.float64)[-1:]
    assert law(*mixed).dtype == np.float64


def test_empty_graphs(law):
    operands = [gtn.Graph() for _ in law.inputs]
    if law.needs_emissions:
        operands[0] = gtn.linear_graph(0, 0)
    if scalar in law.inputs:
        with pytest.raises(RuntimeError, match="exactly one arc"):
            law(*operands)
        return
    result = law(*operands)
    gtn.backward(result)
    assert not np.isnan(result.weights_to_numpy()).any()
    assert all(g.grad().num_arcs() == 0 for g in operands if g.is_grad_available())


def test_the_list_form_is_the_single_form(law):
    items = [law.operands(np.float32, seed) for seed in range(3)]
    together = law(*map(list, zip(*items, strict=True)))
    assert gtn.equal(together, [law(*item) for item in items]) == [True] * 3


def test_operands_are_left_alone_and_calc_grad_is_inherited(law):
    operands = law.operands(np.float32)
    result = law(*operands)
    result.set_weights(np.full(result.num_arcs(), 9))
    result.add_node()
    assert gtn.equal(operands, law.operands(np.float32)) == [True] * len(operands)
    constants = [g.detach() for g in operands]
    assert law(*constants[:-1], operands[-1]).calc_grad and not law(*constants).calc_grad
    with gtn.no_grad():
        assert not law(*operands).calc_grad


def test_an_empty_list_gives_an_empty_list(law):
    result = law(*[[] for _ in law.inputs])
    # To union and concat, an empty list is one call's operands.
    assert result == [] or result.num_arcs() == 0
