"""How our Numba functions are compiled, and cached on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, event

from autograd.compiled.run.notices import stream


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only other compiled functions call."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return numba.njit(function, error_model="numpy", **options)


def cached(function: Callable[..., Any], *, is_slow: bool = True) -> Any:
    """Compile a function on its first call, and say so if that `is_slow`; or load it from disk."""
    # Numba notices edits to the function's own file alone, but its helpers lie in the files beside
    # it, and beside this one. Their digest goes into the name that the cache is filed under.
    folders = {Path(function.__code__.co_filename).parent, Path(__file__).parent}
    sources = [path.read_bytes() for path in sorted(p for f in folders for p in f.glob("*.py"))]
    function.__qualname__ += "_" + hashlib.sha256(b"".join(sources)).hexdigest()[:12]
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError, OSError):  # there is no folder to write to
        compiled._cache = _OptionalCache(function)  # as `cache=True` does with Numba's own
    if is_slow:
        event.register("numba:compile", _Announcer(compiled))
    return compiled


class _OptionalCache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's cache, but one that is damaged, or that cannot be written, only costs time."""

    def load_overload(self, *key: object) -> object:
        try:
            return super().load_overload(*key)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()  # an empty index, so that the next save mends the cache
            return None

    def save_overload(self, *entry: object) -> None:
        with suppress(Exception):  # saving reads the index too
            super().save_overload(*entry)


class _Announcer(event.Listener):  # type: ignore[misc]
    """Tells the user why the first call is slow."""

    def __init__(self, compiled: Any) -> None:
        self.compiled = compiled

    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"] is self.compiled:
            _announce()

    def on_end(self, happening: Any) -> None:
        """Numba requires this method."""


@cache
def _announce() -> None:
    print("stepgrad: compiling the kernel, once. This takes a few seconds.", file=stream())
