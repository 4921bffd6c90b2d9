"""Views make no nodes, so they are recognised afterwards by where each entry came from.

`places` has the shape of an operand. It holds the row-major index that each of its entries has in
one array behind it, or −1 for an entry from elsewhere.
"""

import math
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from autograd.arrays.terms import Shape, Term, call, indexed, named, reshaped

Places = NDArray[np.intp]


def viewed(whole: Term, places: Places, index: str) -> Term:
    """Write the operand in terms of the array behind it, as `Wᵀ`. `index` is the user's own."""
    if (axes := _transposition(places, whole.shape)) is not None:
        return reshaped(_transposed(whole, axes), places.shape)
    text, _ = _slices(places, whole.shape) or (index or "…", None)
    return indexed(whole, text, whole.value.ravel()[places])


def unviewed(gradient: Term, places: Places, shape: Shape, index: str) -> Term:
    """Turn the operand's gradient into one for the array behind it, which has this shape."""
    ours = np.flatnonzero(places >= 0)
    if len(ours) < places.size:  # a join, whose gradient is cut up again
        sliced = _slices(ours, places.shape)
        if places.shape == shape and np.array_equal(places.flat[ours], ours):
            return gradient * named("[not overwritten]", places >= 0)
        text, part = sliced or ("…", ours.shape)
        gradient = indexed(gradient, text, gradient.value.flat[ours].reshape(part))
        places = places.flat[ours].reshape(part)

    if (axes := _transposition(places, shape)) is not None:
        moved = reshaped(gradient, tuple(shape[k] for k in axes))
        return _transposed(moved, tuple(np.argsort(axes).tolist()))
    total = np.bincount(places.ravel(), gradient.value.ravel(), math.prod(shape)).reshape(shape)
    text, _ = _slices(places, shape) or (index or "…", None)
    repeats = len(np.unique(places)) < places.size
    note = "added up where an entry was used again" if repeats else "0 for the other entries"
    return call("scatter", total, gradient, options=f"[{text}]", note=note)


def _transposition(places: Places, shape: Shape) -> Shape | None:
    """Return the order of axes in which `places` lists a whole array, if it does."""
    if places.size != math.prod(shape):
        return None
    whole = np.arange(places.size).reshape(shape)
    orders = permutations(range(len(shape))) if len(shape) <= 5 else [tuple(range(len(shape)))]
    fits = [axes for axes in orders if np.array_equal(whole.transpose(axes).flat, places.flat)]
    return min(fits, key=lambda axes: whole.transpose(axes).shape != places.shape, default=None)


def _transposed(term: Term, axes: Shape) -> Term:
    same = tuple(range(len(axes)))
    if axes == same:
        return term
    if axes == (*same[:-2], same[-1], same[-2]):
        return term.T
    return call("transpose", term.value.transpose(axes), term, options=str(axes))


def _slices(places: Places, shape: Shape) -> tuple[str, Shape] | None:
    """If `places` is a box in an array of this shape, write its slices and give its shape."""
    if not shape:
        return None
    box = [slice(int(k.min()), int(k.max()) + 1) for k in np.unravel_index(places.ravel(), shape)]
    inside = np.arange(math.prod(shape)).reshape(shape)[tuple(box)]
    if not np.array_equal(inside.flat, places.flat):
        return None
    texts = [
        ":" if length == n else str(part.start) if length == 1 else f"{part.start}:{part.stop}"
        for part, length, n in zip(box, inside.shape, shape, strict=True)
    ]
    return ", ".join(texts), inside.shape
