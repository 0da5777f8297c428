"""Two vector operations on int64 that numba does not find by itself. LLVM makes them portable."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic


def _vector_at(context: Any, builder: Any, kind: Any, array: Any, lanes: int) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(data, ir.VectorType(ir.IntType(64), lanes).as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def add_four(typing: Any, target: Any, source: Any) -> Any:
    """`target[:4] += source[:4]`"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        into = _vector_at(context, builder, target, arguments[0], 4)
        amounts = _vector_at(context, builder, source, arguments[1], 4)
        total = builder.add(builder.load(into, align=8), builder.load(amounts, align=8))
        builder.store(total, into, align=8)

    return types.void(target, source), generate


@intrinsic  # type: ignore[untyped-decorator]
def count_below(typing: Any, edges: Any, key: Any) -> Any:
    """`(edges[:16] < key).sum()`"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_vector_at(context, builder, edges, arguments[0], 16), align=8)
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), 16), None)
        first = builder.insert_element(values, arguments[1], ir.IntType(32)(0))
        below = builder.icmp_signed("<", values, builder.shuffle_vector(first, first, zeros))
        return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(16)), ir.IntType(64)))

    return types.uint64(edges, types.int64), generate
