"""The kernel: one Numba function that runs any tape, with a batch's samples in SIMD lanes.

lower/tape.py describes the arrays that it reads. For one instruction, `out` and `reads` point to
the slots of its `count` results and of its operands, and the first `n` lanes hold samples. The
lanes after those hold anything, so nothing may be checked or summed there.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd.compiled.rows import Floats, Ints
from autograd.compiled.run import codes as c
from autograd.compiled.run import products
from autograd.compiled.run.codes import CHUNK
from autograd.compiled.run.elementwise import maximum, on_floats, on_lanes
from autograd.compiled.run.jit import helper
from autograd.compiled.run.simd import (
    Pointer,
    first,
    fma,
    if_equal,
    if_greater,
    load,
    offset,
    pointer,
    splat,
    store,
)
from autograd.compiled.run.team import share_of, shared

Indices = NDArray[np.int32]


@helper
def _elementwise(
    memory: Pointer, code: int, out: Pointer, count: int, reads: Pointer, size: int, n: int
) -> None:
    second, third = offset(reads, min(count, size - count)), offset(reads, size - count)
    for j in range(count):
        result, x, y, z = out[j], reads[j], second[j], third[j]
        if code <= c.SIGMOID:
            for i in range(0, n, CHUNK):
                lanes = load(memory, x + i), load(memory, y + i), load(memory, z + i)
                store(memory, result + i, on_lanes(code, *lanes))
        else:
            for i in range(n):
                memory[result + i] = on_floats(code, memory[x + i], memory[y + i])


@helper
def _variadic(
    memory: Pointer, code: int, out: Pointer, count: int, reads: Pointer, size: int, n: int
) -> None:
    for j in range(count):
        for i in range(0, n, CHUNK):
            result = load(memory, reads[j] + i)
            if code == c.SUM:
                for k in range(j + count, size, count):
                    result = result + load(memory, reads[k] + i)
            elif code == c.DOT:
                result, right = splat(0.0), offset(reads, size >> 1)
                for k in range(j, size >> 1, count):
                    result = fma(load(memory, reads[k] + i), load(memory, right[k] + i), result)
            elif code == c.LARGEST:
                for k in range(j + count, size, count):
                    result = maximum(result, load(memory, reads[k] + i))
            else:  # the first of the largest wins, and a nan counts as the largest
                top, result, place = result, splat(0.0), 0.0
                for k in range(j + count, size, count):
                    x, place = load(memory, reads[k] + i), place + 1
                    better = if_equal(x, x, if_greater(x, top, place, result), place)
                    result, top = if_equal(top, top, better, result), maximum(top, x)
            store(memory, out[j] + i, result)


@helper
def _is_index(k: float, length: int) -> bool:
    return 0 <= k < length and k == int(k)


@helper
def _pick(memory: Pointer, out: Pointer, count: int, reads: Pointer, size: int, n: int) -> int:
    """Return the first lane whose index is out of range, or −1."""
    choices = size // count - 1
    for j in range(count):
        for i in range(n):
            k = memory[reads[j] + i]
            if not _is_index(k, choices):
                return i
            memory[out[j] + i] = memory[reads[(int(k) + 1) * count + j] + i]
    return -1


@helper
def _gather(
    memory: Pointer,
    out: Pointer,
    count: int,
    reads: Pointer,
    records: Pointer,
    record: Pointer,
    scalars: Pointer,
    n: int,
) -> int:
    """Return the first lane whose row is out of range, or −1."""
    table, height, width = offset(records, record[0]), record[1], record[2]
    for j in range(count):
        for i in range(n):
            row = memory[reads[j] + i]
            if not _is_index(row, height):
                return i
            memory[out[j] + i] = scalars[table[int(row) * width + record[3 + j]]]
    return -1


@helper
def _scatter(
    memory: Pointer,
    reads: Pointer,
    size: int,
    records: Pointer,
    record: Pointer,
    grads: Floats,
    n: int,
) -> None:
    table, width, count = offset(records, record[0]), record[2], size >> 1
    for j in range(count):
        for i in range(n):
            scalar = table[int(memory[reads[j] + i]) * width + record[3 + j]]
            if scalar < len(grads):  # the parameters come first
                pointer(grads)[scalar] += memory[reads[count + j] + i]


@shared
def _fill(
    part: int,
    parts: int,
    memory: Pointer,
    stride: int,
    table: Pointer,
    columns: int,
    rows: Pointer,
    n: int,
) -> None:
    """Turn `n` rows into lanes, four at a time. A part is some of the columns."""
    left, right = share_of(part, parts, columns, CHUNK)
    for i in range(0, n, 4):
        r0, r1 = rows[i] * columns, rows[min(i + 1, n - 1)] * columns
        r2, r3 = rows[min(i + 2, n - 1)] * columns, rows[min(i + 3, n - 1)] * columns
        for k in range(left, right):
            slot = k * stride + i
            memory[slot], memory[slot + 1] = table[r0 + k], table[r1 + k]
            memory[slot + 2], memory[slot + 3] = table[r2 + k], table[r3 + k]


@helper
def _count_alive(alive: Indices, lengths: Ints, rows: Pointer, n: int) -> None:
    """Count the rows that have each time step. The longest come first, so these are the first."""
    alive[0] = n
    for time in range(1, len(alive)):
        while n and lengths[rows[n - 1]] <= time:
            n -= 1
        alive[time] = n


@shared
def run_rows(
    part: int,
    parts: int,
    tape: tuple[Any, ...],
    scalars: Pointer,
    are_finite: bool,
    data: tuple[Any, ...],
    memories: Floats,
    all_grads: Floats,
    board: Pointer,
    threads: int,
    outcomes: Floats,
) -> None:
    """Run the tape on a part of the rows, and let `threads` share each large instruction.

    The part's outcome is the sum of the first output, and a row with an index out of range, or −1.
    """
    code, slots_, records_, outputs, lanes, stride, longest = tape
    table, lengths, rows, results = data
    slots, records, memory = pointer(slots_), pointer(records_), pointer(memories[part])
    grads, alive = all_grads[part], np.empty(longest, np.int32)
    if parts > 1:
        grads.fill(0.0)
    first_row, end = share_of(part, parts, len(rows), c.ROWS_TOGETHER)
    total, outcomes[part, 1] = 0.0, -1
    for at in range(first_row, end, lanes):
        block, filled = offset(pointer(rows), at), min(lanes, end - at)
        _fill(board, threads, (memory, stride, pointer(table), table.shape[1], block, filled))
        _count_alive(alive, lengths, block, filled)
        for place in range(len(code)):
            fields = offset(pointer(code), 7 * place)
            op, n = fields[0], pointer(alive)[fields[1]]
            out, count = offset(slots, fields[2]), fields[3]
            reads, size = offset(slots, fields[4]), fields[5]
            record, fault = offset(records, fields[6]), -1
            if op == c.PRESENT:
                for j in range(count):
                    for i in range(0, filled, CHUNK):
                        store(memory, out[j] + i, first(load(memory, reads[j] + i), float(n - i)))
            elif n == 0:
                continue
            elif op <= c.POW:
                _elementwise(memory, op, out, count, reads, size, n)
            elif op <= c.ARGMAX:
                _variadic(memory, op, out, count, reads, size, n)
            elif op == c.PICK:
                fault = _pick(memory, out, count, reads, size, n)
            elif op == c.SPLAT:
                for j in range(count):
                    for i in range(0, n, CHUNK):
                        store(memory, out[j] + i, splat(scalars[record[j]]))
            elif op == c.WEIGHTED:
                given = memory, out, count, reads, size, record, scalars, are_finite, n
                products.weighted(board, threads if count * size >= c.LARGE else 1, given)
            elif op == c.GATHER:
                fault = _gather(memory, out, count, reads, records, record, scalars, n)
            elif op == c.SCATTER:
                _scatter(memory, reads, size, records, record, grads, n)
            else:
                lists = memory, reads, size, record, pointer(grads), pointer(alive)
                products.reduce(board, threads if record[2] else 1, lists)
            if fault >= 0:
                outcomes[part, 1] = block[fault]
                return
        kept = len(outputs) if len(results) else 0
        for i in range(filled):
            total += memory[outputs[0] + i]
            for k in range(kept):
                results[block[i], k] = memory[outputs[k] + i]
    outcomes[part, 0] = total
