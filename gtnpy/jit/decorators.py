"""The decorators that compile kernels."""

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import compiler_lock, config
from numba.extending import register_jitable

from gtnpy.jit.cache import cache_for
from gtnpy.jit.callees import CalleeCompiler
from gtnpy.jit.gil import Compiler

# An unsigned index spares the test for a negative one. To mypy, both casts leave an int an int.
u32: Any = np.uint32
i64: Any = np.int64

Function = TypeVar("Function", bound=Callable[..., Any])
if config.DISABLE_JIT:
    raise ImportError("gtnpy's kernels cannot run as plain Python, so unset NUMBA_DISABLE_JIT")

# No fastmath flag that assumes finite numbers or reorders sums: -inf and NaN are ordinary weights.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_CALLEE_OPTIONS = _OPTIONS | {"pipeline_class": CalleeCompiler}


def kernel(function: Function) -> Function:
    """Compile a function that only Python calls. It is cached on disk, and large calls free the GIL.

    Return at most one array: Ctrl-C while Numba boxes a tuple of them becomes a SystemError.
    """
    dispatcher = numba.njit(pipeline_class=Compiler, **_OPTIONS)(function)
    dispatcher._cache = cache_for(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a function into each kernel that calls it. From Python it stays plain Python.

    It may not allocate or return an array: it counts no references, which would slow a hot loop.
    """
    return cast(
        Function, register_jitable(forceinline=True, _nrt=False, **_CALLEE_OPTIONS)(function)
    )


def routine(function: Function) -> Function:
    """Like `inline`, for a function that is called seldom, and may make and return arrays."""
    return cast(
        Function, register_jitable(_nrt=True, forceinline=False, **_CALLEE_OPTIONS)(function)
    )


def as_routine(compiled: Function) -> Function:
    """A kernel's function, for another kernel to call."""
    return routine(cast(Function, getattr(compiled, "py_func", compiled)))


if hasattr(os, "register_at_fork"):
    # A child forked in the middle of another thread's compilation would wait for this lock forever.
    _lock = compiler_lock.global_compiler_lock
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
