import weakref

import numpy as np
import pytest
from reference import EPS, close, make

import gtnpy as gtn

torch = pytest.importorskip("torch")
from gtnpy.torch import ctc_loss, emissions_graphs, to_tensor, with_weights  # noqa: E402

LOOPS = make([(0, 0, 0), (0, 1, 1), (1, 1, 1), (1, 0, EPS), (1, 1, 2)])
CHAINS = [gtn.criterion.ctc_graph(target, 0) for target in ([1], [2, 1], [])]
LENGTHS = [4, 3, 0]


def random(*shape, dtype=torch.float64):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype).requires_grad_()


def in_tasks(scores, weights):
    shared = gtn.scale(with_weights(LOOPS, weights), 2)
    emissions = emissions_graphs(scores, [4, 3, 1])
    return to_tensor(
        gtn.parallel_map(lambda e: gtn.forward_score(gtn.intersect(e, shared)), emissions)
    )


def in_lists(scores):
    emissions = emissions_graphs(scores, LENGTHS)
    wanted = gtn.forward_score(gtn.intersect(emissions, CHAINS))
    return gtn.subtract(
        gtn.forward_score(gtn.compose(CHAINS[1::-1] + CHAINS[2:], emissions)), gtn.negate(wanted)
    )


def test_any_computation_is_twice_differentiable():
    inputs = random(3, 4, 3), random(5)
    assert torch.autograd.gradcheck(in_tasks, inputs) and torch.autograd.gradgradcheck(
        in_tasks, inputs
    )
    assert torch.autograd.gradgradcheck(lambda x: to_tensor(in_lists(x)), inputs[:1])


def test_shapes():
    weights = random(5)
    graph = with_weights(LOOPS, weights)
    assert torch.equal(to_tensor(graph), weights) and to_tensor([graph, graph]).shape == (2, 5)
    assert to_tensor(gtn.scalar_graph(2)).shape == () and to_tensor([]).shape == (0,)
    with pytest.raises(ValueError, match="item 1, has 1 arcs"):
        to_tensor([graph, gtn.scalar_graph(1)])
    with pytest.raises(ValueError, match="has 4 entries, but the graph has 5"):
        with_weights(LOOPS, weights[1:])
    with pytest.raises(ValueError, match=r"\(lengths\), item 1, must be from 0 to 4, not 5"):
        emissions_graphs(random(2, 4, 3), [4, 5])


@pytest.mark.parametrize("odd", [None, -torch.inf, torch.nan, 1e8])
def test_looking_at_one_item_changes_no_result(odd):
    scores, found = random(3, 4, 3, dtype=torch.float32), []
    scores.data[1, 3] = torch.nan  # Padding.
    scores.data[0, 1, 1] = odd or 0
    for touch in (True, False):
        losses = in_lists(scores)
        if touch:
            losses[0].item()
        result = to_tensor(losses)
        found.append(
            torch.cat(
                [result, torch.autograd.grad(result, scores, torch.tensor([1.0, -2, 3]))[0].ravel()]
            )
        )
    close(*(each.detach().numpy() for each in found))


def test_a_tensors_graphs_behave_like_any_other():
    emissions = emissions_graphs(random(3, 4, 3), LENGTHS)
    losses = gtn.criterion.ctc_loss(emissions, [[1], [2], []], 0)
    emissions[0].set_weights(np.zeros(12))
    with gtn.no_grad():
        assert losses[0].calc_grad
    gtn.backward(losses)
    close(emissions[1].grad().weights_to_numpy().sum(), -3)
    again = gtn.criterion.ctc_loss(emissions_graphs(random(3, 4, 3))[0], [1], 0)
    assert losses[0].item() == again.item()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_low_precision_and_any_layout_under_autocast(dtype):
    low, weights = random(3, 8, 3, dtype=dtype), random(5, dtype=torch.float32)
    exact = low.detach().double().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        results = [in_tasks(x.permute(2, 1, 0)[:, ::2], weights) for x in (low, exact)]
    sum(result.sum() for result in results).backward()
    assert [result.dtype for result in results] == [
        torch.float32,
        torch.float64,
    ] and low.grad.dtype == dtype
    close(*(result.detach().numpy() for result in results))
    close(low.grad.double().numpy(), exact.grad.numpy(), torch.finfo(dtype).eps * 4)


