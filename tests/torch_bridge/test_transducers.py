import itertools
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import INF, close, randoms

import gtnpy as gtn

torch = pytest.importorskip("torch")
import transducer_reference as reference  # noqa: E402

import gtnpy.torch as gt  # noqa: E402

KINDS = ["regular", "modified", "constrained"]
kinds = st.sampled_from(KINDS)
few = settings(max_examples=40)


def normal(rng, *shape, scale=2):
    return torch.tensor(scale * rng.normal(size=shape), requires_grad=True)


class Batch:
    def __init__(self, rng):
        self.size = int(rng.integers(1, 4))
        self.frames = int(rng.integers(1, 6))
        self.labels = int(rng.integers(4))
        self.classes = int(rng.integers(2, 12))
        self.blank = int(rng.integers(self.classes))
        self.frame_counts = rng.integers(0, self.frames + 1, self.size).tolist()
        self.label_counts = rng.integers(0, self.labels + 1, self.size).tolist()
        tokens = rng.integers(1, self.classes, (self.size, self.labels))
        self.targets = torch.tensor((tokens + self.blank) % self.classes)
        self.seeds = torch.tensor(rng.normal(size=self.size))
        self.boundary = torch.tensor([[0, 0, u, t] for _, t, u in self.items()])
        for item, _, count in self.items():
            self.targets[item, count:] = -100

    def items(self):
        return zip(range(self.size), self.frame_counts, self.label_counts, strict=True)

    def cut(self, cells):
        """Each item's own cells and target."""
        return [(cells[i, :t, : u + 1], self.targets[i, :u].tolist()) for i, t, u in self.items()]

    def spoil(self, cells):
        for item, frames, labels in self.items():
            cells.data[item, frames:] = torch.nan
            cells.data[item, :, labels + 1 :] = torch.inf

    def results(self, losses, *inputs):
        losses = torch.stack(losses) if isinstance(losses, list) else losses
        connected = losses + 0 * sum(each[..., :0].sum() for each in inputs)
        gradients = torch.autograd.grad(connected, inputs, self.seeds)
        return np.concatenate([each.detach().ravel() for each in (losses, *gradients)])


@few
@given(randoms, kinds, st.sampled_from([0, 0.3]), st.sampled_from([0, 0.5]))
def test_rnnt_on_tensors_and_graphs(rng, kind, delay, emphasis):
    batch = Batch(rng)
    logits = normal(rng, batch.size, batch.frames, batch.labels + 1, batch.classes)
    parts = batch.cut(logits.log_softmax(3))
    losses = [reference.rnnt(*part, batch.blank, kind, delay, emphasis) for part in parts]
    expected = batch.results(losses, logits)
    batch.spoil(logits)
    options = {"rnnt_type": kind, "delay_penalty": delay, "fastemit_lambda": emphasis}
    sizes = (batch.frame_counts, batch.label_counts)
    found = gt.rnnt_loss(logits, batch.targets, *sizes, batch.blank, reduction="none", **options)
    close(batch.results(found, logits), expected, 1e-10)
    if min(batch.frame_counts):
        width = batch.labels + 1
        graphs = gt.emissions_graphs(logits.flatten(1, 2), [t * width for t in batch.frame_counts])
        targets = [target for _, target in parts]
        on_graphs = gtn.criterion.rnnt_loss(graphs, targets, batch.blank, width, **options)
        close(batch.results(gt.to_tensor(on_graphs), logits), expected, 1e-10)


@few
@given(randoms, st.sampled_from([(0, 1, 2), (2,), (1,), (3, 0), (0, 1, 2, 3, 9)]))
def test_tdt(rng, durations):
    batch = Batch(rng)
    joint = normal(rng, batch.size, batch.frames, batch.labels + 1, batch.classes + len(durations))

    def parted(cells):
        return cells[..., : batch.classes], cells[..., batch.classes :]

    losses = [
        reference.tdt(*parted(cells), target, batch.blank, durations, 0.1)
        for cells, target in batch.cut(joint)
    ]
    expected = batch.results(losses, joint)
    batch.spoil(joint)
    arguments = (batch.targets, batch.frame_counts, batch.label_counts, batch.blank, durations, 0.1)
    close(batch.results(gt.tdt_loss(*parted(joint), *arguments, "none"), joint), expected, 1e-10)


