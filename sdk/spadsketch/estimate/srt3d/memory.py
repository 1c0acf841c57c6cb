"""Two ways for a kernel to read `Lanes` from plain float32 arrays."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from ..lanes import _NUMBERS, WIDTH


@intrinsic
def sliding(typing: Any, values: NDArray[np.float32]) -> Any:
    """A view in which an element is the `Lanes` that start there. It lasts only as long as `values` does."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(values)(context, builder, arguments[0])
        view = context.make_array(signature.return_type)(context, builder)
        data = builder.bitcast(source.data, view.data.type)
        shape, strides, size = source.shape, source.strides, source.itemsize
        context.populate_array(view, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return view._getvalue()

    return types.Array(_NUMBERS, values.ndim, "A", aligned=False)(values), emit


@intrinsic
def two_columns(typing: Any, matrix: NDArray[np.float32], first: int, column: int) -> Any:
    """`column` and the next of a contiguous matrix, from row `first` down. Lanes past the last row repeat it.

    One 64-bit load a lane is five times as fast as the gathers and scatters that a plain loop compiles to.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, index = context.make_array(matrix)(context, builder, arguments[0]), ir.IntType(32)
        height, width = cgutils.unpack_tuple(builder, source.shape)
        last, pairs = builder.sub(height, height.type(1)), ir.VectorType(ir.DoubleType(), WIDTH)(ir.Undefined)
        for lane in range(WIDTH):
            row = builder.add(arguments[1], height.type(lane))
            row = builder.select(builder.icmp_signed("<", row, last), row, last)
            address = builder.gep(source.data, [builder.add(builder.mul(row, width), arguments[2])])
            pair = builder.load(builder.bitcast(address, ir.DoubleType().as_pointer()), align=4)
            pairs = builder.insert_element(pairs, pair, index(lane))
        both = builder.bitcast(pairs, ir.VectorType(ir.FloatType(), 2 * WIDTH))
        picks = (ir.VectorType(index, WIDTH)(list(range(side, 2 * WIDTH, 2))) for side in (0, 1))
        return context.make_tuple(
            builder, signature.return_type, [builder.shuffle_vector(both, both, p) for p in picks]
        )

    return types.UniTuple(_NUMBERS, 2)(matrix, types.intp, types.intp), emit
