"""What OpenFst's and k2's text formats share: lines of `src dst label [output label] [weight]`."""

from typing import Any

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import EPSILON, ILABEL, Array
from gtnpy.formats.table import Table


class ArcLines:
    """The lines of a table that hold arcs."""

    def __init__(self, table: Table, lines: Array) -> None:
        self.table = table
        self.lines = lines
        self.firsts = table.firsts[lines]
        self.widths = table.widths[lines]
        self._refuse((self.widths < 3) | (self.widths > 5), "an arc has 3 to 5 fields, not {}")

    def _refuse(self, bad: Array, problem: str) -> None:
        if bad.any():
            line = self.lines[bad.argmax()]
            raise self.table.error(line, problem.format(self.table.widths[line]))

    def kind_by_width(self) -> bool | None:
        """Whether this is an acceptor, by the first line that has 3 or 5 fields, if there is one."""
        telling = self.widths[self.widths != 4]
        if len(telling):
            return bool(telling[0] == 3)
        return None if len(self.lines) else True

    def ambiguous(self, weight: str) -> Exception:
        return self.table.error(
            self.lines[0],
            f"every arc has 4 fields, and the last could be a {weight} or an output label; "
            f"pass acceptor=True for a {weight}, or acceptor=False for a label",
        )

    def label_fields(self, acceptor: bool) -> tuple[Array, Array]:
        if acceptor:
            self._refuse(self.widths == 5, "an acceptor's arc has 3 or 4 fields, not {}")
        else:
            self._refuse(self.widths == 3, "a transducer's arc has 4 or 5 fields, not {}")
        return self.firsts + 2, self.firsts + (2 if acceptor else 3)

    def states(self) -> tuple[Array, Array]:
        src = self.table.integers(self.firsts, "a state")
        dst = self.table.integers(self.firsts + 1, "a state")
        return src, dst

    def weights(self, acceptor: bool, what: str, dtype: np.dtype[Any]) -> Array:
        column = 3 if acceptor else 4
        weights = np.zeros(len(self.lines), dtype)
        given = self.widths > column
        weights[given] = self.table.floats(self.firsts[given] + column, what, dtype)
        return weights


def count_nodes(*mentioned: Array) -> int:
    """How many nodes a text file has that mentions these, since it states no count."""
    return 1 + max(int(nodes.max(initial=-1)) for nodes in mentioned)


def refuse_failure_arcs(arcs: Array, format_name: str) -> None:
    has_failure_arcs = (arcs[ILABEL:] < EPSILON).any(axis=0)
    if has_failure_arcs.any():
        problem = (
            f"has a failure arc (arc {has_failure_arcs.argmax()}), which {format_name}'s files cannot hold; "
            "build the graph with epsilon or an ordinary label in its place"
        )
        raise ArgumentError(ValueError, problem, "g")
