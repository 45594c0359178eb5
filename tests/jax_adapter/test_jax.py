import numpy as np
import pytest
from reference import EPS, INF, close, gradient, make

import gtnpy as gtn

jax = pytest.importorskip("jax")
optax = pytest.importorskip("optax")
import jax.numpy as jnp  # noqa: E402
from jax.test_util import check_grads  # noqa: E402

import gtnpy.jax as gj  # noqa: E402

SEEDS = np.array([1.0, -2, 0.5])


@pytest.fixture(autouse=True)
def in_double():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


def results(loss, *floats):
    values, back = jax.vjp(loss, *floats)
    gradients = jax.tree.leaves(back(jnp.asarray(SEEDS, values.dtype)))
    return jnp.concatenate([each.ravel() for each in (values, *gradients)])


def ctc_batch(seed, classes, blank=0):
    rng = np.random.default_rng(seed)
    frame_paddings = np.arange(12) >= np.array([[12], [9], [10]])
    frame_paddings[2, [0, 4]] = True  # Not only at the end.
    labels = (rng.integers(1, min(classes, 4), (3, 4)) + blank) % classes
    label_paddings = np.arange(4) >= np.array([[4], [0], [3]])
    return 3 * rng.normal(size=(3, 12, classes)), 1.0 * frame_paddings, labels, 1.0 * label_paddings


@pytest.mark.parametrize(("classes", "blank"), [(4, 0), (5, 4), (30, 0), (30, 7)])
def test_ctc_against_optax(classes, blank):
    logits, *rest = ctc_batch(0, classes, blank)
    expected = results(lambda x: optax.ctc_loss(x, *rest, blank_id=blank), logits)
    logits[rest[0] == 1] = np.nan
    rest[1][rest[2] == 1] = -77

    def found(x, *rest):
        return results(lambda x: gj.ctc_loss(x, *rest, blank_id=blank), x)

    close(found(logits, *rest), expected, 1e-10)
    close(jax.jit(found)(logits, *rest), expected, 1e-10)


def test_ctc_under_vmap_and_in_half_precision():
    batches = [ctc_batch(seed, 30) for seed in range(2)]
    stacked = [np.stack(each) for each in zip(*batches, strict=True)]
    step = jax.grad(lambda *batch: gj.ctc_loss(*batch) @ SEEDS)
    expected = [step(*batch) for batch in batches]
    close(jax.jit(jax.vmap(step))(*stacked), expected, 1e-12)
    close(
        jax.grad(lambda x: (jax.vmap(gj.ctc_loss)(x, *stacked[1:]) @ SEEDS).sum())(stacked[0]),
        expected,
        1e-12,
    )
    logits, *rest = batches[0]
    half = jnp.asarray(logits, jnp.bfloat16)
    assert gj.ctc_loss(half, *rest).dtype == jnp.float32 and step(half, *rest).dtype == jnp.bfloat16
    close(gj.ctc_loss(half, *rest), gj.ctc_loss(half.astype(float), *rest))


def test_an_impossible_item_has_a_zero_gradient():
    losses, back = jax.vjp(
        lambda x: gj.ctc_loss(x, np.zeros((2, 2)), [[1, 1], [1, 2]], np.zeros((2, 2))),
        np.zeros((2, 2, 3)),
    )
    (found,) = back(jnp.array([INF, 1.0]))
    close(losses, [INF, 2 * np.log(3)])
    assert not found[0].any() and found[1].all()


@pytest.mark.parametrize("kind", ["regular", "modified", "constrained"])
def test_rnnt_against_the_recursion(kind):
    torch = pytest.importorskip("torch")
    import transducer_reference

    logits = np.random.default_rng(0).normal(size=(3, 5, 4, 6))
    labels, frames, counts = np.array([[1, 1, 4], [2, 99, 99], [-1, -1, -1]]), [5, 3, 1], [3, 1, 0]
    tensor = torch.tensor(logits, requires_grad=True)
    losses = torch.stack(
        [
            transducer_reference.rnnt(x[:t, : u + 1].log_softmax(2), y[:u], 5, kind, 0.1, 0.2)
            for x, y, t, u in zip(tensor, labels, frames, counts, strict=True)
        ]
    )
    (exact,) = torch.autograd.grad(losses, tensor, torch.tensor(SEEDS))
    logits[1, 3:] = logits[1, :, 2:] = np.nan
    options = {"blank_id": -1, "rnnt_type": kind, "delay_penalty": 0.1, "fastemit_lambda": 0.2}
    step = jax.jit(lambda x, *rest: results(lambda x: gj.rnnt_loss(x, *rest, **options), x))
    close(
        step(logits, labels, np.array(frames), np.array(counts)),
        np.r_[losses.detach(), exact.ravel()],
        1e-10,
    )


