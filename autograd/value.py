"""`Value`: a number that remembers how it was computed."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from autograd import backprop, ops
from autograd.op import Op
from autograd.support import pickling, scopes  # noqa: F401
from autograd.support.dispatch import NumpyScalar
from autograd.support.floats import NUMBERS, number
from autograd.support.micrograd import MicrogradNode

Operator = Callable[["Value", "Value | float"], "Value"]


def _operators(op: Op) -> tuple[Operator, Operator]:
    """Make the two methods behind an operator: for `value + other` and for `other + value`."""

    def left(self: "Value", other: Any) -> Any:
        return self._node(op, (self, other)) if isinstance(other, _OPERANDS) else NotImplemented

    def right(self: "Value", other: Any) -> Any:
        return self._node(op, (other, self)) if isinstance(other, _OPERANDS) else NotImplemented

    return left, right


def _method(op: Op) -> Callable[["Value"], "Value"]:
    def method(self: "Value") -> "Value":
        return self._node(op, (self,))

    method.__doc__ = f"Return {op.name} of this value, as a new node."
    return method


class Value(MicrogradNode, NumpyScalar):
    """A number in a computation graph.

    `data` is the number, `grad` the gradient that `backward` left, and `label` a name for
    drawings. A leaf has no `op`. Any other node is `op` applied to `operands`, each of which is a
    `Value` or a constant float.
    """

    __slots__ = ("_data", "_inputs", "_out", "_scope", "grad", "label", "op", "operands")
    _inputs: tuple[float, ...]
    _scope: scopes.scope | None

    def __init__(
        self, data: float, _children: Iterable["Value"] = (), _op: str = "", label: str = ""
    ) -> None:
        self._data = self._out = number(data)
        self.grad, self.label = 0.0, label
        self.op, self.operands, self._inputs = None, (), ()
        self._scope = scopes.current.get()
        if _children:
            self._adopt(_children, _op)

    @staticmethod
    def _node(op: Op, operands: tuple[Any, ...]) -> "Value":
        """The forward pass: apply `op`, and record what backprop will need."""
        inputs = []
        for x in operands:
            if isinstance(x, Value):
                inputs.append(x._data)
            elif type(x) is float:
                inputs.append(x)
            else:
                return Value._node(op, tuple(map(_operand, operands)))
        node = object.__new__(Value)
        # `data` may be assigned later, so the numbers of this moment are kept beside it.
        node._inputs = seen = tuple(inputs)
        node._data = node._out = op._result(seen)
        node.op, node.operands = op, operands
        node.grad, node.label = 0.0, ""
        node._scope = scopes.current.get()
        return node

    @property
    def data(self) -> float:
        """The number itself. Arithmetic on it is not recorded in the graph."""
        return self._data

    @data.setter
    def data(self, data: float) -> None:
        self._data = number(data)

    def backward(self) -> None:
        """Work out the gradient of this value for every node behind it, into their `.grad`.

        Leaves add to the gradient that they hold; other nodes start from zero.
        """
        backprop.backward(self)

    def detach(self) -> "Value":
        """Return a new leaf with the same number, so that no gradient flows back through it."""
        return Value(self._data)

    __add__, __radd__ = _operators(ops.add)
    __sub__, __rsub__ = _operators(ops.sub)
    __mul__, __rmul__ = _operators(ops.mul)
    __truediv__, __rtruediv__ = _operators(ops.div)
    __pow__, __rpow__ = _operators(ops.power)
    __neg__, __abs__ = _method(ops.neg), _method(ops.absolute)

    exp, log, sqrt = _method(ops.exp), _method(ops.log), _method(ops.sqrt)
    sin, cos, tanh = _method(ops.sin), _method(ops.cos), _method(ops.tanh)
    sigmoid, relu, softplus = _method(ops.sigmoid), _method(ops.relu), _method(ops.softplus)

    def leaky_relu(self, negative_slope: float = 0.01) -> "Value":
        """Return this value where it is positive, and `negative_slope` times it elsewhere."""
        return self._node(ops.leaky_relu, (self, negative_slope))

    def __pos__(self) -> "Value":
        return self

    def conjugate(self) -> "Value":
        """Return this value, which is real. `np.var` and `np.std` ask for it."""
        return self

    # Comparisons read the data, so that `max`, `sorted` and `if` work.

    def __lt__(self, other: Any) -> Any:
        return self.data < _plain(other)

    def __le__(self, other: Any) -> Any:
        return self.data <= _plain(other)

    def __gt__(self, other: Any) -> Any:
        return self.data > _plain(other)

    def __ge__(self, other: Any) -> Any:
        return self.data >= _plain(other)

    def __bool__(self) -> bool:
        return bool(self.data)

    def __eq__(self, other: object) -> bool:
        # Two Values are equal only if they are one node, so they can be kept in sets and lists.
        return self.data == float(other) if isinstance(other, NUMBERS) else NotImplemented

    __hash__ = object.__hash__

    def __float__(self) -> NoReturn:
        raise TypeError(
            "turning a Value into a float would lose its graph. Use autograd.exp, autograd.log and "
            "the like in place of math's functions, or .data for the number alone"
        )

    def __format__(self, spec: str) -> str:
        return format(self._data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        label = f", label={self.label!r}" if self.label else ""
        return f"{type(self).__name__}(data={self._data}, grad={self.grad}{label})"


_OPERANDS = (Value, *NUMBERS)


def _operand(x: Any) -> Value | float:
    if getattr(x, "shape", None) == ():  # a NumPy scalar, or an array with no axes
        x = x.item()
    return x if isinstance(x, Value) else number(x)


def _plain(x: Any) -> Any:
    x = x.data if isinstance(x, Value) else x
    return float(x) if isinstance(x, NUMBERS) else x
