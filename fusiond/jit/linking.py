"""Compiles an entry point and all the kernels under it as one program.

Left to itself, numba optimises each kernel and turns it into machine code, and does so again in each caller.
Here a kernel stays as LLVM's intermediate code until an entry point needs it. That takes half the time, and
lets the optimiser see every call of a kernel at once.
"""

from collections.abc import Callable, Iterator
from functools import cache
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import AbstractTemplate, infer_global


class _Program(JITCodeLibrary):  # type: ignore[misc]
    """Takes in the kernels that it calls, once each."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.modules: list[Any] = []
        self.callees: dict[Any, None] = {}

    def add_llvm_module(self, module: Any) -> None:
        self.modules.append(module)

    def add_linking_library(self, library: Any) -> None:
        self.callees[library] = None

    def reached(self, seen: set[Any]) -> Iterator[Any]:
        for callee in self.callees:
            if callee not in seen:
                seen.add(callee)
                yield callee
                if isinstance(callee, _Kernel):
                    yield from callee.reached(seen)

    def finalize(self) -> None:
        whole, *others = (module.clone() for module in self.modules)
        for module in others:
            whole.link_in(module)
        exported = {function.name for function in whole.functions if not function.is_declaration}
        for callee in self.reached(set()):
            if isinstance(callee, _Kernel):
                for module in callee.modules:
                    whole.link_in(module, preserve=True)
            else:
                super().add_linking_library(callee)
        for function in whole.functions:
            if not function.is_declaration and function.name not in exported:
                function.linkage = llvm.Linkage.internal
        super().add_llvm_module(whole)
        super().finalize()


class _Kernel(_Program):
    """Has no machine code of its own, unless a function that numba compiles in its usual way calls it."""

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        """Without machine code there is no place for the Python environment, which kernels never use."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class ProgramCompiler(Compiler):  # type: ignore[misc]
    library_class = _Program

    def define_pipelines(self) -> Any:
        self.state.library = self.library_class(
            self.state.targetctx.codegen(), self.state.func_id.func_qualname
        )
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class KernelCompiler(ProgramCompiler):
    library_class = _Kernel


def make_callable(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Lets compiled code call `function`, with positional arguments.

    It is compiled once for each set of types. `register_jitable` would do so again for each caller's options.
    """
    dispatcher = cache(lambda: numba.njit(**options)(function))

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            assert not keywords
            arguments = tuple(map(numba.types.unliteral, arguments))
            dispatcher().compile(arguments)
            return dispatcher().overloads[arguments].signature

        def get_impl_key(self, signature: Any) -> Any:
            return dispatcher().overloads[signature.args].entry_point

    infer_global(function, numba.types.Function(Call))
