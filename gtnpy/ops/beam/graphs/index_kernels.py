"""Laying a graph out for the search, and finding how far each node is from an accept node."""

from gtnpy.core.constants import ACCEPT, DST, EPSILON, SRC, Array
from gtnpy.core.index import at, empty_ints, filled_ints, group
from gtnpy.jit.decorators import kernel, routine, u32
from gtnpy.ops.beam.graphs.records import NEVER


@routine
def _frames_to_accept(arcs: Array, labels: Array, num_classes: int, node_flags: Array) -> Array:
    """The fewest frames on a way from each node to an accept node: a backward breadth-first search."""
    num_nodes = node_flags.size
    bounds, entering = group(arcs[DST], num_nodes)
    distances = filled_ints(num_nodes, NEVER)
    queue = empty_ints(num_nodes)
    back = 0
    for node in range(num_nodes):
        if node_flags[node] & ACCEPT:
            distances[node] = 0
            queue[back] = node
            back += 1

    # The nodes at one distance are queue[first:back]. Epsilon arcs add to them, and only when
    # they are complete do the other arcs give the nodes at the next distance.
    first = 0
    while first < back:
        distance = at(distances, queue[first])
        for cost in range(2):
            end = back
            front = first
            while front < end:
                node = queue[front]
                front += 1
                for position in range(bounds[node], bounds[node + 1]):
                    arc = u32(entering[position])
                    label = labels[arc]
                    matches = label == EPSILON if cost == 0 else 0 <= label < num_classes
                    source = u32(arcs[SRC, arc])
                    if matches and distances[source] == NEVER:
                        distances[source] = distance + cost
                        queue[back] = source
                        back += 1
                if cost == 0:
                    end = back
        first = end
    return distances


@kernel
def fill_index(
    arcs: Array, labels: Array, num_classes: int, node_flags: Array, nodes: Array, laid_out: Array
) -> None:
    """Fills in a GraphIndex's `nodes` and, as `laid_out`, its arcs."""
    distances = _frames_to_accept(arcs, labels, num_classes, node_flags)
    bounds, leaving = group(arcs[SRC], node_flags.size)
    count = 0
    for number in range(node_flags.size):
        node = nodes[number]
        node.first_emitting = count
        node.frames_needed = NEVER
        for wants_epsilons in (False, True):
            node.first_epsilon = count
            for position in range(bounds[number], bounds[number + 1]):
                arc = u32(leaving[position])
                label = labels[arc]
                matches = label == EPSILON if wants_epsilons else 0 <= label < num_classes
                if not matches:
                    continue
                laid_out[count].label = label
                laid_out[count].dst = arcs[DST, arc]
                laid_out[count].number = arc
                count += 1
                if not wants_epsilons:
                    needed = 1 + at(distances, arcs[DST, arc])
                    node.frames_needed = min(node.frames_needed, needed)
        node.end = count
