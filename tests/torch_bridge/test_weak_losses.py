"""Delay-penalised CTC, OTC and MWER, against enumeration."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from reference import INF, close, log_sum, randoms

import gtnpy as gtn
from gtnpy import criterion

torch = pytest.importorskip("torch")
import gtnpy.torch as gt  # noqa: E402


def tokens_and_first_frames(path, blank):
    firsts = [
        t for t, label in enumerate(path) if label != blank and (not t or path[t - 1] != label)
    ]
    return [path[t] for t in firsts], firsts


def every_path(scores):
    for path in itertools.product(range(scores.shape[1]), repeat=len(scores)):
        yield path, sum(scores[t, label] for t, label in enumerate(path))


@settings(max_examples=40)
@given(randoms)
def test_delay_penalised_ctc(rng):
    scores = rng.normal(size=(rng.integers(6), 3))
    target = rng.integers(1, 3, rng.integers(4)).tolist()
    totals = []
    for path, score in every_path(scores):
        tokens, firsts = tokens_and_first_frames(path, 0)
        if tokens == target:
            totals.append(score + 0.3 * sum(len(scores) // 2 - t for t in firsts))
    on_graph = criterion.ctc_loss(gtn.emissions_graph(scores), target, 0, delay_penalty=0.3)
    padded = torch.tensor(np.pad(scores, ((0, 2), (0, 0))))[:, None]
    on_tensor = gt.CTCLoss(reduction="sum", delay_penalty=0.3)(
        padded, [target], [len(scores)], [len(target)]
    )
    close([on_graph.item(), on_tensor.item()], [-log_sum(totals)] * 2, 1e-10)


def ways_to_read(tokens, target, star, insertion, bypass):
    """The summed probability of the ways in which stars make `target` into `tokens`."""
    if not tokens:
        return float(not target)
    total = 0
    if tokens[0] == star:
        total += math.exp(insertion) * ways_to_read(tokens[1:], target, star, insertion, bypass)
    if target and tokens[0] in (star, target[0]):
        rest = ways_to_read(tokens[1:], target[1:], star, insertion, bypass)
        total += rest * (math.exp(bypass) if tokens[0] == star else 1)
    return total


@settings(max_examples=25)
@given(randoms)
def test_otc(rng):
    classes, blank = 3, int(rng.integers(3))
    scores = rng.normal(size=(rng.integers(1, 5), classes))
    target = ((rng.integers(1, classes, rng.integers(4)) + blank) % classes).tolist()
    penalties = [float(rng.choice([-INF, -2, -0.5, 0])) for _ in range(2)]
    stars = np.log(np.exp(np.delete(scores, blank, 1)).mean(1))
    total = sum(
        math.exp(score)
        * ways_to_read(tokens_and_first_frames(path, blank)[0], target, classes, *penalties)
        for path, score in every_path(np.c_[scores, stars])
    )
    found = gt.OTCLoss(blank, *penalties, reduction="sum")(torch.tensor(scores)[:, None], [target])
    close(found.item(), -math.log(total) if total else INF, 1e-10)


@pytest.mark.parametrize("name", ["stc", "otc"])
def test_gathering_changes_nothing(name):
    scores = torch.randn(2, 9, 40, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    scores.requires_grad_()
    targets = [[5, 5, 0], [39]]
    if name == "stc":
        found = gt.STCLoss(3, reduction="none", batch_first=True)(scores, targets)
        graphs = criterion.stc_loss(gt.emissions_graphs(scores), targets, 3)
    else:
        found = gt.OTCLoss(3, reduction="none", batch_first=True)(scores, targets)
        stars = scores[..., np.arange(40) != 3].logsumexp(2, keepdim=True) - math.log(39)
        graphs = criterion.otc_loss(
            gt.emissions_graphs(torch.cat([scores, stars], 2)), targets, 3, 40
        )
    expected = gt.to_tensor(graphs)
    close(found.detach(), expected.detach(), 1e-12)
    close(*[torch.autograd.grad(each.prod(), scores)[0] for each in (found, expected)], 1e-10)


def test_mwer_on_scores_lists_and_lattices_agree():
    scores = torch.randn(1, 3, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    scores.requires_grad_()
    by_text = {}
    for path, score in every_path(scores[0]):
        by_text.setdefault(tuple(tokens_and_first_frames(path, 0)[0]), []).append(score)
    texts = list(by_text)
    totals = torch.stack([torch.stack(each).logsumexp(0) for each in by_text.values()])
    errors = [gtn.speech.word_errors("b c", ["abc"[token] for token in text]) for text in texts]
    expected = totals.softmax(0) @ torch.tensor(errors, dtype=torch.float64)

    (emissions,) = gt.emissions_graphs(scores)
    lattice = gtn.compose(emissions, criterion.ctc_topology(3, 0))
    listed = gtn.compose([lattice], [gtn.chain_graph(text) for text in texts])
    for found in (
        gt.mwer_loss(totals[None], errors=[errors]),
        gt.mwer_loss([listed], errors=[errors]),
        gt.mwer_loss([listed], [[1, 2]]),
        gt.mwer_loss([lattice], ["B c"], words=["a", "b", "c"], n=100),
    ):
        close(found.item(), expected.item(), 1e-12)
        close(
            *[
                torch.autograd.grad(each, scores, retain_graph=True)[0]
                for each in (found, expected)
            ],
            1e-10,
        )


def test_mwer_with_missing_hypotheses():
    scores = torch.tensor([[0, 0, -INF], [-INF] * 3], requires_grad=True)
    losses = gt.mwer_loss(scores, errors=[[1, 3, math.nan], [1, 1, 1]], reduction="none")
    assert losses.tolist() == [2, INF]
    assert torch.autograd.grad(losses.sum(), scores)[0].tolist() == [[-0.5, 0.5, 0], [0, 0, 0]]
    ragged = [[gtn.chain_graph([1]), gtn.chain_graph([2, 2])], [gtn.chain_graph([])], []]
    assert gt.mwer_loss(ragged, [[1], [1], [1]], reduction="none").tolist() == [1, 1, INF]
    with pytest.raises(ValueError, match="errors, item 0, has 1 counts for 2 hypotheses"):
        gt.mwer_loss(ragged, errors=[[1], [1], []])
    with pytest.raises(TypeError, match="item 0, is a text, which needs words="):
        gt.mwer_loss(ragged, ["a", "b", "c"])


def test_a_count_that_is_nan_spoils_only_its_own_item():
    graphs = [gtn.scalar_graph(weight) for weight in (0.0, -1.0, -2.0, -2.0)]
    errors = [[float("nan"), 1], [0, 3]]
    losses = gt.mwer_loss([graphs[:2], graphs[2:]], errors=errors, reduction="none")
    assert losses[0].isnan() and losses[1] == 1.5
