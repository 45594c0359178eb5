"""Errors about arguments.

A converter knows what is wrong with a value, but not which argument of which function it is. It
raises an `ArgumentError`, and the code that knows the rest makes the error that the user sees.
"""

from typing import Any


class RangeError(ValueError, TypeError, IndexError):
    """A number outside its range. GTN reports these as any of the three, so it is all of them."""


class ArgumentError(Exception):
    """Something is wrong with one argument. The user gets an exception of the class `kind`.

    `problem` ends a sentence about the argument, as "must be a list" does. A function's body gives
    the parameter's `name`, and a converter gives none.
    """

    def __init__(self, kind: type[Exception], problem: str, name: str | None = None) -> None:
        self.kind = kind
        self.problem = problem
        self.name = name
        self.items: list[int] = []  # Where the problem lies in nested lists, outermost first.

    def at(self, item: int) -> "ArgumentError":
        """Notes that the value at fault is this item of a list."""
        self.items.insert(0, item)
        return self

    def error(self, function: str, position: int | None, name: str) -> Exception:
        """The error for the user. `position` counts from 1, and is None for a keyword-only one."""
        where = f"argument {name}" if position is None else f"argument {position} ({name})"
        for item in self.items:
            where += f", item {item}"
        if self.items:
            where += ","
        return self.kind(f"{function}(): {where} {self.problem}")


def wrong_type(expected: str, value: Any) -> ArgumentError:
    found = "None" if value is None else type(value).__name__
    return ArgumentError(TypeError, f"must be {expected}, not {found}")
