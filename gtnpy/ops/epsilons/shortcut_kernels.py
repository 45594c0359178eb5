"""Where the routes over removable arcs end, for nodes that have only a few such ends.

A table of ends has a row for each node or component, padded with NO_END. Acceptance counts as one
more node, and has a column to itself.
"""

from gtnpy.core.constants import Array
from gtnpy.engine.kernels.dag import unpack
from gtnpy.jit.decorators import inline, kernel

NO_END = -1
ACCEPT_COLUMN = 0
FIRST_STOP_COLUMN = 1


@inline
def _add_end(ends: Array, component: int, end: int) -> bool:
    """Adds to a component's ends, unless it is there already. False if the row is full."""
    for column in range(FIRST_STOP_COLUMN, ends.shape[1]):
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
    `heads` are those arcs' destinations. A component with more ends than fit becomes a stop itself.
    """
    order, bounds, leaving, _ = unpack(schedule, is_stop.size)
    for place in range(order.size):
        component = order[place]
        fits = True
        for i in range(bounds[place], bounds[place + 1]):
            head = heads[leaving[i]]
            onward = components[head]
            if is_stop[onward]:
                fits &= _add_end(ends, component, head)
                continue
            if ends[onward, ACCEPT_COLUMN] != NO_END:
                ends[component, ACCEPT_COLUMN] = ends[onward, ACCEPT_COLUMN]
            for column in range(FIRST_STOP_COLUMN, ends.shape[1]):
                if ends[onward, column] != NO_END:
                    fits &= _add_end(ends, component, ends[onward, column])
        if not fits:
            is_stop[component] = True
