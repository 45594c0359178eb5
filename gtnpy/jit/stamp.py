"""Source stamps: hashes that change whenever what is compiled into a module's kernels may have.

A compiled kernel holds the code of its callees and the values of the constants that it reads. They
reach its module by imports, so the stamp covers the module and all that it imports from gtnpy,
directly or not. A module of kernels that imports little is therefore seldom compiled again.
"""

import functools
import hashlib
import os
import re
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# Parsing the sources with `ast` would add tens of milliseconds to every `import gtnpy`.
_FROM_IMPORT = re.compile(r"\n[ \t]*from +(gtnpy\b[\w.]*|\.[\w.]*) +import *(\([^)]*\)|.*)")
_PLAIN_IMPORT = re.compile(r"\n[ \t]*import +(gtnpy\b[\w.]*)")
_IMPORTED_NAME = re.compile(r"(\w+|\*)(?:\s+as\s+\w+)?")
_COMMENT = re.compile(r"#.*")


@functools.cache
def source_files() -> dict[str, Path]:
    """The source file of each of gtnpy's modules, by the module's name."""
    files = {}
    for folder, subfolders, names in os.walk(_PACKAGE):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        package = ".".join(("gtnpy", *Path(folder).relative_to(_PACKAGE).parts))
        for name in names:
            if name == "__init__.py":
                files[package] = Path(folder, name)
            elif name.endswith(".py"):
                files[f"{package}.{name.removesuffix('.py')}"] = Path(folder, name)
    return files


@functools.cache
def _source(module: str) -> bytes:
    """Read once, so that an edit after the import does not give old code a new stamp."""
    if module not in source_files():
        raise FileNotFoundError(f"{module} has no source in gtnpy")
    return source_files()[module].read_bytes()


@functools.cache
def imported_by(module: str) -> frozenset[str]:
    """The modules of gtnpy that this one imports. A relative import is left as it is written."""
    text = _source(module).decode(errors="replace")
    code = "\n" + _COMMENT.sub("", text)
    imported = set()
    for name in _PLAIN_IMPORT.findall(code):
        imported |= {name, "gtnpy"}  # The statement binds the whole package.
    for origin, names in _FROM_IMPORT.findall(code):
        for name in _IMPORTED_NAME.findall(names):
            submodule = f"{origin}.{name}"
            imported.add(submodule if submodule in source_files() else origin)
    return frozenset(imported)


def _dependencies(module: str) -> set[str]:
    """The module, and every module of gtnpy that it imports, directly or not."""
    found = set()
    waiting = {module, "gtnpy.jit.decorators"}  # The compiler's options shape every kernel.
    while waiting:
        name = waiting.pop()
        found.add(name)
        waiting |= imported_by(name) - found
    return found


@functools.cache
def source_stamp(module: str) -> str | None:
    """A hash of the sources of the module and its dependencies, or None if one cannot be read.

    That includes a module outside gtnpy, and one that is reached by a relative import.
    """
    try:
        dependencies = sorted(_dependencies(module))
    except OSError:
        return None
    digest = hashlib.sha256()
    for name in dependencies:
        digest.update(name.encode() + b"\0" + _source(name) + b"\0")
    return digest.hexdigest()[:12]
