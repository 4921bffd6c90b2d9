"""Turning an op into the methods of `Value` that Python's operators call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autograd.op import Op
from autograd.support.floats import NUMBERS
from autograd.support.micrograd import MicrogradNode

if TYPE_CHECKING:
    from autograd.value import Value

Operator = Callable[["Value", "Value | float"], "Value"]
_OPERANDS = (MicrogradNode, *NUMBERS)  # anything else, such as an array, is asked for its own way


def binary(op: Op) -> tuple[Operator, Operator]:
    """Make the two methods behind an operator: for `value + other` and for `other + value`."""

    def left(self: Value, other: Any) -> Any:
        return self._node(op, (self, other)) if isinstance(other, _OPERANDS) else NotImplemented

    def right(self: Value, other: Any) -> Any:
        return self._node(op, (other, self)) if isinstance(other, _OPERANDS) else NotImplemented

    return left, right


def unary(op: Op) -> Callable[[Value], Value]:
    """Make the method that applies an op of one operand."""

    def method(self: Value) -> Value:
        return self._node(op, (self,))

    method.__doc__ = f"Return {op.name} of this value, as a new node."
    return method
