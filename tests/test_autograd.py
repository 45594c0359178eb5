import ctypes
import gc
import threading
import weakref

import numpy as np
import pytest
from reference import close, gradient, make

import gtnpy as gtn
from gtnpy.graph import snapshot


def parallel_arcs(*weights):
    return make([(0, 1, label, float(weight)) for label, weight in enumerate(weights)])


def test_leaves_intermediates_and_the_output_get_gradients():
    x, y = gtn.scalar_graph(2), gtn.scalar_graph(3)
    inner = gtn.subtract(x, y)
    output = gtn.add(gtn.negate(inner), gtn.add(y, y))
    gtn.backward(output, gtn.scalar_graph(10))
    assert [g.grad().item() for g in (x, y, inner, output)] == [-10, 30, -10, 10]
    assert not x.grad().calc_grad


def test_a_constant_first_operand_does_not_block_the_gradient():
    x = gtn.scalar_graph(1)
    gtn.backward(gtn.add(gtn.scalar_graph(1, False), gtn.negate(x)))
    assert x.grad().item() == -1


def test_the_seed_of_a_graph_that_is_no_scalar():
    x = parallel_arcs(1, 2, 3)
    gtn.backward(gtn.clone(x))
    gtn.backward(gtn.clone(x), grad=make([(0, 0, 0, 0.5)] * 3, dtype=np.float64))
    assert x.grad().weights_to_list() == [1.5] * 3 and x.grad().dtype == np.float32
    with pytest.raises(RuntimeError, match=r"argument 2 \(grad\) has 1 arcs"):
        gtn.backward(x, gtn.scalar_graph(1))


def test_a_number_in_second_place_means_retention():
    x = gtn.scalar_graph(1)
    y = gtn.negate(x)
    gtn.backward(y, 0.5)
    gtn.backward(y)
    assert x.grad().item() == -2


def test_each_retained_pass_adds_its_gradient_once():
    x = gtn.scalar_graph(1)
    y = gtn.negate(gtn.negate(x))
    for count in (1, 2, 3):
        gtn.backward(y, retain_graph=True)
        assert x.grad().item() == count
    x.zero_grad()
    shared = gtn.clone(x)
    for score in (gtn.forward_score(shared), gtn.viterbi_score(shared)):
        gtn.backward(score, True)
    assert x.grad().item() == 2
    x.zero_grad()
    gtn.backward(score)
    assert x.grad().item() == 1


def test_a_second_pass_without_retention_fails_and_changes_nothing():
    x, other = gtn.scalar_graph(1), gtn.scalar_graph(1)
    shared = gtn.negate(x)
    gtn.backward(gtn.negate(shared))
    with pytest.raises(ValueError, match="retain_graph"):
        gtn.backward(gtn.add(other, shared))
    assert x.grad().item() == 1 and not other.is_grad_available()
    gtn.backward(gtn.negate(x))
    assert x.grad().item() == 0


def test_there_is_no_gradient_until_one_arrives():
    constant, x = gtn.scalar_graph(1, calc_grad=False), gtn.scalar_graph(1)
    gtn.backward(gtn.negate(constant))
    for g in (constant, x):
        assert not g.is_grad_available()
        with pytest.raises(RuntimeError):
            g.grad()


def test_turning_calc_grad_off_cuts_the_history():
    x = gtn.scalar_graph(1)
    middle = gtn.negate(x)
    output = gtn.negate(middle)
    middle.calc_grad = False
    middle.calc_grad = True
    gtn.backward(output, True)
    assert not x.is_grad_available() and not middle.is_grad_available()
    gtn.backward(gtn.negate(middle))
    assert middle.grad().item() == -1 and not x.is_grad_available()


def test_no_grad_and_detach():
    x = gtn.scalar_graph(1)
    with gtn.no_grad():
        assert not gtn.negate(x).calc_grad and gtn.Graph().calc_grad
    for decorate in (gtn.no_grad, gtn.no_grad()):
        function = decorate(lambda: gtn.negate(x))
        assert not function().calc_grad and not function().calc_grad
    gtn.backward(gtn.add(x, x.detach()))
    assert x.grad().item() == 1


def test_the_gradient_is_a_live_view():
    x = parallel_arcs(0, 0)
    gtn.backward(x)
    view = x.grad()
    gtn.backward(x)
    assert view.weights_to_list() == [2, 2] and view.labels_to_list() == [0, 1]
    view.set_weights([10, 20])
    memory = (ctypes.c_float * 2).from_address(view.weights())
    gtn.backward(x)
    assert list(memory) == x.grad().weights_to_list() == [11, 21]
    x.zero_grad()
    gtn.backward(x)
    assert (view.weights_to_list(), x.grad().weights_to_list()) == ([11, 21], [1, 1])


