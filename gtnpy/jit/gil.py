"""A Numba compiler whose functions release the GIL only when their arrays are large.

Getting the GIL back from a busy thread takes up to 5 ms, so a kernel that runs for microseconds
must keep it. Numba's own `nogil` is all or nothing. Long kernels also look for Ctrl-C here.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils, compiler, compiler_machinery, lowering, typed_passes
from numba.extending import intrinsic

RELEASE_ABOVE = 16_384  # Elements in all of a call's arrays: some tens of microseconds of work.
POLL_EVERY = 1 << 24  # Steps of a few nanoseconds between two calls of `interrupted`.


@intrinsic
def interrupted(typing: Any) -> Any:
    """Runs Python's signal handlers. If one raises, return at once: the kernel's caller gets that."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python, kind = context.get_python_api(builder), ir.FunctionType(ir.IntType(32), [])
        state = python.gil_ensure()
        check = cgutils.get_or_insert_function(builder.module, kind, "PyErr_CheckSignals")
        with builder.if_then(cgutils.is_null(builder, python.err_occurred())):
            builder.call(check, [])
        raised = cgutils.is_not_null(builder, python.err_occurred())
        python.gil_release(state)
        return raised

    return types.boolean(), generate


class _Lower(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        builder, size = self.builder, self.context.get_constant(types.intp, 0)
        arguments = list(zip(self.fndesc.argtypes, self.fnargs, strict=True))
        for kind, value in arguments:
            if isinstance(kind, types.BaseTuple):
                arguments += zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
            elif isinstance(kind, types.Array):
                array = self.context.make_array(kind)(self.context, builder, value)
                size = builder.add(size, array.nitems)
        self.is_large = builder.icmp_signed(">", size, size.type(RELEASE_ABOVE))
        python = self.context.get_python_api(builder)
        self.thread_state = builder.alloca(python.voidptr)
        with builder.if_then(self.is_large):
            builder.store(python.save_thread(), self.thread_state)

    def post_lower(self) -> None:
        # A raised exception leaves through a `ret` too.
        builder = self.builder
        for block in [b for b in self.function.blocks if isinstance(b.terminator, ir.Ret)]:
            status = block.instructions.pop().return_value
            block.terminator = None
            builder.position_at_end(block)
            python = self.context.get_python_api(builder)
            with builder.if_then(self.is_large):
                python.restore_thread(builder.load(self.thread_state))
            signalled = cgutils.is_not_null(builder, python.err_occurred())
            builder.ret(builder.select(signalled, callconv.RETCODE_EXC, status))
        super().post_lower()


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "gtnpy_lowering"

    @property
    def lowering_class(self) -> Any:
        return _Lower


class Compiler(compiler.CompilerBase):
    """For functions that only Python calls: one called from another would release twice."""

    def define_pipelines(self) -> Any:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in manager.passes
        ]
        manager.finalize()
        return [manager]
