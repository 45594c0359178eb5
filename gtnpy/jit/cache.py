"""The disk cache of compiled kernels.

Numba's own cache looks only at a function's own file, so it serves stale code after an edit to a
callee or a constant in another. This one is keyed by a source stamp, which covers them all.

Each compiled signature has one file, `MODULE.FUNCTION.STAMP.KEY.nbc`, so there is no index for
processes to race over. The file holds a checksum and then Numba's pickle of the machine code.
"""

import contextlib
import hashlib
import pickle
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core import caching, compiler, runtime, serialize

from gtnpy.jit.patches import overrides, require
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
_announced = False

require(caching, "NullCache")
require(compiler, "CompileResult")
require(compiler.CompileResult, "_reduce", "_rebuild")
require(runtime, "rtsys")
require(runtime.rtsys, "initialize")
require(serialize, "dumps")


def attach_cache(dispatcher: Any) -> None:
    """Caches a kernel on disk, provided that a source stamp covers all that is compiled into it."""
    require(dispatcher, "_cache")
    function = dispatcher.py_func
    stamp = source_stamp(function.__module__)
    # A nested function may hold values from any caller, and its name is not its own.
    is_top_level = function.__qualname__.isidentifier()
    if stamp is not None and is_top_level:
        dispatcher._cache = KernelCache(function.__module__, function.__name__, stamp)


@overrides("load_overload", "save_overload")
class KernelCache(caching.NullCache):
    """One kernel's files. Numba calls the code for one signature an overload."""

    def __init__(self, module: str, function: str, stamp: str) -> None:
        self.module = module
        self.function = function
        self.stamp = stamp

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """The compiled kernel, or None, in which case Numba compiles it."""
        name = self._file_name(signature, target_context.codegen())
        for folder in _folders():
            payload = _read_intact(folder / name)
            if payload is not None:
                # Numba's own cache imports the whole compiler here, which doubles the start-up time.
                runtime.rtsys.initialize(target_context)
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
        _announce_compilation()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Writes to the first folder that allows it, if any does."""
        require(compiled.library, "has_dynamic_globals")
        if compiled.library.has_dynamic_globals:  # The code holds addresses in this process.
            return
        name = self._file_name(signature, compiled.codegen)
        payload = serialize.dumps(compiled._reduce())
        for folder in _folders():
            with contextlib.suppress(OSError):
                _write(folder / name, payload)
                if folder == _OWN_FOLDER:  # The others may serve other installations too.
                    self._remove_stale_files()
                return

    def _file_name(self, signature: Any, codegen: Any) -> str:
        """Its KEY is a hash of all that shapes the machine code, other than the sources."""
        require(codegen, "magic_tuple")
        processor = codegen.magic_tuple()
        arguments = [_describe(numba_type) for numba_type in signature]
        settings = repr((arguments, processor, numba.config.BOUNDSCHECK, _VERSIONS))
        key = hashlib.sha256(settings.encode()).hexdigest()[:12]
        return f"{self.module}.{self.function}.{self.stamp}.{key}.nbc"

    def _remove_stale_files(self) -> None:
        """Removes the files of this module's earlier sources, and of modules that are gone."""
        for path in _OWN_FOLDER.glob("*.*.*.*.nbc"):
            module, _function, stamp, _key = path.stem.rsplit(".", 3)
            is_outdated = module == self.module and stamp != self.stamp
            if is_outdated or module not in source_files():
                path.unlink(missing_ok=True)


def _describe(numba_type: Any) -> Any:
    """An argument's type, with a named tuple's fields: its class may lie outside the stamp."""
    if not isinstance(numba_type, types.BaseTuple):
        return numba_type
    members = [_describe(member) for member in numba_type]
    if isinstance(numba_type, types.BaseNamedTuple):
        return numba_type.instance_class, numba_type.fields, members
    return members


def _folders() -> Iterator[Path]:
    """Where to look, in order. A folder that cannot be written to may still have been filled before."""
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, "gtnpy")
        return
    yield _OWN_FOLDER
    import platformdirs  # Only now, as most processes find all that they need in the first folder.

    yield platformdirs.user_cache_path("gtnpy", appauthor=False)


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name too, so that one kernel's file cannot pass for another's."""
    return hashlib.sha256(path.name.encode() + payload).digest()


def _read_intact(path: Path) -> bytes | None:
    """The file's payload, or None. Damaged machine code would unpickle well, and then crash."""
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    checksum = contents[:_CHECKSUM_BYTES]
    payload = contents[_CHECKSUM_BYTES:]
    if checksum != _checksum(path, payload):
        return None
    return payload


def _write(path: Path, payload: bytes) -> None:
    """Writes under another name and then renames, so that no reader sees half of a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{uuid.uuid4().hex}.part")
    try:
        partial.write_bytes(_checksum(path, payload) + payload)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _announce_compilation() -> None:
    """Explains the wait to someone at a terminal, once."""
    if _announced:
        return
    skip_announcement()
    if sys.stderr is not None and sys.stderr.isatty():
        print(
            "gtnpy: compiling for this machine; each kernel takes some seconds, once",
            file=sys.stderr,
        )


def skip_announcement() -> None:
    """From now on, this process does not say that it is compiling."""
    global _announced
    _announced = True
