"""Reading OpenFst's binary files, whose layout openfst_layout.py describes."""

import itertools
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.constants import DST, ILABEL, OLABEL, SRC, Array
from gtnpy.formats import openfst_layout as layout
from gtnpy.formats.files import File
from gtnpy.formats.openfst_layout import COST_TYPES, FST_MAGIC, SYMBOLS_MAGIC, VERSIONS, Header
from gtnpy.formats.openfst_machine import NO_STATE, Machine
from gtnpy.formats.other_kinds import LATTICE


class StoredSymbol(NamedTuple):
    byte: int  # Its place in the file.
    symbol: bytes
    label: int


class SymbolTable(NamedTuple):
    entries: list[StoredSymbol]
    stored: bytes  # The whole table, as the file has it.


class _Body(NamedTuple):
    """The records of the states and of the arcs, which are in order of source."""

    states: Array
    arcs: Array
    first_arc_byte: int  # Where the arcs of state 0 begin.


class Reader:
    """Reads the header and the symbol tables at once, and the rest when asked for the `machine`.

    `at` is the next byte to read. Where a method takes `what`, that names the part being read.
    """

    def __init__(self, file: File, data: bytes) -> None:
        self.file = file
        self.data = data
        self.at = len(FST_MAGIC)
        self.fst_type = self._read_string("its header").decode(errors="replace")
        self.arc_type = self._read_string("its header").decode(errors="replace")
        self.header_byte = self.at
        self.header = Header(*self._unpack(layout.HEADER_FORMAT, "its header"))
        self.tables: dict[str, SymbolTable] = {}
        for side, flag in layout.HAS_SYMBOLS.items():
            if self.header.flags & flag:
                self.tables[side] = self._read_symbol_table()

    def error(self, byte: int, problem: str) -> ValueError:
        return ValueError(f"{self.file}, byte {byte}: {problem}")

    def _cut_short(self, byte: int, what: str) -> ValueError:
        return self.error(byte, f"the file ends inside {what}; it is cut short or damaged")

    def _advance(self, size: int, what: str) -> int:
        """Moves past `size` bytes, and returns where they begin."""
        begin = self.at
        if not 0 <= size <= len(self.data) - begin:
            raise self._cut_short(begin, what)
        self.at += size
        return begin

    def _unpack(self, struct_format: str, what: str) -> tuple[Any, ...]:
        begin = self._advance(struct.calcsize(struct_format), what)
        return struct.unpack_from(struct_format, self.data, begin)

    def _read_string(self, what: str) -> bytes:
        (length,) = self._unpack("<i", what)
        begin = self._advance(length, what)
        return self.data[begin : self.at]

    def _read_symbol_table(self) -> SymbolTable:
        what = "a symbol table"
        begin = self.at
        (magic,) = self._unpack("4s", what)
        if magic != SYMBOLS_MAGIC:
            raise self.error(begin, "the header promises a symbol table, but none is here")
        _name = self._read_string(what)
        _next_free_label, size = self._unpack("<qq", what)
        if size < 0:
            size_byte = self.at - struct.calcsize("<q")
            raise self.error(size_byte, f"a symbol table cannot have {size} entries")
        entries = []
        for _ in range(size):
            byte = self.at
            symbol = self._read_string(what)
            (label,) = self._unpack("<q", what)
            entries.append(StoredSymbol(byte, symbol, label))
        return SymbolTable(entries, self.data[begin : self.at])

    def machine(self) -> Machine:
        self._check_types()
        cost_type = COST_TYPES[self.arc_type]
        if self.fst_type == "vector":
            body = self._read_vector_body(cost_type)
        else:
            body = self._read_const_body(cost_type)
        num_states = len(body.states)
        if self.at != len(self.data):
            raise self.error(self.at, f"the file goes on after its {num_states} states")
        start = self.header.start
        if not NO_STATE <= start < num_states:
            problem = f"the start state, {start}, is not one of the {num_states} states"
            raise self.error(self.header_byte + layout.START_OFFSET, problem)
        native_type = cost_type.newbyteorder("=")
        return Machine(
            start=start,
            arcs=self._checked_arcs(body),
            costs=body.arcs["cost"].astype(native_type),
            finals=body.states["final"].astype(native_type),
            arc_type=self.arc_type,
            symbol_tables={side: table.stored for side, table in self.tables.items()},
        )

    def _check_types(self) -> None:
        if self.arc_type.startswith(("lattice", "compactlattice")):
            raise ValueError(f"{self.file}: this is {LATTICE}")
        if self.fst_type not in VERSIONS:
            raise self.error(
                len(FST_MAGIC),
                f"the FST type is {self.fst_type[:40]!r}, and only vector and const can be read; "
                "`fstconvert --fst_type=vector` converts others",
            )
        if self.arc_type not in COST_TYPES:
            arc_type_byte = len(FST_MAGIC) + struct.calcsize("<i") + len(self.fst_type)
            problem = f"the arc type is {self.arc_type[:40]!r}, not one of {', '.join(COST_TYPES)}"
            raise self.error(arc_type_byte, problem)
        if self.header.version not in VERSIONS[self.fst_type]:
            problem = f"{self.fst_type} version {self.header.version} is unknown"
            raise self.error(self.header_byte, problem)

    def _checked_arcs(self, body: _Body) -> Array:
        """The arcs as a topology has them."""
        num_states = len(body.states)
        arcs = np.empty((4, len(body.arcs)), np.int32)
        arcs[SRC] = np.arange(num_states, dtype=np.int32).repeat(body.states["num_arcs"])
        arcs[DST] = body.arcs["dst"]
        arcs[ILABEL] = body.arcs["ilabel"]
        arcs[OLABEL] = body.arcs["olabel"]
        bad = (arcs < 0).any(axis=0) | (arcs[DST] >= num_states)
        if bad.any():
            arc = int(bad.argmax())
            src, dst, ilabel, olabel = arcs[:, arc].tolist()
            byte = body.first_arc_byte + arc * body.arcs.itemsize
            if self.fst_type == "vector":  # The states lie between the arcs.
                byte += src * body.states.itemsize
            raise self.error(
                byte,
                f"an arc from state {src} to {dst} with labels {ilabel}:{olabel} needs states "
                f"below {num_states} and labels from 0",
            )
        return arcs

    def _read_arc_counts(self, cost_type: np.dtype[Any]) -> list[int]:
        """Moves past a vector FST's body, from state to state, and returns their counts of arcs."""
        state_size = layout.vector_state_record(cost_type).itemsize
        arc_size = layout.arc_record(cost_type).itemsize
        unpack_count = struct.Struct(f"<{cost_type.itemsize}xq").unpack_from
        reads_to_end = self.header.num_states == layout.UNKNOWN_COUNT
        states: Iterable[int] = itertools.count() if reads_to_end else range(self.header.num_states)
        # The loop runs for each state, so it uses only local names.
        data = self.data
        at = self.at
        end = len(data)
        counts = []
        for state in states:
            if reads_to_end and at == end:
                break
            if at + state_size > end:
                raise self._cut_short(at, f"state {state}")
            (count,) = unpack_count(data, at)
            next_state_byte = at + state_size + count * arc_size
            if count < 0 or next_state_byte > end:
                raise self._cut_short(at, f"state {state}")
            counts.append(count)
            at = next_state_byte
        self.at = at
        return counts

    def _read_vector_body(self, cost_type: np.dtype[Any]) -> _Body:
        begin = self.at
        arc_counts = np.array(self._read_arc_counts(cost_type), np.int64)
        words = np.frombuffer(memoryview(self.data)[begin : self.at], layout.WORD)
        is_state = layout.state_word_mask(arc_counts, cost_type)
        states = words[is_state].view(layout.vector_state_record(cost_type))
        arcs = words[~is_state].view(layout.arc_record(cost_type))
        return _Body(states, arcs, first_arc_byte=begin + states.itemsize)

    def _read_const_body(self, cost_type: np.dtype[Any]) -> _Body:
        state_record = layout.const_state_record(cost_type)
        states = self._read_array(state_record, self.header.num_states, "its states")
        arc_ends = states["num_arcs"].cumsum(dtype=np.int64)
        misplaced = states["first_arc"] != arc_ends - states["num_arcs"]
        if misplaced.any():
            state = int(misplaced.argmax())
            first_state_byte = self.at - states.nbytes
            problem = f"the arcs of state {state} do not follow those of the state before"
            raise self.error(first_state_byte + state * states.itemsize, problem)
        num_arcs = int(arc_ends.max(initial=0))
        if self.header.num_arcs not in (0, num_arcs):
            problem = f"the header says {self.header.num_arcs} arcs, but the states have {num_arcs}"
            raise self.error(self.header_byte + layout.NUM_ARCS_OFFSET, problem)
        arcs = self._read_array(layout.arc_record(cost_type, padded=True), num_arcs, "its arcs")
        return _Body(states, arcs, first_arc_byte=self.at - arcs.nbytes)

    def _read_array(self, record: np.dtype[Any], count: int, what: str) -> Array:
        # Version 1 is aligned, with or without the flag.
        if self.header.flags & layout.IS_ALIGNED or self.header.version == 1:
            self._advance(-self.at % layout.ALIGNMENT, what)
        begin = self._advance(count * record.itemsize, what)
        return np.frombuffer(memoryview(self.data)[begin : self.at], record)
