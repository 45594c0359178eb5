import numpy as np
import pytest
from hypothesis import given
from reference import close, randoms

from gtnpy.engine import band


def random_arcs(rng, takes_frame):
    """For each state, the score of the arc from each of its sources."""
    arcs = []
    for state, takes in enumerate(takes_frame):
        sources = range(max(state - 3, 0), state + takes)
        arcs.append({source: rng.normal() for source in sources if rng.random() < 0.8})
    return arcs


def state_graph(arcs, takes_frame):
    return band.StateGraph(
        arc_bounds=np.cumsum([0, *map(len, arcs)]).astype(np.int32),
        arc_sources=np.array([source for each in arcs for source in each], np.int32),
        arc_scores=np.array([score for each in arcs for score in each.values()], np.float64),
        columns=np.arange(len(arcs), dtype=np.int32),
        takes_frame=np.array(takes_frame, np.uint8),
    )


def every_path(arcs, takes_frame, scores, bands):
    """The score, the frames' states and the last state of each path that stays in the bands."""
    waiting = [(0.0, [], 0)]
    while waiting:
        total, states, state = waiting.pop()
        if len(states) == len(scores):
            yield total, states, state
        for target, sources in enumerate(arcs):
            following = [*states, target] if takes_frame[target] else states
            step = len(following) - 1
            if state not in sources or not 0 <= step < len(scores):
                continue
            if state in bands[step] and target in bands[step]:
                waiting.append((total + sources[state] + scores[step, target], following, target))


@given(randoms)
def test_the_path_is_the_best_that_stays_in_the_bands(rng):
    takes_frame = [1, *rng.choice([0, 1, 1], 6).tolist()]
    arcs = random_arcs(rng, takes_frame)
    scores = rng.normal(size=(rng.integers(1, 6), len(arcs)))
    block_length = int(rng.integers(1, 4))
    accepting = [4, 6]
    bands = []

    def next_band(before):
        start = min(before.states.start + int(rng.random() < 0.3), 3)
        states = range(start, start + int(rng.integers(2, 5)))
        is_last = len(bands) + block_length >= len(scores)
        bands.extend([range(start, len(arcs)) if is_last else states] * block_length)
        return states

    steps = band.Steps(len(scores), block_length, lambda block: scores[block.start : block.stop])
    found = band.best_path(state_graph(arcs, takes_frame), accepting, steps, next_band)
    paths = [
        (total, states)
        for total, states, last in every_path(arcs, takes_frame, scores, bands)
        if last in accepting
    ]
    if not paths:
        assert found is None
        return
    found_total = max(total for total, states in paths if states == found.tolist())
    close(found_total, max(paths)[0], 1e-12)


@pytest.mark.parametrize("score", [-np.inf, 1e308])
def test_there_is_no_path_unless_its_score_is_finite(score):
    steps = band.Steps(3, 2, lambda block: np.full((len(block), 1), score))
    assert band.best_path(state_graph([{0: 0.0}], [1]), [0], steps, lambda _: range(1)) is None
