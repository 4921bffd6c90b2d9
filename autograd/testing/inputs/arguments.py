"""Users' functions and numbers: what a function takes, and what counts as an array of numbers."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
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
Function = Callable[..., Any]
Arguments = dict[str, Any]

# The options that say where to check.
At = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
Domain = Mapping[str, tuple[float, float]] | None
Shapes = Mapping[str, int | Shape] | None

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class SetupError(ValueError, TypeError, AttributeError):
    """The check itself is set up wrongly. A caller may catch it as any of its three bases."""


def as_floats(given: object) -> Floats | None:
    """Return numbers, `Value`s or tensors, nested in any way, as an array. Else return None."""
    given = converted(given, untracked)
    if isinstance(given, float) or getattr(given, "dtype", None) is np.dtype(float):
        return np.array(given)
    try:
        items = np.asarray(given, dtype=object)
    except ValueError:  # ragged
        return None
    flat = [x.item() if getattr(x, "shape", None) == () else x for x in items.flat]
    flat = [x.data if isinstance(x, Value) else x for x in flat]
    if not all(isinstance(x, NUMBERS) for x in flat):
        return None
    return np.array(flat, dtype=float).reshape(items.shape)


def converted(nest: Any, convert: Callable[[Any], Any]) -> Any:
    """Copy nested tuples, lists and dicts, with `convert` applied to all else in them."""
    if type(nest) is dict:
        return {key: converted(x, convert) for key, x in nest.items()}
    if type(nest) in (list, tuple):
        return type(nest)(converted(x, convert) for x in nest)
    if isinstance(nest, tuple) and hasattr(nest, "_make"):  # a named tuple
        return nest._make(converted(x, convert) for x in nest)
    return convert(nest)


def copied(x: Any) -> Any:
    """Return a copy of an array or a tensor, and anything else as it is."""
    return x.copy() if isinstance(x, np.ndarray) else x.detach().clone() if is_tensor(x) else x


def is_tensor(x: object) -> bool:
    """Tell a PyTorch tensor, without importing PyTorch."""
    return hasattr(x, "requires_grad_") and hasattr(x, "numpy")


def untracked(x: Any) -> Any:
    """Return a tensor as a NumPy array, and anything else as it is."""
    return x.numpy(force=True) if is_tensor(x) else x


def title_of(f: object) -> str:
    """Return what messages call f: the name of an op, a function or a module's class, else "f"."""
    name = type(f).__name__ if hasattr(f, "forward") else getattr(f, "__name__", "")
    name = f.name if isinstance(f, Op) else name
    return name if name.isidentifier() else "f"


def names_of(f: object, mentioned: Sequence[str]) -> tuple[list[str], int]:
    """Name the arguments to give f, and count those that can go by position.

    One with a default keeps it, unless the call to the checker mentions it.
    """
    found = parameters_of(getattr(f, "forward", f))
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


def wanted_by(g: Function, names: Collection[str]) -> list[str] | None:
    """Return the `names` that g takes by name, or None if it takes them all in order."""
    found = parameters_of(g)
    wanted = [p for p in found if p.default is p.empty or p.name in names]
    nameable = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    if (wanted or not found) and all(p.name in names and p.kind in nameable for p in wanted):
        return [p.name for p in wanted]
    if not accepts(g, len(names)):
        raise SetupError(
            f"the derivative takes ({', '.join(p.name for p in found)}), but the function takes "
            f"({', '.join(names)}). Give it the function's names, or as many arguments"
        )
    return None


def accepts(g: Function, count: int) -> bool:
    """Tell whether g can be called with this many arguments."""
    found = parameters_of(g)
    places = [p for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    unlimited = any(p.kind is p.VAR_POSITIONAL for p in found)
    return sum(p.default is p.empty for p in places) <= count and (
        unlimited or count <= len(places)
    )


def parameters_of(f: Any) -> list[Parameter]:
    try:
        return list(signature(f).parameters.values())
    except (TypeError, ValueError):  # written in C
        return [Parameter("x", Parameter.VAR_POSITIONAL)]


def spellings(name: str) -> list[str]:
    """List the usual names for the gradient of a variable, such as dW and grad_W."""
    prefixes = ["d", "d_", "grad", "grad_", "∇"]
    prefixes += [f"d{of}{bar}d" for of in ("L", "J", "f", "loss") for bar in ("", "_", "/")]
    return [*(prefix + name for prefix in prefixes), f"{name}_grad"]


def variable_for(key: str, names: Iterable[str]) -> str | None:
    """Return the variable whose gradient goes by `key`: W for "W", "dW" or "grad_W"."""
    names = list(names)
    return key if key in names else next((x for x in names if key in spellings(x)), None)
