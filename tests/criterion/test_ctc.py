import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given
from reference import INF, close, gradient, log_sum, randoms

import gtnpy as gtn
from gtnpy.criterion import ctc_graph, ctc_loss


def loss_and_gradient(scores, target, blank=0):
    emissions = gtn.emissions_graph(scores)
    loss = ctc_loss(emissions, target, blank)
    gtn.backward(loss)
    return loss.item(), gradient(emissions).reshape(np.shape(scores))


def by_torch(scores, target):
    torch = pytest.importorskip("torch")
    x = torch.tensor(scores, dtype=torch.float64, requires_grad=True)
    sizes = [len(scores)], [len(target)]
    loss = torch.nn.functional.ctc_loss(
        x[:, None], torch.tensor(target)[None], *sizes, reduction="sum"
    )
    loss.backward()
    return loss.item(), (x.grad - x.exp()).detach().numpy()


@given(randoms)
def test_against_collapsing_every_sequence(rng):
    scores, blank = rng.normal(size=(rng.integers(6), 3)), int(rng.integers(3))
    target = [(blank + 1 + int(k)) % 3 for k in rng.integers(2, size=rng.integers(4))]
    totals = [
        scores[range(len(scores)), list(path)].sum()
        for path in itertools.product(range(3), repeat=len(scores))
        if [token for token, _ in itertools.groupby(path) if token != blank] == target
    ]
    close(loss_and_gradient(scores, target, blank)[0], -log_sum(totals), 1e-12)


def test_small_cases():
    half = math.log(0.5)
    loss, by_frame = loss_and_gradient([[half, half, -INF]] * 2, [1])
    close([loss, *by_frame.ravel()], [0.28768, *[-1 / 3, -2 / 3, 0] * 2])
    loss, by_frame = loss_and_gradient([[half, half]] * 2, [1, 1])
    assert loss == INF and not by_frame.any()
    close(loss_and_gradient(np.log([[0.8, 0.2], [0.5, 0.5]]), [])[0], 0.91629)
    assert [loss_and_gradient(np.zeros((0, 2)), target)[0] for target in ([], [1])] == [0, INF]
    close(loss_and_gradient([[-0.5, -1], [0, -INF]], [0], 1)[1].sum(axis=1), -1)


def test_twenty_thousand_frames_against_torch():
    rng = np.random.default_rng(0)
    scores, target = (4 * rng.normal(size=(20_000, 10))).astype("f"), rng.integers(1, 10, 300)
    scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
    (loss, by_frame), (expected, exact) = (
        loss_and_gradient(scores, target),
        by_torch(scores, target),
    )
    close(loss, expected, 1e-7)
    assert abs(by_frame - exact).max() < 2e-5


@pytest.fixture(scope="module")
def utterances(shared):
    folder = shared / "speech"
    expected, gradients = (
        json.loads((folder / "expected.json").read_text()),
        np.load(folder / "ctc_grad.npz"),
    )
    with gradients:
        return [
            facts
            | {
                "scores": np.load(folder / kind / f"{name}.npy"),
                "gradient": gradients[f"{kind}/{name}"],
            }
            for kind, named in expected["utterances"].items()
            for name, facts in named.items()
        ]


def test_real_speech(utterances):
    assert len(utterances) == 26
    for u in utterances:
        loss, by_frame = loss_and_gradient(u["scores"], u["targets"])
        close(loss, u["ctc_loss"], 2e-6)
        assert abs(by_frame - u["gradient"]).max() < 2e-5
        lattice = gtn.intersect(ctc_graph(u["targets"], 0), gtn.emissions_graph(u["scores"]))
        assert gtn.viterbi_path(lattice).labels_to_list() == u["align_path"]
        close(gtn.viterbi_score(lattice).item(), u["align_score"], 1e-6)


def test_wrong_transcripts_and_all_utterances_joined(utterances):
    joined = np.concatenate([u["scores"] for u in utterances])
    cases = [(joined, [token for u in utterances for token in (*u["targets"], 4)])]
    cases += [(joined, [token for u in utterances[::-1] for token in u["targets"]])]
    cases += [(u["scores"], utterances[5]["targets"]) for u in utterances]
    for scores, target in cases:
        (loss, by_frame), (expected, exact) = (
            loss_and_gradient(scores, target),
            by_torch(scores, target),
        )
        close(loss, expected, 2e-6)
        assert abs(by_frame - exact).max() < 2e-5
