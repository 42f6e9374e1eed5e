"""Leaves out the work of compiling that kernels do not need.

numba optimises every function that it meets three times, each time with all that it calls, and makes
machine code for it. Only the function that Python calls needs any of that.
"""

import itertools
import secrets
from typing import Any

from numba.core import bytecode, compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager

_WRAPPER = "_ZN7cpython"  # how the name of a function for Python to call begins

# Symbols are told apart by this count, and code from several processes meets in one.
bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


class Pipeline(compiler.CompilerBase):
    """Without the passes for closures, `with`, literals and arithmetic on whole arrays."""

    def compile_extra(self, func: Any) -> Any:
        """The compiler's lock is held, so nobody else's functions are touched."""
        codegen = self.state.targetctx.codegen()
        if codegen._library_class is _Library:
            return super().compile_extra(func)
        set_env, address_of = codegen.set_env, codegen._engine.get_global_value_address
        codegen._library_class = _Library
        codegen.set_env = lambda name, env: address_of(name) and set_env(name, env)
        try:
            return super().compile_extra(func)
        finally:
            del codegen._library_class, codegen.set_env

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
        self._is_entry |= any(function.name.startswith(_WRAPPER) for function in module.functions)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        if self._is_entry:
            for function in self._final_module.functions:
                if not (function.is_declaration or function.name.startswith(_WRAPPER)):
                    function.linkage = "internal"
            passes, builder = self._codegen._module_pass_manager(opt=2)
            passes.run(self._final_module, builder)

    def _finalize_final_module(self) -> None:
        if self._is_entry:
            super()._finalize_final_module()
        self._finalized = True
