"""Short vector operations that numba does not find by itself. LLVM makes them portable."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

LANES = 4


def aligned_zeros(rows: int, columns: int) -> NDArray[np.int64]:
    """An int64 matrix that starts on a cache line, so that fewer vectors straddle two."""
    room = np.zeros(rows * columns + 8, np.int64)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + rows * columns].reshape(rows, columns)


class _Lanes:
    """Loads and stores of consecutive 8-byte items, with no check of bounds."""

    def __init__(self, context: Any, builder: Any, lanes: int = LANES) -> None:
        self._context, self._builder, self._lanes = context, builder, lanes

    def pointer(self, kind: Any, array: Any, offset: Any = None) -> Any:
        data = self._context.make_array(kind)(self._context, self._builder, array).data
        data = data if offset is None else self._builder.gep(data, [offset])
        item = self._context.get_value_type(kind.dtype)
        return self._builder.bitcast(data, ir.VectorType(item, self._lanes).as_pointer())

    def load(self, kind: Any, array: Any, offset: Any = None) -> Any:
        return self._builder.load(self.pointer(kind, array, offset), align=8)

    def repeat(self, value: Any) -> Any:
        blank = ir.Constant(ir.VectorType(value.type, self._lanes), None)
        first = self._builder.insert_element(blank, value, ir.IntType(32)(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), self._lanes), None)
        return self._builder.shuffle_vector(first, blank, zeros)


@intrinsic  # type: ignore[untyped-decorator]
def add_lanes(typing: Any, target: Any, source: Any) -> Any:
    """`target[:LANES] += source[:LANES]`, for int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = _Lanes(context, builder)
        total = builder.add(lanes.load(target, arguments[0]), lanes.load(source, arguments[1]))
        builder.store(total, lanes.pointer(target, arguments[0]), align=8)

    return types.void(target, source), generate


@intrinsic  # type: ignore[untyped-decorator]
def count_below(typing: Any, edges: Any, key: Any) -> Any:
    """`(edges[:16] < key).sum()`, for int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _Lanes(context, builder, 16)
        below = builder.icmp_signed(
            "<", lanes.load(edges, arguments[0]), lanes.repeat(arguments[1])
        )
        return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(16)), ir.IntType(64)))

    return types.uint64(edges, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def add_multiples(typing: Any, result: Any, base: Any, at: Any, factors: Any, rows: Any) -> Any:
    """`result[s] = base[s] + sum(f * row[s] for f, row in zip(factors, rows))`, for float64.

    `s` is the LANES items from `at`, and `factors` and `rows` are tuples.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes, offset = _Lanes(context, builder), arguments[2]
        total = lanes.load(base, arguments[1], offset)
        for index, row in enumerate(rows):
            factor = lanes.repeat(builder.extract_value(arguments[3], index))
            values = lanes.load(row, builder.extract_value(arguments[4], index), offset)
            total = builder.fadd(total, builder.fmul(factor, values))
        builder.store(total, lanes.pointer(result, arguments[0], offset), align=8)

    return types.void(result, base, types.int64, factors, rows), generate
