"""The ops as functions. Each gives a `Value` for `Value`s and a float for plain numbers.

Those that take single numbers also work on NumPy arrays, element by element.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from autograd import ops


def exp(x: Any) -> Any:
    """Return eˣ."""
    return ops.exp(x)


def log(x: Any) -> Any:
    """Return the natural logarithm of x."""
    return ops.log(x)


def sqrt(x: Any) -> Any:
    """Return the square root of x."""
    return ops.sqrt(x)


def sin(x: Any) -> Any:
    """Return the sine of x, in radians."""
    return ops.sin(x)


def cos(x: Any) -> Any:
    """Return the cosine of x, in radians."""
    return ops.cos(x)


def tanh(x: Any) -> Any:
    """Return the hyperbolic tangent of x."""
    return ops.tanh(x)


def sigmoid(x: Any) -> Any:
    """Return the logistic function, 1 / (1 + e⁻ˣ)."""
    return ops.sigmoid(x)


def relu(x: Any) -> Any:
    """Return x where it is positive, and else 0."""
    return ops.relu(x)


def leaky_relu(x: Any, negative_slope: float = 0.01) -> Any:
    """Return x where it is positive, and else `negative_slope` · x."""
    return ops.leaky_relu(x, negative_slope)


def softplus(x: Any) -> Any:
    """Return log(1 + eˣ), without overflow."""
    return ops.softplus(x)


def maximum(a: Any, b: Any) -> Any:
    """Return the greater of a and b. At a tie, each gets half the gradient."""
    return ops.maximum(a, b)


def minimum(a: Any, b: Any) -> Any:
    """Return the lesser of a and b. At a tie, each gets half the gradient."""
    return ops.minimum(a, b)


def heaviside(x: Any) -> Any:
    """Return 1 where x is positive, and else 0. Its slope is 0."""
    return ops.heaviside(x)


def where(c: Any, a: Any, b: Any) -> Any:
    """Return a where c is positive, and else b: an `if` that is part of the graph."""
    return ops.where(c, a, b)


def dot(ws: Iterable[Any], xs: Iterable[Any], bias: Any = 0.0) -> Any:
    """Return Σ w·x + bias, as one node."""
    ws, xs = _items(ws), _items(xs)
    if len(ws) != len(xs):
        raise ValueError(f"dot needs equal lengths, but got {len(ws)} and {len(xs)}")
    return ops.dot._apply((*ws, *xs, bias))


def total(xs: Iterable[Any]) -> Any:
    """Return Σ x, as one node."""
    return ops.total(*_items(xs))


def logsumexp(xs: Iterable[Any]) -> Any:
    """Return log Σ eˣ, as one node and without overflow."""
    return ops.logsumexp(*_some(xs, "logsumexp"))


def largest(xs: Iterable[Any]) -> Any:
    """Return the greatest of xs, as one node. At a tie, the first gets all the gradient."""
    return ops.largest(*_some(xs, "largest"))


def pick(xs: Iterable[Any], i: Any) -> Any:
    """Return xs[i], as one node. The index may be a `Value`, and must be from 0 to len(xs) − 1."""
    return ops.pick(i, *_some(xs, "pick"))


def _items(xs: Iterable[Any]) -> list[Any]:
    if type(xs) is list:
        return xs
    return list(xs.tolist() if isinstance(xs, np.ndarray) else xs)


def _some(xs: Iterable[Any], name: str) -> list[Any]:
    if not (items := _items(xs)):
        raise ValueError(f"{name} needs at least one number, but got none")
    return items
