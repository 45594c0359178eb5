"""The decorators that compile code: `kernel` if Python calls it, else `inline` or `routine`."""

import functools
import os
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar, cast

import numba
import numpy as np
from numba.core import compiler_lock, cpu
from numba.extending import register_jitable

from gtnpy.jit.cache import attach_cache
from gtnpy.jit.callees import CalleeCompiler
from gtnpy.jit.gil import KernelCompiler
from gtnpy.jit.patches import require

# An unsigned index spares the test for a negative one. To mypy, both casts leave an int an int.
u32: Any = np.uint32
i64: Any = np.int64

Function = TypeVar("Function", bound=Callable[..., Any])

require(cpu, "CPUTargetOptions")
require(cpu.CPUTargetOptions, "_nrt")

# No fastmath flag that assumes finite numbers or reorders sums: -inf and NaN are ordinary weights.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
_CALLEE_OPTIONS = _OPTIONS | {"pipeline_class": CalleeCompiler}


def kernel(function: Function) -> Function:
    """Compiles a function that only Python calls. It is cached on disk, and large calls free the GIL.

    Return at most one array: Ctrl-C while Numba boxes a tuple of them becomes a SystemError.
    """
    if numba.config.DISABLE_JIT:
        return _disabled(function)
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function)
    attach_cache(dispatcher)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compiles a function into each kernel that calls it. From Python it stays plain Python.

    It may not allocate or return an array: it counts no references, which would slow a hot loop.
    """
    register = register_jitable(forceinline=True, _nrt=False, **_CALLEE_OPTIONS)
    return cast(Function, register(function))


def routine(function: Function) -> Function:
    """Like `inline`, for a function that is called seldom, and may make and return arrays."""
    # Both options are spelled out, or a routine would inherit those of an inline caller.
    register = register_jitable(forceinline=False, _nrt=True, **_CALLEE_OPTIONS)
    return cast(Function, register(function))


def _disabled(function: Function) -> Function:
    """Stands in for a kernel while Numba's compiler is switched off.

    As plain Python, kernels would give wrong results: NumPy's small integers wrap around where
    Numba's widen to 64 bits, and vectors exist only in compiled code.
    """

    @functools.wraps(function)
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise RuntimeError("gtnpy's kernels cannot run as plain Python, so unset NUMBA_DISABLE_JIT")

    return cast(Function, refuse)


def _hold_compiler_lock_while_forking() -> None:
    """A child forked during another thread's compilation would wait for this lock forever."""
    require(compiler_lock, "global_compiler_lock")
    lock = compiler_lock.global_compiler_lock
    require(lock, "acquire", "release")
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


if hasattr(os, "register_at_fork"):
    _hold_compiler_lock_while_forking()
