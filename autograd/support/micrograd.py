"""What lets programs written for micrograd run: `_prev`, `_op`, `_backward` and home-made ops."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from autograd.op import Op
from autograd.support.floats import show

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "relu": "ReLU"}


def _nothing() -> None:
    """micrograd's `_backward` for a node that was given none."""


class HomeMade(Op):
    """The op of a node made micrograd's way: it has a `_backward` closure and no slope rules."""

    def __init__(self, name: str, backward: Callable[[], None] = _nothing) -> None:
        self.name, self.backward = name, backward
        self.slopes, self.text, self.gate = (), None, False

    def _slopes(self, *args: Any) -> NoReturn:
        raise TypeError(
            f"the node {self.name!r} was made with _children and _backward, so it has no "
            f"slopes to show. Declare its rule instead: Op({self.name!r}, forward, slope). As it "
            "is, it works in backward(), and in viz.draw with grads='stored'"
        )

    def _slope_graphs(self, *args: Any) -> NoReturn:
        self._slopes()

    def _open_edges(self, node: Any) -> Iterator[tuple[Any, float]]:
        self.backward()  # the closure passes the gradient on by itself
        return iter(())


class MicrogradNode:
    """The private attributes of micrograd's `Value`, in terms of ours."""

    __slots__ = ("__dict__", "__weakref__")  # programs add attributes, as in `p.velocity = 0`
    op: Op | None
    operands: tuple[Any, ...]
    grad: float
    _data: float

    def _adopt(self: Any, children: Iterable[Any], name: str) -> None:
        operands = tuple(children)
        if not all(isinstance(x, MicrogradNode) for x in operands):
            raise TypeError(
                f"Value's second argument holds the Values it was made from, but got {children!r}. "
                "To name it, write Value(data, label=...)"
            )
        self.op, self.operands = HomeMade(name), operands
        self._inputs = tuple(x.data for x in operands)

    @property
    def _prev(self) -> set[Any]:
        return {x for x in self.operands if type(x) is not float}

    @property
    def _op(self) -> str:
        if self.op is None or isinstance(self.op, HomeMade):
            return self.op.name if self.op else ""
        if self.op.name == "pow" and type(self.operands[-1]) is float:
            return f"**{show(self.operands[-1])}"
        return _SYMBOLS.get(self.op.name, self.op.name)

    @property
    def _backward(self: Any) -> Callable[[], None]:
        op = self.op
        if op is None or isinstance(op, HomeMade):
            return op.backward if op else _nothing

        def backward() -> None:
            for operand, slope in op._open_edges(self):
                operand.grad += self.grad * slope

        return backward

    @_backward.setter
    def _backward(self: Any, backward: Callable[[], None]) -> None:
        self.op = HomeMade(self._op, backward)
