import importlib
import os
import shutil
from pathlib import Path

import grimp
import pytest
from numba.core.dispatcher import Dispatcher
from reference import run_python

import gtnpy as gtn
from gtnpy.jit.cache import KernelCache
from gtnpy.jit.decorators import kernel
from gtnpy.jit.stamp import imported_by, source_files

# A kernel in a sub-folder of ops, whose callee lies in one of kernels and reads a distant constant.
SOURCES = {
    "ops/trial/__init__.py": "",
    "ops/trial/probe.py": """
from gtnpy.jit.deep import (  # (A comment.)
    callee as helper,
)
from gtnpy.jit.decorators import kernel
@kernel
def probe(x): return helper.answer()
@kernel
def first(pair): return pair.first
""",
    "jit/deep/__init__.py": "",
    "jit/deep/callee.py": """
from gtnpy.constant import ANSWER
from gtnpy.jit.decorators import inline
@inline
def answer(): return ANSWER
""",
    "constant.py": "ANSWER = 1",
}


class Copy:
    """A copy of the package with the sources above. A run gives the answer, and its origin."""

    def __init__(self, folder):
        self.package = folder / "gtnpy"
        self.cache = self.package / "jit" / "__pycache__"
        original = Path(gtn.__file__).parent
        shutil.copytree(original, self.package, ignore=shutil.ignore_patterns("__pycache__"))
        for name, source in SOURCES.items():
            (self.package / name).parent.mkdir(exist_ok=True)
            (self.package / name).write_text(source)

    def edit(self, name, old, new):
        path = self.package / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def run(self, name="probe", argument="0", before="", **settings):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
        program = f"""
            from gtnpy.ops.trial.probe import {name}
            {before}
            print({name}({argument}), "cached" if {name}.stats.cache_hits else "compiled")
        """
        return run_python(program, cwd=self.package.parent, env=environment | settings)


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path)


def test_the_cache_follows_what_is_compiled_in_and_nothing_else(copy):
    assert copy.run() == "1 compiled"
    copy.edit("graph.py", "import numpy", "# An edit.\nimport numpy")
    copy.edit("engine/kernels/sweep.py", "import numpy", "# An edit.\nimport numpy")
    assert copy.run() == "1 cached"
    copy.edit("constant.py", "1", "20")
    assert copy.run() == "20 compiled"
    copy.edit("jit/deep/callee.py", "return ANSWER", "return ANSWER + 2")
    assert copy.run() == "22 compiled"
    copy.edit("ops/trial/probe.py", "return helper", "return -helper")
    assert copy.run() == "-22 compiled"
    assert len(list(copy.cache.glob("*.nbc"))) == 1
    assert copy.run(NUMBA_BOUNDSCHECK="1") == "-22 compiled"


def test_an_edit_while_a_program_runs_does_not_pass_its_old_code_on(copy):
    edit = "import pathlib; pathlib.Path('gtnpy/constant.py').write_text('ANSWER = 20')"
    assert copy.run(before=edit) == "1 compiled"
    assert copy.run() == "20 compiled"


def test_the_cache_follows_the_fields_of_a_named_tuple(copy):
    define = "import collections; Pair = collections.namedtuple('Pair', '{}')"
    pair = "Pair(first=1, second=2)"
    assert copy.run("first", pair, define.format("first second")) == "1 compiled"
    assert copy.run("first", pair, define.format("second first")) == "1 compiled"


def test_a_damaged_file_is_compiled_again(copy):
    assert copy.run() == "1 compiled"
    (entry,) = copy.cache.glob("*.nbc")
    intact = entry.read_bytes()
    code = intact.index(b"ELF") + 64 if b"ELF" in intact else len(intact) // 4
    zeroed = intact[:code] + bytes(512) + intact[code + 512 :]
    for damaged in (zeroed, intact[:100], b""):
        entry.write_bytes(damaged)
        assert copy.run() == "1 compiled"
    assert copy.run() == "1 cached"


def test_a_kernel_that_the_stamp_cannot_cover_is_never_cached(copy):
    copy.edit("jit/deep/callee.py", "from gtnpy.constant", "from ...constant")
    assert copy.run() == "1 compiled"
    assert not list(copy.cache.glob("*.nbc"))


def outside(x):
    return x


def test_kernels_of_other_packages_and_nested_ones_are_never_cached():
    def nested(x):
        return x

    nested.__module__ = "gtnpy.core.index"
    assert not isinstance(kernel(nested)._cache, KernelCache)
    assert not isinstance(kernel(outside)._cache, KernelCache)


def test_all_of_our_kernels_are_cached():
    kernels = [
        value
        for name, path in source_files().items()
        if "@kernel" in path.read_text(encoding="utf-8")
        for value in vars(importlib.import_module(name)).values()
        if isinstance(value, Dispatcher)
    ]
    assert kernels
    assert [k for k in kernels if not isinstance(k._cache, KernelCache)] == []


def test_the_stamp_finds_every_import_that_grimp_does():
    graph = grimp.build_graph("gtnpy", cache_dir=None)
    assert graph.modules == set(source_files())
    for module in graph.modules:
        assert graph.find_modules_directly_imported_by(module) <= imported_by(module), module


def test_kernels_run_where_nothing_is_writable(copy):
    copy.cache.touch()
    nowhere = {"HOME": str(copy.cache), "XDG_CACHE_HOME": str(copy.cache)}
    assert [copy.run(**nowhere), copy.run(**nowhere)] == ["1 compiled", "1 compiled"]
    home = dict.fromkeys(nowhere, str(copy.package.parent / "home"))
    assert [copy.run(**home), copy.run(**home)] == ["1 compiled", "1 cached"]


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="permissions would not bind")
def test_a_cache_that_has_become_read_only_still_serves(copy):
    assert copy.run() == "1 compiled"
    copy.cache.chmod(0o555)
    assert copy.run(HOME=os.devnull, XDG_CACHE_HOME=os.devnull) == "1 cached"
    copy.cache.chmod(0o755)
