"""The variables inside f, such as the Z1 of `Z1 = X @ W1`, and the nodes that stand for them."""

from types import FrameType
from typing import Any

import numpy as np

from autograd import ops
from autograd.testing.inputs.nests import entries
from autograd.value import Value


class Locals:
    """Watches one call of f. `names` then holds its variables as they were at its return.

    Indexing makes no nodes, so after `emb = C[ix]` the gradient at an entry of emb would be C's.
    A `wanted` variable that shares nodes in this way is given copies, which are its alone.
    """

    def __init__(self, wanted: list[str]) -> None:
        self.wanted = wanted
        self.names: dict[str, Any] = {}

    def __call__(self, frame: FrameType, event: str) -> None:
        variables = frame.f_locals  # what a tracer writes here reaches the running function
        for name in self.wanted:
            if name in variables and variables[name] is not self.names.get(name):
                if _shares(name, variables):
                    variables[name] = _copies(variables[name])
                self.names[name] = variables[name]
        if event == "return":
            self.names = dict(variables)


def _shares(name: str, variables: dict[str, Any]) -> bool:
    """Tell whether a variable has nodes, and some entry is a constant, a repeat or another's."""
    mine = entries(variables[name])
    nodes = {x for x in mine if isinstance(x, Value)}
    others = entries([x for other, x in variables.items() if other != name])
    alone = nodes - {x for x in others if isinstance(x, Value)}
    return bool(nodes) and len(alone) < len(mine)


def _copies(variable: Any) -> Any:
    if isinstance(variable, list | tuple):
        return type(variable)(map(_copies, variable))
    if isinstance(variable, np.ndarray):
        copies = np.array([_copies(x) for x in variable.flat])
        return copies.reshape(variable.shape).view(type(variable))
    return ops.same(variable) if isinstance(variable, Value) else Value(variable)
