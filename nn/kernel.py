"""The optimizers' rules, compiled: one pass over flat arrays, with no `Value` in sight."""

import math

import numpy as np

from autograd.compiled import Floats, Ints, kernel_tools
from nn import optimizers

jit, team = kernel_tools()
_sgd, _adam = jit.helper(optimizers.sgd), jit.helper(optimizers.adam)


@team.shared  # type: ignore[untyped-decorator]
def _update_part(
    part: int,
    parts: int,
    is_adam: bool,
    arrays: tuple[Floats, ...],
    scale: float,
    settings: optimizers.Settings,
    finite: Ints,
) -> None:
    start, end = team.share_of(part, parts, len(arrays[0]), 8)
    weights, out, grads = arrays[0][start:end], arrays[1][start:end], arrays[2][start:end]
    first, second = arrays[3][start:end], arrays[4][start:end]
    faults = 0
    for i in range(len(weights)):
        if is_adam:
            w, m, second[i] = _adam(weights[i], scale * grads[i], first[i], second[i], settings)
        else:
            w, m, _ = _sgd(weights[i], scale * grads[i], first[i], 0.0, settings)
        # A dead unit's mean would decay into subnormal floats, which some processors crawl on.
        first[i] = 0.0 if abs(m) < 1e-300 else m
        out[i], grads[i] = w, 0.0
        faults += not abs(w) < math.inf
    if faults:
        finite[0] = 0


@jit.cached  # type: ignore[untyped-decorator]
def update(
    board: Ints,
    threads: int,
    is_adam: bool,
    weights: Floats,
    out: Floats,
    grads: Floats,
    scale: float,
    state: Floats,
    settings: optimizers.Settings,
) -> bool:
    """Put the new weights in `out` and zero `grads`. Return whether they are all finite."""
    arrays, finite = (weights, out, grads, state[0], state[1]), np.empty(1, np.intp)
    finite[0] = 1
    _update_part(team.pointer(board), threads, (is_adam, arrays, scale, settings, finite))
    return bool(finite[0])
