import copy
import math
import pickle
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import INF, close, randoms

import gtnpy as gtn

torch = pytest.importorskip("torch")
import gtnpy.torch as gt  # noqa: E402


def random(*shape):
    return torch.randn(
        shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64
    ).requires_grad_()


def same(actual, expected, tolerance=1e-9):
    assert actual.shape == expected.shape and actual.dtype == expected.dtype
    close(actual.detach().numpy(), expected.detach().numpy(), tolerance)


@given(
    randoms, st.sampled_from(["none", "mean", "sum"]), st.sampled_from(["padded", "flat", "alone"])
)
def test_ctc_against_torch(rng, reduction, form):
    batch, frames, classes = (
        1 if form == "alone" else rng.integers(1, 6),
        rng.integers(1, 40),
        rng.integers(2, 20),
    )
    blank, longest = int(rng.integers(classes)), rng.integers(1, 15)
    logits = torch.tensor(4 * rng.normal(size=(batch, frames, classes)), requires_grad=True)
    targets = torch.tensor((rng.integers(1, classes, (batch, longest)) + blank) % classes)
    sizes = [
        torch.tensor(rng.integers(low, most + 1, batch))
        for low, most in ((1, frames), (0, longest))
    ]
    if form == "flat":
        targets = torch.cat([row[:n] for row, n in zip(targets, sizes[1], strict=True)]).int()
        sizes = [tuple(each.tolist()) for each in sizes]
    found = []
    for module in (gt.CTCLoss, torch.nn.CTCLoss):
        log_probs = logits.log_softmax(2).transpose(0, 1)
        arguments = [log_probs.contiguous() if frames % 2 else log_probs, targets, *sizes]
        if form == "alone":
            arguments = [log_probs[:, 0], targets[0, : sizes[1][0]], sizes[0][0], sizes[1][0]]
        loss = module(blank, reduction, zero_infinity=True)(*arguments)
        seed = torch.arange(1.0, loss.numel() + 1).reshape(loss.shape)
        found.append((loss, torch.autograd.grad(loss, logits, seed)[0]))
    for ours, theirs in zip(*found, strict=True):
        same(ours, theirs)


def test_ctc_small_cases():
    def run(rows, target):
        x = torch.tensor(rows).reshape(-1, 1, 3).log().requires_grad_()
        loss = gt.ctc_loss(x, torch.tensor([target]), [len(x)], [len(target)], reduction="sum")
        loss.backward()
        return [loss.item(), *x.grad.ravel().tolist()]

    close(run([[0.5, 0.5, 0]] * 2, [1]), [0.28768, *[-1 / 3, -2 / 3, 0] * 2])
    assert run([[0.5, 0.5, 0]] * 2, [1, 1]) == [INF, *[0] * 6]
    close(run([[0.8, 0.2, 0], [0.5, 0.5, 0]], [])[0], 0.91629)
    assert (run([], []), run([], [1])) == ([0], [INF])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"input_lengths": [4, 5]},
            "argument 3 (input_lengths), item 1, must be from 0 to 4, not 5",
        ),
        ({"target_lengths": [-1, 1]}, "(target_lengths), item 0, must be from 0 to 2, not -1"),
        ({"target_lengths": [1]}, "has 1 entries for a batch of 2"),
        (
            {"targets": torch.tensor([[1, 2], [3, -5]])},
            "(targets), item 1, holds 3, but there are 3",
        ),
        ({"targets": torch.tensor([1, 2, 0])}, "(targets), item 1, holds 0, which is the blank"),
        ({"targets": torch.tensor([1, 2])}, "adds up to 3, but targets holds 2"),
        ({"blank": 3}, "(blank) is 3, but there are 3 classes"),
        ({"reduction": "max"}, "must be 'none' or 'mean' or 'sum'"),
    ],
)
def test_errors_name_the_item(change, message):
    given = {
        "targets": torch.tensor([[1, 2], [1, -5]]),
        "input_lengths": [4, 4],
        "target_lengths": [2, 1],
    }
    with pytest.raises(ValueError, match=re.escape(message)):
        gt.ctc_loss(random(4, 2, 3), **given | change)


