"""Trimming a finished search's lattice to its accepting paths, and writing it as a product."""

from typing import Any

from gtnpy.core.constants import ACCEPT, DST, ILABEL, OLABEL, SRC, START, Array
from gtnpy.core.index import empty_ints
from gtnpy.jit.decorators import kernel, u32
from gtnpy.ops.beam.graphs.records import Memory
from gtnpy.ops.beam.interface import NOTHING

_USEFUL = 4  # A node flag beside START and ACCEPT: the node is on an accepting path.


@kernel
def mark_useful(memory_fields: Any, graph_flags: Array, node_flags: Array) -> int:
    """Fills in the lattice's zeroed `node_flags`, in which a node on no accepting path stays 0.

    Returns the number of arcs on accepting paths. A start node leads to every node, so one
    backward pass is enough.
    """
    active, arcs, steps, counts = Memory(*memory_fields)
    for rank in range(counts[0].num_active):
        if graph_flags[active[rank].node] & ACCEPT:
            node_flags[active[rank].lattice_node] = ACCEPT | _USEFUL

    num_useful = 0
    for step in range(len(steps) - 1, -1, -1):
        step_arcs = steps[step]
        has_changed = True
        while has_changed:  # Epsilon arcs may be in any order.
            has_changed = False
            for back in range(step_arcs.end - step_arcs.first_epsilon):
                arc = arcs[u32(step_arcs.end - back - 1)]
                if node_flags[arc.dst] and not node_flags[arc.src]:
                    node_flags[arc.src] = _USEFUL
                    has_changed = True
        for position in range(step_arcs.first_emitting, step_arcs.end):
            arc = arcs[position]
            useful = node_flags[arc.dst] & _USEFUL
            node_flags[arc.src] |= useful
            if useful:
                num_useful += 1

    for node in range(counts[0].num_starts):
        if node_flags[node]:
            node_flags[node] |= START
    return num_useful


@kernel
def write_product(
    memory_fields: Any,
    graph_arcs: Array,
    label_row: int,
    num_classes: int,
    node_flags: Array,
    arcs: Array,
    origins: Array,
) -> int:
    """Fills in the useful `arcs`, and their `origins` in the two operands in their order.

    It moves the useful nodes' flags to the front of `node_flags`, and returns how many there are.
    """
    memory = Memory(*memory_fields)
    new_numbers = empty_ints(node_flags.size)
    num_nodes = 0
    for node in range(node_flags.size):
        flags = node_flags[node]
        new_numbers[node] = num_nodes if flags else NOTHING
        node_flags[u32(num_nodes)] = flags & (START | ACCEPT)
        if flags:
            num_nodes += 1

    emissions_side = 0 if label_row == ILABEL else 1
    emission_arcs = origins[emissions_side]
    own_arcs = origins[1 - emissions_side]
    count = 0
    for step in range(len(memory.steps)):
        step_arcs = memory.steps[step]
        for position in range(step_arcs.first_emitting, step_arcs.end):
            arc = memory.arcs[position]
            if new_numbers[arc.dst] == NOTHING:
                continue
            arcs[SRC, count] = new_numbers[arc.src]
            arcs[DST, count] = new_numbers[arc.dst]
            is_emitting = position < step_arcs.first_epsilon
            emission_arcs[count] = (step - 1) * num_classes if is_emitting else NOTHING
            own_arcs[count] = arc.graph_arc
            count += 1

    # In a loop of their own, the scattered reads of the labels overlap.
    for number in range(count):
        arcs[ILABEL, number] = graph_arcs[ILABEL, u32(own_arcs[number])]
        arcs[OLABEL, number] = graph_arcs[OLABEL, u32(own_arcs[number])]
    for number in range(count):
        if emission_arcs[number] != NOTHING:
            emission_arcs[number] += arcs[label_row, number]
    return num_nodes
