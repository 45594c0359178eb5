"""How much of a graph can be alive at each frame."""

from gtnpy.core.constants import EPSILON, START, Array
from gtnpy.core.index import filled_ints
from gtnpy.engine.kernels.dag import unpack
from gtnpy.jit.decorators import i64, kernel

FOR_EVER = 2**31 - 1
_UNSEEN = -1


@kernel
def alive_spans(packed: Array, node_flags: Array, labels: Array) -> Array:
    """For each node, at most how many different numbers of frames a path into it can have taken.

    That is FOR_EVER in a cycle, or after one. The schedule is one that allows cycles.
    """
    num_nodes = node_flags.size
    schedule = unpack(packed, num_nodes)
    fewest = filled_ints(num_nodes, i64(FOR_EVER))
    most = filled_ints(num_nodes, i64(_UNSEEN))
    spans = filled_ints(num_nodes, i64(0))
    for rank in range(num_nodes):
        node = schedule.order[rank]
        earliest = 0 if node_flags[node] & START else FOR_EVER
        latest = 0
        for place in range(schedule.bounds[rank], schedule.bounds[rank + 1]):
            source = schedule.sources[place]
            frames = 0 if labels[schedule.arcs[place]] == EPSILON else 1
            if most[source] == _UNSEEN or most[source] == FOR_EVER:
                latest = FOR_EVER
            elif spans[source]:
                earliest = min(earliest, fewest[source] + frames)
                latest = max(latest, most[source] + frames)
        fewest[node] = earliest
        most[node] = latest
        spans[node] = FOR_EVER if latest == FOR_EVER else max(latest - earliest + 1, 0)
    return spans
