"""SIMD vectors for kernels, as portable LLVM IR that becomes AVX-512, AVX2, SSE or NEON.

A vector has sixteen lanes, or sixty-four after `fourfold`. The usual operators work lane by lane, a scalar
operand takes the vector's type, and a comparison gives a mask for `where` and `bits`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from weald.runtime.pointers import Ones, Pointer, address_of, advanced, writing
from weald.runtime.primitives import Lowering, call_llvm, define, primitive

LANES = 16
PADDING = 2 * LANES  # Vectors read and write past the last element in use.
Lanes = Any  # A vector, in annotations.

_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: types.Type, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        self.is_float = isinstance(dtype, types.Float)
        self.is_signed = getattr(dtype, "signed", False)
        super().__init__(f"Vector[{dtype} x {count}]")

    @property
    def llvm_suffix(self) -> str:
        return f"v{self.count}{'f' if self.is_float else 'i'}{self.dtype.bitwidth}"


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        )


def _shuffle(builder: ir.IRBuilder, vector: ir.Value, order: list[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_I32, len(order)), order))


def _assemble(builder: ir.IRBuilder, values: list[ir.Value]) -> ir.Value:
    vector = ir.Constant(ir.VectorType(values[0].type, len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _I32(lane))
    return vector


def _broadcast(
    context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type, to: Vector
) -> ir.Value:
    if kind == to:
        return value
    return _shuffle(
        builder, _assemble(builder, [context.cast(builder, value, kind, to.dtype)]), [0] * to.count
    )


def _shared_vector(*kinds: types.Type) -> Vector | None:
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _lanewise(instruction: Callable[..., ir.Value], *, gives_mask: bool = False) -> Callable[..., Lowering]:
    def lowering(*kinds: types.Type) -> Lowering:
        if (vector := _shared_vector(*kinds)) is None:
            return None

        def emit(context: Any, builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
            operands = [
                _broadcast(context, builder, *pair, vector) for pair in zip(values, kinds, strict=True)
            ]
            return instruction(builder, vector, *operands)

        return Vector(types.boolean, vector.count) if gives_mask else vector, emit

    return lowering


def _arithmetic(on_integers: str, on_floats: str = "") -> Callable[..., Lowering]:
    return _lanewise(
        lambda builder, kind, *ab: getattr(builder, on_floats if kind.is_float else on_integers)(*ab)
    )


def _compare(builder: ir.IRBuilder, kind: Vector, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
    if kind.is_float:
        return builder.fcmp_ordered(symbol, a, b)
    return (builder.icmp_signed if kind.is_signed else builder.icmp_unsigned)(symbol, a, b)


def _comparison(symbol: str) -> Callable[..., Lowering]:
    return _lanewise(lambda builder, kind, a, b: _compare(builder, kind, symbol, a, b), gives_mask=True)


def _extreme(symbol: str) -> Callable[..., Lowering]:
    return _lanewise(lambda builder, kind, a, b: builder.select(_compare(builder, kind, symbol, a, b), a, b))


def _intrinsic(name: str) -> Callable[..., Lowering]:
    return _lanewise(
        lambda builder, kind, *values: call_llvm(
            builder, f"llvm.{name}.{kind.llvm_suffix}", values[0].type, *values
        )
    )


for _functions, _lowering_of in [
    ((operator.add, operator.iadd), _arithmetic("add", "fadd")),
    ((operator.sub, operator.isub), _arithmetic("sub", "fsub")),
    ((operator.mul, operator.imul), _arithmetic("mul", "fmul")),
    ((operator.truediv,), _arithmetic("sdiv", "fdiv")),
    ((operator.and_, operator.iand), _arithmetic("and_")),
    ((operator.or_, operator.ior), _arithmetic("or_")),
    ((operator.rshift,), _arithmetic("lshr")),
    ((operator.gt,), _comparison(">")),
    ((operator.ge,), _comparison(">=")),
    ((operator.lt,), _comparison("<")),
    ((operator.le,), _comparison("<=")),
    ((operator.eq,), _comparison("==")),
    ((operator.ne,), _comparison("!=")),
]:
    for _function in _functions:
        define(_function, _lowering_of, (Vector, Vector), (Vector, types.Number), (types.Number, Vector))
define(operator.invert, _arithmetic("not_"), (Vector,))

minimum = primitive(_extreme("<"))
maximum = primitive(_extreme(">"))
magnitude = primitive(_intrinsic("fabs"))
rounded = primitive(_intrinsic("rint"))
count_lane_bits = primitive(_intrinsic("ctpop"))


@primitive
def where(mask: Vector, yes: types.Type, no: types.Type) -> Lowering:
    """In each lane, `yes` where the mask is set and otherwise `no`."""
    vector = _shared_vector(yes, no) or Vector(yes, mask.count)
    return vector, lambda context, builder, chosen, a, b: builder.select(
        chosen, _broadcast(context, builder, a, yes, vector), _broadcast(context, builder, b, no, vector)
    )


@primitive
def either(_: types.Boolean, yes: types.Type, no: types.Type) -> Lowering:
    """`yes if chosen else no` with no branch, for a choice that the processor would often mispredict."""

    def emit(_: Any, builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
        choice = builder.select(*values)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return (yes, emit) if yes == no else None


def _has(context: Any, feature: str) -> bool:
    return f"+{feature}" in context.codegen().magic_tuple()[2].split(",")


def _has_avx512(context: Any) -> bool:
    return _has(context, "avx512bw") and _has(context, "avx512vl")


@primitive
def count_where(mask: Vector, kind: Vector) -> Lowering:
    """Adds one to the masked lanes of a vector of counts."""

    def emit(context: Any, builder: ir.IRBuilder, chosen: ir.Value, counts: ir.Value) -> ir.Value:
        if not _has_avx512(context) or kind.dtype != types.int16:
            return builder.sub(counts, builder.sext(chosen, counts.type))
        # LLVM turns a plain masked add into two instructions; a saturating one it leaves as one.
        one = ir.Constant(counts.type, [1] * kind.count)
        more = call_llvm(builder, f"llvm.sadd.sat.{kind.llvm_suffix}", counts.type, counts, one)
        return builder.select(chosen, more, counts)

    return kind, emit


@primitive
def splat(value: types.Type, like: Vector | Pointer) -> Lowering:
    """`value` in every lane, with the type of a vector or of a pointer's elements."""
    vector = like if isinstance(like, Vector) else Vector(like.dtype)
    return vector, lambda context, builder, scalar, _: _broadcast(context, builder, scalar, value, vector)