def test_tdts_reductions():
    logits = torch.randn(3, 5, 4, 6, generator=torch.Generator().manual_seed(0))
    arguments = (
        logits[..., :4],
        logits[..., 4:],
        torch.zeros(3, 3),
        [5, 4, 3],
        [3, 2, 0],
        3,
        [0, 1],
    )
    a, b, c = gt.tdt_loss(*arguments, reduction="none").tolist()
    expected = {
        "mean": (a / 3 + b / 2 + c) / 3,
        "mean_batch": (a + b + c) / 3,
        "mean_volume": (a + b + c) / 5,
        "sum": a + b + c,
    }
    for reduction, value in expected.items():
        close(gt.tdt_loss(*arguments, reduction=reduction).item(), value)


@few
@given(randoms, kinds, st.sampled_from([(0, 0), (0.25, 0), (0.25, 0.1), (0.5, 0.5)]))
def test_simple_and_smoothed(rng, kind, scales):
    batch = Batch(rng)
    am = normal(rng, batch.size, batch.frames, batch.classes)
    lm = normal(rng, batch.size, batch.labels + 1, batch.classes)
    lm_only, am_only = scales
    unigram = lm.softmax(2).mean((0, 1))
    cells = (1 - lm_only - am_only) * (am[:, :, None] + lm[:, None]).log_softmax(3)
    cells = cells + lm_only * lm.log_softmax(2)[:, None]
    cells = cells + am_only * (am + unigram.log()).log_softmax(2)[:, :, None]
    losses = [reference.rnnt(*part, batch.blank, kind, 0.1) for part in batch.cut(cells)]
    expected = batch.results(losses, am, lm)
    for item, frames, labels in batch.items():
        am.data[item, frames:] = torch.nan
        if not am_only:
            lm.data[item, labels + 1 :] = torch.nan
    arguments = (lm, am, batch.targets, batch.blank)
    options = (batch.boundary, kind, 0.1, "none")
    found = gt.rnnt_loss_smoothed(*arguments, *scales, *options)
    close(batch.results(found, am, lm), expected, 1e-10)
    if scales == (0, 0):
        close(batch.results(gt.rnnt_loss_simple(*arguments, *options), am, lm), expected, 1e-10)


def test_the_simple_joiner_is_right_where_am_and_lm_disagree_widely():
    am = torch.tensor([[[0.0, -200, -300]]])
    lm = torch.tensor([[[-250.0, 0, -100], [-210, 0, -100]]])
    exact = reference.rnnt((am[0, :, None] + lm[0]).double().log_softmax(2), [2], 0)
    close(gt.rnnt_loss_simple(lm, am, [[2]], 0).item(), exact.item())


