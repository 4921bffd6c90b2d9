"""Names: of a function, of the arguments that it takes, and of their gradients."""

from collections.abc import Collection, Sequence
from inspect import Parameter, signature
from typing import Any

from autograd.op import Op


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
    found = [p for p in found if not is_variadic(p)]
    used = [p for p in found if p.default is p.empty or p.name in mentioned]
    positional = sum(p is q and p.kind != p.KEYWORD_ONLY for p, q in zip(used, found, strict=False))
    return ["x" if p.name == "self" else p.name for p in used], positional


def wanted_by(g: object, names: Collection[str]) -> list[str] | None:
    """Return the `names` that g takes by name, or None if it takes them all in order."""
    found = parameters_of(g)
    wanted = [p for p in found if p.default is p.empty or p.name in names]
    nameable = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    if (wanted or not found) and all(p.name in names and p.kind in nameable for p in wanted):
        return [p.name for p in wanted]
    return None


def parameters_of(f: Any) -> list[Parameter]:
    try:
        return list(signature(f).parameters.values())
    except (TypeError, ValueError):  # written in C
        return [Parameter("x", Parameter.VAR_POSITIONAL)]


def is_variadic(p: Parameter) -> bool:
    return p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD)


def spellings(name: str) -> list[str]:
    """List the usual names for the gradient of a variable, such as dW and grad_W."""
    prefixes = ["d", "d_", "g", "g_", "grad", "grad_", "∇"]
    prefixes += [f"d{of}{bar}d" for of in ("L", "J", "f", "loss") for bar in ("", "_", "/")]
    return [*(prefix + name for prefix in prefixes), f"{name}_grad"]