def ctc(scores):
    return ctc_loss(scores, torch.tensor([[1], [2], [1]]), [3, 3, 2], [1, 1, 1])


@pytest.mark.parametrize(
    "loss", [ctc, lambda x: in_tasks(x, random(5)).sum(), lambda x: to_tensor(in_lists(x)).sum()]
)
def test_modes_retention_and_changes_in_place(loss):
    leaf = random(3, 4, 3) if loss is not ctc else random(4, 3, 3)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert not loss(leaf).requires_grad and loss(leaf) == loss(leaf.detach())
    (expected,) = torch.autograd.grad(loss(leaf), leaf)
    scores = leaf * 1
    result = loss(scores)
    scores.detach().zero_()
    result.backward(retain_graph=True)
    result.backward()
    assert torch.equal(leaf.grad, 2 * expected)


def test_backward_frees_the_inputs_and_a_freed_history_is_an_error():
    scores = random(4, 3, 3) * 1
    loss, alive = ctc(scores), weakref.ref(scores.untyped_storage())
    loss.backward()
    del scores
    assert alive() is None
    total = gtn.forward_score(gtn.intersect(gtn.chain_graph([1]), with_weights(LOOPS, random(5))))
    gtn.backward(total)
    with pytest.raises(ValueError, match="freed"):
        to_tensor(total)


@pytest.mark.filterwarnings("ignore")
def test_forward_mode_is_refused():
    with torch.autograd.forward_ad.dual_level(), pytest.raises(TypeError, match="forward-mode"):
        ctc(torch.autograd.forward_ad.make_dual(torch.zeros(4, 3, 3), torch.ones(4, 3, 3)))


def test_the_same_bits_on_any_number_of_threads(threads):
    found = set()
    for count in (1, 2, 5):
        threads(count)
        scores, weights = random(16, 400, 3, dtype=torch.float32), random(5, dtype=torch.float32)
        losses = gtn.forward_score(
            gtn.intersect(emissions_graphs(scores), [with_weights(LOOPS, weights)])
        )
        to_tensor(losses).sum().backward()
        found.add(weights.grad.numpy().tobytes())
    assert len(found) == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("loss", [ctc, lambda x: in_tasks(x.transpose(0, 1), torch.zeros(5)).sum()])
def test_inside_a_compiled_model(loss):
    def model(x):
        return 2 * loss(x.tanh().log_softmax(-1))

    x = random(4, 3, 3)
    found = [
        torch.autograd.grad(f(x), x)[0].numpy()
        for f in (model, torch.compile(model, backend="aot_eager"))
    ]
    close(*found)


@pytest.mark.filterwarnings("ignore")
def test_in_data_loader_workers(threads):
    threads(2)
    batches = [random(4, 3, 3).detach() * scale for scale in (1, 2, 3)]
    expected = [ctc(batch) for batch in batches]
    loader = torch.utils.data.DataLoader(
        batches,
        batch_size=None,
        collate_fn=ctc,
        num_workers=2,
        timeout=120,
        multiprocessing_context="fork",
    )
    assert list(loader) == expected


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_another_device():
    scores = random(3, 4, 3)
    for loss in (
        lambda x: ctc(x.transpose(0, 1)),
        lambda x: in_tasks(x, random(5).to(x.device)).sum(),
    ):
        result = loss(scores.cuda())
        assert result.is_cuda and loss(scores.detach().cuda()).is_cuda
        close(*(torch.autograd.grad(each, scores)[0].numpy() for each in (result, loss(scores))))
