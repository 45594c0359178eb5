"""Where the routes over silent arcs end, for nodes that have only a few such ends."""

from gtnpy.core.constants import Array
from gtnpy.engine.dag import unpack
from gtnpy.jit.decorators import inline, kernel

NO_END = -1


@inline
def _add_end(ends: Array, component: int, end: int) -> bool:
    """Adds to a component's ends, unless it is there already. False if the row is full."""
    for column in range(1, ends.shape[1]):
        if ends[component, column] == NO_END or ends[component, column] == end:
            ends[component, column] = end
            return True
    return False


@kernel
def collect_ends(
    schedule: Array, heads: Array, components: Array, is_stop: Array, ends: Array
) -> None:
    """Fills in the first stops that each strongly connected component reaches.

    The schedule lists each component, after all that it reaches, with the arcs that leave it.
    `heads` are those arcs' destinations. A row of `ends` has acceptance in column 0, and then nodes.
    A component with more ends than fit becomes a stop itself.
    """
    order, bounds, numbers, _ = unpack(schedule, is_stop.size)
    for turn in range(order.size):
        component = order[turn]
        fits = True
        for i in range(bounds[turn], bounds[turn + 1]):
            head = heads[numbers[i]]
            onward = components[head]
            if is_stop[onward]:
                fits &= _add_end(ends, component, head)
                continue
            ends[component, 0] = max(ends[component, 0], ends[onward, 0])
            for column in range(1, ends.shape[1]):
                if ends[onward, column] != NO_END:
                    fits &= _add_end(ends, component, ends[onward, column])
        if not fits:
            is_stop[component] = True
