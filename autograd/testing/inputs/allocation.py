"""Lets an f that was written for floats fill an `np.zeros` with `Value`s, as a convolution does."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from threading import get_ident
from typing import Any

import numpy as np

from autograd.arrays import array
from autograd.testing.inputs.arguments import Function
from autograd.testing.inputs.captured import users_frames
from autograd.testing.inputs.inner import entries
from autograd.value import Value

Namespace = dict[str, Any]
_MAKERS = ("zeros", "ones", "full", "zeros_like", "ones_like", "full_like")


class _Numpy:
    """NumPy, except that in this thread a new array of floats is an `autograd.Array`."""

    def __init__(self) -> None:
        self._thread = get_ident()

    def __getattr__(self, name: str) -> Any:
        maker = name.replace("empty", "zeros")
        if get_ident() == self._thread:
            if maker in _MAKERS:
                return lambda *given, **options: lifted(getattr(np, maker)(*given, **options))
            if name in ("array", "asarray"):
                return partial(_convert, getattr(np, name))
        return getattr(np, name)


def lifted(x: object) -> object:
    """Return an array of floats as an `Array`, and anything else as it is."""
    return array(x) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x


def _convert(convert: Function, data: object, *given: object, **options: object) -> object:
    if any(isinstance(x, Value) for x in entries(data)):
        return array(data)
    return convert(data, *given, **options)


def modules_in(error: Exception) -> list[Namespace]:
    """Return the globals of the user's functions that were running when `error` was raised."""
    found = (entry.tb_frame.f_globals for entry in users_frames(error))
    ours = ("autograd", "nn", "numpy", "scipy")
    return [x for x in found if x.get("__name__", "").split(".")[0] not in ours]


@contextmanager
def arrays_of_values(modules: list[Namespace]) -> Iterator[None]:
    """Stand in for NumPy in these modules, for the time of one call."""
    places = [(module, name) for module in modules for name in ("np", "numpy")]
    places = [(module, name) for module, name in places if module.get(name) is np]
    for module, name in places:
        module[name] = _Numpy()
    try:
        yield
    finally:
        for module, name in places:
            module[name] = np
