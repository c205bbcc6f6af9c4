"""Arrays as bare pointers, for use inside kernels.

A Numba array is seven fields and a reference count, and each index is tested for being negative. A pointer
is one register, which makes hot loops shorter and halves the time to compile. `pointer + n` advances it.
A kernel starts by converting its arguments, as in `targets = pointers(given_targets)`.

While bounds are checked, a pointer is its array's address, its position in that array and the array's length.
So a primitive never uses one as an address, but asks `address_of` for the elements that it will touch.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import if_unlikely, intp_t, make_anonymous_struct, voidptr_t
from numba.extending import models, register_model

from weald.runtime.jit import CHECKING_BOUNDS
from weald.runtime.primitives import Lowering, call_llvm, define, primitive

# In annotations: a contiguous NumPy array on the Python side, and its pointer inside a kernel.
Buffer = Any


class Pointer(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"{type(self).__name__}[{dtype}]")


class Ones(Pointer):
    """What a zero-dimensional array becomes: every element reads as one, and writes go nowhere.

    Code written for weights is thus compiled a second time for unweighted rows, without that arithmetic.
    """


def ones(dtype: type) -> np.ndarray:
    return np.ones((), dtype)


def aligned_zeros(count: int, dtype: Any) -> np.ndarray:
    """Zeros from the start of a cache line, since a SIMD load across two costs twice as much. 64 more follow."""
    size = (count + 64) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype)


def constant_if_false(flag: bool) -> bool:
    """For a flag in a named tuple. If it is false, kernels compile it as a constant, and drop their branches on it."""
    return cast(bool, flag or None)


@register_model(Ones)
@register_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pointer) -> None:
        address = manager.lookup(kind.dtype).get_data_type().as_pointer()
        checked = ir.LiteralStructType([address, intp_t, intp_t])
        super().__init__(manager, kind, checked if CHECKING_BOUNDS else address)


def advanced(builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value) -> ir.Value:
    if not CHECKING_BOUNDS:
        return builder.gep(pointer, [offset])
    return builder.insert_value(pointer, builder.add(builder.extract_value(pointer, 1), offset), 1)


def address_of(context: Any, builder: ir.IRBuilder, pointer: ir.Value, count: int) -> ir.Value:
    """The address of `count` elements that are about to be read or written."""
    if not CHECKING_BOUNDS:
        return pointer
    start, position, length = (builder.extract_value(pointer, field) for field in range(3))
    if count:
        before = builder.icmp_signed("<", position, intp_t(0))
        after = builder.icmp_signed(">", position, builder.sub(length, intp_t(count)))
        with if_unlikely(builder, builder.or_(before, after)):
            function = f"{context.fndesc.modname}.{context.fndesc.qualname}"
            context.call_conv.return_user_exc(builder, IndexError, (f"{function} went outside an array",))
    return builder.gep(start, [position])


def _pointer_type(kind: types.Type) -> types.Type:
    if isinstance(kind, types.Array):
        return (Pointer if kind.ndim else Ones)(kind.dtype)
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([_pointer_type(field) for field in kind], kind.instance_class)
    return types.boolean if kind == types.none else kind


def _pointer_value(context: Any, builder: ir.IRBuilder, kind: types.Type, value: ir.Value) -> ir.Value:
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        if CHECKING_BOUNDS:
            return make_anonymous_struct(builder, [array.data, intp_t(0), array.nitems])
        return array.data
    if isinstance(kind, types.BaseNamedTuple):
        fields = [
            _pointer_value(context, builder, field, builder.extract_value(value, position))
            for position, field in enumerate(kind)
        ]
        return context.make_tuple(builder, _pointer_type(kind), fields)
    return context.get_constant(types.boolean, False) if kind == types.none else value


@primitive
def pointers(kind: types.Type) -> Lowering:
    """An array's pointer, or a named tuple with every array in it replaced so. The caller keeps them alive."""
    return _pointer_type(kind), lambda context, builder, value: _pointer_value(context, builder, kind, value)


@primitive
def is_ones(kind: Pointer) -> Lowering:
    return types.boolean, lambda context, *_: context.get_constant(types.boolean, isinstance(kind, Ones))


@primitive
def prefetch(_: Pointer) -> Lowering:
    """Starts to load an element into the cache before a loop needs it."""

    def emit(context: Any, builder: ir.IRBuilder, pointer: ir.Value) -> None:
        address = address_of(context, builder, pointer, 0)  # It may point anywhere.
        read, keep, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        call_llvm(
            builder, "llvm.prefetch.p0", ir.VoidType(), builder.bitcast(address, voidptr_t), read, keep, data
        )

    return types.none, emit


def _is_indexing(pointer: types.Type, index: types.Type) -> bool:
    return isinstance(pointer, Pointer) and isinstance(index, types.Integer)


def _advance(pointer: Pointer, index: types.Type) -> Lowering:
    def emit(context: Any, builder: ir.IRBuilder, address: ir.Value, offset: ir.Value) -> ir.Value:
        return advanced(builder, address, context.cast(builder, offset, index, types.intp))

    return (pointer, emit) if _is_indexing(pointer, index) else None


def _read(pointer: Pointer, index: types.Type) -> Lowering:
    if (advance := _advance(pointer, index)) is None:
        return None
    if isinstance(pointer, Ones):
        return pointer.dtype, lambda context, *_: context.get_constant(pointer.dtype, 1)
    return pointer.dtype, lambda context, builder, *values: context.unpack_value(
        builder, pointer.dtype, address_of(context, builder, advance[1](context, builder, *values), 1)
    )


def _write(pointer: Pointer, index: types.Type, kind: types.Type) -> Lowering:
    if (advance := _advance(pointer, index)) is None:
        return None

    def emit(
        context: Any, builder: ir.IRBuilder, address: ir.Value, offset: ir.Value, value: ir.Value
    ) -> None:
        converted = context.cast(builder, value, kind, pointer.dtype)
        element = address_of(context, builder, advance[1](context, builder, address, offset), 1)
        context.pack_value(builder, pointer.dtype, converted, element)

    return writing(pointer, emit)


def writing(pointer: Pointer, emit: Callable[..., None]) -> Lowering:
    """The lowering of an operation that writes through `pointer`."""
    return types.none, (lambda *_: None) if isinstance(pointer, Ones) else emit


define(operator.add, _advance, (Pointer, types.Integer))
define(operator.getitem, _read, (Pointer, types.Integer))
define(operator.setitem, _write, (Pointer, types.Integer, types.Any))
