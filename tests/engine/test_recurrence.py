"""Holds every step of the engine to the recurrence that docs/architecture.md prints."""

import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import close, randoms

from gtnpy import engine
from gtnpy.core.constants import ACCEPT, ILABEL, START
from gtnpy.core.topology import Topology
from gtnpy.engine import steps

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
NAMES = {"np": np}
exec(re.search(r"^def forward_backward.*?\n\n\n", PAGE, re.M | re.S)[0], NAMES)
CLASSES = 5


def banded(rng):
    size = rng.integers(2, 40)
    return [(n - back, n, n % CLASSES) for n in range(size) for back in range(min(n + 1, 3))]


def irregular(rng):
    size = rng.integers(1, 30)
    return rng.integers(0, [size, size, CLASSES], (4 * size, 3))


def dense(rng):
    size = rng.integers(12, 20)
    return [(src, dst, dst % CLASSES) for src in range(size) for dst in range(size)]


def hubs(rng):
    return rng.integers(0, [2, 2, CLASSES], (300, 3))


KINDS = [banded, irregular, dense, hubs]


def random_topology(rng, kind):
    src, dst, labels = np.array(kind(rng), np.int32).T
    num_nodes = max(src.max(), dst.max()) + 1
    flags = START * (rng.random(num_nodes) < 0.2) + ACCEPT * (rng.random(num_nodes) < 0.5)
    flags[0] |= START
    return Topology(np.stack((src, dst, labels, labels)), flags.astype(np.uint8))


def expected(scores, topology, weights):
    ends = [topology.node_flags & flag > 0 for flag in (START, ACCEPT)]
    with np.errstate(invalid="ignore"):
        total, by_class, by_arc = NAMES["forward_backward"](
            scores.astype(float), *topology.arcs[:3], weights.astype(float), *ends
        )
    return total, np.nan_to_num(by_class), np.nan_to_num(by_arc)


def written(posteriors, shape):
    if not isinstance(posteriors, engine.ByColumn):
        return posteriors.reshape(shape)
    result = np.zeros(shape)
    values = posteriors.values.reshape(shape[0], len(posteriors.labels))
    np.add.at(result.T, posteriors.labels, values.T)
    return result


def random_items(rng, kinds, dtype):
    items = []
    for kind in kinds:
        topology = random_topology(rng, kind)
        spread = rng.choice([1, 30])
        scores = spread * rng.normal(size=(rng.integers(40), CLASSES))
        weights = rng.normal(size=topology.num_arcs)
        items.append((scores.astype(dtype), topology, weights.astype(dtype)))
    return items


def swept(scores, topology, weights):
    graph = engine.prepare(topology, ILABEL, CLASSES)
    return engine.SweptPaths(scores.ravel(), len(scores), graph, weights)


kinds = st.lists(st.sampled_from(KINDS), min_size=1, max_size=5)
dtypes = st.sampled_from([np.float32, np.float64])


def tolerance(dtype):
    return 3e-5 if dtype is np.float32 else 1e-10


@given(randoms, kinds, dtypes, st.booleans())
def test_a_list(tiny_blocks, rng, kinds, dtype, at_once):
    items = random_items(rng, kinds, dtype)
    batch = engine.ListBatch([swept(*item) for item in items])
    sums = engine.sum_paths(batch, engine.Wanted.FRAMES_AND_ARCS, at_once)
    for index, item in enumerate(items):
        total, by_class, by_arc = expected(*item)
        found_by_class, found_by_arc = sums.posteriors(index, -2.0)
        close(sums.totals[index], total, tolerance(dtype))
        close(written(found_by_class, by_class.shape) / -2, by_class, tolerance(dtype))
        close(found_by_arc / -2, by_arc, tolerance(dtype))


@given(randoms, kinds, dtypes, st.booleans())
def test_padded_arrays(rng, kinds, dtype, is_time_major):
    items = random_items(rng, kinds, dtype)
    all_scores, topologies, weights = zip(*items, strict=True)
    lengths = np.array([len(scores) for scores in all_scores])
    padded = np.full((len(items), 40, CLASSES), np.nan, dtype)
    if is_time_major:
        padded = padded.swapaxes(0, 1).copy().swapaxes(0, 1)
    for index, scores in enumerate(all_scores):
        padded[index, : len(scores)] = scores
    sizes = [(0, 0)] + [(each.num_nodes, each.num_arcs) for each in topologies]
    graphs = engine.PackedGraphs(
        np.hstack([each.arcs for each in topologies]).copy(),
        np.hstack([each.node_flags for each in topologies]),
        np.cumsum(sizes, axis=0),
    )
    batch = engine.PaddedBatch(padded, lengths, graphs, np.hstack(weights))
    sums = engine.sum_paths(batch, engine.Wanted.FRAMES, at_once=True)
    seeds = rng.normal(size=len(items))
    gradient = sums.score_gradient(seeds)
    for index, item in enumerate(items):
        total, by_class, _ = expected(*item)
        close(sums.totals[index], total, tolerance(dtype))
        close(gradient[index, : lengths[index]], seeds[index] * by_class, tolerance(dtype))
        assert not gradient[index, lengths[index] :].any()


@pytest.mark.parametrize("kind", KINDS)
def test_an_item_has_the_same_bits_alone_in_a_run_and_in_any_blocks(kind, monkeypatch):
    items = random_items(np.random.default_rng(3), [kind] * 6, np.float32)
    sums = engine.sum_paths(
        engine.ListBatch([swept(*item) for item in items]), engine.Wanted.FRAMES_AND_ARCS
    )
    together = [sums.posteriors(index, 0.3) for index in range(len(items))]
    monkeypatch.setattr(steps, "WHOLE_BYTES", 100)
    monkeypatch.setattr(steps, "BLOCK_BYTES", 100)
    for index, item in enumerate(items):
        alone = swept(*item)
        assert alone.total(keep=True) == sums.totals[index]
        for _ in range(2):  # The second time, it must go forward again.
            by_class, by_arc = alone.posteriors(0.3)
            shape = item[0].shape
            assert np.array_equal(written(by_class, shape), written(together[index][0], shape))
            assert np.array_equal(by_arc, together[index][1])


def test_the_dense_step_is_chosen_and_gives_way_when_it_could_underflow():
    topology = random_topology(np.random.default_rng(0), dense)
    weights = np.zeros(topology.num_arcs)
    scores = np.random.default_rng(0).normal(size=(9, CLASSES))
    paths = swept(scores, topology, weights)
    paths.total(keep=False)
    assert isinstance(paths.step, steps.DenseStep)

    weights[topology.arcs[0] != topology.arcs[1]] = -1000
    close(paths.total(keep=False), expected(scores, topology, weights)[0], 1e-10)
    assert isinstance(paths.step, steps.GeneralStep)
