"""A layer's `dot`s, made without reading the same lists again for each of them."""

from collections.abc import Iterable
from math import isfinite
from operator import mul
from typing import Any

from autograd import ops
from autograd.support import scopes
from autograd.support.functions import dot
from autograd.support.hook import tracer
from autograd.value import Value


class Factors:
    """One side of many `dot`s, such as a kernel or a patch, with the numbers that it holds now."""

    __slots__ = ("_given", "_is_in_graph", "_numbers", "_operands")

    def __init__(self, items: Iterable[Any]) -> None:
        given = self._given = tuple(items)
        numbers = []
        for x in given:
            if isinstance(x, Value):
                numbers.append(x._data)
            elif type(x) is float:
                numbers.append(x)
        self._numbers = tuple(numbers)
        trace = tracer.get()
        operands = self._operands = trace.operands(given) if trace else given
        # Whether it starts with a node, as opposed to a float or a trace's stand-in for one.
        self._is_in_graph = bool(given) and operands[0] is given[0] and isinstance(given[0], Value)

    def dot(self, other: "Factors", bias: Any = 0.0) -> Any:
        """Make the node that `autograd.dot(self, other, bias)` makes."""
        is_node = isinstance(bias, Value)
        all_read = (
            len(self._given) == len(self._numbers) == len(other._numbers) == len(other._given)
        )
        if not (self._is_in_graph and all_read and (is_node or type(bias) is float)):
            return dot(self._given, other._given, bias)  # which converts, or says what is wrong
        trace = tracer.get()
        node = object.__new__(Value)
        ws, xs, b = self._numbers, other._numbers, bias._data if is_node else bias
        node._inputs, out = ws + (xs + (b,)), sum(map(mul, ws, xs), b)  # noqa: RUF005 (faster)
        node._data = node._out = out if isfinite(out) else ops.dot._result(node._inputs)  # it warns
        bias = trace.node(bias) if trace and is_node else bias
        node.op = ops.dot
        node.operands = self._operands + (other._operands + (bias,))  # noqa: RUF005
        node.grad, node.label, node._scope = 0.0, "", scopes.current.get()
        if trace:
            trace.record_dot(node, self._operands, other._operands)
        return node
