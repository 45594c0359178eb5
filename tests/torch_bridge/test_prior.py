"""`LabelPrior` on graphs and on tensors, against each other and against the definition."""

import numpy as np
import pytest
from reference import INF, close

import gtnpy as gtn

torch = pytest.importorskip("torch")
import gtnpy.torch as gt  # noqa: E402

NUM_CLASSES = 3
OPTIONS = {"scale": 0.7, "momentum": 0.25}
START = np.array([0.5, 0.3, 0.2])


def frames(count):
    return np.random.default_rng(count).normal(size=(count, NUM_CLASSES))


def on_graphs(batch, training):
    """The outputs and the gradients, each end to end, and the running prior."""
    prior = gtn.criterion.LabelPrior(NUM_CLASSES, **OPTIONS).train(training)
    prior.load_state_dict({"running_prior": START})
    inputs = [gtn.emissions_graph(scores) for scores in batch]
    outputs = [np.zeros(0)]
    gradients = [np.zeros(0)]
    for output in prior(inputs):
        gtn.backward(output, gtn.emissions_graph(seed(output.num_nodes() - 1)), True)
        outputs.append(output.weights_to_numpy())
    gradients += [graph.grad().weights_to_numpy() for graph in inputs]
    return np.concatenate(outputs), np.concatenate(gradients), prior.running_prior


def on_tensors(batch, training):
    prior = gt.LabelPrior(NUM_CLASSES, batch_first=True, **OPTIONS).double().train(training)
    prior.load_state_dict({"running_prior": torch.tensor(START)})
    lengths = np.array([len(scores) for scores in batch], int)
    real = np.arange(lengths.max(initial=0) + 1) < lengths[:, None]
    padded = np.full((*real.shape, NUM_CLASSES), np.nan)
    seeds = np.zeros(padded.shape)
    for item, scores in enumerate(batch):
        padded[item, : len(scores)] = scores
        seeds[item, : len(scores)] = seed(len(scores))
    inputs = torch.tensor(padded, requires_grad=True)
    outputs = prior(inputs, torch.tensor(lengths))
    outputs.backward(torch.tensor(seeds))
    gradients = inputs.grad.numpy()
    return outputs.detach().numpy()[real].ravel(), gradients[real].ravel(), prior.running_prior


def seed(count):
    return np.random.default_rng(100 + count).normal(size=(count, NUM_CLASSES))


IMPOSSIBLE = np.full((1, NUM_CLASSES), -INF)
USABLE = {
    "ordinary": [frames(5), frames(3)],
    "an empty item": [frames(0), frames(2)],
    "a class that never occurs": [frames(4) + np.array([0, -INF, 0])],
    "a frame of -inf": [np.vstack((frames(2), IMPOSSIBLE)), frames(3)],
}
UNUSABLE = {
    "no items": [],
    "no frames": [frames(0), frames(0)],
    "only -inf": [IMPOSSIBLE],
    "NaN": [frames(2), frames(1) * [1, np.nan, 1]],
    "inf": [frames(2), frames(1) + np.array([0, INF, 0])],
}
BATCHES = USABLE | UNUSABLE


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", BATCHES)
def test_both_forms_agree(name, training):
    found = on_graphs(BATCHES[name], training)
    expected = on_tensors(BATCHES[name], training)
    for one, other in zip(found, expected, strict=True):
        close(one, np.asarray(other), 1e-9)


@pytest.mark.parametrize("run", [on_graphs, on_tensors])
@pytest.mark.parametrize("name", USABLE)
def test_the_prior_is_the_mean_over_frames_that_have_probabilities(name, run):
    scores = np.concatenate(USABLE[name])
    exponentials = np.exp([frame for frame in scores if frame.max() > -INF])
    mean = (exponentials / exponentials.sum(axis=1, keepdims=True)).mean(axis=0)
    outputs, _, running_prior = run(USABLE[name], True)
    close(outputs, (scores - 0.7 * np.log(mean + 1e-12)).ravel(), 1e-9)
    close(np.asarray(running_prior), 0.75 * START + 0.25 * mean, 1e-9)


@pytest.mark.parametrize("run", [on_graphs, on_tensors])
@pytest.mark.parametrize("name", UNUSABLE)
def test_a_batch_without_a_mean_leaves_the_running_prior(name, run):
    *_, running_prior = run(UNUSABLE[name], True)
    assert running_prior.tolist() == START.tolist()
