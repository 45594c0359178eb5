"""Each change to Numba's private parts applies, or else says that it did not."""

import os
import re
import subprocess
import sys
import textwrap

import numba
import pytest
from numba.core import compiler, typed_passes
from reference import run_python

from gtnpy.jit.cache import attach_cache
from gtnpy.jit.decorators import inline, kernel, routine
from gtnpy.jit.patches import UnsupportedNumbaError

VERSION = re.escape(f"Numba {numba.__version__}")

PRIVATE_PARTS = [
    "caching.NullCache.load_overload",
    "caching.NullCache.save_overload",
    "callconv.RETCODE_EXC",
    "codegen.JITCodeLibrary._finalize_final_module",
    "codegen.JITCodeLibrary._optimize_final_module",
    "codegen.JITCodeLibrary._optimize_functions",
    "compiler.CompileResult._rebuild",
    "compiler.CompileResult._reduce",
    "compiler_lock.global_compiler_lock",
    "cpu.CPUTargetOptions._nrt",
    "lowering.Lower.post_lower",
    "lowering.Lower.pre_lower",
    "typed_passes.NativeLowering.lowering_class",
]


@pytest.mark.parametrize("part", PRIVATE_PARTS)
def test_a_numba_without_a_private_part_is_refused_on_import(part):
    owner, _, name = part.rpartition(".")
    code = f"""
        from numba.core import {part.partition(".")[0]}
        for holder in getattr({owner}, "__mro__", [{owner}]):
            if "{name}" in vars(holder):
                delattr(holder, "{name}")
        import gtnpy
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    errors = subprocess.run(command, capture_output=True, text=True).stderr
    assert re.search(f"UnsupportedNumbaError: .*{VERSION}: .* has no {name}", errors), errors


def test_a_pipeline_without_the_lowering_pass_is_refused(monkeypatch):
    usual_pipelines = compiler.Compiler.define_pipelines

    def with_another_lowering(self):
        (pipeline,) = usual_pipelines(self)
        others = {typed_passes.NativeLowering: typed_passes.NativeParforLowering}
        pipeline.passes = [(others.get(step, step), text) for step, text in pipeline.passes]
        return [pipeline]

    monkeypatch.setattr(compiler.Compiler, "define_pipelines", with_another_lowering)
    with pytest.raises(UnsupportedNumbaError, match=f"{VERSION}: .* no NativeLowering"):
        kernel(lambda x: x)(1)


def test_a_dispatcher_without_a_cache_is_refused():
    dispatcher = numba.njit(lambda x: x)
    del dispatcher._cache
    with pytest.raises(UnsupportedNumbaError, match=f"{VERSION}: .* has no _cache"):
        attach_cache(dispatcher)


def test_only_the_kernel_becomes_machine_code(monkeypatch):
    @routine
    def doubled(x):
        return 2 * x

    @inline
    def following(x):
        return x + 1

    assert kernel(lambda x: 2 * x + 1)(3) == 7  # Numba's own helpers are compiled by now.
    finished = []
    library = numba.core.codegen.JITCodeLibrary
    usual_finish = library._finalize_specific

    def finish(self):
        finished.append(self.name)
        usual_finish(self)

    monkeypatch.setattr(library, "_finalize_specific", finish)
    assert kernel(lambda x: following(doubled(x)))(3) == 7
    assert len(finished) == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_during_a_compilation_can_compile():
    code = """
        import os, signal, threading, time
        from numba.core.compiler_lock import global_compiler_lock
        from gtnpy.jit.decorators import kernel

        compiling = threading.Event()
        def compile_slowly():
            with global_compiler_lock:
                compiling.set()
                time.sleep(0.5)
        threading.Thread(target=compile_slowly).start()
        compiling.wait()
        if os.fork() == 0:
            signal.alarm(100)
            os._exit(kernel(lambda x: x + 1)(6))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code) == "7"


def test_with_the_compiler_switched_off_graphs_are_built_and_kernels_refuse():
    code = """
        import pickle
        import gtnpy as gtn

        g = gtn.Graph()
        g.add_node(True)
        g.add_node(False, True)
        g.add_arc(0, 1, 1, 1, 0.5)
        g = pickle.loads(pickle.dumps(g))
        frames = gtn.linear_graph(3, 2)
        chain = gtn.Graph.from_arrays([0], [1], [1], [1], [0.5], start=[0], accept=[1])
        print(g.num_arcs(), frames.num_arcs(), gtn.equal(g, chain))
        for call in (
            lambda: gtn.forward_score(g).item(),
            lambda: gtn.compose([g, g], [g])[0].num_arcs(),
            lambda: gtn.criterion.ctc_loss(frames, [1], 0).item(),
        ):
            try:
                print(call())
            except RuntimeError as error:
                print(error)
    """
    printed = run_python(code, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}).splitlines()
    refusal = "gtnpy's kernels cannot run as plain Python, so unset NUMBA_DISABLE_JIT"
    assert printed == ["1 6 True", refusal, refusal, refusal]
