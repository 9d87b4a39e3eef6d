"""Short vectors as values in numba code, with the usual operators.

They are LLVM's portable vectors, which become whatever SIMD instructions the processor has. Nothing here checks
bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

WORD_LANES = DOUBLE_LANES = 8
FLOAT_LANES = 32

_compiled: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic  # callers omit the typing context


def aligned_empty(shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class Lanes(types.Type):
    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"Lanes({element} x {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.element).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))  # type: ignore[no-untyped-call]


def _spread(context: Any, builder: Any, lanes: Lanes, kinds: Any, values: Any) -> list[Any]:
    """The operands as vectors: a number is repeated in every lane."""
    blank = ir.Constant(context.get_value_type(lanes), None)
    zeros = ir.Constant(ir.VectorType(cgutils.int32_t, blank.type.count), None)

    def repeat(kind: Any, value: Any) -> Any:
        first = builder.insert_element(blank, context.cast(builder, value, kind, lanes.element), cgutils.int32_t(0))
        return builder.shuffle_vector(first, blank, zeros)

    return [value if kind == lanes else repeat(kind, value) for kind, value in zip(kinds, values, strict=True)]


def _define(function: Callable[..., Any], generate: Callable[..., Any]) -> None:
    """Let `function` take vectors and numbers, provided that one of its first two operands is a vector."""

    def result(first: Any, second: Any, third: Any = None) -> Lanes | None:
        return next((kind for kind in (first, second) if isinstance(kind, Lanes)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return generate(builder, *_spread(context, builder, signature.return_type, signature.args, values))

    type_callable(function)(lambda context: result)
    lower_builtin(function, Lanes, types.VarArg(types.Any))(lower)
    lower_builtin(function, types.Number, Lanes)(lower)


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused where the processor can."""
    return a * b + c


def at_most(values: Any, limit: Any) -> Any:
    """The smaller of the two in each lane."""
    return min(values, limit)


def scale_by_low_bits(values: Any, exponents: Any) -> Any:
    """`values * 2**n`, where n is the signed integer in the nine lowest bits of each float in `exponents`."""
    raise NotImplementedError("only compiled code can call this")


def _multiply_add(builder: Any, *operands: Any) -> Any:
    kind = operands[0].type
    name = f"llvm.fmuladd.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name), operands
    )


def _scale_by_low_bits(builder: Any, values: Any, exponents: Any) -> Any:
    integers = ir.VectorType(cgutils.int32_t, values.type.count)
    shifted = builder.shl(builder.bitcast(exponents, integers), ir.Constant(integers, [23] * integers.count))
    return builder.bitcast(builder.add(builder.bitcast(values, integers), shifted), values.type)


_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.xor, ir.IRBuilder.xor)
_define(operator.lshift, ir.IRBuilder.shl)
_define(operator.rshift, ir.IRBuilder.lshr)
_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(multiply_add, _multiply_add)
_define(at_most, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(scale_by_low_bits, _scale_by_low_bits)


def _address(context: Any, builder: Any, lanes: Lanes, kind: Any, array: Any, row: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    first = builder.gep(data, [builder.mul(row, row.type(lanes.count))])
    return builder.bitcast(first, context.get_value_type(lanes).as_pointer())


def _accessors(lanes: Lanes) -> tuple[Any, Any]:
    """`load(array, row)` for the vector number `row` of a contiguous array, and `fill(number)`."""

    def load(typing_context: Any, array: Any, row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, lanes, array, *values), align=4)

        return (lanes(array, types.intp), generate) if array.dtype == lanes.element else None

    def fill(typing_context: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _spread(context, builder, lanes, signature.args, values)[0]

        return lanes(number), generate

    return _compiled(load), _compiled(fill)


load_words, fill_words = _accessors(Lanes(types.uint64, WORD_LANES))
load_floats, fill_floats = _accessors(Lanes(types.float32, FLOAT_LANES))
load_doubles, fill_doubles = _accessors(Lanes(types.float64, DOUBLE_LANES))


@_compiled
def store(typing_context: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Overwrite the vector number `row` of a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, lanes, array, *values[:2]), align=4)
        return context.get_dummy_value()

    return (types.void(array, types.intp, lanes), generate) if array.dtype == lanes.element else None


@_compiled
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Ask for an element of a contiguous array to be brought into cache. Any flat index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), for_reading, keep_close, as_data])
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


@_compiled
def stack_array(typing_context: Any, count: Any, dtype: Any) -> Any:
    """A pointer to a constant number of elements on the stack, which the compiler may keep in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(dtype.dtype), size=count.literal_value)

    return (types.CPointer(dtype.dtype)(count, dtype), generate) if isinstance(count, types.IntegerLiteral) else None
