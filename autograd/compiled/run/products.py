"""The kernel's sums of products, where a net spends its time. Tiles keep the sums in registers."""

from collections.abc import Callable

from autograd.compiled.run import codes as c
from autograd.compiled.run.codes import CHUNK
from autograd.compiled.run.jit import helper
from autograd.compiled.run.simd import (
    REGISTER,
    Lanes,
    Pointer,
    first,
    fma,
    lane,
    loader,
    offset,
    splatter,
    store,
    totals,
)

_BROAD = 32 if REGISTER == 8 else CHUNK  # four sums of this many lanes fill half the registers
_BAND = 48  # columns that stay in the first-level cache while all the rows pass
_load_four, _load, _splat = loader(4), loader(REGISTER), splatter(REGISTER)


def _weighted_sums(lanes: int) -> Callable[..., None]:
    """Make a function that runs WEIGHTED for this many lanes, starting at `memory`."""
    load = loader(lanes)

    def run(
        memory: Pointer,
        out: Pointer,
        count: int,
        reads: Pointer,
        size: int,
        weights: Pointer,
        scalars: Pointer,
    ) -> None:
        inputs, length = offset(reads, count), size - count
        for j in range(0, count - 3, 4):  # four rows at a time, so each input is loaded once
            w0 = offset(weights, j * length)
            w1, w2, w3 = offset(w0, length), offset(w0, 2 * length), offset(w0, 3 * length)
            s0, s1 = load(memory, reads[j]), load(memory, reads[j + 1])
            s2, s3 = load(memory, reads[j + 2]), load(memory, reads[j + 3])
            for k in range(length):
                x = load(memory, inputs[k])
                s0, s1 = fma(scalars[w0[k]], x, s0), fma(scalars[w1[k]], x, s1)
                s2, s3 = fma(scalars[w2[k]], x, s2), fma(scalars[w3[k]], x, s3)
            store(memory, out[j], s0)
            store(memory, out[j + 1], s1)
            store(memory, out[j + 2], s2)
            store(memory, out[j + 3], s3)
        for j in range(count & -4, count):
            w0, s0 = offset(weights, j * length), load(memory, reads[j])
            for k in range(length):
                s0 = fma(scalars[w0[k]], load(memory, inputs[k]), s0)
            store(memory, out[j], s0)

    return helper(run)


_broad_sums, _narrow_sums = _weighted_sums(_BROAD), _weighted_sums(CHUNK)


@helper
def weighted(
    memory: Pointer,
    out: Pointer,
    count: int,
    reads: Pointer,
    size: int,
    record: Pointer,
    scalars: Pointer,
    n: int,
) -> None:
    """W·x + b, in the first `n` lanes."""
    i = 0
    while n - i > _BROAD - CHUNK:
        _broad_sums(offset(memory, i), out, count, reads, size, record, scalars)
        i += _BROAD
    while i < n:
        _narrow_sums(offset(memory, i), out, count, reads, size, record, scalars)
        i += CHUNK


@helper
def _add_to(grads: Pointer, targets: Pointer, sums: Lanes) -> None:
    if targets[1] == c.CONSECUTIVE:
        store(grads, targets[0], _load_four(grads, targets[0]) + sums)
    else:
        for j in range(4):
            if targets[j] != c.NOWHERE:
                grads[targets[j]] += lane(sums, j)


@helper
def _twelve_sums(
    memory: Pointer, us: Pointer, xs: Pointer, uses: int, span: int, times: Pointer, alive: Pointer
) -> tuple[Lanes, Lanes, Lanes]:
    """Three upstreams × four slopes, each pair summed over the uses and their lanes."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = _splat(0.0)
    for use in range(uses):
        n, u, x = alive[times[use]], offset(us, use * span), offset(xs, use * span)
        u0, u1, u2, x0, x1, x2, x3 = u[0], u[1], u[2], x[0], x[1], x[2], x[3]
        for i in range(0, n, REGISTER):
            p, q, r = _load(memory, u0 + i), _load(memory, u1 + i), _load(memory, u2 + i)
            v0, v1 = _load(memory, x0 + i), _load(memory, x1 + i)
            v2, v3 = _load(memory, x2 + i), _load(memory, x3 + i)
            if n - i < REGISTER:
                k = float(n - i)
                p, q, r = first(p, k), first(q, k), first(r, k)
                v0, v1, v2, v3 = first(v0, k), first(v1, k), first(v2, k), first(v3, k)
            a0, b0, c0 = fma(p, v0, a0), fma(q, v0, b0), fma(r, v0, c0)
            a1, b1, c1 = fma(p, v1, a1), fma(q, v1, b1), fma(r, v1, c1)
            a2, b2, c2 = fma(p, v2, a2), fma(q, v2, b2), fma(r, v2, c2)
            a3, b3, c3 = fma(p, v3, a3), fma(q, v3, b3), fma(r, v3, c3)
    return totals(a0, a1, a2, a3), totals(b0, b1, b2, b3), totals(c0, c1, c2, c3)


@helper
def reduce(
    memory: Pointer, reads: Pointer, size: int, record: Pointer, grads: Pointer, alive: Pointer
) -> None:
    """Add upstreams ⊗ slopes, summed over uses and samples, to the parameters' gradients."""
    rows, columns = record[0], record[1]
    span = rows + columns
    uses, times = size // span, offset(record, 2)
    for band in range(0, columns, _BAND):
        for row in range(0, rows, c.REDUCE_ROWS):
            for column in range(band, min(band + _BAND, columns), c.REDUCE_COLUMNS):
                us, xs = offset(reads, row), offset(reads, rows + column)
                sums = _twelve_sums(memory, us, xs, uses, span, times, alive)
                targets = offset(times, uses + row * columns + column)
                _add_to(grads, targets, sums[0])
                _add_to(grads, offset(targets, columns), sums[1])
                _add_to(grads, offset(targets, 2 * columns), sums[2])
