"""LLVM's attributes of a function, for which Numba has no options, through a pass of our own in its compiler."""

from typing import Any

from numba import types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.untyped_passes import IRProcessing
from numba.extending import intrinsic


def compiler_with(*attributes: str) -> type:
    """A `pipeline_class`. It has each function call an intrinsic, which adds the attributes and leaves no code."""

    @intrinsic
    def mark(_: Any) -> Any:
        def generate(_: Any, builder: Any, *__: Any) -> None:
            for attribute in attributes:
                builder.function.attributes.add(attribute)

        return types.void(), generate

    @register_pass(mutates_CFG=False, analysis_only=False)
    class Mark(FunctionPass):
        _name = "_".join(["brlbench", *attributes])

        def __init__(self) -> None:
            super().__init__()

        def run_pass(self, state: Any) -> bool:
            block = state.func_ir.blocks[min(state.func_ir.blocks)]
            function, result = (block.scope.make_temp(block.loc) for _ in range(2))
            block.insert_before_terminator(ir.Assign(ir.Global("mark", mark, block.loc), function, block.loc))
            block.insert_before_terminator(ir.Assign(ir.Expr.call(function, (), (), block.loc), result, block.loc))
            return True

    class Compiler(CompilerBase):
        def define_pipelines(self) -> list[Any]:
            passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
            passes.add_pass_after(Mark, IRProcessing)
            passes.finalize()
            return [passes]

    return Compiler
