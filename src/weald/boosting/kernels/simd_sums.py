"""The SIMD operations that histograms need beyond `runtime.simd`.

A row's gradient and hessian are a pair of 32-bit integers, and a histogram's slot is four: their sums, the
count of rows, and one unused. Integers add up to the same bits in any order, and so on any number of threads.
"""

from typing import Any

from llvmlite import ir
from numba import types

from weald.runtime.pointers import Pointer, address_of
from weald.runtime.primitives import Lowering, primitive
from weald.runtime.simd import LANES, Vector

SLOT = 4
_I32 = ir.IntType(32)
_SLOT = Vector(types.int32, SLOT)


def whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


def _read(context: Any, builder: ir.IRBuilder, first: ir.Value, count: int) -> ir.Value:
    address = address_of(context, builder, first, count)
    return builder.load(builder.bitcast(address, ir.VectorType(_I32, count).as_pointer()), align=4)


def _write(context: Any, builder: ir.IRBuilder, first: ir.Value, vector: ir.Value) -> None:
    address = address_of(context, builder, first, vector.type.count)
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)


def _pick(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, order: Any) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(order)), list(order)))


@primitive
def slot_of(*_: types.Integer) -> Lowering:
    def emit(_: Any, builder: ir.IRBuilder, *parts: ir.Value) -> ir.Value:
        slot = ir.Constant(ir.VectorType(_I32, SLOT), None)
        for at, part in enumerate(parts):
            slot = builder.insert_element(slot, part, _I32(at))
        return slot

    return _SLOT, emit


@primitive
def load_slot(_: Pointer) -> Lowering:
    return _SLOT, lambda context, builder, address: _read(context, builder, address, SLOT)


@primitive
def load_pair(_: Pointer) -> Lowering:
    """One row's pair as a slot, with a count of one."""
    count = ir.Constant(ir.VectorType(_I32, 2), [1, 0])
    return _SLOT, lambda context, builder, address: _pick(
        builder, _read(context, builder, address, 2), count, range(SLOT)
    )


@primitive
def add_to_slot(*_: types.Type) -> Lowering:
    return types.none, lambda context, builder, address, slot: _write(
        context, builder, address, builder.add(_read(context, builder, address, SLOT), slot)
    )


@primitive
def store_pairs(*_: types.Type) -> Lowering:
    """Sixteen gradients and sixteen hessians, as sixteen pairs."""
    order = [lane + side for lane in range(LANES) for side in (0, LANES)]
    return types.none, lambda context, builder, address, a, b: _write(
        context, builder, address, _pick(builder, a, b, order)
    )


@primitive
def load_slots(_: Pointer) -> Lowering:
    """Sixteen slots, as a vector each of gradients, hessians and counts."""
    result = types.UniTuple(Vector(types.int32), 3)

    def emit(context: Any, builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
        slots = _read(context, builder, address, SLOT * LANES)
        parts = [_pick(builder, slots, slots, range(part, SLOT * LANES, SLOT)) for part in range(3)]
        return context.make_tuple(builder, result, parts)

    return result, emit


@primitive
def running_total(kind: Vector) -> Lowering:
    """The cumulative sum of the lanes."""

    def emit(_: Any, builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        zeros = ir.Constant(vector.type, None)
        for step in (1, 2, 4, 8):
            vector = builder.add(vector, _pick(builder, zeros, vector, range(LANES - step, 2 * LANES - step)))
        return vector

    return kind, emit


@primitive
def last_lane(kind: Vector) -> Lowering:
    """The last lane, in every lane."""
    return kind, lambda _, builder, vector: _pick(builder, vector, vector, [LANES - 1] * LANES)
