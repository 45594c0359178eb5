"""A graph laid out for the shared step, in which each lane holds one item of a batch.

A *circuit* has cells, each of which is a weighted sum of other cells. An *emitting* cell sums cells
of the frame before, and is multiplied by the emission of its one label. A *silent* cell sums earlier
cells of its own frame. A node whose arcs all have one label is one emitting cell. Any other node is a
silent cell, which sums its epsilon arcs and an emitting cell for each of its labels.

Cell 0 is the origin. It holds all the probability before the first frame, and leads to the start nodes.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, DST, EPSILON, SRC, START, Array
from gtnpy.core.topology import NO_ARCS
from gtnpy.engine.kernels import dag
from gtnpy.engine.kernels.plan import ADDED_ARC
from gtnpy.engine.kernels.shared import PANEL, WIDTH, Links, Panels

_LEAST_PANEL_FILL = 0.6  # The share of a panel's weights that must be real links' for it to pay.


class PanelLayout(NamedTuple):
    links: Links
    covered: slice  # Of the cells' own links.
    places: Array  # Of each of those among the panels' weights.

    def filled(self, by_link: Array) -> Panels:
        weights = np.bincount(self.places, by_link[self.covered], PANEL * len(self.links.others))
        return Panels(self.links, weights.astype(by_link.dtype))


class Circuit(NamedTuple):
    incoming: Links  # In the order of the cells, of which the emitting ones come first.
    outgoing: Links  # Silent cells first, from the last.
    incoming_panels: PanelLayout
    outgoing_panels: PanelLayout
    incoming_arcs: Array  # The graph's arc for each link, or ADDED_ARC.
    outgoing_arcs: Array
    incoming_emits: Array  # Whether each link takes a frame.
    outgoing_emits: Array
    labels: Array  # The class of each column.
    columns: Array  # For each emitting cell, where its column's lanes begin in a frame.
    accepts: Array  # Whether each cell is an accept node.


class _Wiring(NamedTuple):
    """Links between cells that are numbered as they come: nodes, bundles of arcs, and the origin."""

    sources: Array
    targets: Array
    arcs: Array
    is_silent: Array  # For each cell.
    cell_labels: Array


def _wire(arcs: Array, node_flags: Array, row: int, num_classes: int) -> _Wiring:
    num_nodes = len(node_flags)
    emitting = np.flatnonzero((arcs[row] >= 0) & (arcs[row] < num_classes))
    epsilons = np.flatnonzero(arcs[row] == EPSILON)
    starts = np.flatnonzero(node_flags & START)
    keys = arcs[DST, emitting].astype(np.int64) * num_classes + arcs[row, emitting]
    bundle_keys, bundle_of_arc = np.unique(keys, return_inverse=True)
    bundle_nodes, bundle_labels = np.divmod(bundle_keys, num_classes)

    is_silent = np.bincount(bundle_nodes, minlength=num_nodes) > 1
    is_silent[arcs[DST, epsilons]] = True
    is_silent[starts] = True
    apart = np.flatnonzero(is_silent[bundle_nodes])  # The bundles that need a cell of their own.
    bundle_cells = bundle_nodes.copy()
    bundle_cells[apart] = num_nodes + np.arange(len(apart))
    origin = num_nodes + len(apart)
    cell_labels = np.full(origin + 1, bundle_labels[0])  # A cell with no arcs may have any label.
    cell_labels[bundle_cells] = bundle_labels

    sources = (
        arcs[SRC, emitting],
        arcs[SRC, epsilons],
        bundle_cells[apart],
        np.full(len(starts), origin),
    )
    targets = (bundle_cells[bundle_of_arc], arcs[DST, epsilons], bundle_nodes[apart], starts)
    numbers = (emitting, epsilons, np.full(len(apart) + len(starts), ADDED_ARC))
    is_silent = np.append(is_silent, np.zeros(len(apart) + 1, bool))
    return _Wiring(
        np.concatenate(sources),
        np.concatenate(targets),
        np.concatenate(numbers),
        is_silent,
        cell_labels,
    )


def _silent_cells_in_order(wiring: _Wiring) -> Array:
    """Each comes after those that it sums."""
    is_silent_link = wiring.is_silent[wiring.targets]
    links = np.array((wiring.sources[is_silent_link], wiring.targets[is_silent_link]), np.int32)
    num_cells = len(wiring.is_silent)
    order = dag.unpack(dag.make_schedule(links, num_cells, NO_ARCS, False), num_cells).order
    return order[wiring.is_silent[order]]


def _links(cells: Array, owners: Array, others: Array) -> tuple[Links, Array]:
    """The links of each of `cells` in turn, and the order that this puts them in."""
    ranks = np.empty(len(cells), np.int64)
    ranks[cells] = np.arange(len(cells))
    order = np.argsort(ranks[owners] * len(cells) + others, kind="stable")
    bounds = np.append(0, np.bincount(ranks[owners], minlength=len(cells)).cumsum())
    parts = (cells * WIDTH, bounds, others[order] * WIDTH)
    return Links(*(part.astype(np.int32) for part in parts)), order


def _panel_layout(links: Links, first: int, end: int) -> PanelLayout:
    """For as many as pay of the last cells from number `first` up to `end`."""
    lists = []
    begin = end
    while begin - PANEL >= first:
        own = links.others[links.bounds[begin - PANEL] : links.bounds[begin]]
        others = np.unique(own)
        if len(own) <= _LEAST_PANEL_FILL * PANEL * len(others):
            break
        lists.append(others)
        begin -= PANEL
    lists.reverse()

    bounds = np.cumsum([0, *map(len, lists)], dtype=np.int32)
    others = np.concatenate([NO_ARCS, *lists])
    covered = slice(links.bounds[begin], links.bounds[end])
    owners = np.arange(end - begin).repeat(np.diff(links.bounds[begin : end + 1]))
    # Keys of a panel and another cell rise through all the lists.
    row_size = len(links.cells) * WIDTH
    keys = np.arange(len(lists)).repeat(np.diff(bounds)) * row_size + others
    in_lists = keys.searchsorted(owners // PANEL * row_size + links.others[covered])
    panel_links = Links(links.cells[begin:end].copy(), bounds, others)
    return PanelLayout(panel_links, covered, PANEL * in_lists + owners % PANEL)


def make_circuit(arcs: Array, node_flags: Array, row: int, num_classes: int) -> Circuit:
    """For a graph with no cycle of epsilons, and with an arc that can take a frame."""
    wiring = _wire(arcs, node_flags, row, num_classes)
    num_cells = len(wiring.is_silent)
    # Cells of like degree in a row make the ends of the kernels' loops predictable.
    in_degrees = np.bincount(wiring.targets, minlength=num_cells)
    in_degrees[-1] = -1  # The origin comes first.
    emitting = np.flatnonzero(~wiring.is_silent)
    emitting = emitting[in_degrees[emitting].argsort(kind="stable")]
    old_cells = np.concatenate((emitting, _silent_cells_in_order(wiring)))
    new_cells = np.empty(num_cells, np.int64)
    new_cells[old_cells] = np.arange(num_cells)
    sources = new_cells[wiring.sources]
    targets = new_cells[wiring.targets]

    out_degrees = np.bincount(sources, minlength=num_cells)[: len(emitting)]
    silent_from_last = np.arange(num_cells - 1, len(emitting) - 1, -1)
    backwards = np.concatenate((silent_from_last, out_degrees.argsort(kind="stable")))
    incoming, by_target = _links(np.arange(num_cells), targets, sources)
    outgoing, by_source = _links(backwards, sources, targets)
    emits = targets < len(emitting)
    labels, columns = np.unique(wiring.cell_labels[emitting], return_inverse=True)
    accepts = np.zeros(num_cells, bool)
    accepts[new_cells[np.flatnonzero(node_flags & ACCEPT)]] = True
    numbers = wiring.arcs.astype(np.int32)
    return Circuit(
        incoming=incoming,
        outgoing=outgoing,
        incoming_panels=_panel_layout(incoming, 0, len(emitting)),
        outgoing_panels=_panel_layout(outgoing, len(silent_from_last), num_cells),
        incoming_arcs=numbers[by_target],
        outgoing_arcs=numbers[by_source],
        incoming_emits=emits[by_target],
        outgoing_emits=emits[by_source],
        labels=labels.astype(np.int32),
        columns=(columns * WIDTH).astype(np.int32),
        accepts=accepts,
    )
