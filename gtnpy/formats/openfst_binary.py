"""OpenFst's binary files: recognising them and writing them, and the names for reading them."""

import struct
from typing import Any

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import DST, ILABEL, OLABEL, SRC, Array
from gtnpy.formats import openfst_layout as layout
from gtnpy.formats.files import File, writing
from gtnpy.formats.openfst_layout import COST_TYPES, FST_MAGIC, HAS_SYMBOLS
from gtnpy.formats.openfst_machine import Machine, sorted_by_source
from gtnpy.formats.openfst_reader import Reader
from gtnpy.formats.precision import lost_in_float32

__all__ = ["COST_TYPES", "SIDES", "Reader", "is_fst", "write"]

SIDES = tuple(HAS_SYMBOLS)  # The sides that can have a symbol table, in the file's order.

_EXPANDED_AND_MUTABLE = 3  # OpenFst works out an FST's other properties when it needs them.


def is_fst(data: bytes) -> bool:
    return data.startswith(FST_MAGIC)


def _string(text: str) -> bytes:
    return struct.pack("<i", len(text)) + text.encode()


def _header(machine: Machine, arc_type: str) -> bytes:
    (version,) = layout.VERSIONS["vector"]
    header = layout.Header(
        version=version,
        flags=sum(HAS_SYMBOLS[side] for side in machine.symbol_tables),
        properties=_EXPANDED_AND_MUTABLE,
        start=machine.start,
        num_states=len(machine.finals),
        num_arcs=len(machine.costs),
    )
    types = _string("vector") + _string(arc_type)
    return FST_MAGIC + types + struct.pack(layout.HEADER_FORMAT, *header)


def _vector_body(machine: Machine, cost_type: np.dtype[Any]) -> Array:
    """The states and arcs as words, from arcs that are sorted by source."""
    states = np.empty(len(machine.finals), layout.vector_state_record(cost_type))
    states["final"] = machine.finals
    states["num_arcs"] = np.bincount(machine.arcs[SRC], minlength=len(states))
    arcs = np.empty(len(machine.costs), layout.arc_record(cost_type))
    arcs["dst"] = machine.arcs[DST]
    arcs["ilabel"] = machine.arcs[ILABEL]
    arcs["olabel"] = machine.arcs[OLABEL]
    arcs["cost"] = machine.costs
    is_state = layout.state_word_mask(states["num_arcs"], cost_type)
    words = np.empty(len(is_state), layout.WORD)
    words[is_state] = states.view(layout.WORD)
    words[~is_state] = arcs.view(layout.WORD)
    return words


def write(file: File, machine: Machine, arc_type: str) -> None:
    """Writes a vector FST."""
    cost_type = COST_TYPES[arc_type]
    is_narrower = cost_type.itemsize < machine.costs.itemsize
    if is_narrower and lost_in_float32(machine.all_costs(), decimal=False) is not None:
        problem = (
            f"has float64 weights that {arc_type} arcs, which are float32, would round; "
            'use text=True or arc_type="log64"'
        )
        raise ArgumentError(ValueError, problem, "g")
    body = _vector_body(sorted_by_source(machine), cost_type)
    with writing(file) as opened:
        opened.write(_header(machine, arc_type))
        for side in SIDES:
            if side in machine.symbol_tables:
                opened.write(machine.symbol_tables[side])
        opened.write(body.data)
