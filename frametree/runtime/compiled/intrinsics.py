"""The operations of vectors.py as LLVM's vector instructions, which are portable.

Each generator has the name of the function that it compiles, whose Python body says what it does.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from frametree.runtime.compiled import vectors
from frametree.runtime.compiled.vectors import EDGES, LANES, WIDE


class _Wide(types.Type):
    """numba's type for a wide vector."""

    def __init__(self) -> None:
        super().__init__("wide")


@register_model(_Wide)
class _WideModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: _Wide) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.DoubleType(), WIDE))


class _Lanes:
    """Loads and stores of consecutive 8-byte items, with no check of bounds."""

    def __init__(self, context: Any, builder: Any, lanes: int = LANES) -> None:
        self._context = context
        self._builder = builder
        self._lanes = lanes

    def pointer(self, array_type: Any, array: Any, offset: Any = None) -> Any:
        data = self._context.make_array(array_type)(self._context, self._builder, array).data
        data = data if offset is None else self._builder.gep(data, [offset])
        item = self._context.get_value_type(array_type.dtype)
        return self._builder.bitcast(data, ir.VectorType(item, self._lanes).as_pointer())

    def load(self, array_type: Any, array: Any, offset: Any = None) -> Any:
        return self._builder.load(self.pointer(array_type, array, offset), align=8)

    def repeat(self, value: Any) -> Any:
        """Broadcast a value to every lane."""
        blank = ir.Constant(ir.VectorType(value.type, self._lanes), None)
        first = self._builder.insert_element(blank, value, ir.IntType(32)(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), self._lanes), None)
        return self._builder.shuffle_vector(first, blank, zeros)


def _add_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    lanes = _Lanes(context, builder)
    target, source = arguments
    target_type, source_type = signature.args
    total = builder.add(lanes.load(target_type, target), lanes.load(source_type, source))
    builder.store(total, lanes.pointer(target_type, target), align=8)


def _count_below(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lanes = _Lanes(context, builder, EDGES)
    edges = lanes.load(signature.args[0], arguments[0])
    key = lanes.repeat(arguments[1])
    below = builder.bitcast(builder.icmp_signed("<", edges, key), ir.IntType(EDGES))
    return builder.ctpop(builder.zext(below, ir.IntType(64)))


def _add_multiples(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    lanes = _Lanes(context, builder)
    result, base, start, factors, rows = arguments
    result_type, base_type, _, _, row_types = signature.args
    total = lanes.load(base_type, base, start)
    for index, row_type in enumerate(row_types):
        factor = lanes.repeat(builder.extract_value(factors, index))
        values = lanes.load(row_type, builder.extract_value(rows, index), start)
        total = builder.fadd(total, builder.fmul(factor, values))
    builder.store(total, lanes.pointer(result_type, result, start), align=8)


def _wide(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _Lanes(context, builder, WIDE).load(signature.args[0], arguments[0])


def _store_wide(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    pointer = _Lanes(context, builder, WIDE).pointer(signature.args[1], arguments[1])
    builder.store(arguments[0], pointer, align=8)


def _add_by_side(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lanes = _Lanes(context, builder, WIDE)
    vector, edges, key, amount = arguments
    is_above = builder.fcmp_ordered(">", lanes.repeat(key), lanes.load(signature.args[1], edges))
    signed = builder.select(is_above, lanes.repeat(amount), lanes.repeat(builder.fneg(amount)))
    return builder.fadd(vector, signed)


def _sum_of_positive(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lanes = _Lanes(context, builder, WIDE)
    vector = arguments[0]
    origin = lanes.load(signature.args[1], arguments[1])
    factors = lanes.load(signature.args[2], arguments[2])
    zeros = ir.Constant(factors.type, None)
    double = ir.DoubleType()

    def greater(first: Any, second: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", first, second), first, second)

    slack = builder.fmul(lanes.repeat(arguments[3]), greater(factors, builder.fneg(factors)))
    items = builder.fadd(builder.fmul(builder.fsub(vector, origin), factors), slack)
    items = greater(items, zeros)
    add_up = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(double, [double, items.type]),
        f"llvm.vector.reduce.fadd.v{WIDE}f64",
    )
    return builder.call(add_up, [double(-0.0), items], fastmath=("reassoc",))


def _prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    word = ir.IntType(32)
    address = ir.IntType(8).as_pointer()
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(ir.VoidType(), [address, word, word, word]),
        "llvm.prefetch.p0",
    )
    last = builder.gep(array.data, [builder.sub(array.nitems, array.nitems.type(1))])
    for item in (array.data, last):  # for reading, into every level, as data
        builder.call(function, [builder.bitcast(item, address), word(0), word(3), word(1)])


def register() -> None:
    """Have numba compile each function of vectors.py by its generator here."""
    _replace(vectors.prefetch, _prefetch, lambda items: types.void)
    _replace(vectors.wide, _wide, lambda items: _Wide())
    _replace(vectors.store_wide, _store_wide, lambda vector, items: types.void)
    _replace(vectors.add_by_side, _add_by_side, lambda vector, edges, key, amount: _Wide())
    _replace(
        vectors.sum_of_positive,
        _sum_of_positive,
        lambda vector, origin, factors, slack: types.float64,
    )
    _replace(vectors.add_lanes, _add_lanes, lambda target, source: types.void)
    _replace(vectors.count_below, _count_below, lambda edges, key: types.uint64)
    _replace(
        vectors.add_multiples, _add_multiples, lambda result, base, start, factors, rows: types.void
    )


def _replace(function: Any, generate: Any, result_type: Any) -> None:
    """Compile the function by `generate`. `result_type` gives the type of a call's result."""
    type_callable(function)(lambda context: result_type)
    lower_builtin(function, types.VarArg(types.Any))(generate)  # type: ignore[attr-defined]
