"""The decorators that compile kernels, and the disk cache behind them."""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, compiler_lock, config, serialize
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from gtnpy.kernels.gil import Compiler

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
# An unsigned index spares the test for a negative one. To mypy, both casts leave an int an int.
u32: Any = np.uint32
i64: Any = np.int64

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath flag that assumes finite numbers or reorders sums: -inf and NaN are ordinary weights.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


@functools.cache
def source_stamp() -> str:
    """A hash of every kernel's source, since a kernel holds the code of its callees too."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


@functools.cache
def _announce() -> None:
    """Explains the wait to someone at a terminal, once."""
    if sys.stderr is not None and sys.stderr.isatty():
        print("gtnpy: compiling for this machine; each kernel takes some seconds, once", file=sys.stderr)


class _KernelCache(caching.FunctionCache):
    """One file for each compiled signature, with no index for processes to race over."""

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = repr((signature, codegen.magic_tuple(), config.BOUNDSCHECK))
        variant = hashlib.sha256(key.encode()).hexdigest()[:12]
        return Path(self.cache_path, f"{self._impl.filename_base}.{source_stamp()}.{variant}.nbc")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            payload = pickle.loads(self._path(sig, target_context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            _announce()
            return None
        # Numba's own method also imports the whole compiler here, which doubles the start-up time.
        rtsys.initialize(target_context)
        return self._impl.rebuild(target_context, payload)

    def save_overload(self, sig: Any, data: Any) -> None:
        if not self._impl.check_cachable(data):
            return
        path = self._path(sig, data.codegen)
        draft = path.with_suffix(f".{uuid.uuid4().hex[:12]}")
        with contextlib.suppress(OSError):
            for old in path.parent.glob(f"{self._impl.filename_base}.*.nbc"):
                if source_stamp() not in old.name:
                    old.unlink(missing_ok=True)
            try:
                draft.write_bytes(serialize.dumps(self._impl.reduce(data)))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)


def kernel(function: Function) -> Function:
    """Compile a function that only Python calls. It is cached on disk, and large calls free the GIL.

    Return at most one array: Ctrl-C while Numba boxes a tuple of them becomes a SystemError.
    """
    dispatcher = numba.njit(pipeline_class=Compiler, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # No writable folder: compile in each process.
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def inline(function: Function) -> Function:
    """Compile a function into each kernel that calls it. From Python it stays plain Python.

    It may not allocate or return an array: it counts no references, which would slow a hot loop.
    """
    return cast(Function, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))


def routine(function: Function) -> Function:
    """Like `inline`, for a function that is called seldom, and may make and return arrays."""
    return cast(Function, register_jitable(_nrt=True, forceinline=False, **_OPTIONS)(function))


def as_routine(compiled: Function) -> Function:
    """A kernel's function, for another kernel to call."""
    return routine(cast(Function, getattr(compiled, "py_func", compiled)))


if hasattr(os, "register_at_fork"):
    # A child forked in the middle of another thread's compilation would wait for this lock forever.
    _lock = compiler_lock.global_compiler_lock
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
