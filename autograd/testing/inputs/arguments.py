"""The types of what users pass in, and the error for a check that is set up wrongly."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Shape = tuple[int, ...]
Function = Callable[..., Any]
Arguments = dict[str, Any]


class SetupError(ValueError, TypeError, AttributeError):
    """The check itself is set up wrongly. A caller may catch it as any of its three bases."""
