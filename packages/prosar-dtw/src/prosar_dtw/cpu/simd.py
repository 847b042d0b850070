"""A SIMD value type for numba, and the few operations on it that the kernels need.

LLVM's auto-vectoriser cannot keep a recurrence in registers, so the kernels spell out their
vectors. The types are LLVM's portable ones, which it splits to fit AVX2, AVX-512 or NEON.
Sizes are in bytes. Offsets count elements of a C-contiguous array and are not checked.
"""

# numba derives its typing from these functions' parameters, which are not Python values.
# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator, misc"

import operator

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype, lanes):
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager, vector):
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _define(symbol, instruction):
    type_callable(symbol)(lambda _: lambda a, b: a if isinstance(a, Vector) and a == b else None)
    lower_builtin(symbol, Vector, Vector)(lambda _, builder, __, args: instruction(builder, *args))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)


def _pointer(context, builder, signature, args, vector):
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _shuffle(builder, first, second, order):
    mask = ir.Constant(ir.VectorType(_INT32, len(order)), order)
    return builder.shuffle_vector(first, second, mask)


def splat(builder, vector, scalar):
    one = builder.insert_element(vector(ir.Undefined), scalar, _INT32(0))
    return _shuffle(builder, one, one, [0] * vector.count)


@intrinsic(prefer_literal=True)
def zeros(_, array, size):
    """A vector of `size` bytes of the array's element type."""
    vector = Vector(array.dtype, size.literal_value * 8 // array.dtype.bitwidth)
    return vector(array, size), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def width(_, vector):
    """The number of lanes, as a constant."""
    return types.intp(vector), lambda context, *_: context.get_constant(types.intp, vector.lanes)


@intrinsic
def load(_, array, offset, like):
    def generate(context, builder, signature, args):
        return builder.load(_pointer(context, builder, signature, args, args[2].type), align=1)

    return like(array, types.intp, like), generate


@intrinsic
def store(_, array, offset, value):
    """Write a vector or a scalar."""

    def generate(context, builder, signature, args):
        builder.store(args[2], _pointer(context, builder, signature, args, args[2].type), align=1)

    return types.none(array, types.intp, value), generate


@intrinsic
def element(_, array, offset):
    def generate(context, builder, signature, args):
        scalar = context.get_value_type(array.dtype)
        return builder.load(_pointer(context, builder, signature, args, scalar))

    return array.dtype(array, types.intp), generate


@intrinsic
def broadcast(_, array, offset, like):
    """One element of an array in every lane."""

    def generate(context, builder, signature, args):
        scalar = builder.load(_pointer(context, builder, signature, args, args[2].type.element))
        return splat(builder, args[2].type, scalar)

    return like(array, types.intp, like), generate


@intrinsic
def full(_, scalar, like):
    return like(like.dtype, like), lambda _, builder, __, a: splat(builder, a[1].type, a[0])


@intrinsic
def ramp(_, like):
    """0, 1, 2, ..."""
    values = [float(lane) for lane in range(like.lanes)]
    return like(like), lambda _, __, ___, args: ir.Constant(args[0].type, values)


@intrinsic
def lane(_, vector, index):
    return vector.dtype(vector, types.intp), lambda _, builder, __, a: builder.extract_element(*a)


@intrinsic
def shift_in(_, vector, source):
    """Move every lane up by one, and fill the first from the last lane of `source`."""
    order = list(range(vector.lanes - 1, 2 * vector.lanes - 1))
    return vector(vector, source), lambda _, builder, __, a: _shuffle(builder, a[1], a[0], order)


def _choose(comparison):
    def generate(_, builder, __, args):
        return builder.select(builder.fcmp_ordered(comparison, *args), *args)

    return generate


@intrinsic
def minimum(_, a, b):
    """Gives `b` where either is NaN."""
    return a(a, b), _choose("<")


@intrinsic
def maximum(_, a, b):
    """Gives `b` where either is NaN."""
    return a(a, b), _choose(">")


@intrinsic
def infinite_outside(_, vector, position, low, high):
    """Infinity in the lanes whose `position` is below `low` or above `high`."""

    def generate(_, builder, __, args):
        values, position_, low_, high_ = args
        inside = builder.and_(
            builder.fcmp_ordered(">=", position_, low_),
            builder.fcmp_ordered("<=", position_, high_),
        )
        return builder.select(inside, values, values.type([float("inf")] * vector.lanes))

    return vector(vector, position, low, high), generate


@intrinsic
def less_bits(_, a, b):
    """An integer whose bit `k` is set where lane `k` of `a` is less than that of `b`."""

    def generate(context, builder, _, args):
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(a.lanes))
        return builder.zext(bits, context.get_value_type(types.intp))

    return types.intp(a, b), generate


@intrinsic
def less_bytes(_, a, b):
    """A byte for each lane, whose bit `k` is set where `a[k]` is less than `b[k]`.

    `a` and `b` are tuples of up to eight vectors.
    """
    lanes, bits = a.dtype.lanes, a.dtype.dtype.bitwidth

    def generate(_, builder, __, args):
        wide = ir.VectorType(ir.IntType(bits), lanes)
        result = wide(None)
        pairs = zip(*(cgutils.unpack_tuple(builder, side) for side in args), strict=True)
        for k, pair in enumerate(pairs):
            with_bit = builder.or_(result, wide([1 << k] * lanes))
            result = builder.select(builder.fcmp_ordered("<", *pair), with_bit, result)
        return builder.trunc(result, ir.VectorType(ir.IntType(8), lanes))

    return Vector(types.uint8, lanes)(a, b), generate


@intrinsic
def transposed(_, array, starts, offset, like):
    """Four vectors end to end: lane `k` of vector `v` is element `starts[k] + offset + v`."""
    count = like.lanes

    def generate(context, builder, signature, args):
        four = context.get_value_type(Vector(array.dtype, 4))
        table = context.make_array(starts)(context, builder, args[1]).data
        pieces = []
        for k in range(count):
            at = builder.add(builder.load(builder.gep(table, [_INT32(k)])), args[2])
            pointer = _pointer(context, builder, signature, (args[0], at), four)
            pieces.append(builder.load(pointer, align=1))
        while len(pieces) > 2:
            joined = list(range(2 * pieces[0].type.count))
            pairs = zip(pieces[::2], pieces[1::2], strict=True)
            pieces = [_shuffle(builder, a, b, joined) for a, b in pairs]
        return _shuffle(
            builder, pieces[0], pieces[1], [4 * k + v for v in range(4) for k in range(count)]
        )

    return Vector(array.dtype, 4 * count)(array, starts, types.intp, like), generate


@intrinsic
def align_stack(_):
    """Align the calling function's stack for vectors.

    Otherwise vectors that LLVM spills straddle cache lines in some processes, by the luck of
    where the stack lies, and the kernel runs at a third of its speed.
    """

    def generate(_, builder, __, ___):
        slot = cgutils.alloca_once(builder, _INT32)
        slot.align = 64
        keep_alive = ir.FunctionType(ir.VoidType(), [slot.type])
        builder.asm(keep_alive, "", "r", [slot], side_effect=True)

    return types.none(), generate
