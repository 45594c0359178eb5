"""A gradient is right, or there is an error that says what to do."""

import copy
import io

import numpy as np
import pytest
from reference import close

import gtnpy as gtn
from gtnpy import criterion, speech

torch = pytest.importorskip("torch")
import gtnpy.torch as gt  # noqa: E402

BIGRAM = criterion.ngram_graph(3, 2)
TARGETS = [[1, 2], [2]]


def random(*shape):
    generator = torch.Generator().manual_seed(len(shape))
    return torch.randn(shape, generator=generator, dtype=torch.float64).requires_grad_()


def numerators(denominator):
    return gtn.intersect([criterion.ctc_graph(target, 0) for target in TARGETS], [denominator])


def by_graphs(scores, denominator):
    emissions = gt.emissions_graphs(scores.transpose(0, 1))
    losses = criterion.mmi_loss(emissions, numerators(denominator), [denominator])
    return gt.to_tensor(losses).mean()


def test_mmi_trains_the_tensor_behind_its_denominator():
    scores = random(5, 2, 3)
    weights = torch.nn.Parameter(random(4, 3))
    module = gt.MMILoss(gt.with_weights(BIGRAM, weights))
    assert [each is weights for each in module.parameters()] == [True]
    losses = []
    for _ in range(4):
        loss = module(scores, numerators(gt.with_weights(BIGRAM, weights)))
        expected = by_graphs(scores, gt.with_weights(BIGRAM, weights))
        (found,) = torch.autograd.grad(loss, weights)
        close(found, torch.autograd.grad(expected, weights)[0], 1e-12)
        losses.append(loss.item())
        weights.data -= 0.3 * found
    assert losses == sorted(losses, reverse=True) and 0 < losses[-1] < losses[0]


def test_mmi_can_own_its_weights():
    module = gt.MMILoss(BIGRAM, learn=True).double()
    scores = random(5, 2, 3)
    module(scores, numerators(module.denominator)).backward()
    weights = torch.zeros(12, dtype=torch.float64, requires_grad=True)
    by_graphs(scores, gt.with_weights(BIGRAM, weights)).backward()
    close(module.transitions.grad, weights.grad, 1e-12)
    assert list(copy.deepcopy(module).state_dict()) == ["transitions"]
    assert not gt.MMILoss(BIGRAM).state_dict()


def test_mmi_with_a_denominator_computed_from_a_tensor():
    scores = random(5, 2, 3)

    def loss(weights):
        denominator = gtn.scale(gt.with_weights(BIGRAM, weights), 0.5)
        return gt.MMILoss(denominator)(scores, numerators(denominator))

    weights = random(12)
    assert torch.autograd.gradcheck(loss, [weights])
    module = gt.MMILoss(gtn.scale(gt.with_weights(BIGRAM, weights), 0.5))
    with pytest.raises(RuntimeError, match=r"make it and the loss again.*detach"):
        copy.deepcopy(module)(scores, numerators(BIGRAM))
    weights.data += 1
    with pytest.raises(RuntimeError, match=r"make it and the loss again.*detach"):
        module(scores, numerators(BIGRAM))


def test_mmi_with_weights_that_torch_computed_from_parameters():
    first = torch.nn.Parameter(random(3))
    rest = torch.nn.Parameter(random(3, 3))
    scores = random(5, 2, 3)
    denominator = gt.with_weights(BIGRAM, torch.cat([first, rest.flatten()]))
    module = gt.MMILoss(denominator)
    for _ in range(2):  # Gradients may be accumulated over several batches.
        module(scores, numerators(module.denominator)).backward()
    (expected,) = torch.autograd.grad(by_graphs(scores, denominator), rest)
    close(rest.grad, 2 * expected, 1e-12)
    torch.optim.SGD([rest], 0.1).step()
    with pytest.raises(RuntimeError, match="make it and the loss again"):
        module(scores, numerators(BIGRAM))


def test_mmi_follows_a_view_of_a_parameter():
    weights = torch.nn.Parameter(random(4, 3))
    module = gt.MMILoss(gt.with_weights(BIGRAM, weights.flatten()))
    for _ in range(2):
        module(random(5, 2, 3), numerators(module.denominator)).backward()
        torch.optim.SGD([weights], 0.1).step()
        close(module.denominator.weights_to_numpy(), weights.detach().flatten(), 1e-12)


