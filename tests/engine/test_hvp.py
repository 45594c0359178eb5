"""Holds the dense step's Hessian-vector products to the recurrence, and to the general step's."""

import copy

import numpy as np
import pytest
from engine.test_recurrence import CLASSES, dense, expected, random_topology, swept
from hypothesis import given
from hypothesis import strategies as st
from reference import close, randoms

from gtnpy.core.constants import ACCEPT, DST, SRC, START
from gtnpy.core.topology import Topology
from gtnpy.engine import SweptPaths, steps


def uneven(rng):
    """Arcs may be repeated or missing. None enters node 0 or 1, and none leaves the last."""
    size = rng.integers(12, 27)
    pairs = rng.integers([0, 2], [size - 1, size], (2 * size * size, 2))
    from_start = [(0, dst) for dst in range(2, size)]
    return [(src, dst, dst % CLASSES) for src, dst in [*from_start, *pairs]]


def random_item(rng, kind=dense, num_frames=40, spread=1):
    topology = random_topology(rng, kind)
    flags = topology.node_flags.copy()
    flags[2 : 2 + CLASSES] |= ACCEPT
    scores = spread * rng.normal(size=(num_frames, CLASSES))
    return scores, Topology(topology.arcs, flags), rng.normal(size=topology.num_arcs)


def random_costs(rng, item, where="both"):
    scores, _, weights = item
    frame_costs = np.zeros(scores.size) if where == "arcs" else rng.normal(size=scores.size)
    arc_costs = np.zeros(weights.size) if where == "frames" else rng.normal(size=weights.size)
    return frame_costs, arc_costs


def summed(item, keep=True):
    paths = swept(*item)
    paths.total(keep)
    return paths


def by_general_step(item, costs):
    paths = swept(*item).in_double()
    paths.graph = copy.copy(paths.graph)
    paths.graph.dense = None
    paths.total(keep=True)
    return np.hstack(paths.hvp(costs))


def by_dense_step(paths, costs, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(SweptPaths, "_general_hvp")
        return paths.hvp(costs, **options)


def by_differences(item, costs):
    scores, topology, weights = item

    def posteriors(step):
        moved_scores = scores + step * costs[0].reshape(scores.shape)
        _, by_class, by_arc = expected(moved_scores, topology, weights + step * costs[1])
        return np.append(by_class, by_arc)

    return (posteriors(1e-5) - posteriors(-1e-5)) / 2e-5


@given(
    randoms,
    st.sampled_from([dense, uneven]),
    st.sampled_from([1, 2, 31, 32, 33, 70]),
    st.sampled_from([1, 15]),
    st.sampled_from(["frames", "arcs", "both"]),
    st.sampled_from([np.float32, np.float64]),
    st.booleans(),
)
def test_the_dense_step(rng, kind, num_frames, spread, where, dtype, keep):
    scores, topology, weights = random_item(rng, kind, num_frames, spread)
    item = scores.astype(dtype), topology, weights.astype(dtype)
    costs = random_costs(rng, item, where)
    paths = summed(item, keep)
    by_class, by_arc = by_dense_step(paths, costs)
    close(np.append(by_class, by_arc), by_general_step(item, costs), 1e-10)
    close(np.append(by_class, by_arc), by_differences(item, costs), 1e-6)

    without_arcs = by_dense_step(paths, costs, with_arcs=False)
    assert np.array_equal(without_arcs[0], by_class)
    assert without_arcs[1] is None


@pytest.mark.parametrize("impossible", [-np.inf, -1e30])
def test_impossible_arcs_and_classes_do_not_move(impossible):
    rng = np.random.default_rng(0)
    item = random_item(rng)
    scores, topology, weights = item
    scores[::3, 1] = impossible
    weights[(topology.arcs[SRC] > 0) & (rng.random(len(weights)) < 0.2)] = impossible
    weights[topology.arcs[DST] == 7] = impossible
    costs = scores.ravel(), weights  # As for the entropy's gradient.
    found = np.hstack(by_dense_step(summed(item), costs))
    close(found, by_general_step(item, costs), 1e-10)
    assert not found[np.hstack(costs) == impossible].any()


def test_a_long_item():
    rng = np.random.default_rng(0)
    item = random_item(rng, num_frames=1000)
    costs = [np.abs(each) for each in random_costs(rng, item)]
    close(np.hstack(by_dense_step(summed(item), costs)), by_general_step(item, costs), 1e-10)


@pytest.mark.parametrize("keep", [False, True])
def test_no_frames(keep):
    rng = np.random.default_rng(0)
    scores, topology, weights = random_item(rng, num_frames=0)
    item = scores, Topology(topology.arcs, topology.node_flags | START), weights
    by_class, by_arc = by_dense_step(summed(item, keep), random_costs(rng, item))
    assert by_class.shape == (0,)
    assert np.array_equal(by_arc, np.zeros(len(weights)))


def test_float32_goes_forward_only_once(monkeypatch):
    rng = np.random.default_rng(0)
    scores, topology, weights = random_item(rng)
    item = scores.astype(np.float32), topology, weights.astype(np.float32)
    costs = random_costs(rng, item)
    paths = summed(item)
    monkeypatch.delattr(steps.dense, "forward")
    close(np.hstack(by_dense_step(paths, costs)), by_differences(item, costs), 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("off_path", "step"), [(0, steps.GeneralStep), (np.nan, steps.DenseStep)])
def test_an_unreachable_loop(dtype, off_path, step):
    """The dense step gives way at a node where nothing arrives, unless its arcs are impossible."""
    rng = np.random.default_rng(0)
    scores, topology, weights = random_item(rng)
    flags = topology.node_flags.copy()
    flags[7] = 0
    stays = (topology.arcs[SRC] == 7) | (topology.arcs[DST] != 7)
    arcs = topology.arcs[:, stays].copy()
    loop = arcs[DST] == 7
    item = scores.astype(dtype), Topology(arcs, flags), weights[stays].astype(dtype)
    costs = random_costs(rng, item)
    differences = by_differences(item, costs)
    item[2][loop] = off_path
    paths = summed(item)
    assert isinstance(paths.step, step)
    close(np.hstack(paths.hvp(costs)), differences, 1e-6)
    assert paths.hvp(costs, with_arcs=False)[1] is None


def test_the_general_step_takes_over_if_the_frames_are_too_many_to_keep(monkeypatch):
    monkeypatch.setattr(steps, "_MOST_DENSE_BYTES", 1000)
    rng = np.random.default_rng(0)
    item = random_item(rng)
    costs = random_costs(rng, item)
    paths = summed(item, keep=False)
    assert isinstance(paths.step, steps.DenseStep)
    close(np.hstack(paths.hvp(costs)), by_differences(item, costs), 1e-6)


def test_the_general_step_takes_over_if_a_cost_overflows():
    rng = np.random.default_rng(0)
    item = random_item(rng, num_frames=4)
    scores, topology, weights = item
    weights[topology.arcs[SRC] != topology.arcs[DST]] = -100
    scores[2, 1] = 300
    scores[:2, 1] = -300
    costs = random_costs(rng, item)
    paths = summed(item)
    huge = [1e290 * each for each in costs]
    assert paths.step.hvp(huge[0].reshape(scores.shape), huge[1], with_arcs=True) is None
    found = np.hstack(paths.hvp(huge))
    close(found / 1e290, by_differences(item, costs), 1e-6)
