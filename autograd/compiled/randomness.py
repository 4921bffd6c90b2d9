"""Noticing that a function draws random numbers, which a trace would freeze.

Running it twice is not enough: two small dropout masks often agree by chance.
"""

import gc
import pickle
import random
from functools import cached_property
from typing import Any

import numpy as np

_KINDS = {random.Random, np.random.Generator, np.random.RandomState}


class Generators:
    """The random number generators of this process."""

    def shared_state(self) -> Any:
        """Return the state behind `random.random()` and `np.random.rand()`."""
        _, keys, *position = np.random.get_state()
        return random.getstate(), np.asarray(keys).tobytes(), position

    def every_state(self) -> list[bytes]:
        """Return the state of each generator, the user's own too. The first call is slow."""
        return list(map(pickle.dumps, self._found))

    @cached_property
    def _found(self) -> list[Any]:
        return [x for x in gc.get_objects() if type(x) in _KINDS]
