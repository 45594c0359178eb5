"""OpenFst's binary files: a header, up to two symbol tables, then states and arcs.

A vector FST has each state's final cost and arc count, followed by its arcs. A const FST has an
array of states and then one of arcs, as they lie in memory. Everything is little-endian.
"""

import struct
from typing import Any, NamedTuple

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import DST, ILABEL, OLABEL, SRC, Array
from gtnpy.formats.files import File, writing
from gtnpy.formats.openfst_machine import NO_STATE, Machine, sorted_by_source
from gtnpy.formats.other_kinds import FST_MAGIC, LATTICE, SYMBOLS_MAGIC
from gtnpy.formats.precision import lost_in_float32

COST_TYPES: dict[str, np.dtype[Any]] = {
    "standard": np.dtype("<f4"),
    "log": np.dtype("<f4"),
    "log64": np.dtype("<f8"),
}
SIDES = ("input", "output")  # Bits 0 and 1 of the header's flags say which have a symbol table.

_VERSIONS = {"vector": (2,), "const": (1, 2)}
_HEADER = "<iiQqqq"  # Version, flags, properties, start state, state count, arc count.
_ALIGNED, _ALIGNMENT = 4, 16
_PROPERTIES = 3  # Only "expanded" and "mutable". OpenFst works out the rest when it needs them.
_WORD = np.dtype("<u4")


def _arc_type(cost: np.dtype[Any], padded: bool = False) -> np.dtype[Any]:
    fields = [("ilabel", "<i4"), ("olabel", "<i4"), ("cost", cost), ("dst", "<i4")]
    return np.dtype(fields, align=padded)


