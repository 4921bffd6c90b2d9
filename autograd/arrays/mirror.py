"""`W.data` and `W.grad`: float arrays that pass what is written to them on to the `Value`s."""

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.arrays.groups import Entries
from autograd.value import Value


class Mirror(np.ndarray[Any, np.dtype[np.float64]]):
    """Without this, `W.data[0, 0] = 1` and `W.grad.fill(0)` would change a copy and be lost."""

    _write_back: Callable[[], None]

    @staticmethod
    def of(entries: Entries, field: str) -> "Mirror":
        """Return the `field`, "data" or "grad", of each entry."""
        items = entries.ravel().tolist()
        read = [getattr(x, field) if isinstance(x, Value) else x for x in items]
        numbers, written = np.array(read, float), np.array(read, float)

        def write_back() -> None:
            for k in np.flatnonzero(numbers.view(np.int64) != written.view(np.int64)):
                setattr(items[k], field, float(numbers[k]))
            written[:] = numbers

        mirror = numbers.reshape(entries.shape).view(Mirror)
        mirror._write_back = write_back
        return mirror

    def __array_finalize__(self, parent: Any) -> None:
        shares = self.base is not None and hasattr(parent, "_write_back")
        self._write_back = parent._write_back if shares else lambda: None

    def __setitem__(self, key: Any, numbers: Any) -> None:
        super().__setitem__(key, numbers)
        self._write_back()

    def fill(self, number: Any) -> None:
        self[...] = number

    @property
    def flat(self) -> Any:
        return self.reshape(-1) if self.flags.c_contiguous else super().flat

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        outs = options.get("out", ())
        if outs:
            options["out"] = tuple(map(_plain, outs))
        if "where" in options:
            options["where"] = _plain(options["where"])
        result = getattr(ufunc, method)(*map(_plain, inputs), **options)
        for x in inputs[:1] if method == "at" else outs:
            if isinstance(x, Mirror):
                x._write_back()
        return outs[0] if len(outs) == 1 else result

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        result = super().__array_function__(function, types, arguments, options)
        self._write_back()  # it may be np.copyto or np.fill_diagonal
        return result

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _plain(x: Any) -> Any:
    return np.asarray(x) if isinstance(x, Mirror) else x
