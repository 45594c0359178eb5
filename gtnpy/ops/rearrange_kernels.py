"""Copying some of a graph's arcs into a graph whose nodes are numbered anew."""

from gtnpy.core.constants import DST, ILABEL, OLABEL, SRC, Array
from gtnpy.core.index import at
from gtnpy.jit.decorators import kernel, u32


@kernel
def take_arcs(arcs: Array, kept: Array, new_numbers: Array, out: Array) -> None:
    """out = arcs[:, kept], with each node replaced by its entry in `new_numbers`."""
    for i in range(kept.size):
        arc = u32(kept[i])
        out[SRC, i] = at(new_numbers, arcs[SRC, arc])
        out[DST, i] = at(new_numbers, arcs[DST, arc])
        out[ILABEL, i] = arcs[ILABEL, arc]
        out[OLABEL, i] = arcs[OLABEL, arc]
