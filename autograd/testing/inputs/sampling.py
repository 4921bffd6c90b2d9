"""Where to test: seeded points of ordinary size, and small, large and negative ones."""

import numpy as np

from autograd.testing.inputs.arguments import Floats

# The least and greatest size, and the chance of a minus sign. Ordinary points come first, as a
# message quotes the first that fails. Some are all positive, or within (0, 1), or else a function
# of ten logarithms would hardly ever be defined.
_STYLES = [
    (0.3, 2.5, 0.4),
    (0.1, 0.95, 0.0),
    (0.2, 3.0, 0.5),
    (0.5, 6.0, 0.0),
    (0.1, 3.0, 1.0),
    (0.001, 0.2, 0.5),
    (3.0, 30.0, 0.5),
    (0.02, 15.0, 0.5),
]


def draw(rng: np.random.Generator, k: int, low: Floats, high: Floats) -> Floats:
    """Draw the `k`th point, with each number between its `low` and `high`."""
    least, greatest, minus = _STYLES[k % len(_STYLES)]
    a, b, share = rng.random((3, len(low)))
    size = least * (greatest / least) ** a
    x = np.where(b < minus, -size, size)
    bounded = np.isfinite(low) & np.isfinite(high)
    if k % len(_STYLES) == 5:  # the small ones' turn: near an end, on any scale
        share = np.where(b < 0.5, share**4, 1 - share**4)
    inside = np.where(np.isfinite(low), low + size, high - size)
    inside = np.where(bounded, low + (high - low) * share.clip(1e-6, 1 - 1e-6), inside)
    # A given range is covered evenly by two points in three. The rest keep an ordinary size where
    # they can, as on (−1000, 1000) an even spread would see only saturated units.
    return np.where((low < x) & (x < high) & ~(bounded & (k % 3 > 0)), x, inside)
