"""What the text formats share: lines of `src dst label [output label] [weight]`."""

from typing import Any

import numpy as np

from gtnpy.core.arguments import ArgumentError
from gtnpy.core.constants import EPSILON, ILABEL, Array
from gtnpy.formats.table import Table

FEWEST_ARC_FIELDS = 3  # An acceptor's arc without a weight.
MOST_ARC_FIELDS = 5  # A transducer's arc with a weight.


class ArcLines:
    """The lines of a table that hold arcs, and the numbers of their fields."""

    def __init__(self, table: Table, lines: Array) -> None:
        self.table = table
        self.lines = lines
        self.widths = table.widths[lines]
        self.src_fields = table.first_fields[lines]
        bad = (self.widths < FEWEST_ARC_FIELDS) | (self.widths > MOST_ARC_FIELDS)
        self._refuse_widths(bad, "an arc has 3 to 5 fields, not {}")

    @property
    def dst_fields(self) -> Array:
        return self.src_fields + 1

    @property
    def ilabel_fields(self) -> Array:
        return self.src_fields + 2

    @property
    def fourth_fields(self) -> Array:
        """A transducer's output labels, or an acceptor's weights."""
        return self.src_fields + 3

    def _refuse_widths(self, bad: Array, problem: str) -> None:
        """`problem` has {} for the width of the first bad line."""
        if bad.any():
            arc = bad.argmax()
            raise self.table.error(self.lines[arc], problem.format(self.widths[arc]))

    def is_acceptor_by_width(self) -> bool | None:
        """The first line with 3 or 5 fields decides. None if every line has 4."""
        if not len(self.lines):
            return True
        deciding_widths = self.widths[self.widths != 4]
        if not len(deciding_widths):
            return None
        return bool(deciding_widths[0] == FEWEST_ARC_FIELDS)

    def ambiguity_error(self, weight_name: str) -> Exception:
        return self.table.error(
            self.lines[0],
            f"every arc has 4 fields, and the last could be a {weight_name} or an output label; "
            f"pass acceptor=True for a {weight_name}, or acceptor=False for a label",
        )

    def check_widths(self, acceptor: bool) -> None:
        if acceptor:
            problem = "an acceptor's arc has 3 or 4 fields, not {}"
            self._refuse_widths(self.widths == MOST_ARC_FIELDS, problem)
        else:
            problem = "a transducer's arc has 4 or 5 fields, not {}"
            self._refuse_widths(self.widths == FEWEST_ARC_FIELDS, problem)

    def weights(self, acceptor: bool, what: str, dtype: np.dtype[Any]) -> Array:
        """Each arc's weight, which is 0 where its line has none."""
        column = 3 if acceptor else 4
        given = self.widths > column
        weights = np.zeros(len(self.lines), dtype)
        weights[given] = self.table.floats(self.src_fields[given] + column, what, dtype)
        return weights


def count_nodes(*mentioned: Array) -> int:
    """How many nodes a text file has that mentions these, since it states no count."""
    return 1 + max(int(nodes.max(initial=-1)) for nodes in mentioned)


def refuse_failure_arcs(arcs: Array, format_name: str) -> None:
    is_failure_arc = (arcs[ILABEL:] < EPSILON).any(axis=0)
    if is_failure_arc.any():
        problem = (
            f"has a failure arc (arc {is_failure_arc.argmax()}), which {format_name}'s files "
            "cannot hold; build the graph with epsilon or an ordinary label in its place"
        )
        raise ArgumentError(ValueError, problem, "g")
