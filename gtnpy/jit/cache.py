"""The disk cache of compiled kernels.

Each compiled signature has one file, `MODULE.FUNCTION.STAMP.KEY.nbc`, so there is no index for
processes to race over. The file holds a checksum and then Numba's pickle of the machine code.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core import caching, config, serialize
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import AppDirs

from gtnpy.jit.stamp import source_files, source_stamp

_OWN_FOLDER = Path(__file__).parent / "__pycache__"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_VERSIONS = (
    numba.__version__,
    llvmlite.__version__,
    np.__version__,
    sys.implementation.cache_tag,
    sys.version,
)


def cache_for(function: Callable[..., Any]) -> Any:
    """A cache that keeps nothing, unless a source stamp covers all that is compiled in."""
    stamp = source_stamp(function.__module__)
    # A nested function may hold values from any caller, and its name is not its own.
    if stamp is None or not function.__qualname__.isidentifier():
        return caching.NullCache()
    return KernelCache(function.__module__, function.__name__, stamp)


class KernelCache(caching.NullCache):
    def __init__(self, module: str, function: str, stamp: str) -> None:
        self.module = module
        self.function = function
        self.stamp = stamp

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        name = self._file_name(sig, target_context.codegen())
        for folder in _folders():
            payload = _read_intact(folder / name)
            if payload is not None:
                # Numba's own cache imports the whole compiler here, which doubles the start-up time.
                rtsys.initialize(target_context)
                return CompileResult._rebuild(target_context, *pickle.loads(payload))
        _announce_compilation()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:
            return
        name = self._file_name(sig, cres.codegen)
        payload = serialize.dumps(cres._reduce())
        for folder in _folders():
            with contextlib.suppress(OSError):
                _write(folder / name, payload)
                if folder == _OWN_FOLDER:  # The others may serve other installations too.
                    self._remove_stale_files()
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        arguments = [_describe(kind) for kind in signature]
        key = repr((arguments, codegen.magic_tuple(), config.BOUNDSCHECK, _VERSIONS))
        digest = hashlib.sha256(key.encode()).hexdigest()[:12]
        return f"{self.module}.{self.function}.{self.stamp}.{digest}.nbc"

    def _remove_stale_files(self) -> None:
        """Those of this module's earlier sources, and those of modules that are gone."""
        for path in _OWN_FOLDER.glob("*.*.*.*.nbc"):
            module, _function, stamp, _key = path.stem.rsplit(".", 3)
            if module not in source_files() or (module == self.module and stamp != self.stamp):
                path.unlink(missing_ok=True)


def _describe(kind: Any) -> Any:
    """An argument's type, with a named tuple's fields: its class may lie outside the stamp."""
    if not isinstance(kind, types.BaseTuple):
        return kind
    members = [_describe(member) for member in kind]
    if isinstance(kind, types.BaseNamedTuple):
        return kind.instance_class, kind.fields, members
    return members


def _folders() -> list[Path]:
    """Where to look, in order. A folder that cannot be written to may still have been filled before."""
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, "gtnpy")]
    return [_OWN_FOLDER, Path(AppDirs("gtnpy", appauthor=False).user_cache_dir)]


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name too, so that one kernel's file cannot pass for another's."""
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read_intact(path: Path) -> bytes | None:
    """The file's payload, or None. Damaged machine code would unpickle well, and then crash."""
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    payload = contents[_CHECKSUM_BYTES:]
    return payload if contents[:_CHECKSUM_BYTES] == _checksum(path, payload) else None


def _write(path: Path, payload: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(_checksum(path, payload) + payload)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@functools.cache
def _announce_compilation() -> None:
    """Explains the wait to someone at a terminal, once."""
    if sys.stderr is not None and sys.stderr.isatty():
        print(
            "gtnpy: compiling for this machine; each kernel takes some seconds, once",
            file=sys.stderr,
        )
