"""Copying the graph of a student's own micrograd-style class into `Value`s, to draw it."""

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import isclose
from typing import Any, Protocol

from autograd import Value
from autograd.text.naming import caller_variables
from viz.scene.numbers import MAX_VALUES

_BINARY = {"+": operator.add, "*": operator.mul, "-": operator.sub, "/": operator.truediv}
_BINARY |= {"**": operator.pow}


class Node(Protocol):
    """What micrograd's nodes have. A `label` is used if there is one."""

    data: float
    grad: float
    _prev: Any
    _op: str


def is_foreign(thing: object) -> bool:
    """Tell whether this is a micrograd-style node that is not one of ours."""
    return not isinstance(thing, Value) and hasattr(thing, "data") and hasattr(thing, "_prev")


def adopt(roots: Sequence[Node], names: Mapping[Any, Any]) -> dict[int, Value]:
    """Copy each node behind `roots`, by its id: the class may have an `==` of its own."""
    variables = {id(x): name for name, x in reversed(caller_variables().items())}
    given = {id(x): str(name) for pair in names.items() for x, name in (pair, pair[::-1])}
    twins: dict[int, Value] = {}
    opened: set[int] = set()
    stack = list(roots)
    while stack:
        node = stack[-1]
        waiting = [x for x in node._prev if id(x) not in twins]
        if not all(map(is_foreign, waiting)) or (waiting and id(node) in opened):
            raise ValueError(f"_prev must hold the earlier nodes that {node!r:.60} was made from")
        if len(opened) > MAX_VALUES:
            raise ValueError(f"this graph has more than {MAX_VALUES:,} values, too many to draw")
        opened.add(id(node))
        stack += waiting
        if not waiting and id(stack.pop()) not in twins:
            name = given.get(id(node)) or getattr(node, "label", "") or variables.get(id(node), "")
            op = str(getattr(node, "_op", "")) or "op"
            operands = [twins[id(x)] for x in node._prev]
            if isinstance(node._prev, set | frozenset):
                operands = _in_order(operands, op, node.data)
            twin = twins[id(node)] = Value(node.data, operands, op, label=name)
            twin.grad = float(getattr(node, "grad", None) or 0.0)
    return twins


def _in_order(operands: list[Value], op: str, result: float) -> list[Value]:
    """A set forgets the order of a − b and the second x of x·x, but the result tells them."""
    operands = sorted(operands, key=lambda x: (not x.label, str(x.label), x.data))
    if op in _BINARY and len(operands) in (1, 2):
        for a, b in (operands[0], operands[-1]), (operands[-1], operands[0]):
            with suppress(ArithmeticError, TypeError):
                if isclose(_BINARY[op](a.data, b.data), result):
                    return [a, b]
    return operands
