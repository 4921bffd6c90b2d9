"""The kernel: one Numba function that runs any tape, with a batch's samples in SIMD lanes.

tape.py describes the arrays that it reads. `memory`, `pool` and `scalars` are raw pointers.
"""

import math
from typing import Any

from autograd.compiled.run import codes as c
from autograd.compiled.run import products
from autograd.compiled.run.codes import CHUNK
from autograd.compiled.run.jit import cached, helper
from autograd.compiled.run.simd import (
    ROUND,
    copysign,
    fabs,
    fma,
    if_equal,
    if_greater,
    load,
    pointer,
    power_of_two,
    splat,
    sqrt,
    store,
)

_LOG2_HIGH = float.fromhex("0x1.62e42feep-1")  # ln 2 in two parts: n times the first is exact
_LOG2_LOW = 1.9082149292705877e-10
_TAYLOR = tuple(1 / math.factorial(k) for k in range(13, 1, -1))


@helper
def _exp_parts(x: Any) -> Any:
    """Return n and e such that exp(x) = 2ⁿ · (1 + e), with |e| < 0.42."""
    n = fma(x, 1 / math.log(2), ROUND) - ROUND
    r = fma(n, -_LOG2_LOW, fma(n, -_LOG2_HIGH, x))
    series = splat(0.0)
    for coefficient in _TAYLOR:
        series = fma(series, r, coefficient)
    return n, fma(r * r, series, r)


@helper
def _exp(x: Any) -> Any:
    n, e = _exp_parts(if_greater(x, 750.0, 750.0, if_greater(-750.0, x, -750.0, x)))
    half = fma(n, 0.5, ROUND)  # 2ⁿ in two factors, as it may be too large or small for one float
    return (e + 1.0) * power_of_two(half) * power_of_two(n - (half - ROUND) + ROUND)


@helper
def _tanh(x: Any) -> Any:
    n, e = _exp_parts(if_greater(fabs(x), 20.0, 40.0, 2.0 * fabs(x)))
    scale = power_of_two(n + ROUND)
    rise = fma(scale, e, scale - 1.0)  # exp(2|x|) − 1, which stays exact near 0
    return copysign(rise / (rise + 2.0), x)


@helper
def _maximum(x: Any, y: Any) -> Any:
    return if_equal(x, x, if_greater(x, y, x, y), x)  # a nan on either side wins


@helper
def _elementwise(memory: Any, code: int, out: int, a: int, b: int, third: int, width: int) -> None:
    for i in range(0, width, CHUNK):
        x, y = load(memory, a + i), load(memory, b + i)
        if code == c.ADD:
            result = x + y
        elif code == c.SUB:
            result = x - y
        elif code == c.MUL:
            result = x * y
        elif code == c.DIV:
            result = x / y
        elif code == c.MAX:
            result = _maximum(x, y)
        elif code == c.MIN:
            result = if_equal(x, x, if_greater(y, x, x, y), x)
        elif code == c.WHERE:
            result = if_greater(x, 0.0, y, load(memory, third + i))
        elif code == c.GATED:
            result = if_equal(x, 0.0, 0.0, x * y)
        elif code == c.GREATER:
            result = if_greater(x, y, 1.0, 0.0)
        elif code == c.EQUAL:
            result = if_equal(x, y, 1.0, 0.0)
        elif code == c.ABS:
            result = fabs(x)
        elif code == c.SQRT:
            result = sqrt(x)
        elif code == c.EXP:
            result = _exp(x)
        elif code == c.TANH:
            result = _tanh(x)
        else:
            result = 1.0 / (1.0 + _exp(0.0 - x))
        store(memory, out + i, result)


@helper
def _library(memory: Any, code: int, out: int, a: int, b: int, width: int) -> None:
    for i in range(width):
        x = memory[a + i]
        if code == c.LOG:
            memory[out + i] = math.log(x)
        elif code == c.LOG1P:
            memory[out + i] = math.log1p(x)
        elif code == c.SIN:
            memory[out + i] = math.sin(x)
        elif code == c.COS:
            memory[out + i] = math.cos(x)
        elif code == c.EXPM1:
            memory[out + i] = math.expm1(x)
        elif code == c.TAN:
            memory[out + i] = math.tan(x)
        elif code == c.SINH:
            memory[out + i] = math.sinh(x)
        elif code == c.COSH:
            memory[out + i] = math.cosh(x)
        elif code == c.ARCTAN:
            memory[out + i] = math.atan(x)
        elif code == c.ERF:
            memory[out + i] = math.erf(x)
        else:
            memory[out + i] = math.pow(x, memory[b + i])