def test_mmi_that_learns_always_has_a_parameter():
    weights = random(12)
    for tensor in (weights, weights + 1):
        with pytest.raises(ValueError, match=r"learn.*detach"):
            gt.MMILoss(gt.with_weights(BIGRAM, tensor), learn=True)


def test_an_mmi_module_in_the_state_that_0_1_0_pickled():
    state = dict(vars(torch.nn.Module()), denominator=BIGRAM.detach())
    state |= {"structure": None, "transitions": None}
    state |= {"reduction": "mean", "zero_infinity": False, "batch_first": False}
    module = gt.MMILoss.__new__(gt.MMILoss)
    module.__setstate__(state)
    scores = random(5, 2, 3)
    close(module(scores, numerators(BIGRAM)).item(), by_graphs(scores, BIGRAM).item())


def two_nodes():
    g = gtn.Graph()
    g.add_node()
    g.add_node()
    return g


class Passes(gtn.Function):
    def forward(self, g, other):
        return g


def with_penalty(x):
    module = gt.STCLoss()
    module.penalty = x
    return module(random(5, 2, 3), TARGETS)


NUMBERS = {
    "scale": lambda x: gtn.scale(BIGRAM, x),
    "scale of a list": lambda x: gtn.scale([BIGRAM] * 2, [1.0, x]),
    "add_arc": lambda x: two_nodes().add_arc(0, 1, 0, 0, x),
    "a delta taken for retain_graph": lambda x: gtn.backward(gtn.scalar_graph(0), x),
    "scalar_graph": gtn.scalar_graph,
    "set_weights": lambda x: gtn.scalar_graph(0).set_weights([x]),
    "from_arrays": lambda x: gtn.Graph.from_arrays([0], [1], [0], None, [x], start=[], accept=[]),
    "emissions_graph": lambda x: gtn.emissions_graph([[1.0, x]]),
    "expected_cost": lambda x: gtn.expected_cost(gtn.scalar_graph(0), [x]),
    "stc_loss": lambda x: criterion.stc_loss(gtn.linear_graph(2, 2), [1], 0, x),
    "STCLoss": with_penalty,
    "LabelPrior": lambda x: gt.LabelPrior(3, x),
    "lm_weight": lambda x: speech.Decoder(["<blank>", "a"]).lattice(np.zeros((1, 2)), lm_weight=x),
    "Function": lambda x: Passes.apply(BIGRAM, {"factor": x}),
}


@pytest.mark.parametrize("name", NUMBERS)
def test_a_number_that_needs_a_gradient_is_refused(name):
    with pytest.raises(TypeError, match=r"needs a gradient.*with_weights.*detach"):
        NUMBERS[name](torch.tensor(0.5, requires_grad=True))
    NUMBERS[name](torch.tensor(0.5))


def test_a_function_cannot_hide_graphs_in_containers():
    with pytest.raises(TypeError, match="argument 2 is a dict of graphs"):
        Passes.apply(BIGRAM, {"more": [[BIGRAM]]})

    class Nests(gtn.Function):
        def forward(self, g):
            return g, [g]

    with pytest.raises(TypeError, match="graph inside a list"):
        Nests.apply(BIGRAM)


def test_tensors_that_become_graphs_inside_a_checkpoint():
    def loss(scores, weights):
        def total():
            emissions = gt.emissions_graphs(scores)[1]
            return gtn.forward_score(gtn.intersect(emissions, gt.with_weights(BIGRAM, weights)))

        return gt.to_tensor(gtn.checkpoint(total))

    assert torch.autograd.gradcheck(loss, [random(2, 4, 3), random(12)])


def test_forced_align_scores_have_their_gradient():
    assert torch.autograd.gradcheck(
        lambda x: gt.forced_align(x, TARGETS, [5, 3])[1], [random(2, 5, 3)]
    )


