"""A Numba compiler for callees: functions that only kernels call.

Numba optimises every function and makes machine code of it, and then does both again in each caller,
which holds its own copy. Leaving both to the kernel takes a third off the time to compile.
"""

from typing import Any

from numba.core import codegen, compiler

from gtnpy.jit.patches import overrides, require

require(codegen, "JITCodeLibrary")
require(compiler, "Compiler")


@overrides(
    "_optimize_functions",
    "_optimize_final_module",
    "_finalize_final_module",
    "get_pointer_to_function",
    "codegen",
)
class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    """Holds a callee as unoptimised LLVM code, which is only ever linked into a kernel."""

    def __init__(self, generator: Any) -> None:
        super().__init__(generator, "callee")
        require(self, "_finalized", "_finalize_dynamic_globals")
        require(generator, "_data_layout")
        self.data_layout = generator._data_layout

    def _optimize_functions(self, module: Any) -> None:
        """Numba's method also sets the data layout, which linking needs."""
        module.data_layout = self.data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        """Does Numba's bookkeeping, but makes no machine code."""
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        """The null pointer, which is Numba's answer for a function without machine code."""
        return 0

    @property
    def codegen(self) -> Any:
        """Numba asks for it only to call `set_env`, on machine code that does not exist here."""
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass


@overrides("define_pipelines")
class CalleeCompiler(compiler.Compiler):
    """Numba's usual passes, writing to a library that makes no machine code."""

    def define_pipelines(self) -> Any:
        require(self.state, "library", "flags")
        require(self.state.flags, "no_cfunc_wrapper")
        self.state.flags.no_cfunc_wrapper = True  # Nothing could call it.
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen())
        return super().define_pipelines()
