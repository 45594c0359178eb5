"""A Numba compiler for functions that only kernels call.

Numba optimises every function and makes machine code of it, and then does both again in each caller,
which holds its own copy. Leaving both to the kernel takes a quarter off the time to compile.
"""

from typing import Any

from numba.core import codegen, compiler


class _Unfinished(codegen.JITCodeLibrary):
    """Code that is only ever linked into a kernel."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        """Numba asks for it only to call `set_env`, on machine code that does not exist here."""
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass


class CalleeCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _Unfinished(self.state.targetctx.codegen(), "callee")
        return super().define_pipelines()
