"""Every ready-made loss under torch's compiler, transforms and checks."""

import re
from pathlib import Path

import pytest
from reference import close

import gtnpy as gtn
from gtnpy.core.threads import pool

torch = pytest.importorskip("torch")
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch_losses import NAMES, case, results  # noqa: E402

import gtnpy.torch as gt  # noqa: E402

every_loss = pytest.mark.parametrize("name", NAMES)
noisy = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")


@every_loss
@pytest.mark.parametrize("classes", [3, 20])
def test_finite_differences(name, classes):
    loss, scores, integers = case(name, frames=4, classes=classes)
    inputs = [scores.requires_grad_()]
    assert torch.autograd.gradcheck(lambda x: loss(x, *integers), inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda x: loss(x, *integers), inputs, fast_mode=True)


@noisy
@every_loss
def test_one_graph_serves_every_shape(name):
    torch.compiler.reset()
    loss = case(name).loss
    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend="aot_eager")
    for number, sizes in enumerate([(3, 11, 5), (7, 13, 4), (6, 17, 9)]):
        _, scores, integers = case(name, *sizes, classes=20)
        # The second shape may still cross a threshold, such as that for gathering.
        with torch._dynamo.config.patch(error_on_recompile=number == 2):
            close(results(compiled, scores, integers), results(loss, scores, integers), 1e-10)


@noisy
@pytest.mark.parametrize("name", ["ctc", "pruned"])
def test_the_default_compiler(name):
    torch.compiler.reset()
    loss, scores, integers = case(name, dtype=torch.float32)
    compiled = torch.compile(loss, fullgraph=True)
    close(results(compiled, scores, integers), results(loss, scores, integers))


@noisy
def test_a_compiled_loss_follows_its_penalty_and_names_a_wrong_argument():
    torch.compiler.reset()
    module, scores, integers = case("otc")
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    for step in range(12 if torch.__version__ >= "2.6" else 3):  # 2.5 compiles for each float.
        module.bypass_penalty = -5 * 0.9**step
        close(compiled(scores, *integers), module(scores, *integers), 1e-12)
    with pytest.raises(
        ValueError, match="argument input_lengths, item 0, must be from 0 to 5, not 9"
    ):
        compiled(scores, integers[0], integers[1] + 4, integers[2])


@every_loss
def test_func_grad_and_vmap(name):
    cases = [case(name, seed=seed) for seed in range(3)]
    loss = cases[0].loss
    scores = torch.stack([each.scores for each in cases])
    integers = cases[0].integers
    in_dims = (0, *[None] * len(integers))
    if name != "mmi":  # Its graphs differ in size.
        integers = [
            torch.stack(each) for each in zip(*[each.integers for each in cases], strict=True)
        ]
        in_dims = 0
    expected = [
        results(loss, each.scores, each.integers if in_dims == 0 else integers) for each in cases
    ]

    def total(*arguments):
        values = loss(*arguments)
        return values[0] + 2 * values[1], values

    def mapped_total(scores):
        totals, values = torch.vmap(total, in_dims)(scores, *integers)
        return totals.sum(), values

    for gradients, values in (
        torch.vmap(torch.func.grad(total, has_aux=True), in_dims)(scores, *integers),
        torch.func.grad(mapped_total, has_aux=True)(scores),
    ):
        close(torch.cat([values, gradients.flatten(1)], 1).detach(), expected, 1e-10)


@pytest.mark.parametrize("name", ["ctc", "stc", "rnnt", "pruned"])
def test_a_hessian_by_func(name):
    loss, scores, integers = case(name, frames=3, classes=3)

    def total(x):
        return loss(x, *integers).square().sum()

    found = torch.func.jacrev(torch.func.grad(total))(scores)
    close(found, torch.autograd.functional.hessian(total, scores), 1e-10)


