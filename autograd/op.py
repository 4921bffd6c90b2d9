"""`Op`: how one operation computes its result and its local slopes."""

from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any, ClassVar

import numpy as np

from autograd.support.floats import ieee, number, show, show_call, warn

Rule = Callable[..., Any]


class Op:
    """An operation: a name, a forward rule, and one slope rule per operand.

        cube = Op("cube", lambda x: x**3, lambda out, x: 3 * x**2)

    A slope rule gets the op's result and then its operands. Write it with ordinary operators and
    autograd's functions, and no `if`: it runs on floats in `backward` and on `Value`s in `grad`.

    `text` is how drawings write the op, as in "{}³". `gate=True` says that a zero slope closes the
    edge, so that it passes nothing, not even inf or nan.
    """

    _table: ClassVar[dict[str, "Op"]] = {}  # the built-in ops, by name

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

    def _apply(self, operands: tuple[Any, ...]) -> Any:
        for x in operands:
            if hasattr(x, "_node"):  # a Value: it makes the node, so we need not import it
                return x._node(self, operands)
        return self._result(tuple(map(number, operands)))

    def _result(self, inputs: tuple[float, ...]) -> float:
        """Run the forward rule, and warn if an inf or a nan is born here."""
        try:
            out = self.forward(*inputs)
            if type(out) is float and isfinite(out):
                return out
        except (ArithmeticError, TypeError, ValueError):
            pass
        out = ieee(self.forward, *inputs)
        born = all(map(isfinite, inputs)) or (out != out and all(x == x for x in inputs))
        if born and not isfinite(out):
            warn(f"{show_call(self.name, inputs)} gave {show(out)}")
        return out

    def _locals(self, node: Any) -> Sequence[float]:
        """Return a node's slopes as numbers, one per operand. A constant's is left at 0."""
        numbers = (node._out,) + node._inputs  # noqa: RUF005 (faster than unpacking)
        slopes: list[float] = []
        for x in node.operands:
            rule = self.slopes[len(slopes)]
            try:
                local = 0.0 if type(x) is float else rule(*numbers)
            except (ArithmeticError, TypeError, ValueError):
                local = None
            slopes.append(local if type(local) is float else ieee(rule, *numbers))
        return slopes

    def _local_graphs(self, out: Any, operands: Sequence[Any], wanted: Sequence[int]) -> list[Any]:
        """Return the slopes for the `wanted` positions, from the same rules run on `Value`s."""
        slopes = [self.slopes[i](out, *operands) for i in wanted]
        return [slope if hasattr(slope, "_node") else number(slope) for slope in slopes]

    def _chain(self, upstream: float, local: float) -> float:
        """The chain rule for one edge: upstream × local, and nothing through a closed gate."""
        return 0.0 if self.gate and local == 0 else upstream * local

    def __repr__(self) -> str:
        return f"Op({self.name!r})"

    def __deepcopy__(self, memo: object) -> "Op":
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self._table.get(self.name) is self:  # pickled by name, as lambdas cannot be pickled
            return _built_in, (self.name,)
        return super().__reduce_ex__(protocol)


def _built_in(name: str) -> Op:
    return Op._table[name]


class Variadic(Op):
    """An op with any number of operands. Its one slope rule gives all the slopes at once."""

    def __call__(self, *operands: Any) -> Any:
        return self._apply(operands)

    def _locals(self, node: Any) -> Sequence[float]:
        return self.slopes[0](node._out, *node._inputs)

    def _local_graphs(self, out: Any, operands: Sequence[Any], wanted: Sequence[int]) -> list[Any]:
        slopes = self.slopes[0](out, *operands)
        return [slopes[i] for i in wanted]
