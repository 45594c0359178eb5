"""A checkpoint's function runs again in the torch grad mode that it first ran in."""

import pytest
from reference import close, gradient

import gtnpy as gtn

torch = pytest.importorskip("torch")
import gtnpy.torch as gt  # noqa: E402

MODES = [torch.enable_grad, torch.no_grad, torch.inference_mode]


def called_directly(function, *graphs):
    return function(*graphs)


def scores():
    generator = torch.Generator().manual_seed(0)
    return torch.randn((1, 4, 3), generator=generator, requires_grad=True)


def total(call, tensor, bigram):
    def function(graph):
        (emissions,) = gt.emissions_graphs(tensor)
        return gtn.forward_score(gtn.intersect(emissions, graph))

    return call(function, bigram)


@pytest.mark.parametrize("backward_mode", MODES)
@pytest.mark.parametrize("forward_mode", MODES)
def test_a_graphs_gradient_does_not_depend_on_torchs_modes(forward_mode, backward_mode):
    tensor = scores()
    found = []
    for call in (gtn.checkpoint, called_directly):
        bigram = gtn.criterion.ngram_graph(3, 2)
        with forward_mode():
            score = total(call, tensor, bigram)
        with backward_mode():
            gtn.backward(score)
        found.append(gradient(bigram))
    close(found[0].sum(), 4)
    close(*found)


def test_a_tensor_read_under_no_grad_is_a_constant_in_torchs_backward():
    found = []
    for call in (gtn.checkpoint, called_directly):
        tensor = scores()
        weights = torch.zeros(12, requires_grad=True)
        bigram = gt.with_weights(gtn.criterion.ngram_graph(3, 2), weights)
        with torch.no_grad():
            score = total(call, tensor, bigram)
        gt.to_tensor(score).backward()
        assert tensor.grad is None
        found.append(weights.grad.numpy())
    close(found[0].sum(), 4)
    close(*found)