def _vector_state_type(cost: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([("final", cost), ("count", "<i8")])


def _state_words(counts: Array, cost: np.dtype[Any]) -> Array:
    """For each 4 bytes of a vector FST's body, whether they belong to a state and not to an arc."""
    lengths = np.empty((len(counts), 2), np.int64)
    lengths[:, 0], lengths[:, 1] = _vector_state_type(cost).itemsize, _arc_type(cost).itemsize
    lengths[:, 1] *= counts
    return np.tile([True, False], len(counts)).repeat(lengths.ravel() // _WORD.itemsize)


def is_fst(data: bytes) -> bool:
    return data.startswith(FST_MAGIC)


class SymbolTable(NamedTuple):
    entries: list[tuple[int, bytes, int]]  # Each one's place in the file, its symbol and its label.
    stored: bytes


class Reader:
    """Reads the header and the symbol tables at once, and the rest when asked."""

    def __init__(self, file: File, data: bytes) -> None:
        self.file = file
        self.data = data
        self.at = len(FST_MAGIC)
        self.form = self._string("its header").decode(errors="replace")
        self.arc_name = self._string("its header").decode(errors="replace")
        self.header_at = self.at
        header = self._unpack(_HEADER, "its header")
        self.version, self.flags, _, self.start, self.num_states, self.num_arcs = header
        self.tables = {
            side: self._symbol_table() for bit, side in enumerate(SIDES) if self.flags >> bit & 1
        }

    def error(self, byte: Any, problem: str) -> ValueError:
        return ValueError(f"{self.file}, byte {byte}: {problem}")

    def _cut_short(self, byte: int, what: str) -> ValueError:
        return self.error(byte, f"the file ends inside {what}; it is cut short or damaged")

    def _advance(self, size: int, what: str) -> int:
        if not 0 <= size <= len(self.data) - self.at:
            raise self._cut_short(self.at, what)
        self.at += size
        return self.at - size

    def _unpack(self, layout: str, what: str) -> tuple[Any, ...]:
        return struct.unpack_from(layout, self.data, self._advance(struct.calcsize(layout), what))

    def _string(self, what: str) -> bytes:
        first = self._advance(self._unpack("<i", what)[0], what)
        return self.data[first : self.at]

    def _symbol_table(self) -> SymbolTable:
        first = self.at
        what = "a symbol table"
        if self._unpack("4s", what)[0] != SYMBOLS_MAGIC:
            raise self.error(self.at - 4, "the header promises a symbol table, but none is here")
        self._string(what)  # Its name.
        _, size = self._unpack("<qq", what)
        if size < 0:
            raise self.error(self.at - 8, f"a symbol table cannot have {size} entries")
        entries = [(self.at, self._string(what), self._unpack("<q", what)[0]) for _ in range(size)]
        return SymbolTable(entries, self.data[first : self.at])

    def _check_kind(self) -> None:
        if self.arc_name.startswith(("lattice", "compactlattice")):
            raise ValueError(f"{self.file}: this is {LATTICE}")
        if self.form not in _VERSIONS:
            raise self.error(
                len(FST_MAGIC),
                f"the FST type is {self.form[:40]!r}, and only vector and const can be read; "
                "`fstconvert --fst_type=vector` converts others",
            )
        if self.arc_name not in COST_TYPES:
            problem = f"the arc type is {self.arc_name[:40]!r}, not one of {', '.join(COST_TYPES)}"
            raise self.error(len(FST_MAGIC) + 4 + len(self.form), problem)
        if self.version not in _VERSIONS[self.form]:
            raise self.error(self.header_at, f"{self.form} version {self.version} is unknown")

    def machine(self) -> Machine:
        self._check_kind()
        read = self._vector if self.form == "vector" else self._const
        states, records, first_arc = read(COST_TYPES[self.arc_name])
        if self.at != len(self.data):
            raise self.error(self.at, f"the file goes on after its {len(states)} states")
        if not NO_STATE <= self.start < len(states):
            problem = f"the start state, {self.start}, is not one of the {len(states)} states"
            raise self.error(self.header_at + 16, problem)

        arcs = np.empty((4, len(records)), np.int32)
        arcs[SRC] = np.arange(len(states), dtype=np.int32).repeat(states["count"])
        arcs[DST], arcs[ILABEL], arcs[OLABEL] = records["dst"], records["ilabel"], records["olabel"]
        bad = (arcs < 0).any(axis=0) | (arcs[DST] >= len(states))
        if bad.any():
            arc = int(bad.argmax())
            src, dst, ilabel, olabel = arcs[:, arc].tolist()
            between = src * states.itemsize if self.form == "vector" else 0
            raise self.error(
                first_arc + between + arc * records.itemsize,
                f"an arc from state {src} to {dst} with labels {ilabel}:{olabel} needs states "
                f"below {len(states)} and labels from 0",
            )
        native = records["cost"].dtype.newbyteorder("=")
        costs = records["cost"].astype(native)
        finals = states["final"].astype(native)
        tables = {side: table.stored for side, table in self.tables.items()}
        return Machine(self.start, arcs, costs, finals, self.arc_name, tables)

    def _vector(self, cost: np.dtype[Any]) -> tuple[Array, Array, int]:
        """The states, the arcs, and where the first state's arcs begin."""
        state_type, arc_type = _vector_state_type(cost), _arc_type(cost)
        state_size, arc_size = state_type.itemsize, arc_type.itemsize
        read_count = struct.Struct(f"<{cost.itemsize}xq").unpack_from
        data, first, at, end = self.data, self.at, self.at, len(self.data)
        # The header's arc count is usually 0, and a writer that cannot seek leaves -1 for states.
        counts: list[int] = []
        for state in range(end if self.num_states == -1 else self.num_states):
            if at == end and self.num_states == -1:
                break
            count = read_count(data, at)[0] if at + state_size <= end else -1
            after = at + state_size + count * arc_size
            if count < 0 or after > end:
                raise self._cut_short(at, f"state {state}")
            counts.append(count)
            at = after
        self.at = at
        words = np.frombuffer(memoryview(data)[first:at], _WORD)
        is_state = _state_words(np.array(counts, np.int64), cost)
        return words[is_state].view(state_type), words[~is_state].view(arc_type), first + state_size

    def _const(self, cost: np.dtype[Any]) -> tuple[Array, Array, int]:
        state_type = np.dtype(
            [("final", cost), ("first", _WORD), ("count", _WORD), ("epsilons", _WORD, 2)]
        )
        states = self._array(state_type, self.num_states, "its states")
        first_state, ends = self.at - states.nbytes, states["count"].cumsum(dtype=np.int64)
        misplaced = states["first"] != ends - states["count"]
        if misplaced.any():
            state = int(misplaced.argmax())
            problem = f"the arcs of state {state} do not follow those of the state before"
            raise self.error(first_state + state * states.itemsize, problem)
        total = int(ends.max(initial=0))
        if self.num_arcs not in (0, total):
            problem = f"the header says {self.num_arcs} arcs, but the states have {total}"
            raise self.error(self.header_at + 32, problem)
        records = self._array(_arc_type(cost, padded=True), total, "its arcs")
        return states, records, self.at - records.nbytes

    def _array(self, kind: np.dtype[Any], count: int, what: str) -> Array:
        if self.flags & _ALIGNED or self.version == 1:  # Version 1 is aligned, flag or no flag.
            self._advance(-self.at % _ALIGNMENT, what)
        first = self._advance(count * kind.itemsize, what)
        return np.frombuffer(memoryview(self.data)[first : self.at], kind)


def _vector_body(machine: Machine, cost: np.dtype[Any]) -> Array:
    """The states and arcs as words, from arcs that are sorted by source."""
    states = np.empty(len(machine.finals), _vector_state_type(cost))
    states["final"] = machine.finals
    states["count"] = np.bincount(machine.arcs[SRC], minlength=len(states))
    records = np.empty(len(machine.costs), _arc_type(cost))
    records["dst"] = machine.arcs[DST]
    records["ilabel"] = machine.arcs[ILABEL]
    records["olabel"] = machine.arcs[OLABEL]
    records["cost"] = machine.costs
    is_state = _state_words(states["count"], cost)
    words = np.empty(len(is_state), _WORD)
    words[is_state] = states.view(_WORD)
    words[~is_state] = records.view(_WORD)
    return words


def write(file: File, machine: Machine, arc_name: str) -> None:
    """Writes a vector FST."""
    cost = COST_TYPES[arc_name]
    narrower = cost.itemsize < machine.costs.itemsize
    if narrower and lost_in_float32(machine.all_costs(), decimal=False) is not None:
        problem = (
            f"has float64 weights that {arc_name} arcs, which are float32, would round; "
            'use text=True or arc_type="log64"'
        )
        raise ArgumentError(ValueError, problem, "g")
    body = _vector_body(sorted_by_source(machine), cost)
    tables = machine.symbol_tables
    flags = sum(1 << bit for bit, side in enumerate(SIDES) if side in tables)
    (version,) = _VERSIONS["vector"]
    counts = (len(machine.finals), len(machine.costs))
    with writing(file) as opened:
        opened.write(FST_MAGIC)
        for name in ("vector", arc_name):
            opened.write(struct.pack("<i", len(name)) + name.encode())
        opened.write(struct.pack(_HEADER, version, flags, _PROPERTIES, machine.start, *counts))
        opened.writelines(tables[side] for side in SIDES if side in tables)
        opened.write(body.data)
