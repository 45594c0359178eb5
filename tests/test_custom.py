import tracemalloc

import numpy as np
import pytest
from reference import close, gradient, make

import gtnpy as gtn


def vector(*weights):
    return make([(0, 1, label, float(weight)) for label, weight in enumerate(weights)])


def with_weights(graph, weights):
    result = graph.detach()
    result.set_weights(weights)
    return result


class Square(gtn.Function):
    def forward(self, g):
        self.x = g.weights_to_numpy()
        return with_weights(g, self.x**2)

    def backward(self, delta):
        return 2 * self.x * delta.weights_to_numpy()


class Mixer(gtn.Function):
    @staticmethod
    def forward(ctx, a, nothing, factor, b):
        ctx.factor = factor
        assert ctx.needs_input_grad[1:3] == (False, False)
        return gtn.scale(a, factor), "note", gtn.union([a, b])

    @staticmethod
    def backward(ctx, scaled, note, joined):
        both, size = joined.weights_to_numpy(), scaled.num_arcs()
        return ctx.factor * scaled.weights_to_numpy() + both[:size], None, None, both[size:]


class Cube(gtn.Function):
    differentiable_backward = True

    def forward(self, x):
        self.x = x
        return gtn.multiply(x, gtn.multiply(x, x)), gtn.negate(x)

    def backward(self, cubed, negated):
        return gtn.subtract(
            gtn.scale(gtn.multiply(cubed, gtn.multiply(self.x, self.x)), 3), negated
        )


def test_functions_with_several_inputs_and_outputs():
    a, b = vector(1, 2), vector(3)
    assert gtn.gradcheck(Square.apply, [a])
    assert gtn.gradcheck(Mixer.apply, [a, None, 3.0, b])
    scaled, note, _ = Mixer.apply(a, None, 3.0, b)
    gtn.backward(scaled)
    assert (note, gradient(a).tolist(), gradient(b).tolist()) == ("note", [3, 3], [0])


def test_second_derivatives_are_opted_into():
    assert gtn.gradgradcheck(Cube.apply, [gtn.scalar_graph(1.5)])
    with pytest.raises(RuntimeError, match="Square has no second derivative"):
        gtn.gradgradcheck(Square.apply, [vector(1, 2)])


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ((None,), "returned 1 gradients, but forward took 2"),
        ((np.ones(3), None), "input 1 has 3 values for 2 arcs"),
        ((None, np.ones(1)), "input 2 must be None"),
        (("text", None), "input 1 must be an array of numbers"),
    ],
)
def test_wrong_gradients_are_named(returned, message):
    class Wrong(gtn.Function):
        def forward(self, g, number):
            return g

        def backward(self, delta):
            return returned

    with pytest.raises((RuntimeError, TypeError), match=message):
        gtn.backward(Wrong.apply(vector(1, 2), 7))


def test_graphs_in_a_list_would_lose_their_gradient():
    with pytest.raises(TypeError, match="list of graphs"):
        Square.apply([vector(1)])


class WrongSlope(Square):
    def backward(self, delta):
        return super().backward(delta) * [1, 1.01]


class IgnoresSeed(Square):
    def backward(self, delta):
        return 2 * self.x


class UsesUpItsState(Square):
    def backward(self, delta):
        result, self.x = super().backward(delta), np.nextafter(self.x, 9)
        return result


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (WrongSlope, r"input 1, arc 1: the gradient is -?\d.*, but numerically it is -?\d"),
        (IgnoresSeed, r"input 1, arc 0: the seed is not multiplied in.*-4\.0, not 2\.0"),
        (UsesUpItsState, r"input 1, arc \d: backward is not re-entrant"),
    ],
)
def test_gradcheck_catches(function, message):
    with pytest.raises(gtn.GradcheckError, match=message):
        gtn.gradcheck(lambda constant, g: function.apply(g), [gtn.chain_graph([1]), vector(1, 2)])


def test_gradcheck_cannot_pass_by_checking_nothing():
    with pytest.raises(ValueError, match="nothing to check"):
        gtn.gradcheck(gtn.clone, [gtn.chain_graph([1])])
    with pytest.raises(gtn.GradcheckError):
        gtn.gradcheck(lambda g: g.detach(), [vector(1)])


def test_gradgradcheck_catches_a_lost_term():
    class Careless(Cube):
        def backward(self, cubed, negated):
            return gtn.subtract(gtn.scale(cubed, 3 * self.x.item() ** 2), negated)

    assert gtn.gradcheck(Careless.apply, [gtn.scalar_graph(1.5)])
    with pytest.raises(gtn.GradcheckError, match="gradgradcheck: input 0"):
        gtn.gradgradcheck(Careless.apply, [gtn.scalar_graph(1.5)])


def model(wrap, x, y):
    closed = gtn.scale(y, 2)

    def inner(a):
        return gtn.forward_score(gtn.intersect(a, closed))

    def outer(a, factor):
        score = wrap(inner, gtn.scale(a, factor))
        return gtn.multiply(score, gtn.forward_score(y)), a, score

    first, same, second = wrap(outer, x, 1.5)
    return gtn.add(gtn.multiply(first, second), gtn.dot(same, closed))


def test_checkpoint_nests_and_reaches_graphs_that_it_closes_over():
    found = []
    for wrap in (gtn.checkpoint, lambda function, *inputs: function(*inputs)):
        x, y = vector(0.1, -0.4), vector(0.3, 0.2)
        gtn.backward(model(wrap, x, y))
        found.append([gradient(x), gradient(y)])
    close(*found)
    assert gtn.gradcheck(lambda x, y: model(gtn.checkpoint, x, y), [x, y])
    assert gtn.gradgradcheck(lambda x, y: model(gtn.checkpoint, x, y), [x, y])


def test_checkpoint_notices_a_function_that_changes():
    x, y = vector(1, 2), vector(3, 4)
    result = gtn.checkpoint(lambda a: gtn.dot(a, y), x)
    x.set_weights([0, 0])
    gtn.backward(result, True)
    assert gradient(y).tolist() == [1, 2]
    y.set_weights([0, 1])
    with pytest.raises(RuntimeError, match="another result"):
        gtn.backward(result)


def test_checkpoint_saves_memory():
    loops = make([(0, 0, label, 0.0) for label in range(200)])
    chain = gtn.linear_graph(100, 200)
    chain.add_node()

    def held(wrap):
        tracemalloc.start()
        scores = [
            wrap(lambda g: gtn.forward_score(gtn.intersect(chain, g)), loops) for _ in range(5)
        ]
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        gtn.backward(scores)
        return size

    held(gtn.checkpoint)
    assert 20 * held(gtn.checkpoint) < held(lambda function, g: function(g))
