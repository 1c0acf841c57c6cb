"""`Lanes` that start at any element of a plain array, which is how a block reads its neighbours."""

from __future__ import annotations

from typing import Any

from numba import types

from ..lanes import _NUMBERS, _intrinsic


@_intrinsic
def sliding(typing: Any, values: Any) -> Any:
    """A view of float32 `values` in which an element is the `Lanes` that start there. It does not keep them alive."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(values)(context, builder, arguments[0])
        view = context.make_array(signature.return_type)(context, builder)
        data = builder.bitcast(source.data, view.data.type)
        shape, strides, size = source.shape, source.strides, source.itemsize
        context.populate_array(view, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
        return view._getvalue()

    return types.Array(_NUMBERS, values.ndim, "A", aligned=False)(values), emit
