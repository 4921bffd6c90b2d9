"""Lets an f that was written for floats fill an `np.zeros` with `Value`s, as a convolution does."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from threading import RLock
from typing import Any

import numpy as np

from autograd.arrays import array
from autograd.testing.inputs.captured import users_frames
from autograd.testing.inputs.nests import holds_values

Namespace = dict[str, Any]
_MAKERS = ("zeros", "ones", "full", "zeros_like", "ones_like", "full_like")
_running = ContextVar("running", default=False)
_turn = RLock()  # or one check would put NumPy back under another


class _Numpy:
    """NumPy, except that for the f being checked a new array of floats is an `autograd.Array`."""

    def __getattr__(self, name: str) -> Any:
        maker = name.replace("empty", "zeros")
        if _running.get() and maker in _MAKERS:
            return lambda *given, **options: lifted(getattr(np, maker)(*given, **options))
        if _running.get() and name in ("array", "asarray"):
            plain = getattr(np, name)
            return lambda x, *given, **options: (
                array(x) if holds_values(x) else plain(x, *given, **options)
            )
        return getattr(np, name)


def lifted(x: object) -> object:
    """Return an array of floats as an `Array`, and anything else as it is."""
    return array(x) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x


def modules_in(error: Exception) -> list[Namespace]:
    """Return the globals of the user's functions that were running when `error` was raised."""
    found = (entry.tb_frame.f_globals for entry in users_frames(error))
    ours = ("autograd", "nn", "numpy", "scipy")
    return [x for x in found if x.get("__name__", "").split(".")[0] not in ours]


@contextmanager
def arrays_of_values(modules: list[Namespace]) -> Iterator[None]:
    """Stand in for NumPy in these modules, for the time of one call."""
    with _turn if modules else nullcontext():
        places = [(x, name) for x in modules for name in ("np", "numpy") if x.get(name) is np]
        token = _running.set(bool(modules))
        try:
            for module, name in places:
                module[name] = _Numpy()
            yield
        finally:
            _running.reset(token)
            for module, name in places:
                module[name] = np
