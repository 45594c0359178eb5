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
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.extending import register_jitable
from numba.misc.appdirs import AppDirs

from gtnpy.kernels.gil import Compiler

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
# An unsigned index spares the test for a negative one. To mypy, both casts leave an int an int.
u32: Any = np.uint32
i64: Any = np.int64

Function = TypeVar("Function", bound=Callable[..., Any])
_HERE = Path(__file__).parent
if config.DISABLE_JIT:
    raise ImportError("gtnpy's kernels cannot run as plain Python, so unset NUMBA_DISABLE_JIT")

# No fastmath flag that assumes finite numbers or reorders sums: -inf and NaN are ordinary weights.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


@functools.cache
def source_stamp() -> str:
    """A hash of all kernels' sources, as each holds its callees' code too. Empty without sources."""
    sources = [path.read_bytes() for path in sorted(_HERE.glob("*.py"))]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:12] if sources else ""


def _folders() -> list[Path]:
    """Where to look, in order. A folder that cannot be written to may still have been filled before."""
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, "gtnpy")]
    return [_HERE / "__pycache__", Path(AppDirs("gtnpy", appauthor=False).user_cache_dir)]


@functools.cache
def _announce() -> None:
    """Explains the wait to someone at a terminal, once."""
    if sys.stderr is not None and sys.stderr.isatty():
        print(
            "gtnpy: compiling for this machine; each kernel takes some seconds, once",
            file=sys.stderr,
        )


class _KernelCache(caching.NullCache):
    """One file for each compiled signature, with no index for processes to race over."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.prefix = f"{function.__module__}.{function.__name__}"

    def _name(self, signature: Any, codegen: Any) -> str:
        versions = numba.__version__, np.__version__, sys.implementation.cache_tag, sys.version
        key = repr((signature, codegen.magic_tuple(), config.BOUNDSCHECK, versions))
        return f"{self.prefix}.{source_stamp()}.{hashlib.sha256(key.encode()).hexdigest()[:12]}.nbc"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for folder in _folders() if source_stamp() else ():
            try:
                payload = pickle.loads(
                    (folder / self._name(sig, target_context.codegen())).read_bytes()
                )
            except (OSError, EOFError, pickle.UnpicklingError):
                continue
            # Numba's own cache also imports the whole compiler here, which doubles the start-up time.
            rtsys.initialize(target_context)
            return CompileResult._rebuild(target_context, *payload)
        _announce()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        for folder in _folders() if source_stamp() and not cres.library.has_dynamic_globals else ():
            draft = folder / f"{uuid.uuid4().hex}.part"
            with contextlib.suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    draft.write_bytes(serialize.dumps(cres._reduce()))
                    draft.replace(folder / self._name(sig, cres.codegen))
                finally:
                    draft.unlink(missing_ok=True)
                # The other folders may serve other installations too.
                for old in folder.glob("*.nbc") if folder.parent == _HERE else ():
                    if source_stamp() not in old.name:
                        old.unlink(missing_ok=True)
                return


def kernel(function: Function) -> Function:
    """Compile a function that only Python calls. It is cached on disk, and large calls free the GIL.

    Return at most one array: Ctrl-C while Numba boxes a tuple of them becomes a SystemError.
    """
    dispatcher = numba.njit(pipeline_class=Compiler, **_OPTIONS)(function)
    if function.__module__.startswith("gtnpy.kernels."):  # The stamp covers no other code.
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
