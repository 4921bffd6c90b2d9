"""The optimizers' rules, compiled: one pass over flat arrays, with no `Value` in sight."""

import math

from autograd.compiled import Floats, jit
from nn import optimizers

_sgd, _adam = jit().helper(optimizers.sgd), jit().helper(optimizers.adam)


@jit().cached  # type: ignore[untyped-decorator]
def update(
    is_adam: bool,
    weights: Floats,
    out: Floats,
    grads: Floats,
    scale: float,
    state: Floats,
    settings: optimizers.Settings,
) -> bool:
    """Put the new weights in `out` and zero `grads`. Return whether they are all finite."""
    first, second = state[0], state[1]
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
    return faults == 0