TARGETS, SIZES = torch.tensor([[1, 2], [2, 0]]), ([5, 3], [2, 1])
DENOMINATOR = gtn.criterion.ngram_graph(3, 2)
NUMERATORS = [gtn.criterion.ctc_graph(target, 0) for target in ([1, 2], [2])]
MODULES = {
    "ctc": (gt.CTCLoss(reduction="none"), TARGETS, *SIZES),
    "asg": (gt.ASGLoss(3, reduction="none"), TARGETS, *SIZES),
    "stc": (gt.STCLoss(reduction="none"), [[1, 2], [2]], SIZES[0]),
    "pieces": (gt.TransducerLoss(["a", "aa"], order=2, reduction="none"), ["aaa", "aa"], SIZES[0]),
    "numbered pieces": (
        gt.TransducerLoss([[1], [2], [1, 2]], "none", reduction="none"),
        TARGETS,
        *SIZES,
    ),
    "mmi": (gt.MMILoss(DENOMINATOR, reduction="none"), NUMERATORS, SIZES[0]),
    "prior": (gt.LabelPrior(3), SIZES[0]),
}


@pytest.mark.parametrize("name", MODULES)
def test_modules(name):
    module, *rest = MODULES[name]
    module = pickle.loads(pickle.dumps(copy.deepcopy(module))).double()
    weights = {key: random(*value.shape) for key, value in module.named_parameters()}

    def loss(x, *values):
        return torch.func.functional_call(
            module, dict(zip(weights, values, strict=True)), (x, *rest)
        )

    inputs = (random(5, 2, 3), *weights.values())
    assert torch.autograd.gradcheck(loss, inputs) and torch.autograd.gradgradcheck(loss, inputs)
    if name != "prior":
        rest[1] = [0, 3]
        result = loss(*inputs)
        assert result[0] == INF and math.isfinite(result[1].item())
        assert not any(each.any() for each in torch.autograd.grad(result[0], inputs))


def test_modules_are_their_graph_forms_and_decode():
    x, asg = random(5, 2, 3), gt.ASGLoss(3, reduction="mean")
    asg.transitions.data = random(12).detach()
    graphs, learned = (
        gt.emissions_graphs(x.transpose(0, 1), SIZES[0]),
        gt.with_weights(DENOMINATOR, asg.transitions),
    )
    first, second = gt.to_tensor(gtn.criterion.asg_loss(graphs, [learned], [[1, 2], [2]]))
    same(asg(x, TARGETS, *SIZES), (first / 2 + second) / 2)
    assert asg.decode(x, SIZES[0]) == gtn.criterion.asg_decode(graphs, [learned])
    peaked = torch.eye(3)[torch.tensor([[0], [0], [2], [0], [1]])]
    assert gt.TransducerLoss(["a", "b"]).decode(peaked) == [[0, 0, 1]]


def rnnt_by_recursion(logits, target):
    log_probs, reached = logits.log_softmax(2), {(0, 0): torch.zeros((), dtype=logits.dtype)}
    for t, u in np.ndindex(logits.shape[:2]):
        ways = [reached[t - 1, u] + log_probs[t - 1, u, -1]] if t else []
        ways += [reached[t, u - 1] + log_probs[t, u - 1, target[u - 1]]] if u else []
        reached[t, u] = torch.stack(ways).logsumexp(0) if ways else reached[0, 0]
    return -(reached[t, u] + log_probs[t, u, -1])


def test_rnnt():
    logits, targets, sizes = (
        random(2, 6, 5, 11),
        torch.tensor([[1, 1, 4], [2, 99, 99]]),
        ([5, 3], [3, 1]),
    )
    parts = zip(logits, targets, *sizes, strict=True)
    expected = torch.stack([rnnt_by_recursion(x[:t, : u + 1], y) for x, y, t, u in parts])
    (exact,) = torch.autograd.grad(expected.mean(), logits)
    logits.data[1, 3:] = logits.data[1, :, 2:] = torch.nan
    same(gt.rnnt_loss(logits, targets, *sizes, reduction="none"), expected)
    same(torch.autograd.grad(gt.rnnt_loss(logits, targets, *sizes), logits)[0], exact)
    same(
        torch.autograd.grad(gt.rnnt_loss(logits, targets, *sizes, clamp=0.1), logits)[0],
        exact.clamp(-0.05, 0.05),
    )
    plain = gt.rnnt_loss(logits.log_softmax(3), targets, *sizes, fused_log_softmax=False)
    same(plain, expected.mean())
    assert torch.autograd.gradgradcheck(
        lambda x: gt.rnnt_loss(x, [[0], []], [2, 1], [1, 0]), [random(2, 2, 2, 3)]
    )
    for shape in ((1, 2, 2, 2), (1, 4, 4, 2)):
        close(
            gt.rnnt_loss(torch.zeros(shape), torch.zeros(1, shape[2] - 1), [2], [1]).item(),
            math.log(4),
        )