@few
@given(randoms, kinds, st.integers(1, 3))
def test_pruned_with_any_windows(rng, kind, width):
    batch = Batch(rng)
    width = min(width, batch.labels + 1)
    starts = np.sort(rng.integers(0, batch.labels + 2 - width, (batch.size, batch.frames)))
    starts[:, 0] *= rng.random() < 0.1
    ranges = torch.tensor(starts[:, :, None] + np.arange(width))
    am = normal(rng, batch.size, batch.frames, batch.classes)
    lm = normal(rng, batch.size, batch.labels + 1, batch.classes)
    cells = (am[:, :, None] * lm[:, None]).log_softmax(3)
    losses = [
        reference.rnnt(*part, batch.blank, kind, 0.2, has_cell=lambda t, u, own=own: u in own[t])
        for part, own in zip(batch.cut(cells), ranges, strict=True)
    ]
    logits = torch.mul(*gt.do_rnnt_pruning(am, lm, ranges))
    options = (batch.blank, batch.boundary, kind, 0.2, "none")
    found = gt.rnnt_loss_pruned(logits, batch.targets, ranges, *options)
    close(batch.results(found, am, lm), batch.results(losses, am, lm), 1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_ranges_are_feasible_whenever_any_windows_are(kind):
    rng = np.random.default_rng(0)
    sizes = list(itertools.product(range(1, 7), range(9)))
    boundary = torch.tensor([[0, 0, labels, frames] for frames, labels in sizes])
    symbols = torch.ones(len(sizes), 8)
    for width, _ in itertools.product(range(1 + (kind == "regular"), 6), range(5)):
        # Posteriors that point anywhere at all.
        px_grad = torch.tensor(rng.random((len(sizes), 8, 6 + (kind == "regular"))))
        py_grad = torch.tensor(rng.random((len(sizes), 9, 6)) ** 8)
        ranges = gt.get_rnnt_prune_ranges(px_grad, py_grad, boundary, width)
        logits = torch.zeros(*ranges.shape, 2)
        losses = gt.rnnt_loss_pruned(logits, symbols, ranges, 0, boundary, kind, reduction="none")
        a_frame = {"regular": width - 1, "modified": 1, "constrained": min(width - 1, 1)}[kind]
        assert losses.isfinite().tolist() == [u <= t * a_frame for t, u in sizes]


def test_paths_may_begin_inside_the_grid():
    rng = np.random.default_rng(0)
    am = normal(rng, 1, 7, 4)
    lm = normal(rng, 1, 6, 4)
    symbols = [[1, 2, 3, 1, 2]]
    boundary = [[2, 1, 5, 6]]
    cells = (am[0, :6, None] + lm[0]).log_softmax(2)
    loss, posteriors = gt.rnnt_loss_simple(lm, am, symbols, 0, boundary, return_grad=True)
    close(loss.item(), reference.rnnt(cells, symbols[0], 0, start=(1, 2)).item(), 1e-12)
    ranges = gt.get_rnnt_prune_ranges(*posteriors, boundary, 2)
    logits = torch.add(*gt.do_rnnt_pruning(am, lm, ranges))
    assert loss < gt.rnnt_loss_pruned(logits, symbols, ranges, 0, boundary) < INF


def joiner(am, lm):
    return 3 * torch.tanh((am + lm) / 3)


@pytest.mark.parametrize("delay", [0.0, 0.02])
@pytest.mark.parametrize("kind", KINDS)
def test_against_k2s_results(shared, kind, delay):
    saved = np.load(shared / "losses" / "k2.npz")
    prefix = f"{kind}.{delay}."
    am, lm = (torch.tensor(saved[name], requires_grad=True) for name in ("am", "lm"))
    symbols, boundary = (torch.tensor(saved[name]) for name in ("symbols", "boundary"))
    options = {"rnnt_type": kind, "delay_penalty": delay, "reduction": "none"}

    def check(name, losses):
        found = (losses.detach(), *torch.autograd.grad(losses.sum(), (am, lm)))
        for part, value in zip(("loss", "am_grad", "lm_grad"), found, strict=True):
            close(value, saved[f"{prefix}{name}.{part}"], 1e-7)  # k2's penalty is in float32.

    check("simple", gt.rnnt_loss_simple(lm, am, symbols, 0, boundary, **options))
    losses, posteriors = gt.rnnt_loss_smoothed(
        lm, am, symbols, 0, 0.25, 0.1, boundary, return_grad=True, **options
    )
    check("smoothed", losses)
    for name, found in zip(("px_grad", "py_grad"), posteriors, strict=True):
        assert found.shape == saved[prefix + name].shape and not found.requires_grad
        close(found, saved[prefix + name], 1e-7)
    ranges = gt.get_rnnt_prune_ranges(*posteriors, boundary, int(saved["s_range"]))
    assert ranges.tolist() == saved[prefix + "ranges"].tolist()
    logits = joiner(*gt.do_rnnt_pruning(am, lm, ranges))
    check("pruned", gt.rnnt_loss_pruned(logits, symbols, ranges, 0, boundary, **options))
    logits = joiner(am[:, :, None], lm[:, None])
    check("full", gt.rnnt_loss(logits, symbols, boundary[:, 3], boundary[:, 2], 0, **options))


def test_delayed_ctc_against_k2s_results(shared):
    saved = np.load(shared / "losses" / "k2.npz")
    am = torch.tensor(saved["am"], requires_grad=True)
    sizes = saved["boundary"][:, 3], saved["boundary"][:, 2]
    log_probs = am.log_softmax(2).transpose(0, 1)
    losses = gt.ctc_loss(log_probs, saved["symbols"], *sizes, reduction="none", delay_penalty=0.02)
    close(losses.detach(), saved["ctc.0.02.loss"])
    close(torch.autograd.grad(losses.sum(), log_probs)[0].transpose(0, 1), saved["ctc.0.02.grad"])


def test_tdt_against_transformers_results(shared):
    saved = dict(np.load(shared / "losses" / "tdt.npz"))
    logits = [
        torch.tensor(saved[f"{name}_logits"], requires_grad=True) for name in ("token", "duration")
    ]
    arguments = [saved[name] for name in ("targets", "logit_lengths", "target_lengths")]
    losses = gt.tdt_loss(*logits, *arguments, -1, saved["durations"], saved["sigma"], "none")
    close(losses.detach(), saved["loss"])
    for name, found in zip(
        ("token", "duration"), torch.autograd.grad(losses.sum(), logits), strict=True
    ):
        close(found, saved[f"{name}_grad"])


def test_a_long_grid_stays_exact_and_so_does_one_of_huge_scores():
    frames, labels = 1500, 700
    sizes = (torch.ones(1, labels), [frames], [labels], 0)
    logits = torch.zeros(1, frames, labels + 1, 2, requires_grad=True)
    num_paths = sum(np.log((frames - 1 + k) / k) for k in range(1, labels + 1))
    loss = gt.rnnt_loss(logits, *sizes, fused_log_softmax=False)
    close(loss.item(), -num_paths, 1e-6)
    close(torch.autograd.grad(loss, logits)[0].double().sum((0, 1, 2)), [-frames, -labels], 1e-6)
    logits = 1e4 * normal(np.random.default_rng(0), 1, 4, 3, 3)
    exact = reference.rnnt(logits[0].log_softmax(2), [1, 2], 0)
    close(gt.rnnt_loss(logits, [[1, 2]], [4], [2], 0).item(), exact.item(), 1e-12)


def test_nan_on_a_path_spoils_only_its_own_item():
    logits = normal(np.random.default_rng(0), 2, 3, 2, 3)
    logits.data[0, 1, 0, 2] = torch.nan
    losses = gt.rnnt_loss(logits, [[1], [1]], [3, 3], [1, 1], 0, reduction="none")
    (gradient,) = torch.autograd.grad(losses.sum(), logits)
    assert losses.isnan().tolist() == [True, False]
    assert gradient[0].isnan().any() and gradient[1].isfinite().all()


def test_tdt_copies_nothing_as_large_as_its_logits_but_the_gradient():
    joint = torch.randn(2, 30, 11, 1005)
    logits = [joint[..., :1000].requires_grad_(), joint[..., 1000:].requires_grad_()]
    arguments = (torch.ones(2, 10), [30, 30], [10, 10], 0, range(5))
    torch.autograd.grad(gt.tdt_loss(*logits, *arguments), logits)
    tracemalloc.start()
    with torch.profiler.profile(profile_memory=True, acc_events=True) as profile:
        torch.autograd.grad(gt.tdt_loss(*logits, *arguments), logits)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    by_torch = max(event.cpu_memory_usage for event in profile.events())
    assert peak + by_torch < 1.3 * joint.nbytes


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(7,), (3, 9), (2, 11, 3, 20), (2, 0, 4)])
def test_log_softmax_at(dtype, shape):
    rng = np.random.default_rng(0)
    logits = normal(rng, *shape[::-1]).permute(*reversed(range(len(shape)))).to(dtype)
    index = torch.tensor(rng.integers(0, shape[-1], (*[max(n - 1, 0) for n in shape[:-1]], 4)))
    found = gt.log_softmax_at(logits, index)
    exact = logits.double().log_softmax(-1).gather(-1, index)
    assert found.dtype == torch.promote_types(dtype, torch.float32)
    close(found.detach(), exact.detach())
    seeds = torch.tensor(rng.normal(size=exact.shape))
    gradients = [torch.autograd.grad(each, logits, seeds)[0].double() for each in (found, exact)]
    close(*gradients, 8 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_log_softmax_at_on_odd_rows(dtype):
    rows = [[1e4, 1e4], [-INF, 0], [-INF, -INF], [INF, 0], [0, torch.nan]]
    logits = torch.tensor(rows, dtype=dtype, requires_grad=True)
    found = gt.log_softmax_at(logits, torch.zeros(5, 1, dtype=torch.int32))[:, 0]
    close(found.detach(), [-np.log(2), -INF, -INF, np.nan, np.nan])
    (gradient,) = torch.autograd.grad(found[0], logits)
    assert gradient.tolist() == [[0.5, -0.5]] + [[0, 0]] * 4


AM = torch.zeros(2, 5, 4)
LM = torch.zeros(2, 3, 4)
SYMBOLS = torch.tensor([[1, 2], [3, 9]])
BOUNDARY = [[0, 0, 2, 5], [0, 0, 1, 4]]
CELLS = torch.zeros(2, 5, 3, 4)
WINDOWS = torch.arange(2).expand(2, 5, 2)


def tdt(durations=(0, 1, 2, 3), frames=(5, 4)):
    return gt.tdt_loss(CELLS, CELLS, SYMBOLS, frames, [2, 1], 0, durations)


WRONG = {
    "(symbols), item 1, holds 9, but there are 4 classes": lambda: gt.rnnt_loss_simple(
        LM, AM, SYMBOLS, 0
    ),
    "(symbols) must be batch x labels (2 x 2), not (2, 1)": lambda: gt.rnnt_loss_simple(
        LM, AM, [[1], [1]], 0
    ),
    "(termination_symbol) is 4": lambda: gt.rnnt_loss_simple(LM, AM, SYMBOLS, 4, BOUNDARY),
    "(lm) has 3 classes, not 4": lambda: gt.rnnt_loss_simple(LM[..., :3], AM, SYMBOLS, 0),
    "(boundary), item 0, is [0, 0, 2, 6]": lambda: gt.rnnt_loss_simple(
        LM, AM, SYMBOLS, 0, [[0, 0, 2, 6], BOUNDARY[1]]
    ),
    "(boundary) must be 2 x 4": lambda: gt.rnnt_loss_smoothed(LM, AM, SYMBOLS, 0, boundary=[2, 5]),
    "(s_range) must be 2 or more": lambda: gt.get_rnnt_prune_ranges(
        torch.zeros(2, 2, 6), torch.zeros(2, 3, 5), BOUNDARY, 1
    ),
    "(ranges), item 0, holds 3": lambda: gt.do_rnnt_pruning(AM, LM, WINDOWS + 2),
    "(ranges) must hold consecutive": lambda: gt.rnnt_loss_pruned(
        CELLS[:, :, :2], SYMBOLS, 2 * WINDOWS, 0, BOUNDARY
    ),
    "(durations) must be different": lambda: tdt(durations=[0, 1, 1, 2]),
    "(duration_logits) must have the shape (2, 5, 3, 2)": lambda: tdt(durations=[0, 1]),
    "(logit_lengths), item 1, must be from 0 to 5, not 6": lambda: tdt(frames=[5, 6]),
    "(logit_lengths) has 3 entries": lambda: tdt(frames=[5, 5, 5]),
    "delay_penalty must be finite": lambda: gt.rnnt_loss(
        CELLS, SYMBOLS, [5, 4], [2, 2], delay_penalty=INF
    ),
    "(index) has the shape (2, 6, 1)": lambda: gt.log_softmax_at(AM, torch.zeros(2, 6, 1).long()),
}


@pytest.mark.parametrize("message", WRONG)
def test_errors_name_the_argument(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        WRONG[message]()