@primitive
def fourfold(kind: Vector) -> Lowering:
    """The vector four times over."""
    order = list(range(kind.count)) * 4
    return Vector(kind.dtype, len(order)), lambda _, builder, vector: _shuffle(builder, vector, order)


@primitive
def joined(*kinds: Vector) -> Lowering:
    """Four vectors end to end."""

    def pair(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
        count = 2 * a.type.count
        return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, count), list(range(count))))

    return Vector(kinds[0].dtype, 4 * LANES), lambda _, builder, a, b, c, d: pair(
        builder, pair(builder, a, b), pair(builder, c, d)
    )


@primitive
def permute(kind: Vector, _: Vector) -> Lowering:
    """The lanes that the second vector names. LLVM has no portable instruction for this."""

    def with_avx2(builder: ir.IRBuilder, vector: ir.Value, order: ir.Value) -> ir.Value:
        # It shuffles bytes, and only within each half, so each half is offered to every lane.
        def constant(value: int) -> ir.Value:
            return ir.Constant(order.type, [value] * LANES)

        as_bytes = ir.VectorType(ir.IntType(8), 2 * LANES)
        pairs = builder.bitcast(builder.add(builder.mul(order, constant(0x0202)), constant(0x0100)), as_bytes)
        halves = (_shuffle(builder, vector, list(range(start, start + 8)) * 2) for start in (0, 8))
        low, high = (
            call_llvm(builder, "llvm.x86.avx2.pshuf.b", as_bytes, builder.bitcast(half, as_bytes), pairs)
            for half in halves
        )
        from_high = builder.icmp_signed(">", order, constant(7))
        return builder.select(
            from_high, builder.bitcast(high, vector.type), builder.bitcast(low, vector.type)
        )

    def emit(context: Any, builder: ir.IRBuilder, vector: ir.Value, order: ir.Value) -> ir.Value:
        short = kind.dtype == types.int16
        if _has_avx512(context):
            name = "llvm.x86.avx512.permvar." + ("hi.256" if short else "si.512")
            return call_llvm(builder, name, vector.type, vector, order)
        if short and _has(context, "avx2"):
            return with_avx2(builder, vector, order)
        places = (builder.extract_element(order, _I32(lane)) for lane in range(kind.count))
        return _assemble(builder, [builder.extract_element(vector, place) for place in places])

    return kind, emit


