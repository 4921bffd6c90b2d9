"""Telling the models that run none of the user's code, so that their trace needs no check."""

from collections.abc import Callable
from inspect import isfunction
from itertools import chain

from nn.module import Module, holdings
from nn.parameter import Parameter

_PLAIN = {type(None), bool, int, float, str, Parameter}


def is_stock(*functions: Callable[..., object]) -> bool:
    """Tell whether these models and losses are made of our own layers and functions alone.

    Those keep no state and treat a stand-in as they treat a float, as the tests show.
    """
    things: list[object] = list(functions)
    kinds: set[type] = set()
    for model in functions:
        for module, held in holdings(model) if isinstance(model, Module) else ():
            things += chain(*held.values())
            kinds.update(type(module).__mro__[:-1])
    # A method of ours may have been replaced.
    things += [x for kind in kinds for x in vars(kind).values() if isfunction(x)]
    return all(_is_ours(kind.__module__) for kind in kinds) and all(map(_is_harmless, things))


def _is_harmless(thing: object) -> bool:
    if isfunction(thing):
        return _is_ours(thing.__globals__.get("__name__"))  # `wraps` copies its `__module__`
    return type(thing) in _PLAIN or isinstance(thing, Module)


def _is_ours(module: object) -> bool:
    return str(module).startswith(("nn.", "autograd."))
