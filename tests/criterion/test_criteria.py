"""Each criterion against a sum over every sequence of frames."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import INF, close, described, gradient, log_sum, make, randoms

import gtnpy as gtn
from gtnpy import criterion


def sequences(scores):
    for labels in itertools.product(range(scores.shape[1]), repeat=len(scores)):
        yield labels, scores[range(len(scores)), list(labels)].sum()


def runs(labels):
    return [label for label, _ in itertools.groupby(labels)]


def stretchings(labels, target):
    """In how many ways `labels` is `target` with each token held for a frame or more."""
    if not labels or not target:
        return int(not labels and not target)
    if labels[0] != target[0]:
        return 0
    return stretchings(labels[1:], target[1:]) + stretchings(labels[1:], target)


def random_ngrams(rng, classes, order):
    graph = criterion.ngram_graph(classes, order)
    weights = rng.normal(size=graph.num_arcs()).astype(np.float32)
    graph.set_weights(weights)
    histories = [h for n in range(order) for h in itertools.product(range(classes), repeat=n)]

    def score(labels):
        nodes = [histories.index(labels[max(i - order + 1, 0) : i]) for i in range(len(labels))]
        return sum(
            float(weights[node * classes + label])
            for node, label in zip(nodes, labels, strict=True)
        )

    return graph, score


def total(scores, count, extra=lambda labels: 0):
    return log_sum(s + extra(x) + math.log(count(x)) for x, s in sequences(scores) if count(x))


@pytest.mark.parametrize(("kind", "outputs"), [("standard", 1), ("compact", 2), ("minimal", 1)])
def test_topologies(kind, outputs):
    topology = criterion.ctc_topology(3, 1, kind=kind)
    for labels in itertools.product(range(3), repeat=4):
        found = {path[1] for path in described(gtn.compose(gtn.chain_graph(labels), topology))}
        merged, unmerged = (tuple(x for x in each if x != 1) for each in (runs(labels), labels))
        assert (merged in found or kind == "minimal") and (unmerged in found or kind == "standard")
    assert len(described(gtn.compose(gtn.chain_graph([1, 2, 2, 0]), topology))) == outputs


@given(randoms, st.integers(1, 3))
def test_asg(rng, order):
    scores, target = (
        rng.normal(size=(rng.integers(5), 3)),
        tuple(rng.integers(3, size=rng.integers(4))),
    )
    transitions, extra = random_ngrams(rng, 3, order)
    emissions = gtn.emissions_graph(scores)
    loss = criterion.asg_loss(emissions, transitions, target)
    close(
        loss.item(),
        total(scores, lambda x: 1, extra) - total(scores, lambda x: stretchings(x, target), extra),
    )
    gtn.backward(loss)
    assert math.isfinite(loss.item()) or not (
        gradient(emissions).any() or gradient(transitions).any()
    )
    best = max(sequences(scores), key=lambda pair: pair[1] + extra(pair[0]))[0]
    assert criterion.asg_decode(emissions, transitions) == runs(best)


@given(randoms)
def test_stc(rng):
    scores = rng.choice([1, 40]) * rng.normal(size=(rng.integers(5), 4))
    scores[rng.random(scores.shape) < 0.1] = -INF
    target = rng.choice([0, 1, 3], rng.integers(3)).tolist()

    def includes(labels):
        remaining = iter(labels)
        return all(token in remaining for token in target)

    expected = total(scores, includes, lambda x: -0.7 * (len(x) - x.count(2) - len(target)))
    emissions = gtn.emissions_graph(scores)
    close(criterion.stc_loss(emissions, target, 2, -0.7).item(), -expected, 1e-9)
    assert gtn.gradcheck(lambda g: criterion.stc_loss(g, target, 2, -0.7), [emissions])


PIECES = ["a", "b", "ab", "aba"]


@given(randoms, st.sampled_from(["optional", "forced", "none"]), st.integers(0, 2))
def test_transducer(rng, blank, order):
    classes, target = 4 + (blank != "none"), "".join(rng.choice(["a", "b", "ab"], rng.integers(3)))
    scores = rng.normal(size=(rng.integers(1, 5), classes))
    transitions, extra = random_ngrams(rng, classes, order) if order else (None, lambda labels: 0)
    splits = [
        split
        for size in range(len(target) + 1)
        for split in itertools.product(range(4), repeat=size)
        if "".join(PIECES[i] for i in split) == target
    ]

    def allowed(labels):
        return blank != "forced" or (set(runs(labels)[::2]) == {4} and labels[-1] == 4)

    def count(labels):
        if blank == "none":
            return sum(stretchings(labels, split) for split in splits)
        return allowed(labels) and tuple(x for x in runs(labels) if x != 4) in splits

    emissions, options = (
        gtn.emissions_graph(scores),
        {"pieces": PIECES, "blank": blank, "transitions": transitions},
    )
    expected = (total(scores, lambda x: 1, extra) if order else 0) - total(scores, count, extra)
    close(criterion.transducer_loss(emissions, target, **options).item(), expected)
    best = max(
        (pair for pair in sequences(scores) if allowed(pair[0])), key=lambda p: p[1] + extra(p[0])
    )[0]
    assert criterion.transducer_decode(emissions, **options) == [x for x in runs(best) if x != 4]


@given(randoms)
def test_rnnt(rng):
    frames, target, padding = (
        rng.integers(1, 4),
        rng.integers(1, 11, rng.integers(4)),
        rng.integers(2),
    )
    logits = 3 * rng.normal(size=(frames, len(target) + 1 + padding, 11))
    log_probs = logits - np.logaddexp.reduce(logits, axis=2, keepdims=True)
    logits[:, len(target) + 1 :] = np.nan
    totals = []
    for times in itertools.combinations_with_replacement(range(frames), len(target)):
        labels = sum(log_probs[t, u, target[u]] for u, t in enumerate(times))
        totals.append(
            labels + sum(log_probs[t, sum(x <= t for x in times), 0] for t in range(frames))
        )
    loss = criterion.rnnt_loss(
        gtn.emissions_graph(logits.reshape(-1, 11)), target, 0, logits.shape[1]
    )
    close(loss.item(), -log_sum(totals), 1e-10)


def test_mmi():
    scores = np.log([[0.5, 0.5], [0.25, 0.75]])
    denominator = make([(0, 0, 0, math.log(0.2)), (0, 0, 1, math.log(0.8))], dtype=np.float64)
    numerators = [gtn.intersect(gtn.chain_graph(labels), denominator) for labels in ([0, 1], [0])]
    emissions = gtn.emissions_graph(scores)
    fits, impossible = criterion.mmi_loss([emissions], numerators, [denominator])
    close(fits.item(), -math.log(0.1 * 0.6 / (0.5 * 0.65)))
    gtn.backward(impossible)
    assert (
        impossible.item() == INF
        and not gradient(emissions).any()
        and not gradient(denominator).any()
    )


@pytest.mark.parametrize(
    "loss",
    [
        lambda e, t: criterion.asg_loss(e, t, [2, 0]),
        lambda e, t: criterion.stc_loss(e, [1, 1], 0),
        lambda e, t: criterion.rnnt_loss(e, [1], 2),
        lambda e, t: criterion.rnnt_loss(e, [1], 2, fused_log_softmax=False),
        lambda e, t: criterion.transducer_loss(e, [7, 7], pieces=[[7], [7, 7]], transitions=t),
    ],
)
def test_first_and_second_derivatives(loss):
    rng = np.random.default_rng(0)
    inputs = [gtn.emissions_graph(rng.normal(size=(4, 3))), random_ngrams(rng, 3, 2)[0]]
    assert gtn.gradcheck(loss, inputs) and gtn.gradgradcheck(loss, inputs)


def test_wrong_targets_name_the_item():
    emissions = [gtn.linear_graph(4, 3)] * 2
    with pytest.raises(ValueError, match=r"\(targets\), item 1, item 0, is 0, which is the blank"):
        criterion.stc_loss(emissions, [[1], [0]], 0)
    with pytest.raises(ValueError, match="item 1, item 0, is 3, but there are 3 classes"):
        criterion.rnnt_loss(emissions, [[1], [3]], 0)
    with pytest.raises(ValueError, match="item 1, item 2, is 'z', which is in no piece"):
        criterion.transducer_loss(emissions, ["a", "abz"], pieces=["a", "b"])
    with pytest.raises(ValueError, match="must be a linear_graph"):
        criterion.stc_loss(gtn.chain_graph([1]), [1], 0)


def test_label_prior():
    frames = np.log([[0.6, 0.4], [0.1, 0.9], [0.6, 0.4]])
    emissions, prior = gtn.emissions_graph(frames), criterion.LabelPrior(2, scale=1, momentum=0.5)

    def aligned(graph):
        return gtn.viterbi_path(gtn.intersect(graph, criterion.ctc_graph([1], 0)))

    assert aligned(emissions).labels_to_list() == [0, 1, 0]
    close(np.exp(aligned(emissions).weights_to_numpy().sum()), 0.324)
    close(prior(emissions).weights_to_numpy(), (frames - np.log([1.3 / 3, 1.7 / 3])).ravel())
    close(prior.state_dict()["running_prior"], [0.25 + 1.3 / 6, 0.25 + 1.7 / 6])
    assert gtn.gradcheck(
        lambda *graphs: prior(graphs), [emissions, gtn.emissions_graph(frames[:1])]
    )
    prior.load_state_dict({"running_prior": [0.8, 0.2]})
    assert aligned(prior.eval()(emissions)).labels_to_list() == [1, 1, 1]
    with pytest.raises(RuntimeError, match="no running statistics"):
        criterion.LabelPrior(2, track_running_stats=False).eval()(emissions)


def test_a_denominator_whose_labels_count_from_one_is_refused():
    emissions = gtn.emissions_graph(np.zeros((4, 3)))
    denominator = gtn.Graph.from_arrays([0] * 3, [0] * 3, [1, 2, 3], start=[0], accept=[0])
    graphs = (emissions, gtn.criterion.ctc_graph([1], 0), denominator)
    for arguments in (graphs, [[each] for each in graphs]):
        with pytest.raises(ValueError, match="label 3, but there are 3 classes"):
            gtn.criterion.mmi_loss(*arguments)
