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


def binary(op: Op) -> tuple[Operator, Operator]:
    """Make the two methods behind an operator: for `value + other` and for `other + value`.

    What is neither a node nor a number, such as an array, is asked for its own way.
    """

    def left(self: Value, other: Any) -> Any:
        if isinstance(other, MicrogradNode):
            return self._node(op, (self, other))
        return (
            self._node(op, (self, float(other))) if isinstance(other, NUMBERS) else NotImplemented
        )

    def right(self: Value, other: Any) -> Any:
        if isinstance(other, MicrogradNode):
            return self._node(op, (other, self))
        return (
            self._node(op, (float(other), self)) if isinstance(other, NUMBERS) else NotImplemented
        )

    return left, right


def unary(op: Op) -> Callable[[Value], Value]:
    """Make the method that applies an op of one operand."""

    def method(self: Value) -> Value:
        return self._node(op, (self,))

    method.__doc__ = f"Return {op.name} of this value, as a new node."
    return method