def test_func_grad_through_graphs_of_ones_own():
    _, scores, (_, frames, _) = case("ctc", classes=3)
    bigram = gtn.criterion.ngram_graph(3, 2)

    def total(scores, weights):
        emissions = gt.emissions_graphs(scores, frames)
        return gt.to_tensor(
            gtn.forward_score(gtn.intersect(emissions, [gt.with_weights(bigram, weights)]))
        ).prod()

    inputs = (scores.requires_grad_(), torch.arange(12.0).sin().requires_grad_())
    for found, expected in zip(
        torch.func.grad(total, (0, 1))(*inputs),
        torch.autograd.grad(total(*inputs), inputs),
        strict=True,
    ):
        close(found.detach(), expected)
    with pytest.raises(RuntimeError, match="vmap cannot map"):
        torch.vmap(total, (0, None))(scores[None], inputs[1])


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "gtnpy":
            self.calls.append((op, args))
        return op(*args, **(kwargs or {}))


@noisy
@pytest.mark.parametrize("name", ["ctc", "asg", "tdt"])
def test_opcheck(name):
    loss, scores, integers = case(name)
    with Recorder() as recorder:
        scores.requires_grad_()
        (gradient,) = torch.autograd.grad(loss(scores, *integers).sum(), scores, create_graph=True)
        gradient.square().sum().backward()
    first_calls = dict(reversed(recorder.calls))
    assert {torch.ops.gtnpy.evaluate.default, torch.ops.gtnpy.hvp.default} <= set(first_calls)
    for op, args in first_calls.items():

        def fresh(value):
            if isinstance(value, list):
                return list(map(fresh, value))
            return value.detach().clone() if isinstance(value, torch.Tensor) else value

        args = fresh(list(args))
        if op is torch.ops.gtnpy.evaluate.default:
            for tensor in args[1]:
                tensor.requires_grad_()
        torch.library.opcheck(op, tuple(args))


@pytest.mark.parametrize("name", ["ctc", "rnnt", "own"])
def test_checkpointing_and_hooks_on_saved_tensors(name):
    loss, scores, integers = case("ctc" if name == "own" else name)
    if name == "own":

        def loss(x, *_):
            return gt.to_tensor(gtn.forward_score(gt.emissions_graphs(x)))

    expected = results(loss, scores, integers)
    close(
        results(lambda *batch: checkpoint(loss, *batch, use_reentrant=False), scores, integers),
        expected,
    )
    scores.requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach().clone(), lambda x: x):
        total = loss(scores, *integers).sum()
    close(*[torch.autograd.grad(total, scores, retain_graph=True)[0] for _ in range(2)], 0)


def test_the_losses_follow_torchs_threads_unless_ours_are_set(threads, monkeypatch):
    loss, scores, integers = case("ctc")
    sizes = []
    run = pool.run
    monkeypatch.setattr(
        pool, "run", lambda *arguments: sizes.append(pool.size()) or run(*arguments)
    )
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    pool.chosen_size = None
    loss(scores, *integers)
    threads(5)
    loss(scores, *integers)
    assert (sizes[0], sizes[-1]) == (3, 5)


def test_gtnpys_own_no_grad_does_not_stop_a_ready_made_loss():
    loss, scores, integers = case("stc")
    expected = results(loss, scores, integers)
    with gtn.no_grad():
        close(results(loss, scores, integers), expected, 0)


def test_no_private_part_of_torch_is_used():
    source = "".join(path.read_text("utf-8") for path in Path(gt.__file__).parent.glob("*.py"))
    assert not re.findall(r"\btorch(?:\.\w+)*\._\w+|\._(?:version|base)\b", source)


@noisy
def test_lengths_as_lists_are_not_compiled_in():
    torch.compiler.reset()
    compiled = torch.compile(gt.ctc_loss, fullgraph=True, backend="aot_eager")
    scores = torch.randn(20, 2, 40, generator=torch.Generator().manual_seed(0))
    targets = torch.arange(1, 21).reshape(2, 10)
    for step in range(12):
        batch = (scores, targets, [20 - step, 19], [2 + step % 5, 3])
        close(compiled(*batch), gt.ctc_loss(*batch))