@primitive
def lane_numbers() -> Lowering:
    return Vector(types.int32), lambda *_: ir.Constant(ir.VectorType(_I32, LANES), list(range(LANES)))


@primitive
def convert(kind: Vector, like: Any) -> Lowering:
    """The lanes as another type of number: that of a vector, of a pointer's elements, or a NumPy type."""
    result = Vector(like.dtype, kind.count)

    def emit(context: Any, builder: ir.IRBuilder, vector: ir.Value, _: ir.Value) -> ir.Value:
        wider = result.dtype.bitwidth > kind.dtype.bitwidth
        if kind.is_float != result.is_float:
            instruction = builder.fptosi if kind.is_float else builder.sitofp
        elif kind.is_float:
            instruction = builder.fpext if wider else builder.fptrunc
        else:
            instruction = (builder.sext if kind.is_signed else builder.zext) if wider else builder.trunc
        return instruction(vector, context.get_value_type(result))

    return result, emit


@primitive
def reinterpret(kind: Vector) -> Lowering:
    """The integers that have these floats' bits, or the floats that have these integers'."""
    result = Vector(getattr(types, f"{'int' if kind.is_float else 'float'}{kind.dtype.bitwidth}"), kind.count)
    return result, lambda context, builder, vector: builder.bitcast(vector, context.get_value_type(result))