def test_rnnt_keeps_no_copy_of_the_logits_and_notices_a_change():
    logits, arguments = (
        torch.randn(2, 30, 11, 500, requires_grad=True),
        (torch.ones(2, 10), [30, 30], [10, 10]),
    )
    gt.rnnt_loss(logits, *arguments).backward()
    tracemalloc.start()
    gt.rnnt_loss(logits, *arguments).backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * logits.nbytes
    loss = gt.rnnt_loss(logits, *arguments)
    logits.detach().zero_()
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_forced_align_and_the_prior():
    frames = torch.tensor([[0.6, 0.4], [0.1, 0.9], [0.6, 0.4]]).log()
    labels, scores = gt.forced_align(
        frames.expand(2, 3, 2), torch.tensor([[1], [1]]), torch.tensor([3, 1])
    )
    assert labels.tolist() == [[0, 1, 0], [1, 0, 0]]
    close(scores.sum(1).exp().numpy(), [0.324, 0.4])
    with pytest.raises(
        RuntimeError, match="item 0, has 3 tokens, which cannot be aligned to its 3"
    ):
        gt.forced_align(frames[None], torch.tensor([[1, 1, 1]]))
    prior = gt.LabelPrior(2, scale=1).eval()
    prior.load_state_dict({"running_prior": torch.tensor([0.8, 0.2])})
    assert gt.forced_align(prior(frames)[None], torch.tensor([[1]]))[0].tolist() == [[1, 1, 1]]
    prior.load_state_dict({"running_prior": torch.tensor([1, 1e-9])})
    close(prior.half()(frames.half())[0, 1].item(), math.log(0.4e9), 1e-3)
    assert gt.forced_align(frames[None], torch.ones(1, 1).int())[0].dtype == torch.int32
    with pytest.raises(RuntimeError, match="no running statistics"):
        gt.LabelPrior(2, track_running_stats=False).eval()(frames)


def test_both_forms_of_the_prior_agree():
    x, module, on_graphs = (
        random(2, 5, 3),
        gt.LabelPrior(3, batch_first=True),
        gtn.criterion.LabelPrior(3),
    )
    same(
        module(x, [5, 3])[1, :3].ravel(), gt.to_tensor(on_graphs(gt.emissions_graphs(x, [5, 3]))[1])
    )
    close(module.state_dict()["running_prior"].numpy(), on_graphs.running_prior)


def test_two_processes_match_one(tmp_path):
    script = Path(__file__).with_name("distributed_step.py")
    runs = [(0, 2), (1, 2), (0, 1)]
    workers = [
        subprocess.Popen([sys.executable, script, str(tmp_path), *map(str, run)]) for run in runs
    ]
    assert [worker.wait(240) for worker in workers] == [0, 0, 0]
    *pair, alone = (
        torch.load(tmp_path / f"{rank} of {size}.pt", weights_only=True) for rank, size in runs
    )
    assert alone["loss.transitions"].any() and torch.equal(pair[0]["prior"], pair[1]["prior"])
    for process in pair:
        for name, expected in alone.items():
            same(process[name], expected)


def test_a_third_derivative_of_ctc_raises():
    scores = random(5, 1, 3)
    loss = gt.ctc_loss(scores, torch.tensor([[1, 2]]), [5], [2])
    (first,) = torch.autograd.grad(loss, scores, create_graph=True)
    (second,) = torch.autograd.grad(first.square().sum(), scores, create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivative"):
        second.square().sum().backward()


@pytest.mark.parametrize("seed", [INF, math.nan])
def test_an_impossible_item_has_a_zero_gradient_whatever_its_seed(seed):
    scores = random(2, 2, 3)
    losses = gt.ctc_loss(scores, torch.tensor([[1, 1], [1, 2]]), [2, 2], [2, 2], reduction="none")
    losses.backward(torch.tensor([seed, 1.0], dtype=torch.float64))
    assert not scores.grad[:, 0].any()
    close(scores.grad[:, 1], [[0, -1, 0], [0, 0, -1]])
