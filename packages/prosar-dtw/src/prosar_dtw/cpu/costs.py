"""The innermost loop of both CPU kernels: squared differences, summed over channels.

It is written in LLVM's own terms, with the first channel apart from the rest. Compiled from
Python, the same loop kept its sums on the stack and not in registers.
"""

# numba derives its typing from the function's parameters, which are not Python values.
# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator, misc"

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from prosar_dtw.cpu.simd import splat


@intrinsic
def add_squares(_, totals, x, starts, y, offset, stride, channels, gaps):
    """Add `(x - y) ** 2` of every channel to each vector in the tuple `totals`.

    Channel `c` of `y` is the vector at `offset + c * stride`. That of `x` is, for total `k`,
    the element `starts[k] + c` in every lane or, if `starts` is None, vector `[c, k]`.
    With `gaps`, a difference that is NaN counts as zero.
    """

    def generate(context, builder, signature, args):
        sums = [
            cgutils.alloca_once_value(builder, v) for v in cgutils.unpack_tuple(builder, args[0])
        ]
        vector = context.get_value_type(totals.dtype)
        x_data = context.make_array(x)(context, builder, args[1]).data
        y_data = builder.gep(context.make_array(y)(context, builder, args[3]).data, [args[4]])
        step, count, has_gaps = args[5:]
        name = f"llvm.fmuladd.v{vector.count}f{x.dtype.bitwidth}"
        function = ir.FunctionType(vector, [vector] * 3)
        multiply_add = cgutils.get_or_insert_function(builder.module, function, name)

        def vector_at(data, at):
            pointer = builder.bitcast(builder.gep(data, [at]), vector.as_pointer())
            return builder.load(pointer, align=1)

        def x_value(k, channel):
            if starts == types.none:
                first = builder.mul(channel, count.type(len(sums) * vector.count))
                return vector_at(x_data, builder.add(first, count.type(k * vector.count)))
            row = builder.gep(x_data, [builder.extract_value(args[2], k)])
            return splat(builder, vector, builder.load(builder.gep(row, [channel])))

        def add_channel(channel, skip_nan):
            y_value = vector_at(y_data, builder.mul(channel, step))
            for k, total in enumerate(sums):
                value = builder.fsub(x_value(k, channel), y_value)
                if skip_nan:
                    known = builder.fcmp_ordered("ord", value, value)
                    value = builder.select(known, value, vector(None))
                builder.store(
                    builder.call(multiply_add, [value, value, builder.load(total)]), total
                )

        with builder.if_else(has_gaps, likely=False) as branches:
            for branch, skip_nan in zip(branches, (True, False), strict=True):
                with branch:
                    add_channel(count.type(0), skip_nan)
                    with cgutils.for_range(builder, count, start=count.type(1)) as loop:
                        add_channel(loop.index, skip_nan)
        return context.make_tuple(builder, totals, [builder.load(total) for total in sums])

    return totals(totals, x, starts, y, types.intp, types.intp, types.intp, types.boolean), generate
