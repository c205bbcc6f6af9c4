"""Defines operations for kernels directly as LLVM instructions.

Numba's `overload` compiles a function for each use; a primitive costs the compiler next to nothing.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

# Given the Numba types of the arguments: the result's type, and a function of (context, builder, *values)
# that emits it. None where the operation does not apply to those types.
Lowering = tuple[types.Type, Callable[..., Any]] | None


def define(
    function: Callable[..., Any], lowering_of: Callable[..., Lowering], *patterns: tuple[Any, ...]
) -> None:
    """Makes `function` callable in kernels, for arguments whose types match one of `patterns`."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], _: Any) -> Any:
            arguments = tuple(map(types.unliteral, arguments))
            lowering = lowering_of(*arguments)
            return lowering and lowering[0](*arguments)

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        lowering = lowering_of(*signature.args)
        assert lowering is not None
        result = lowering[1](context, builder, *values)
        return context.get_dummy_value() if lowering[0] == types.none else result

    infer_global(function, types.Function(Template))
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)


def primitive(lowering_of: Callable[..., Lowering]) -> Callable[..., Any]:
    """Decorates a function from types to a `Lowering`, and gives the function that kernels call by that name."""
    define(lowering_of, lowering_of, (types.VarArg(types.Any),))
    return lowering_of


def call_llvm(
    builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value, **flags: Any
) -> ir.Value:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **flags)
