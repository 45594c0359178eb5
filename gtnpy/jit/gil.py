"""A Numba compiler whose kernels release the GIL only when their arrays are large.

Getting the GIL back from a busy thread takes up to 5 ms, so a kernel that runs for microseconds
must keep it: beside such a thread, `nogil` makes small losses 30 times as slow. So
each kernel is compiled as if it were:

    is_large = sum(array.nbytes for array in arguments) > RELEASE_ABOVE
    if is_large: release the GIL
    run the body
    if is_large: take the GIL back
    if Python has an exception, such as one left by `interrupted`: raise it
"""

import gc
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils, compiler, compiler_machinery, lowering, typed_passes
from numba.extending import intrinsic

from gtnpy.jit.patches import overrides, require, unsupported

RELEASE_ABOVE = 1 << 16  # Bytes in all of a call's arrays: some tens of microseconds of work.
POLL_EVERY = 1 << 24  # Steps of a few nanoseconds between two calls of `interrupted`.

require(callconv, "RETCODE_EXC")
require(compiler, "Compiler")
require(lowering, "Lower")
require(typed_passes, "NativeLowering")


@intrinsic
def interrupted(typing_context: Any) -> Any:
    """Runs Python's signal handlers, and returns whether one has raised, as Ctrl-C's does.

    If so, the kernel should return at once. Its caller gets the exception in place of the result.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        check_signals = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.IntType(32), []), "PyErr_CheckSignals"
        )
        gil_state = python.gil_ensure()
        with builder.if_then(cgutils.is_null(builder, python.err_occurred())):
            builder.call(check_signals, [])
        has_raised = cgutils.is_not_null(builder, python.err_occurred())
        python.gil_release(gil_state)
        return has_raised

    return types.boolean(), emit


@overrides("pre_lower", "post_lower")
class _LowerKernel(lowering.Lower):
    """Turns a kernel into LLVM code, with the handling of the GIL before and after its body."""

    def pre_lower(self) -> None:
        super().pre_lower()
        require(self, "builder", "context", "fnargs", "fndesc", "function")
        builder = self.builder
        size = self._count_bytes()
        self.is_large = builder.icmp_signed(">", size, size.type(RELEASE_ABOVE))
        python = self.context.get_python_api(builder)
        self.thread_state = builder.alloca(python.voidptr)
        with builder.if_then(self.is_large):
            builder.store(python.save_thread(), self.thread_state)

    def post_lower(self) -> None:
        # An exception that the body raises leaves through a `ret` too.
        exits = [block for block in self.function.blocks if isinstance(block.terminator, ir.Ret)]
        if not exits:
            raise unsupported("a kernel's code has no return at which to take the GIL back")
        for block in exits:
            self._rewrite_exit(block)
        super().post_lower()

    def _count_bytes(self) -> Any:
        """Emits the sum of the bytes of the array arguments, with those in tuples at any depth."""
        builder = self.builder
        size = self.context.get_constant(types.intp, 0)
        waiting = list(zip(self.fndesc.argtypes, self.fnargs, strict=True))
        while waiting:
            numba_type, value = waiting.pop(0)
            if isinstance(numba_type, types.BaseTuple):
                waiting += zip(numba_type, cgutils.unpack_tuple(builder, value), strict=True)
            elif isinstance(numba_type, types.Array):
                array = self.context.make_array(numba_type)(self.context, builder, value)
                size = builder.add(size, builder.mul(array.nitems, array.itemsize))
        return size

    def _rewrite_exit(self, block: Any) -> None:
        """Replaces a block's `ret` with code that takes the GIL back, and then returns."""
        builder = self.builder
        status = block.instructions.pop().return_value
        block.terminator = None
        builder.position_at_end(block)
        python = self.context.get_python_api(builder)
        with builder.if_then(self.is_large):
            python.restore_thread(builder.load(self.thread_state))
        has_raised = cgutils.is_not_null(builder, python.err_occurred())
        builder.ret(builder.select(has_raised, callconv.RETCODE_EXC, status))


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
@overrides("lowering_class", "_name")
class _KernelLoweringPass(typed_passes.NativeLowering):
    _name = "gtnpy_lowering"

    @property
    def lowering_class(self) -> Any:
        return _LowerKernel


@overrides("define_pipelines", "compile_extra")
class KernelCompiler(compiler.Compiler):
    """For functions that only Python calls: one called from another would release the GIL twice."""

    def define_pipelines(self) -> Any:
        pipelines = super().define_pipelines()
        for pipeline in pipelines:
            _replace_lowering_pass(pipeline)
        return pipelines

    def compile_extra(self, function: Any) -> Any:
        """Compiling makes millions of objects, and collecting them meanwhile adds a fifth to it."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


def _replace_lowering_pass(pipeline: Any) -> None:
    require(pipeline, "passes")
    for position, (step, description) in enumerate(pipeline.passes):
        if step is typed_passes.NativeLowering:
            pipeline.passes[position] = (_KernelLoweringPass, description)
            pipeline.finalize()
            return
    raise unsupported("its pipeline has no NativeLowering pass to replace")
