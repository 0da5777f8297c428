"""The operations of vectors.py as LLVM's vector instructions, which are portable."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from frametree.runtime.compiled import vectors
from frametree.runtime.compiled.vectors import LANES, WIDE


class _Wide(types.Type):
    def __init__(self) -> None:
        super().__init__("wide")


@register_model(_Wide)
class _WideModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Wide) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), WIDE))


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


def _add_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    lanes, (target, source) = _Lanes(context, builder), signature.args
    total = builder.add(lanes.load(target, arguments[0]), lanes.load(source, arguments[1]))
    builder.store(total, lanes.pointer(target, arguments[0]), align=8)


def _count_below(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lanes = _Lanes(context, builder, 16)
    edges, key = lanes.load(signature.args[0], arguments[0]), lanes.repeat(arguments[1])
    below = builder.bitcast(builder.icmp_signed("<", edges, key), ir.IntType(16))
    return builder.ctpop(builder.zext(below, ir.IntType(64)))


def _add_multiples(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    lanes, offset, (result, base, _, _, rows) = (
        _Lanes(context, builder),
        arguments[2],
        signature.args,
    )
    total = lanes.load(base, arguments[1], offset)
    for index, row in enumerate(rows):
        factor = lanes.repeat(builder.extract_value(arguments[3], index))
        values = lanes.load(row, builder.extract_value(arguments[4], index), offset)
        total = builder.fadd(total, builder.fmul(factor, values))
    builder.store(total, lanes.pointer(result, arguments[0], offset), align=8)


def _wide(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _Lanes(context, builder, WIDE).load(signature.args[0], arguments[0])


def _store_wide(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    pointer = _Lanes(context, builder, WIDE).pointer(signature.args[1], arguments[1])
    builder.store(arguments[0], pointer, align=8)


def _add_by_side(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lanes, (vector, edges, key, amount) = _Lanes(context, builder, WIDE), arguments
    is_above = builder.fcmp_ordered(">", lanes.repeat(key), lanes.load(signature.args[1], edges))
    signed = builder.select(is_above, lanes.repeat(amount), lanes.repeat(builder.fneg(amount)))
    return builder.fadd(vector, signed)


def _sum_of_positive(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lanes = _Lanes(context, builder, WIDE)
    origin, factors = map(lanes.load, signature.args[1:3], arguments[1:3])
    zeros, double = ir.Constant(factors.type, None), ir.DoubleType()

    def greater(first: Any, second: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", first, second), first, second)

    slack = builder.fmul(lanes.repeat(arguments[3]), greater(factors, builder.fneg(factors)))
    items = builder.fadd(builder.fmul(builder.fsub(arguments[0], origin), factors), slack)
    items = greater(items, zeros)
    add_up = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(double, [double, items.type]),
        f"llvm.vector.reduce.fadd.v{WIDE}f64",
    )
    return builder.call(add_up, [double(-0.0), items], fastmath=("reassoc",))


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    word, address = ir.IntType(32), ir.IntType(8).as_pointer()
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(ir.VoidType(), [address, word, word, word]),
        "llvm.prefetch.p0",
    )
    last = builder.gep(array.data, [builder.sub(array.nitems, array.nitems.type(1))])
    for item in (array.data, last):  # for reading, into every level, as data
        builder.call(function, [builder.bitcast(item, address), word(0), word(3), word(1)])


def register() -> None:
    _replace(vectors.prefetch, _prefetch, lambda items: types.void)
    _replace(vectors.wide, _wide, lambda items: _Wide())
    _replace(vectors.store_wide, _store_wide, lambda vector, items: types.void)
    _replace(vectors.add_by_side, _add_by_side, lambda vector, edges, key, amount: _Wide())
    _replace(
        vectors.sum_of_positive, _sum_of_positive, lambda v, origin, factors, slack: types.float64
    )
    _replace(vectors.add_lanes, _add_lanes, lambda target, source: types.void)
    _replace(vectors.count_below, _count_below, lambda edges, key: types.uint64)
    _replace(
        vectors.add_multiples, _add_multiples, lambda result, base, at, factors, rows: types.void
    )


def _replace(function: Any, generate: Any, result_type: Any) -> None:
    type_callable(function)(lambda context: result_type)
    lower_builtin(function, types.VarArg(types.Any))(generate)  # type: ignore[attr-defined]
