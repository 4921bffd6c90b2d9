"""`Op`: one operation, declared by its forward rule and its slopes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from autograd.support.rules import RunsOneRule, RunsRules

if TYPE_CHECKING:
    from autograd.value import Value

Term: TypeAlias = "Value | float"  # an operand: a node, or a constant
Rule = Callable[..., Any]


class Op(RunsRules):
    """An operation: a name, a forward rule, and one slope rule per operand.

        cube = Op("cube", lambda x: x**3, lambda out, x: 3 * x**2)

    A slope rule gets the op's result and then its operands. Write it with ordinary operators and
    autograd's functions, and no `if`: it runs on floats in `backward` and on `Value`s in `grad`.

    `text` is how drawings write the op, as in "{}³". `gate=True` says that a zero slope closes the
    edge, so that it passes nothing, not even inf or nan.
    """

    def __init__(
        self, name: str, forward: Rule, *slopes: Rule, text: str | None = None, gate: bool = False
    ) -> None:
        if not isinstance(name, str) or not slopes or not all(map(callable, (forward, *slopes))):
            raise TypeError("Op takes a name, a forward function and a slope function per operand")
        self.name, self.forward, self.slopes = name, forward, slopes
        self.text, self.gate = text, gate

    def __call__(self, *operands: Any) -> Any:
        """Give a `Value` if any operand is one, an array for arrays, and else a float."""
        if len(operands) != len(self.slopes):
            raise TypeError(
                f"{self.name} has slopes for {len(self.slopes)} operand(s), "
                f"but was given {len(operands)}"
            )
        for x in operands:
            if hasattr(x, "_apply_op"):  # an Array, or a symbol for one
                return x._apply_op(self, operands)
        for x in operands:
            if isinstance(x, np.ndarray) and x.ndim:
                results = np.frompyfunc(self, len(operands), 1)(*operands)
                return np.array(results.tolist())  # floats again, unless it holds Values
        return self._apply(operands)

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._table.get(self.name) is self:  # pickled by name, as lambdas cannot be pickled
            return _built_in, (self.name,)
        return super().__reduce_ex__(protocol)


class Variadic(RunsOneRule, Op):
    """An op with any number of operands. Its one slope rule gives all the slopes at once."""

    def __call__(self, *operands: Any) -> Any:
        return self._apply(operands)


def _built_in(name: str) -> Op:
    return Op._table[name]