def test_editing_one_gradient_leaves_the_others():
    x = gtn.scalar_graph(1)
    y = gtn.clone(x)
    gtn.backward(y)
    y.grad().set_weights([5.0])
    gtn.backward(x)
    assert x.grad().item() == 2


def test_later_changes_cannot_corrupt_a_gradient():
    x = parallel_arcs(0, 0)
    score = gtn.forward_score(x)
    x.set_weights([3, 0])
    gtn.backward(score)
    assert x.grad().weights_to_list() == [0.5, 0.5]
    x.add_arc(0, 1, 2)
    gtn.backward(x)
    x.add_arc(0, 1, 3)
    assert x.grad().weights_to_list() == [1.5, 1.5, 1, 0]


def test_an_intermediate_with_new_weights_stays_connected():
    x = parallel_arcs(0, 0)
    y = gtn.clone(x)
    y.set_weights(np.log([1, 3]))
    gtn.backward(gtn.forward_score(y))
    close(gradient(x), [0.25, 0.75])


def test_a_million_ops_deep():
    x = total = gtn.scalar_graph(1)
    for _ in range(1_000_000):
        total = gtn.add(total, x)
    gtn.backward(total, retain_graph=True)
    assert x.grad().item() == total.item() == 1_000_001
    del total


def test_the_tape_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        emissions = gtn.linear_graph(5, 3)
        loss = gtn.criterion.ctc_loss(emissions, [1], 0)
        gtn.backward(loss, True)
        emissions.grad()
        nodes = [weakref.ref(snapshot(g).node) for g in (emissions, loss)]
        del emissions, loss
        assert [node() for node in nodes] == [None, None]
    finally:
        gc.enable()


def test_threads_go_through_one_retained_intermediate():
    x = gtn.linear_graph(40, 4)
    shared = gtn.forward_score(gtn.intersect(x, gtn.criterion.ctc_graph([1, 2], 0)))
    once = gtn.grad(shared, [x], retain_graph=True)[0].weights_to_numpy()

    def work():
        for _ in range(50):
            gtn.backward(gtn.negate(shared), True)

    workers = [threading.Thread(target=work) for _ in range(4)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]
    close(gradient(x), -200 * once, 1e-4)


def test_many_small_losses_on_a_large_graph_add_up():
    large, expected = parallel_arcs(*np.zeros(500)), np.zeros(500)
    for label in [*range(0, 500, 7), 7, 7]:
        gtn.backward(gtn.forward_score(gtn.intersect(gtn.chain_graph([label]), large)))
        expected[label] += 1
    close(gradient(large), expected)


def test_grad_leaves_the_stored_gradients_alone():
    x, unused = gtn.scalar_graph(3), parallel_arcs(1, 2)
    y = gtn.multiply(x, x)
    by_x, by_unused = gtn.grad(y, [x, unused], gtn.scalar_graph(2))
    assert (by_x.item(), by_unused.weights_to_list()) == (12, [0, 0])
    assert not (x.is_grad_available() or y.is_grad_available() or by_x.calc_grad)
    with pytest.raises(ValueError):
        gtn.grad(y, [x])
    with pytest.raises(RuntimeError, match=r"\(inputs\), item 1, has calc_grad=False"):
        gtn.grad(gtn.negate(x), [x, x.detach()])
    with pytest.raises(RuntimeError, match="output"):
        gtn.grad(x.detach(), [x])


def test_derivatives_of_every_order():
    x = gtn.scalar_graph(2)
    y, found = gtn.multiply(x, gtn.multiply(x, x)), []
    for _ in range(5):
        (y,) = gtn.grad(y, [x], create_graph=True)
        found.append(y.item())
    assert found == [12, 12, 6, 0, 0]


def test_backward_can_create_a_graph():
    x = gtn.scalar_graph(3)
    y = gtn.multiply(x, x)
    gtn.backward(y, create_graph=True)
    gtn.backward(y, create_graph=True)
    assert x.grad().item() == 12
    assert gtn.grad(x.grad(), [x])[0].item() == 4


@pytest.mark.parametrize("op", [gtn.entropy, lambda g: gtn.expected_cost(g, [1, 5])])
def test_a_missing_second_derivative_raises(op):
    x = parallel_arcs(0, 1)
    (first,) = gtn.grad(op(x), [x], create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivative"):
        gtn.backward(first)


def test_mixed_precision():
    single, double = gtn.scalar_graph(1), gtn.scalar_graph(1e-12, dtype=np.float64)
    total = gtn.add(single, double)
    gtn.backward(total)
    assert total.item() == 1 + 1e-12
    assert (single.grad().dtype, double.grad().dtype) == (np.float32, np.float64)
