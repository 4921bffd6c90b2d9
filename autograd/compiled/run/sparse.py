"""Passing over zeros: the background of an image, a one-hot code, the units that a ReLU shut.

A zero is passed over only if what it multiplies is finite, since 0 · inf is nan.
"""

import numpy as np

from autograd.compiled.run import codes as c
from autograd.compiled.run.codes import CHUNK
from autograd.compiled.run.jit import helper
from autograd.compiled.run.simd import (
    Pointer,
    count_bits,
    fma,
    load,
    loader,
    lowest_bit,
    not_zero,
    offset,
    pointer,
    splatter,
    store,
)
from autograd.compiled.run.team import share_of

# A list of a REDUCE: its slots, their number, and the step from one to the next among the targets.
Side = tuple[Pointer, int, int]

_SPARSE = 0.3  # the share of a matrix that may be other than 0, for `add_products` to pay
_PANEL = 32  # the gradients that it sums at once
_load_panel, _splat_panel = loader(_PANEL), splatter(_PANEL)


@helper
def _lanes(memory: Pointer, slot: int, n: int, factor: float) -> int:
    """Return a bit for each of the first `n` lanes in which `factor` times the slot is not 0."""
    bits = 0
    for i in range(0, n, CHUNK):
        bits |= not_zero(factor * load(memory, slot + i)) << i
    return bits & ~(-2 << (n - 1))  # the lowest n bits, without a shift by 64


@helper
def list_live(
    memory: Pointer, inputs: Pointer, length: int, n: int, live: Pointer, look: bool
) -> int:
    """List the places of the inputs, and count them. With `look`, leave out those of zeros."""
    if not look:
        for k in range(length):
            live[k] = k
        return length
    count = 0
    for k in range(length):
        live[count] = k
        count += _lanes(memory, inputs[k], n, 1.0) != 0
    return count


@helper
def pays(memory: Pointer, sparse: Side, dense: Side, n: int) -> bool:
    """Tell whether `add_products` is right for these two lists, and faster than tiles are."""
    (sparse_slots, count, _), (dense_slots, width, _) = sparse, dense
    allowed = int(_SPARSE * count * n)
    for k in range(count):
        allowed -= count_bits(_lanes(memory, sparse_slots[k], n, 1.0))
        if allowed < 0:
            return False
    for j in range(width):  # noqa: SIM110 (Numba has no `all`)
        if _lanes(memory, dense_slots[j], n, 0.0):  # 0 · x is 0, unless x is an inf or a nan
            return False
    return True


@helper
def add_products(
    part: int,
    parts: int,
    memory: Pointer,
    sparse: Side,
    dense: Side,
    n: int,
    targets: Pointer,
    grads: Pointer,
) -> None:
    """Add sparse ⊗ dense, summed over the lanes, to the gradients of a matrix of `targets`.

    A panel holds a piece of `dense` with a row for each sample, so that samples can be left out.
    """
    (sparse_slots, count, sparse_step), (dense_slots, width, dense_step) = sparse, dense
    room = np.empty((n + 1) * _PANEL + CHUNK)
    aligned = -np.intp(room.ctypes.data) % 64 // 8
    first, last = share_of(part, parts, width, _PANEL)
    for start in range(first, last, _PANEL):
        size, panel = min(_PANEL, last - start), offset(pointer(room), aligned)
        sums = offset(panel, n * _PANEL)
        for j in range(_PANEL):
            for i in range(n):
                panel[i * _PANEL + j] = memory[dense_slots[start + j] + i] if j < size else 0.0
        for k in range(count):
            slot = sparse_slots[k]
            samples, total = _lanes(memory, slot, n, 1.0), _splat_panel(0.0)
            if not samples:
                continue
            while samples:
                i = lowest_bit(samples)
                total = fma(memory[slot + i], _load_panel(panel, i * _PANEL), total)
                samples &= samples - 1
            store(sums, 0, total)
            own = offset(targets, k * sparse_step + start * dense_step)
            for j in range(size):
                target = own[j * dense_step]
                if target != c.NOWHERE:
                    grads[target] += sums[j]
