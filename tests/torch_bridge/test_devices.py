"""Placement and traffic, on a real accelerator and on a pretend one that counts what crosses."""

import contextlib
import importlib.util

import numpy as np
import pytest
from reference import close

import gtnpy as gtn

torch = pytest.importorskip("torch")
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch_losses import NAMES, case, results  # noqa: E402

import gtnpy.torch as gt  # noqa: E402


@pytest.fixture(scope="session")
def pretend(shared):
    spec = importlib.util.spec_from_file_location("pretend", shared / "tools" / "pretend_device.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.PretendDevice


@pytest.fixture(params=["pretend", "cuda"])
def device(request):
    """Its name, and the context in which it works."""
    if request.param == "pretend":
        kind = request.getfixturevalue("pretend")
        return kind.name, kind
    if not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    return "cuda", contextlib.nullcontext


@pytest.mark.parametrize("integers_too", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_the_same_results_on_another_device(name, integers_too, device):
    loss, scores, integers = case(name)
    expected = results(loss, scores, integers)
    where, context = device
    with context():
        moved = [each.to(where) if integers_too else each for each in integers]
        assert loss(scores.to(where), *moved).device.type == where
        close(results(loss, scores.to(where), moved), expected, 1e-10)


def traffic(pretend, loss, scores, integers=()):
    """The share of the scores' bytes that crosses either way, and the number of transfers."""
    with pretend() as counter:
        moved = scores.to(counter.name).requires_grad_()
        integers = [each.to(counter.name) for each in integers]
        counter.bytes_moved = counter.transfers = 0
        loss(moved, *integers).sum().backward()
        return counter.bytes_moved / scores.nbytes, counter.transfers


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("name", "limit"),
    [("ctc", 0.1), ("stc", 0.1), ("otc", 0.1), ("pieces", 0.1), ("mmi", 0.05), ("rnnt", 0.02)],
)
def test_little_crosses(pretend, name, limit, dtype):
    share, transfers = traffic(pretend, *case(name, 4, 100, 20, 500, dtype))
    assert share < limit and transfers <= 10


def test_little_crosses_for_tdt(pretend):
    assert traffic(pretend, *case("tdt", 4, 100, 20, 500, torch.float32))[0] < 0.04


TARGETS = np.random.default_rng(0).integers(1, 500, (4, 20))
ALIGNMENTS = [gtn.criterion.ctc_graph(target, 0) for target in TARGETS]
CHAINS = [gtn.chain_graph(target) for target in TARGETS]
TOPOLOGY = gtn.criterion.ctc_topology(500, 0, kind="compact")
IN_DOUBLE = [gtn.criterion.otc_graph(target, 0, 1, dtype=np.float64) for target in TARGETS]


def one_item(pair):
    return gtn.forward_score(gtn.intersect(*pair))


OWN_LOSSES = {
    "lists": lambda e: gtn.forward_score(gtn.intersect(e, ALIGNMENTS)),
    "a loop": lambda e: list(map(one_item, zip(ALIGNMENTS, e, strict=True))),
    "threads": lambda e: gtn.parallel_map(one_item, zip(e, ALIGNMENTS, strict=True)),
    "a chain": lambda e: gtn.forward_score(gtn.compose(gtn.compose(e, [TOPOLOGY]), CHAINS)),
    "scaled": lambda e: gtn.forward_score(gtn.intersect(gtn.scale(gtn.clone(e), 0.5), ALIGNMENTS)),
    "float64": lambda e: gtn.forward_score(gtn.intersect(e, IN_DOUBLE)),
    "viterbi": lambda e: gtn.viterbi_score(gtn.intersect(e, ALIGNMENTS)),
    "entropy": lambda e: gtn.entropy(gtn.intersect(e, ALIGNMENTS)),
    "criterion": lambda e: gtn.criterion.ctc_loss(e, list(TARGETS), 0, delay_penalty=0.1),
    "all classes": lambda e: gtn.subtract(gtn.forward_score(e), OWN_LOSSES["lists"](e)),
    "as a graph": lambda e: gtn.forward_score(gtn.intersect(gtn.intersect(ALIGNMENTS, e), e)),
}


@pytest.mark.parametrize("name", OWN_LOSSES)
def test_a_loss_of_ones_own(pretend, threads, name):
    threads(2)
    scores = torch.randn(4, 100, 500, generator=torch.Generator().manual_seed(0))

    def loss(x):
        return gt.to_tensor(OWN_LOSSES[name](gt.emissions_graphs(x, [100, 90, 80, 50])))

    with pretend() as counter:
        found = results(loss, scores.to(counter.name), ())
    close(found, results(loss, scores, ()))
    share, transfers = traffic(pretend, loss, scores)
    assert share < (2.01 if name == "all classes" else 0.1)
    assert transfers <= (14 if name in ("a loop", "threads", "entropy") else 7)


def test_distant_emissions_hold_a_copy_and_are_twice_differentiable(device):
    scores = torch.randn(
        4, 30, 500, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
    )

    def curvature(leaf):
        doubled = 2 * leaf
        emissions = gt.emissions_graphs(doubled)
        doubled.detach().zero_()
        total = gt.to_tensor(OWN_LOSSES["lists"](emissions)).sum()
        (gradient,) = torch.autograd.grad(total, leaf, create_graph=True)
        return torch.autograd.grad(gradient.square().sum(), leaf)[0].cpu()

    expected = curvature(scores.clone().requires_grad_())
    where, context = device
    with context():
        close(curvature(scores.to(where).requires_grad_()), expected, 1e-10)
    assert expected.any()


def test_forced_align_on_another_device(device):
    _, scores, integers = case("ctc")
    expected = gt.forced_align(scores, *integers)
    where, context = device
    with context():
        found = gt.forced_align(scores.to(where), *integers)
        assert all(torch.equal(a.cpu(), b) for a, b in zip(found, expected, strict=True))


class Widest(TorchDispatchMode):
    """The most entries of any tensor in full precision that an op makes."""

    count = 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.dtype in (torch.float32, torch.float64):
            self.count = max(self.count, result.numel())
        return result


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["ctc", "stc", "otc", "rnnt", "tdt", "pruned"])
def test_half_precision_is_not_widened_whole(name, dtype):
    loss, scores, integers = case(name, 2, 40, 3, 100, dtype)
    with Widest() as widest:
        loss(scores.requires_grad_(), *integers).sum().backward()
    assert 0 < widest.count < scores.numel() / 3
    expected = results(loss, scores.double(), integers)
    close(results(loss, scores, integers), expected, 20 * torch.finfo(dtype).eps)
