"""The sum of gradients, in any of their forms, and differentiable where they are."""

from typing import Any

import numpy as np

from gtnpy.tape import kernels
from gtnpy.tape.arc_maps import Total, fitted, one_weight
from gtnpy.tape.lazy import Lazy, Partial, resolve
from gtnpy.tape.nodes import Gradient, Tracked

_TERM_COST = 64  # What keeping one more term apart is worth, in array entries.
_ARRAY = np.ndarray  # Looking up an attribute of NumPy is slow enough to show.
_PLAIN = (np.ndarray, Partial)


class Sum(Lazy):
    """Terms to be added in order. They differ in size if their graph grew in between."""

    __slots__ = ("cost", "terms")

    def __init__(self, first: Gradient) -> None:
        self.terms = [first]
        self.cost = 0  # Of keeping the later terms apart, in array entries.

    def append(self, term: Gradient) -> None:
        self.terms.append(term)
        if isinstance(term, Partial):
            self.cost += term.values.size + _TERM_COST
        elif isinstance(term, np.ndarray):
            self.cost += term.size + _TERM_COST
        else:
            return
        # Writing the sum out costs its size, so wait until the terms have cost as much.
        if self.cost >= term.size and isinstance(self.terms[0], _PLAIN):
            self.terms = [self.resolve()]
            self.cost = 0

    def resolve(self) -> Any:
        terms = [term if isinstance(term, Partial) else resolve(term) for term in self.terms]
        arrays = [_stored(term) for term in terms]
        size = max(term.weights.size if isinstance(term, Tracked) else term.size for term in terms)
        dtype = np.result_type(*{array.dtype for array in arrays})
        if any(isinstance(term, Tracked) for term in terms):
            return Total().of(*[fitted(tracked(term), size, dtype) for term in terms])
        total = np.zeros(size, dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            for term in terms:
                if isinstance(term, Partial):
                    term.add_to(total)
                else:
                    total[: len(term)] += term
        return total


def _stored(term: Any) -> Any:
    if isinstance(term, Partial):
        return term.values
    return term.weights if isinstance(term, Tracked) else term


def accumulate(total: Gradient | None, term: Gradient) -> Gradient:
    """total + term. If `total` is a Sum it is extended in place, so it must have one owner."""
    if total is None:
        return term
    if type(total) is _ARRAY is type(term) and total.dtype is term.dtype:
        # Unlike NumPy's addition, neither of these has warnings that are slow to silence.
        size = total.size
        if size == 1 == term.size:
            return one_weight(total.item() + term.item(), total.dtype)
        if size == term.size:
            result = np.empty(size, total.dtype)
            kernels.add_vectors(total, term, result)
            return result
    if not isinstance(total, Sum):
        total = Sum(total)
    total.append(term)
    return total


def tracked(gradient: Gradient) -> Tracked:
    """Written out, and with no node unless it is on the tape."""
    written = resolve(gradient)
    return written if isinstance(written, Tracked) else Tracked(written, None)
