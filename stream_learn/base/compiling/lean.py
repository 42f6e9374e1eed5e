"""Leaves out the work of compiling that kernels do not need.

numba optimises every function that it meets three times, each time with all that it calls, and makes
machine code for it. Only the function that Python calls needs any of that.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target


@contextmanager
def lean() -> Iterator[None]:
    """While the compiler's lock is held, so that nobody else's functions are touched."""
    codegen: Any = cpu_target.target_context.codegen()
    set_env, engine = codegen.set_env, codegen._engine
    codegen._library_class = _Library
    codegen.set_env = lambda name, env: engine.get_global_value_address(name) and set_env(name, env)
    try:
        yield
    finally:
        del codegen._library_class, codegen.set_env


class Pipeline(compiler.CompilerBase):
    """Without the passes for closures, `with`, literals and arithmetic on whole arrays."""

    def define_pipelines(self) -> list[PassManager]:
        manager = PassManager("kernel")
        for step in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.IRLegalization,
            typed_passes.AnnotateTypes,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class _Library(JITCodeLibrary):
    _is_entry = False

    def add_ir_module(self, module: Any) -> None:
        self._is_entry |= any(function.name.startswith("_ZN7cpython") for function in module.functions)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        if self._is_entry:
            passes, builder = self._codegen._module_pass_manager(opt=2)
            passes.run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        if self._is_entry:
            super()._finalize_final_module()
        self._finalized = True
