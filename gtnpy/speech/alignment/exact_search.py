"""The best of all paths that spell the whole text over all the frames."""

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import Array
from gtnpy.graph import Graph
from gtnpy.ops.best import viterbi_path
from gtnpy.ops.creations import emissions_graph
from gtnpy.ops.products.compose import compose
from gtnpy.speech.alignment.greedy import GreedyPath
from gtnpy.speech.alignment.states import ANYTHING, TranscriptStates


def _fewest_frames(states: TranscriptStates) -> int:
    """The length of the shortest path. No arc leads back, so one pass finds it."""
    arcs = states.arcs()
    unreached = len(states.labels)
    frames = [unreached] * len(states.labels)
    frames[0] = 0
    for source, target in zip(arcs.sources.tolist(), arcs.targets.tolist(), strict=True):
        frames[target] = min(frames[target], frames[source] + 1)
    return min(frames[state] for state in states.accepting)


def _as_graph(states: TranscriptStates, wildcard_column: int, dtype: np.dtype) -> Graph:
    """An arc's output is the state that it enters."""
    arcs = states.arcs()
    columns = np.array(states.labels)
    columns[columns == ANYTHING] = wildcard_column
    return Graph.from_arrays(
        arcs.sources,
        arcs.targets,
        columns[arcs.targets],
        arcs.targets,
        arcs.scores.astype(dtype),
        start=[0],
        accept=states.accepting,
        calc_grad=False,
        dtype=dtype,
    )


def exact_path(states: TranscriptStates, greedy: GreedyPath) -> Array:
    """The state of each frame."""
    scores = greedy.frames.scores
    graph = _as_graph(states, scores.shape[1], scores.dtype)
    if ANYTHING in states.labels:
        scores = np.column_stack((scores, greedy.wildcard_scores()))
    best = viterbi_path(compose(emissions_graph(scores, calc_grad=False), graph))
    if best.num_nodes():
        return best.olabels
    needed = _fewest_frames(states)
    if needed > len(scores):
        problem = f"needs {needed} frames for its tokens, but there are {len(scores)}"
        raise ArgumentError(ValueError, problem, "text")
    raise ArgumentError(ValueError, "needs tokens that the emissions give probability 0", "text")
