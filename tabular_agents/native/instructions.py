"""The machine primitives: arithmetic on four floats at once, and on unsigned integers. Each has a Python form.

LLVM vectorises a sum by itself only under fastmath, which may order it differently at each call site. With explicit
lanes the order is fixed, and so is the result.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from tabular_agents.native import sources, tables

LANES = 4

F = TypeVar("F", bound=Callable[..., Any])

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_LANE, _WORD, _WIDE = ir.IntType(32), ir.IntType(64), ir.IntType(128)

sources.record(__name__)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("Lanes")


@register_model(_Lanes)
class _Register(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, _VECTOR)


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda context: lambda x, y: _lanes if x == y == _lanes else None)
    lower_builtin(operation, _Lanes, _Lanes)(lambda context, builder, _, args: getattr(builder, instruction)(*args))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


def _primitive(emit: Callable[..., Any], signature: Callable[..., Any]) -> Callable[[F], F]:
    """Decorates the Python form. `signature` maps the arguments' types to those that `emit` takes and gives."""

    def decorate(function: F) -> F:
        type_callable(function)(lambda context: signature)
        lower_builtin(function, types.VarArg(types.Any))(emit)
        return function

    return decorate


def _emit_load(context: Any, builder: Any, call: Any, args: Any) -> Any:
    array = call.args[0]
    if (array.layout, array.dtype) == ("C", types.float64):
        first = tables.run_of(context, builder, array, args[0], args[1], LANES)
        return builder.load(builder.bitcast(first, _VECTOR.as_pointer()), align=8)
    read = context.get_function(operator.getitem, array.dtype(array, types.int64))
    entries = [read(builder, (args[0], builder.add(args[1], _WORD(lane)))) for lane in range(LANES)]
    return _emit_pack(context, builder, call, [context.cast(builder, x, array.dtype, types.float64) for x in entries])


@_primitive(_emit_load, lambda array, start: _lanes(array, types.int64) if getattr(array, "ndim", 0) == 1 else None)
def load(array: Any, start: int) -> Any:
    """The lanes from `start` on, of a vector."""
    if start + LANES > len(array):
        raise IndexError(f"a vector of {len(array)} entries lacks the padding of a row of v")
    return array[start : start + LANES]


def _emit_pack(context: Any, builder: Any, call: Any, args: Any) -> Any:
    vector = _VECTOR(ir.Undefined)
    for lane, value in enumerate(args):
        vector = builder.insert_element(vector, value, _LANE(lane))
    return vector


@_primitive(_emit_pack, lambda a, b, c, d: _lanes(*[types.float64] * LANES))
def pack(a: float, b: float, c: float, d: float) -> Any:
    """Four numbers, one in each lane."""
    return np.array((a, b, c, d))


def _emit_total(context: Any, builder: Any, call: Any, args: Any) -> Any:
    a, b, c, d = (builder.extract_element(args[0], _LANE(lane)) for lane in range(LANES))
    return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))


@_primitive(_emit_total, lambda lanes: types.float64(_lanes))
def total(lanes: Any) -> float:
    """The sum of the lanes."""
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])


@_primitive(lambda context, builder, call, args: args[0], lambda x: types.int64(types.int64))
def as_int(x: Any) -> int:
    """A signed 64-bit integer. Numba's `int` would leave an index unsigned, and mixing the two can give a float."""
    return (int(x) + 2**63) % 2**64 - 2**63


@_primitive(
    lambda context, builder, call, args: builder.and_(args[0], _WORD(2**63 - 1)), lambda x: types.int64(types.int64)
)
def natural(x: int) -> int:
    """An index that is not negative. Saying so spares each lookup with it the test for that."""
    return int(x) % 2**63


def _emit_multiply_add(context: Any, builder: Any, call: Any, args: Any) -> Any:
    def joined(pair: Any) -> Any:
        high, low = (builder.zext(builder.extract_value(pair, half), _WIDE) for half in (0, 1))
        return builder.or_(builder.shl(high, _WIDE(64)), low)

    x, y, z = map(joined, args)
    result = builder.add(builder.mul(x, y), z)
    halves = [builder.trunc(builder.lshr(result, _WIDE(64)), _WORD), builder.trunc(result, _WORD)]
    return context.make_tuple(builder, call.return_type, halves)


@_primitive(_emit_multiply_add, lambda x, y, z: types.UniTuple(types.uint64, 2)(*[types.UniTuple(types.uint64, 2)] * 3))
def multiply_add(x: Any, y: Any, z: Any) -> tuple[Any, Any]:
    """x y + z modulo 2^128. Each number is a pair of unsigned 64-bit integers, the high one first."""
    a, b, c = (int(high) << 64 | int(low) for high, low in (x, y, z))
    high, low = divmod((a * b + c) % 2**128, 2**64)
    return np.uint64(high), np.uint64(low)


@_primitive(tables.flattened, lambda table: table.copy(ndim=1)(table))
def flat(table: Any) -> Any:
    """A one-dimensional view of a field's array, or of a row of it. Numba's own `ravel` needs its runtime."""
    return table.reshape(-1)
