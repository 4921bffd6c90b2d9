"""Vectors of float64 for Numba, written as plain LLVM vector operations.

LLVM maps them to the registers that the processor has (AVX2, AVX-512, NEON), so nothing here is
particular to one of them. No fast-math flag is set: inf and nan behave as they do in Python.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from autograd.compiled.run.codes import CHUNK

# The floats in one register. It sets the size of tiles, and so the speed alone.
REGISTER = 8 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 4

# What the kernel's functions pass around. Only Numba knows these types.
Lanes = Any  # a `Vector`
Pointer = Any  # the address of an array's items

_FLOAT, _INT, _LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    """Numba's type for `width` floats that live in registers."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Vector{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.width))


def _spread(builder: Any, x: Any, width: int) -> Any:
    """Return a vector as it is, and a float copied into every lane."""
    if isinstance(x.type, ir.VectorType):
        return x
    first = builder.insert_element(ir.VectorType(_FLOAT, width)(ir.Undefined), x, _LANE(0))
    return _shuffle(builder, first, first, [0] * width)


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_LANE, len(lanes))(lanes))


def _call(builder: Any, name: str, *xs: Any) -> Any:
    vector = xs[0].type
    signature = ir.FunctionType(vector, [vector] * len(xs))
    name = f"llvm.{name}.v{vector.count}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), xs)


def _address(builder: Any, base: Any, offset: Any, width: int) -> Any:
    place = builder.gep(base, [builder.sext(offset, _INT) if offset.type != _INT else offset])
    return builder.bitcast(place, ir.VectorType(_FLOAT, width).as_pointer())


def primitive(emit: Callable[..., Any], result: Any = None) -> Any:
    """Make `emit(builder, *arguments)` callable from Numba code.

    With no `result` type, it works lane by lane, and floats among its arguments are spread.
    """

    def typer(typing_context: Any, *given: Any) -> Any:
        vector = result or next(t for t in given if isinstance(t, Vector))

        def generate(context: Any, builder: Any, signature: Any, xs: Any) -> Any:
            return emit(
                builder, *(xs if result else [_spread(builder, x, vector.width) for x in xs])
            )

        return vector(*given), generate

    typer.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
    return intrinsic(typer)


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)  # type: ignore[untyped-decorator]
    def result_type(context: Any) -> Any:
        return lambda a, b: next((t for t in (a, b) if isinstance(t, Vector)), None)

    def generate(context: Any, builder: Any, signature: Any, xs: Any) -> Any:
        width = signature.return_type.width
        return getattr(builder, instruction)(*(_spread(builder, x, width) for x in xs))

    for pair in (Vector, Vector), (Vector, types.float64), (types.float64, Vector):
        lower_builtin(function, *pair)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic  # type: ignore[untyped-decorator]
def pointer(typing_context: Any, array: Any) -> Any:
    """The address of an array's data: indexing it needs no checks and no reference counting."""

    def generate(context: Any, builder: Any, signature: Any, xs: Any) -> Any:
        return context.make_array(array)(context, builder, xs[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic  # type: ignore[untyped-decorator]
def offset(typing_context: Any, base: Any, by: Any) -> Any:
    """The address of `base[by]`."""

    def generate(context: Any, builder: Any, signature: Any, xs: Any) -> Any:
        return builder.gep(xs[0], [xs[1]])

    return base(base, types.intp), generate


def _first(builder: Any, x: Any, count: Any) -> Any:
    """Keep the first `count` lanes, a number that comes as floats, and zero the rest."""
    lanes = x.type([float(k) for k in range(x.type.count)])
    return builder.select(builder.fcmp_ordered("<", lanes, count), x, x.type(None))


def _store(builder: Any, base: Any, offset: Any, x: Any) -> None:
    builder.store(x, _address(builder, base, offset, x.type.count), align=8)


def _power_of_two(builder: Any, shifted: Any) -> Any:
    """Return 2ⁿ, given n + ROUND, whose low bits are n."""
    integers = ir.VectorType(_INT, shifted.type.count)
    biased = builder.add(builder.bitcast(shifted, integers), integers([1023] * integers.count))
    return builder.bitcast(builder.shl(biased, integers([52] * integers.count)), shifted.type)


def _totals(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return the sum of each of four vectors, as the four lanes of one."""
    width = a.type.count

    def fold(x: Any, y: Any, first: list[int], second: list[int]) -> Any:
        return builder.fadd(_shuffle(builder, x, y, first), _shuffle(builder, x, y, second))

    def pairs(x: Any, y: Any) -> Any:  # x₀ + x₁, y₀ + y₁, x₂ + x₃, y₂ + y₃, …
        even = [k + side for k in range(0, width, 2) for side in (0, width)]
        return fold(x, y, even, [k + 1 for k in even])

    low = [k + side for k in range(0, width, 4) for side in (0, 1, width, width + 1)]
    sums = fold(pairs(a, b), pairs(c, d), low, [k + 2 for k in low])
    return sums if width == 4 else fold(sums, sums, [0, 1, 2, 3], [4, 5, 6, 7])


def _not_zero(builder: Any, x: Any) -> Any:
    """Return a bit for each lane that is not 0, as a nan is not."""
    lanes = builder.fcmp_unordered("!=", x, x.type(None))
    return builder.zext(builder.bitcast(lanes, ir.IntType(x.type.count)), _INT)


def scratch(kind: Any, size: int) -> Any:
    """Make a function that gives a pointer to room on the stack, for the rest of its caller."""

    def emit(builder: Any) -> Any:
        room = cgutils.alloca_once(builder, cpu_target.target_context.get_value_type(kind), size)
        room.align = 64
        return room

    return primitive(emit, types.CPointer(kind))


def loader(width: int) -> Any:
    """Make `load(base, offset)` for vectors of this width."""
    return primitive(lambda b, p, at: b.load(_address(b, p, at, width), align=8), Vector(width))


def splatter(width: int) -> Any:
    """Make `splat(x)`, which copies a float into every lane, for vectors of this width."""
    return primitive(lambda b, x: _spread(b, x, width), Vector(width))


ROUND = 1.5 * 2**52  # adding this rounds a float to a whole number

load, splat = loader(CHUNK), splatter(CHUNK)
store = primitive(_store, types.none)
lane = primitive(lambda b, x, i: b.extract_element(x, i), types.float64)
totals = primitive(_totals, Vector(4))
not_zero = primitive(_not_zero, types.int64)
count_bits = primitive(lambda b, bits: b.ctpop(bits), types.int64)
lowest_bit = primitive(lambda b, bits: b.cttz(bits, cgutils.true_bit), types.int64)
first = primitive(_first)
power_of_two = primitive(_power_of_two)
fma = primitive(lambda b, x, y, z: _call(b, "fmuladd", x, y, z))
fabs = primitive(lambda b, x: _call(b, "fabs", x))
sqrt = primitive(lambda b, x: _call(b, "sqrt", x))
copysign = primitive(lambda b, x, y: _call(b, "copysign", x, y))
if_greater = primitive(lambda b, x, y, yes, no: b.select(b.fcmp_ordered(">", x, y), yes, no))
if_equal = primitive(lambda b, x, y, yes, no: b.select(b.fcmp_ordered("==", x, y), yes, no))
