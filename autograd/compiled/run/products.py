"""The kernel's sums of products, where a net spends its time. Tiles keep the sums in registers."""

from typing import Any

from autograd.compiled.run import codes as c
from autograd.compiled.run.codes import CHUNK
from autograd.compiled.run.jit import helper
from autograd.compiled.run.simd import (
    REGISTER,
    fma,
    lane,
    load,
    loader,
    splat,
    splatter,
    store,
    totals,
)

_BROAD = 32 if REGISTER == 8 else CHUNK  # four sums of this many lanes fill half the registers
_BAND = 48  # columns that stay in the first-level cache while all the rows pass
_load_four, _load, _splat = loader(4), loader(REGISTER), splatter(REGISTER)


@helper
def dot(memory: Any, pool: Any, out: int, a: int, length: int, b: int, width: int) -> None:
    """Σ slot · slot, over two lists."""
    for i in range(0, width, CHUNK):
        s = splat(0.0)
        for k in range(length):
            s = fma(load(memory, pool[a + k] + i), load(memory, pool[b + k] + i), s)
        store(memory, out + i, s)


def _four_sums(lanes: int) -> Any:
    """Make a function for four weighted sums over the same inputs, which loads each input once."""
    load, splat = loader(lanes), splatter(lanes)

    def run(memory: Any, pool: Any, scalars: Any, tile: int, inputs: int, n: int, i: int) -> None:
        w0, w1, w2, w3 = pool[tile], pool[tile + 1], pool[tile + 2], pool[tile + 3]
        s0, s1 = splat(scalars[pool[tile + 4]]), splat(scalars[pool[tile + 5]])
        s2, s3 = splat(scalars[pool[tile + 6]]), splat(scalars[pool[tile + 7]])
        for k in range(n):
            x = load(memory, pool[inputs + k] + i)
            s0, s1 = fma(scalars[pool[w0 + k]], x, s0), fma(scalars[pool[w1 + k]], x, s1)
            s2, s3 = fma(scalars[pool[w2 + k]], x, s2), fma(scalars[pool[w3 + k]], x, s3)
        store(memory, pool[tile + 8] + i, s0)
        store(memory, pool[tile + 9] + i, s1)
        store(memory, pool[tile + 10] + i, s2)
        store(memory, pool[tile + 11] + i, s3)

    return helper(run)


_broad_sums, _narrow_sums = _four_sums(_BROAD), _four_sums(CHUNK)


@helper
def weighted(
    memory: Any, pool: Any, scalars: Any, record: int, inputs: int, n: int, tiles: int, width: int
) -> None:
    """Σ scalar · slot, for tiles of four lists of scalars over one list of `n` inputs."""
    broad = width - width % _BROAD
    for tile in range(record, record + 12 * tiles, 12):
        for i in range(0, broad, _BROAD):
            _broad_sums(memory, pool, scalars, tile, inputs, n, i)
        for i in range(broad, width, CHUNK):
            _narrow_sums(memory, pool, scalars, tile, inputs, n, i)


@helper
def _add_to(grads: Any, pool: Any, targets: int, sums: Any) -> None:
    if pool[targets + 1] == c.CONSECUTIVE:
        store(grads, pool[targets], _load_four(grads, pool[targets]) + sums)
    else:
        for j in range(4):
            if pool[targets + j] != c.NOWHERE:
                grads[pool[targets + j]] += lane(sums, j)


@helper
def _twelve_sums(memory: Any, pool: Any, u: int, x: int, length: int, n: int) -> Any:
    """Three upstream lists × four local ones, each pair summed over the list and over `n` lanes."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = _splat(0.0)
    for k in range(length):
        u0, u1, u2 = pool[pool[u] + k], pool[pool[u + 1] + k], pool[pool[u + 2] + k]
        x0, x1 = pool[pool[x] + k], pool[pool[x + 1] + k]
        x2, x3 = pool[pool[x + 2] + k], pool[pool[x + 3] + k]
        for i in range(0, n, REGISTER):
            p, q, r = _load(memory, u0 + i), _load(memory, u1 + i), _load(memory, u2 + i)
            v = _load(memory, x0 + i)
            a0, b0, c0 = fma(p, v, a0), fma(q, v, b0), fma(r, v, c0)
            v = _load(memory, x1 + i)
            a1, b1, c1 = fma(p, v, a1), fma(q, v, b1), fma(r, v, c1)
            v = _load(memory, x2 + i)
            a2, b2, c2 = fma(p, v, a2), fma(q, v, b2), fma(r, v, c2)
            v = _load(memory, x3 + i)
            a3, b3, c3 = fma(p, v, a3), fma(q, v, b3), fma(r, v, c3)
    return totals(a0, a1, a2, a3), totals(b0, b1, b2, b3), totals(c0, c1, c2, c3)


@helper
def reduce(
    memory: Any, pool: Any, grads: Any, record: int, rows: int, length: int, columns: int, n: int
) -> None:
    """Parameters' gradients: upstream (rows) × local (columns), summed over uses and samples."""
    for first in range(0, columns, _BAND):
        for row in range(0, rows, c.REDUCE_ROWS):
            for column in range(first, min(first + _BAND, columns), c.REDUCE_COLUMNS):
                sums = _twelve_sums(memory, pool, record + row, record + rows + column, length, n)
                targets = record + rows + columns + row * columns + column
                _add_to(grads, pool, targets, sums[0])
                _add_to(grads, pool, targets + columns, sums[1])
                _add_to(grads, pool, targets + 2 * columns, sums[2])
