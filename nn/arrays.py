"""Layers and losses on an `autograd.Array`: the same scalar nodes, marked as one call on arrays."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from autograd import Array
from autograd.arrays import Call
from autograd.compiled import tracing
from nn.module import Module

Function = TypeVar("Function", bound=Callable[..., Any])


def on_arrays(name: str = "", *weights: str) -> Callable[[Function], Function]:
    """Make a function or a `forward` give an `Array` if it is given one, and draw as one box.

    `name` picks the backward rule that is shown, and is by default the function's or the module's.
    `weights` are the attributes that the rule takes after the sample, and by default all of them.
    """

    def decorate(function: Function) -> Function:
        @wraps(function)
        def wrapper(*args: Any, **options: Any) -> Any:
            given = [*args, *options.values()]
            if not any(map(_holds_array, given)):
                return function(*args, **options)
            title = function.__name__
            if isinstance(module := given[0], Module):
                title, given = type(module).__name__, given[1:] + _weights(module, weights)
            with Call(name or title, *(x for x in given if x is not None)) as call:
                result = function(*args, **options)
                array = call.gives(result)
            return tuple(array) if isinstance(result, tuple) else array

        return cast(Function, wrapper)

    return decorate


def _weights(module: Module, names: tuple[str, ...]) -> list[Any]:
    if tracing():  # nothing is drawn, and finding them takes time
        return []
    return [getattr(module, name) for name in names] or list(module._weights().values())


def _holds_array(x: object) -> bool:
    """Tell whether this is an `Array`, or a tuple of them, as an LSTM's state is."""
    return isinstance(x[0] if isinstance(x, tuple) and x else x, Array)
