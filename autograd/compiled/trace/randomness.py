"""Noticing that a function draws random numbers, which a trace would freeze.

Running it twice is not enough: two small dropout masks often agree by chance.
"""

import gc
import pickle
import random
import sys
from collections.abc import Callable
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from autograd.value import Value

_GENERATORS = {random.Random, np.random.Generator, np.random.RandomState}
_LIBRARIES = {"autograd", "nn", "numpy", *sys.stdlib_module_names}  # whose code hides none
_MOST_OBJECTS = 5000  # to look into, nearest first


def watch_generators(function: Callable[..., Any]) -> Callable[[], Any]:
    """Return a function that gives the state of each generator that `function` can reach."""
    reached, seen = [function], {id(function)}
    for holder in islice(reached, _MOST_OBJECTS):
        for x in _held_by(holder):
            if not issubclass(type(x), (Value, float, int, str)) and id(x) not in seen:
                seen.add(id(x))
                reached.append(x)
    own = [x for x in reached if type(x) in _GENERATORS]
    return lambda: pickle.dumps((random.getstate(), np.random.get_state(), own))


def _held_by(x: Any) -> list[Any]:
    if isinstance(x, FunctionType | type) and str(x.__module__).split(".")[0] in _LIBRARIES:
        return list(x.__closure__ or ()) if isinstance(x, FunctionType) else []
    if isinstance(x, FunctionType):
        names = _names(x.__code__)
        used = [x.__globals__.get(name) for name in names]
        modules = [vars(module) for module in used if isinstance(module, ModuleType)]
        used += [module.get(name) for module in modules for name in names]
        return [*used, *(x.__closure__ or ()), x.__defaults__, x.__kwdefaults__]
    return [] if isinstance(x, ModuleType) else gc.get_referents(x)


def _names(code: CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for part in inner for name in _names(part))]
