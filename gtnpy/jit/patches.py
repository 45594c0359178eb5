"""Checks that the private parts of Numba which we use or replace are still there.

Python lets a subclass override a method that is gone, and lets anyone set an attribute that nothing
reads. After a change in Numba, a patch would then silently do nothing.
"""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numba

Class = TypeVar("Class", bound=type)


class UnsupportedNumbaError(RuntimeError):
    """The installed Numba differs from those that gtnpy was written for."""


def unsupported(problem: str) -> UnsupportedNumbaError:
    return UnsupportedNumbaError(
        f"gtnpy does not work with Numba {numba.__version__}: {problem}. "
        "Install gtnpy again with pip, which picks a version that it supports"
    )


def require(owner: Any, *names: str) -> None:
    """Raises unless one of Numba's modules, classes or objects has these attributes."""
    for name in names:
        if not hasattr(owner, name):
            is_named = inspect.ismodule(owner) or inspect.isclass(owner)
            owner_name = owner.__name__ if is_named else type(owner).__name__
            raise unsupported(f"{owner_name} has no {name}")


def overrides(*names: str) -> Callable[[Class], Class]:
    """A class decorator, which raises unless the base class has these methods to override."""

    def check(subclass: Class) -> Class:
        require(subclass.__base__, *names)
        return subclass

    return check