@helper
def _pick(
    memory: Any, pool: Any, out: int, choices: int, count: int, index: int, width: int
) -> int:
    """Return the first lane whose index is out of range, or −1."""
    for i in range(width):
        k = memory[index + i]
        if not (0 <= k < count and k == int(k)):
            return i
        memory[out + i] = memory[pool[choices + int(k)] + i]
    return -1


@helper
def _argmax(memory: Any, pool: Any, out: int, choices: int, count: int, width: int) -> None:
    """The first of the largest wins, and a nan counts as the largest."""
    for i in range(0, width, CHUNK):
        top, index = splat(-math.inf), splat(0.0)
        for k in range(count - 1, -1, -1):
            x = load(memory, pool[choices + k] + i)
            beaten = if_equal(top, top, if_greater(top, x, index, float(k)), index)
            index, top = if_equal(x, x, beaten, float(k)), _maximum(x, top)
        store(memory, out + i, index)


@helper
def _fill(memory: Any, stride: int, table: Any, columns: int, rows: Any, at: int, n: int) -> None:
    """Turn `n` rows into lanes. Spare lanes repeat the last row, so they meet nothing new."""
    last = at + n - 1
    for i in range(0, -(-n // CHUNK) * CHUNK, 4):
        r0, r1 = rows[min(at + i, last)] * columns, rows[min(at + i + 1, last)] * columns
        r2, r3 = rows[min(at + i + 2, last)] * columns, rows[min(at + i + 3, last)] * columns
        for k in range(columns):
            slot = k * stride + i
            memory[slot], memory[slot + 1] = table[r0 + k], table[r1 + k]
            memory[slot + 2], memory[slot + 3] = table[r2 + k], table[r3 + k]


@cached
def run(
    code_: Any,
    pool_: Any,
    outputs: Any,
    lanes: int,
    stride: int,
    scalars_: Any,
    memory_: Any,
    table: Any,
    rows: Any,
    results: Any,
    grads_: Any,
) -> tuple[float, int]:
    """Run the tape on `table[rows]`. Add to `grads_`, and fill `results` unless it has no rows.

    Return the sum of the first output, and a row in which a `pick` was out of range, or −1.
    """
    code, pool, scalars = pointer(code_), pointer(pool_), pointer(scalars_)
    memory, grads = pointer(memory_), pointer(grads_)
    total = 0.0
    for at in range(0, len(rows), lanes):
        n = min(lanes, len(rows) - at)
        width = -(-n // CHUNK) * CHUNK
        _fill(memory, stride, pointer(table), table.shape[1], pointer(rows), at, n)
        for i in range(0, 5 * len(code_), 5):
            op, out, a, b, d = code[i], code[i + 1], code[i + 2], code[i + 3], code[i + 4]
            if op <= c.SIGMOID:
                _elementwise(memory, op, out, a, b, d, width)
            elif op <= c.POW:
                _library(memory, op, out, a, b, width)
            elif op == c.SPLAT:
                for j in range(0, width, CHUNK):
                    store(memory, out + j, splat(scalars[a]))
            elif op == c.PICK:
                fault = _pick(memory, pool, out, a, b, d, width)
                if fault >= 0:
                    return math.nan, rows[at + fault]
            elif op == c.ARGMAX:
                _argmax(memory, pool, out, a, b, width)
            elif op == c.DOT:
                products.dot(memory, pool, out, a, b, d, width)
            elif op == c.WEIGHTED:
                products.weighted(memory, pool, scalars, out, a, b, d, width)
            elif op == c.CLEAR:
                for j in range(n, width):
                    for k in range(b):
                        memory[pool[a + k] + j] = 0.0
            else:
                products.reduce(memory, pool, grads, out, a, b, d, n)
        kept = len(outputs) if len(results) else 0
        for j in range(n):
            total += memory[outputs[0] + j]
            for k in range(kept):
                results[rows[at + j], k] = memory[outputs[k] + j]
    return total, -1