LOOPS = make([(0, 0, 0), (0, 1, 1), (1, 1, 1), (1, 0, EPS), (1, 1, 2)], dtype=np.float64)
OWN = [LOOPS, gtn.criterion.ctc_graph([2, 1], 0), gtn.criterion.ngram_graph(3, 2)]


@pytest.mark.parametrize("classes", [3, 9])
@pytest.mark.parametrize("graphs", [[LOOPS], OWN])
def test_forward_score_is_that_of_the_graph_ops(graphs, classes):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3, 5, classes))
    lengths = [5, 4, 2]
    weights = [rng.normal(size=graph.num_arcs()) for graph in graphs]
    weighted = [
        gtn.Graph.from_arrays(
            g.src, g.dst, g.ilabels, None, own, start=g.start_nodes, accept=g.accept_nodes
        )
        for g, own in zip(graphs, weights, strict=True)
    ]
    emissions = [
        gtn.emissions_graph(own[:count]) for own, count in zip(scores, lengths, strict=True)
    ]
    totals = gtn.forward_score(gtn.intersect(emissions, weighted))
    gtn.backward(gtn.scale(totals, list(SEEDS)))
    by_frame = [np.pad(gradient(each), (0, 5 * classes - each.num_arcs())) for each in emissions]
    expected = np.concatenate(
        [[each.item() for each in totals], *by_frame, *map(gradient, weighted)]
    )
    found = jax.jit(
        lambda *floats: results(lambda x, w: gj.forward_score(x, lengths, graphs, w), *floats)
    )
    close(found(scores, weights), expected, 1e-10)
    close(gj.forward_score(scores, lengths, weighted), expected[:3], 1e-10)


def test_derivatives_by_finite_differences():
    logits, *rest = ctc_batch(0, 10)
    cells = logits[:, :6].reshape(3, 2, 3, 10)
    for loss, floats in [
        (lambda x: gj.ctc_loss(x, *rest, delay_penalty=0.1) ** 2, [logits]),
        (lambda x: gj.rnnt_loss(x, rest[1][:, :2], [2, 2, 1], [2, 0, 1]), [cells]),
        (lambda x, w: gj.forward_score(x, None, LOOPS, w) ** 2, [logits, np.arange(5.0)]),
    ]:
        check_grads(loss, floats, order=1, modes=["fwd", "rev"])
        check_grads(loss, floats, order=2, modes=["rev"])


def test_a_mixed_second_derivative():
    scores = ctc_batch(0, 3)[0]

    def slopes(weights):
        return jax.grad(lambda x: (gj.forward_score(x, None, LOOPS, weights) ** 2).sum())(scores)

    check_grads(slopes, [np.arange(5.0)], order=1, modes=["rev"])


def test_errors_name_the_argument():
    logits, frame_paddings, labels, label_paddings = ctc_batch(0, 4)
    with pytest.raises(ValueError, match=r"\(logit_paddings\) must be batch x frames \(3 x 12\)"):
        gj.ctc_loss(logits, frame_paddings[:, 1:], labels, label_paddings)
    with pytest.raises(
        ValueError, match=r"\(weights\), item 0, has 2 entries, but the graph has 5"
    ):
        gj.forward_score(logits, None, LOOPS, np.zeros(2))
    with pytest.raises(
        Exception, match=r"ctc_loss\(\): argument labels, item 0, holds \d+, but there are 4"
    ):
        gj.ctc_loss(logits, frame_paddings, labels + 9, label_paddings).block_until_ready()