def test_emissions_train_through_a_decoding_graph_at_every_step():
    arpa = b"\\data\\\nngram 1=4\n\\1-grams:\n-1 <s>\n-1 </s>\n-1 a\n-2 ab\n\\end\\\n"
    lm = speech.NgramLM.load(io.BytesIO(arpa))
    tokens = speech.Tokens(["<blank>", "|", "a", "b"])
    spelling = speech.Lexicon({"a": ["a |"], "ab": ["a b |"]}).graph(tokens, words=lm.words)
    both = gtn.minimize(gtn.compose(spelling, lm.graph(gtn.epsilon)), semiring="tropical")
    graph = gtn.compose(criterion.ctc_topology(4, 0), both)
    for _ in range(2):
        emissions = gtn.linear_graph(6, 4)
        gtn.backward(gtn.forward_score(gtn.compose(emissions, graph, beam=20)))
        close(emissions.grad().weights_to_numpy().sum(), 6)
    assert lm.graph(calc_grad=True).calc_grad


def test_errors_about_history_name_detach():
    for made in (gtn.minimize(BIGRAM), gtn.clone(BIGRAM)):
        with pytest.raises((RuntimeError, ValueError), match="detach"):
            for _ in range(2):
                gtn.backward(gtn.forward_score(gtn.intersect(gtn.linear_graph(2, 3), made)))


def on_graph(loss, *arguments, **options):
    return lambda: loss(gtn.linear_graph(4, 3), *arguments, **options)


def on_list(target, blank):
    return lambda: criterion.ctc_loss(gt.emissions_graphs(random(2, 4, 3)), [[1], target], blank)


def on_tensor(module, target):
    return lambda: module(random(4, 1, 3), [target], [4], [len(target)])


WRONG = {
    "is 3, but there are 3 classes|has 3 classes, but the blank is 3": [
        on_graph(criterion.ctc_loss, [1], 3),
        on_graph(criterion.stc_loss, [1], 3),
        on_graph(criterion.rnnt_loss, [1], 3),
        on_list([1], 3),
        on_tensor(gt.CTCLoss(3), [1]),
        on_tensor(gt.STCLoss(3), [1]),
    ],
    "0, which is the blank": [
        on_graph(criterion.ctc_loss, [1, 0], 0),
        on_graph(criterion.stc_loss, [1, 0], 0),
        lambda: criterion.ctc_graph([1, 0], 0),
        lambda: criterion.ctc_loss(gtn.chain_graph([1, 0]), [1, 0], 0),
        on_list([1, 0], 0),
        on_tensor(gt.CTCLoss(), [1, 0]),
    ],
    "5, but there are 3 classes": [
        on_graph(criterion.ctc_loss, [5], 0),
        on_graph(criterion.asg_loss, BIGRAM, [5]),
        on_list([5], 0),
        on_tensor(gt.CTCLoss(), [5]),
        on_tensor(gt.ASGLoss(3), [5]),
    ],
    "has 3 classes, not 2": [
        on_graph(criterion.asg_loss, criterion.ngram_graph(2, 2), [1]),
        on_graph(criterion.asg_decode, criterion.ngram_graph(2, 2)),
        on_graph(criterion.transducer_loss, "a", pieces=["a"]),
        on_graph(criterion.transducer_decode, pieces=["a", "b"], blank="none"),
        on_tensor(gt.ASGLoss(2), [1]),
        lambda: gt.TransducerLoss(["a"])(random(4, 1, 3), ["a"]),
    ],
}


@pytest.mark.parametrize("message", WRONG)
def test_graph_and_tensor_forms_refuse_the_same(message):
    for call in WRONG[message]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_default_device_changes_nothing_for_tensors_on_the_cpu():
    scores = random(5, 2, 3)
    prior = gt.LabelPrior(3)
    asg = gt.ASGLoss(3)

    def results():
        return [
            prior(scores, [5, 4]).sum(),
            gt.ctc_loss(scores, TARGETS, [5, 4], [2, 1]),
            gt.forced_align(scores.transpose(0, 1), TARGETS, [5, 4])[1].sum(),
            asg(scores, TARGETS),
        ]

    expected = results()
    with torch.device("meta"):
        found = results()
        assert gt.ASGLoss(3).transitions.is_meta
    assert found == expected
