"""Trying a composition within a number of arcs, where no estimate can tell what it will need."""

import contextvars
import math
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")
_FIRST_BUDGET = 1 << 20
_GROWTH = 4

_budget = contextvars.ContextVar("budget", default=math.inf)


class OverBudgetError(Exception):
    """It never leaves gtnpy."""


def check_budget(num_arcs: int) -> None:
    if num_arcs > _budget.get():
        raise OverBudgetError


def within_budget(num_arcs: float, compute: Callable[[], Result]) -> Result:
    """Raises OverBudgetError if any product that `compute` builds grows past `num_arcs`."""
    token = _budget.set(num_arcs)
    try:
        return compute()
    finally:
        _budget.reset(token)


def unless_cheaper(compute: Callable[[], Result], fallback: Callable[[], object]) -> Result | None:
    """`compute()`, or None if `fallback` finishes within a smaller budget. They take turns."""
    num_arcs = _FIRST_BUDGET
    while True:
        try:
            return within_budget(num_arcs, compute)
        except OverBudgetError:
            pass
        try:
            within_budget(num_arcs, fallback)
            return None
        except OverBudgetError:
            num_arcs *= _GROWTH
