"""A layer's `dot`s, made without reading the same lists again for each of them."""

from collections.abc import Iterable
from functools import cached_property
from math import isfinite, nan
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autograd import ops
from autograd.support import scopes
from autograd.support.functions import dot
from autograd.support.hook import tracer
from autograd.value import Value

_LONG = 40  # NumPy multiplies longer lists faster than Python does


class Factors:
    """One side of many `dot`s, such as a kernel or a patch, with the numbers that it holds now."""

    def __init__(self, items: Iterable[Any]) -> None:
        given = self._given = tuple(items)
        numbers = []
        for x in given:
            if isinstance(x, Value):
                numbers.append(x._data)
            elif type(x) is float:
                numbers.append(x)
        self._numbers = tuple(numbers)
        self._size = len(given) if len(numbers) == len(given) else None  # None: not all are ready
        trace = tracer.get()
        operands = self._operands = trace.operands(given) if trace else given
        # Whether it starts with a node, as opposed to a float or a trace's stand-in for one.
        self._has_node = (
            bool(self._size) and operands[0] is given[0] and type(given[0]) is not float
        )

    def dot(self, other: "Factors", bias: Any = 0.0) -> Any:
        """Make the node that `autograd.dot(self, other, bias)` makes."""
        b, trace, out = bias._data if isinstance(bias, Value) else bias, tracer.get(), nan
        is_unseen = trace is not None and trace.is_pure
        if self._has_node and self._size == other._size and type(b) is float:
            if is_unseen and len(self._numbers) > _LONG:  # so it does not matter how it is rounded
                out = float(np.vdot(self._array, other._array)) + b
            else:
                out = sum(map(mul, self._numbers, other._numbers), b)
        if not isfinite(out):
            return dot(self._given, other._given, bias)  # it converts, warns, or says what is wrong
        parts = self._operands, other._operands, trace.node(bias) if trace else bias
        node: Value
        if is_unseen:
            node = object.__new__(_LazyDot)
            node._parts = parts, (self._numbers, other._numbers, b)
        else:
            node = object.__new__(Value)
            node.operands, node._inputs = _joined(*parts), _joined(self._numbers, other._numbers, b)
        node._data = node._out = out
        node.op, node.grad, node.label, node._scope = ops.dot, 0.0, "", scopes.current.get()
        return trace.record(node, parts) if trace else node

    @cached_property
    def _array(self) -> NDArray[np.float64]:
        return np.fromiter(self._numbers, float)


class _LazyDot(Value):
    """A trace is given a dot's lists, so its long tuples are made only if something asks."""

    __slots__ = ("_parts",)
    _parts: tuple[Any, Any]  # what `_joined` needs for the operands, and for their numbers

    @cached_property
    def operands(self) -> tuple[Any, ...]:  # type: ignore[override]
        return _joined(*self._parts[0])

    @cached_property
    def _inputs(self) -> tuple[float, ...]:  # type: ignore[override]
        return _joined(*self._parts[1])


def _joined(ws: tuple[Any, ...], xs: tuple[Any, ...], bias: Any) -> tuple[Any, ...]:
    return ws + (xs + (bias,))  # noqa: RUF005 (faster than unpacking)
