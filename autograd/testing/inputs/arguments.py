"""Users' functions and numbers: what a function takes, and what counts as an array of numbers."""

from collections.abc import Callable, Sequence
from inspect import Parameter, signature
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd.op import Op
from autograd.support.floats import NUMBERS
from autograd.value import Value

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Shape = tuple[int, ...]

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def as_floats(given: Any) -> Floats | None:
    """Return numbers or `Value`s, nested in any way, as an array. Anything else gives None."""
    if isinstance(given, float) or getattr(given, "dtype", None) is np.dtype(float):
        return np.array(given)
    try:
        items = np.asarray(given, dtype=object)
    except ValueError:  # ragged
        return None
    flat: list[Any] = [x.data if isinstance(x, Value) else x for x in items.flat]
    flat = [x.item() if getattr(x, "shape", None) == () else x for x in flat]
    if not all(isinstance(x, NUMBERS) for x in flat):
        return None
    return np.array(flat, dtype=float).reshape(items.shape)


def title_of(f: Any) -> str:
    """Return what messages call f: the name of an op, a function or a module's class, else "f"."""
    name = type(f).__name__ if hasattr(f, "forward") else getattr(f, "__name__", "")
    name = f.name if isinstance(f, Op) else name
    return name if name.isidentifier() else "f"


def names_of(f: Any, mentioned: Sequence[str]) -> tuple[list[str], int]:
    """Name the arguments to give f, and count those that can go by position.

    One with a default keeps it, unless the call to the checker mentions it.
    """
    found = _parameters(getattr(f, "forward", f))
    if found and found[0].kind is Parameter.VAR_POSITIONAL:  # f has no names of its own
        if isinstance(f, Op) and len(f.slopes) > 1:
            names = [f"x{k}" for k in range(len(f.slopes))]
        else:
            names = list(dict.fromkeys(mentioned)) or ["x"]
        return names, len(names)
    found = [p for p in found if p.kind not in _VARIADIC]
    used = [p for p in found if p.default is p.empty or p.name in mentioned]
    positional = sum(p is q and p.kind != p.KEYWORD_ONLY for p, q in zip(used, found, strict=False))
    return ["x" if p.name == "self" else p.name for p in used], positional


def caller(g: Callable[..., Any], names: Sequence[str]) -> Callable[[dict[str, Any]], Any]:
    """Make a function that gives g the arguments: by name if it uses `names`, else in order."""
    wanted = [p for p in _parameters(g) if p.default is p.empty or p.name in names]
    nameable = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    if wanted and all(p.name in names and p.kind in nameable for p in wanted):
        return lambda arguments: g(**{p.name: arguments[p.name] for p in wanted})
    return lambda arguments: g(*arguments.values())


def _parameters(f: Any) -> list[Parameter]:
    try:
        return list(signature(f).parameters.values())
    except (TypeError, ValueError):  # written in C
        return [Parameter("x", Parameter.VAR_POSITIONAL)]