@primitive
def exponent_and_fraction(kind: Vector) -> Lowering:
    """For positive floats: e and f with x = f * 2**e, and f between the square roots of 1/2 and 2."""
    floats = np.dtype(kind.dtype.name)
    integers = Vector(getattr(types, f"int{kind.dtype.bitwidth}"), kind.count)
    root_of_half = int(np.sqrt(0.5).astype(floats).view(integers.dtype.name))

    def emit(context: Any, builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        as_bits = context.get_value_type(integers)
        shift = ir.Constant(as_bits, [int(np.finfo(floats).nmant)] * kind.count)
        raw = builder.bitcast(vector, as_bits)
        exponent = builder.ashr(builder.sub(raw, ir.Constant(as_bits, [root_of_half] * kind.count)), shift)
        fraction = builder.bitcast(builder.sub(raw, builder.shl(exponent, shift)), vector.type)
        narrow = builder.trunc(exponent, ir.VectorType(_I32, kind.count))
        return context.make_tuple(
            builder, types.UniTuple(kind, 2), [builder.sitofp(narrow, vector.type), fraction]
        )

    return types.UniTuple(kind, 2), emit


def _reduction(lanewise: Callable[..., Lowering], n_left: int = 1) -> Callable[..., Lowering]:
    """Folds the halves of a vector together until `n_left` lanes are left: a fixed order, on every processor."""

    def lowering(kind: Vector) -> Lowering:
        def emit(context: Any, builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
            while (half := vector.type.count // 2) >= n_left:
                step = lanewise(Vector(kind.dtype, half), Vector(kind.dtype, half))
                assert step is not None
                halves = (_shuffle(builder, vector, list(range(start, start + half))) for start in (0, half))
                vector = step[1](context, builder, *halves)
            return vector if n_left > 1 else builder.extract_element(vector, _I32(0))

        return Vector(kind.dtype, n_left) if n_left > 1 else kind.dtype, emit

    return lowering


total = primitive(_reduction(_arithmetic("add", "fadd")))
smallest = primitive(_reduction(_extreme("<")))
largest = primitive(_reduction(_extreme(">")))
largest_of_four = primitive(_reduction(_extreme(">"), LANES))


@primitive
def lane(kind: Vector, _: types.Integer) -> Lowering:
    return kind.dtype, lambda _, builder, vector, index: builder.extract_element(vector, index)


@primitive
def bits(kind: Vector) -> Lowering:
    """A mask as an integer, with the first lane in the lowest bit."""
    return types.int64, lambda _, builder, mask: builder.zext(
        builder.bitcast(mask, ir.IntType(kind.count)), _I64
    )


@primitive
def count_bits(_: types.Integer) -> Lowering:
    return types.int64, lambda _, builder, word: builder.ctpop(word)


@primitive
def lowest_bit(_: types.Integer) -> Lowering:
    return types.int64, lambda _, builder, word: builder.cttz(word, ir.IntType(1)(0))


def _all_ones(pointer: Ones) -> Lowering:
    vector = Vector(pointer.dtype)
    return vector, lambda context, *_: ir.Constant(context.get_value_type(vector), [1] * LANES)


@primitive
def load(pointer: Pointer) -> Lowering:
    """Sixteen elements. Buffers are padded so that this may run past the last one in use."""
    vector = Vector(pointer.dtype)
    if isinstance(pointer, Ones):
        return _all_ones(pointer)

    def emit(context: Any, builder: ir.IRBuilder, first: ir.Value) -> ir.Value:
        address = address_of(context, builder, first, LANES)
        return builder.load(builder.bitcast(address, context.get_value_type(vector).as_pointer()), align=1)

    return vector, emit


def _store(context: Any, builder: ir.IRBuilder, first: ir.Value, vector: ir.Value) -> None:
    address = address_of(context, builder, first, vector.type.count)
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)


@primitive
def store(pointer: Pointer, kind: Vector) -> Lowering:
    return writing(pointer, _store) if pointer.dtype == kind.dtype else None


@primitive
def gather(pointer: Pointer, indices: Pointer, _: types.Integer) -> Lowering:
    """The elements at sixteen indices, each multiplied by a stride. Scalar loads beat AMD's gather."""
    if isinstance(pointer, Ones):
        return _all_ones(pointer)

    def emit(
        context: Any, builder: ir.IRBuilder, base: ir.Value, first: ir.Value, stride: ir.Value
    ) -> ir.Value:
        first = address_of(context, builder, first, LANES)
        places = [builder.zext(builder.load(builder.gep(first, [_I32(lane)])), _I64) for lane in range(LANES)]
        elements = (advanced(builder, base, builder.mul(at, stride)) for at in places)
        return _assemble(builder, [builder.load(address_of(context, builder, one, 1)) for one in elements])

    return Vector(pointer.dtype), emit


# For each mask of eight lanes, the order that brings its set lanes to the front.
_PACKINGS = np.argsort(
    ~np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little"), 1, "stable"
)


@primitive
def store_where(pointer: Pointer, kind: Vector, _: Vector) -> Lowering:
    """Stores the masked 32-bit lanes side by side, and anything at all in the rest of sixteen places."""

    def emit(
        context: Any, builder: ir.IRBuilder, address: ir.Value, vector: ir.Value, mask: ir.Value
    ) -> None:
        if _has_avx512(context):
            name = f"llvm.x86.avx512.mask.compress.{kind.llvm_suffix}"
            return _store(
                context, builder, address, call_llvm(builder, name, vector.type, vector, vector, mask)
            )
        address_of(context, builder, address, LANES)  # Every processor needs the room that AVX-512 does.
        packings = context.insert_const_bytes(
            builder.module, _PACKINGS.astype(np.uint8).tobytes(), "packings"
        )
        packings = builder.bitcast(packings, ir.VectorType(ir.IntType(8), 8).as_pointer())
        for half in (list(range(8)), list(range(8, 16))):
            chosen = builder.zext(builder.bitcast(_shuffle(builder, mask, half), ir.IntType(8)), _I64)
            order = builder.zext(
                builder.load(builder.gep(packings, [chosen]), align=1), ir.VectorType(_I32, 8)
            )
            values = _shuffle(builder, vector, half)
            picked = [
                builder.extract_element(values, builder.extract_element(order, _I32(i))) for i in range(8)
            ]
            _store(context, builder, address, _assemble(builder, picked))
            address = advanced(builder, address, builder.ctpop(chosen))

    return writing(pointer, emit) if pointer.dtype == kind.dtype and kind.dtype.bitwidth == 32 else None
