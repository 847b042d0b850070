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


def _pointer(context, builder, signature, args, vector):
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _shuffle(builder, first, second, order):
    mask = ir.Constant(ir.VectorType(_INT32, len(order)), order)
    return builder.shuffle_vector(first, second, mask)


def _splat(builder, vector, scalar):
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
        return _splat(builder, args[2].type, scalar)

    return like(array, types.intp, like), generate


@intrinsic
def full(_, scalar, like):
    return like(like.dtype, like), lambda _, builder, __, a: _splat(builder, a[1].type, a[0])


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
def add_square(_, total, value):
    """`total + value ** 2`, fused where the processor can."""

    def generate(_, builder, __, args):
        name = f"llvm.fmuladd.v{total.lanes}f{total.dtype.bitwidth}"
        function = ir.FunctionType(args[0].type, [args[0].type] * 3)
        fused = cgutils.get_or_insert_function(builder.module, function, name)
        return builder.call(fused, [args[1], args[1], args[0]])

    return total(total, value), generate


@intrinsic
def known(_, vector):
    """Zero in place of NaN."""

    def generate(_, builder, __, args):
        return builder.select(builder.fcmp_ordered("ord", *args, *args), *args, args[0].type(None))

    return vector(vector), generate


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
    """Bit `k` is set where lane `k` of `a` is less than that of `b`. At most 32 lanes."""

    def generate(_, builder, __, args):
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(a.lanes))
        return builder.zext(bits, _INT32)

    return types.uint32(a, b), generate
