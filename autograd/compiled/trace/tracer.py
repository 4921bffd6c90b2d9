"""Tracing: run a function on stand-in `Value`s, and refuse what the graph would not record."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from autograd import ops
from autograd.graph import downstream, order
from autograd.op import Op
from autograd.support.floats import number, quiet
from autograd.support.hook import tracer as _active
from autograd.support.micrograd import HomeMade
from autograd.value import Value

# For one sample's graph and its gradient together. Inputs and weights count as nodes.
MAX_NODES = 2_000_000
MAX_EDGES = 20_000_000


class TraceError(RuntimeError):
    """A function cannot be compiled, because one sample's graph would not hold for the others."""


def refuse(cause: str) -> NoReturn:
    """Raise a `TraceError` for this cause."""
    raise TraceError(
        f"cannot compile this function: {cause}. To run it as it is, one sample at a time, pass "
        "compiled=False to fit or predict, or call backward() yourself"
    )


class Trace:
    """The graph of `function` on one sample.

    `nodes` is in topological order. Its leaves are `inputs`, `parameters` and `captured`: any
    other `Value` that the function used and did not compute. `outputs` is the flattened result.
    """

    def __init__(
        self, function: Callable[..., Any], sample: Sequence[Any], parameters: Sequence[Value]
    ) -> None:
        self.parameters = parameters
        self.made: list[Value] = []  # every node made while recording, oldest first
        self.detached: list[Value] = []
        self.read: dict[Value, float] = {}  # captured Values whose number is frozen in the graph
        self._edges, self._leaves = 0, len(parameters) + sum(map(np.size, sample))
        _refuse_large(self._leaves, 0)
        self.inputs: list[Value] = [_Data(x) for part in sample for x in np.ravel(part).tolist()]
        self._varying = {*self.inputs, *parameters}

        stand_ins = iter(self.inputs)
        arguments = [
            np.fromiter(stand_ins, object, np.size(x)).reshape(np.shape(x)) for x in sample
        ]
        try:
            with self.recording():
                result = function(*(x[()] for x in arguments))
        finally:
            for node in self.inputs + self.made:
                node.__class__ = Value
        self.shape, self.outputs = flatten(result)

        self.nodes = order(*(x for x in self.outputs if isinstance(x, Value)))
        known = {*self.inputs, *parameters, *self.made}
        self.captured = [node for node in self.nodes if node not in known]
        self._leaves += len(self.captured)
        _refuse_large(self._leaves + len(self.made), 0)
        self._refuse_old_nodes()

    def _refuse_old_nodes(self) -> None:
        old = [node for node in self.captured if node.op]
        if any(type(op) is HomeMade for op in {node.op for node in self.nodes}):
            refuse("it has a node with a home-made _backward; declare the rule with Op")
        if old and not downstream(self.captured, self.parameters).isdisjoint(old):
            refuse("it uses a Value that was computed from a parameter before the call")

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Watch the nodes made in this block, and every look at their numbers.

        `Value` is patched for that time, so that the eager engine pays nothing for tracing.
        """
        with _lock, quiet():
            before = {name: vars(Value)[name] for name in _PATCHES}
            token = _active.set(self)
            try:
                for name, patch in _PATCHES.items():
                    setattr(Value, name, patch)
                yield
            finally:
                for name, original in before.items():
                    setattr(Value, name, original)
                _active.reset(token)

    def _record(self, node: Value) -> None:
        operands = node.operands
        self.made.append(node)
        self._edges += len(operands)
        _refuse_large(self._leaves + len(self.made), self._edges)
        if not self._varying.isdisjoint(operands):
            self._varying.add(node)


def _refuse_large(nodes: int, edges: int) -> None:
    if nodes > MAX_NODES or edges > MAX_EDGES:
        raise TraceError(
            f"cannot compile this function: one sample's graph, with its gradient, has more than "
            f"{MAX_NODES:,} nodes or {MAX_EDGES:,} edges. Make the net or the sample smaller, or "
            "take it to PyTorch; compiled=False has no limit, but would be very slow"
        )


class _Data(Value):
    """A number that comes from the sample alone, so is a float in an eager run.

    Floats are equal by value and `Value`s by identity, so `==` and hashing would quietly differ.
    """

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        refuse("it compares an input with ==; use where or pick")

    def __hash__(self) -> int:
        if not sys._getframe(1).f_globals.get("__name__", "").startswith("autograd."):
            refuse("it looks an input up in a dict or a set; use pick")
        return object.__hash__(self)


def flatten(result: Any) -> tuple[tuple[int, ...], list[Value | float]]:
    """Return the shape of a function's result, and its items in one list."""
    array = np.array(result, dtype=object)
    return array.shape, [x if isinstance(x, Value) else number(x) for x in array.flat]


def numbers(items: Sequence[Value | float]) -> list[float]:
    """Return the number in each item."""
    return [x._data if isinstance(x, Value) else x for x in items]


@contextmanager
def no_collection() -> Iterator[None]:
    """Pause the cycle collector, which would walk a growing graph again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


_lock = threading.RLock()
_plain_init, _plain_node, _plain_detach = Value.__init__, Value._node, Value.detach


def _init(node: Value, data: Any, *args: Any, **options: Any) -> None:
    """Let a function wrap its input, as in `Value(x)`: in an eager run, x is a float."""
    wraps = type(node) is Value and type(data) is _Data
    _plain_init(node, data._data if wraps else data, *args, **options)
    if wraps and node.op is None and (trace := _active.get()):
        node.op, node.operands, node._inputs = ops.same, (data,), (data._data,)
        trace._record(node)


def _node(op: Op, operands: tuple[Any, ...]) -> Value:
    node = _plain_node(op, operands)
    trace = _active.get()
    if trace and not (trace.made and trace.made[-1] is node):  # `_node` may call itself
        trace._record(node)
        kinds = (_Data, float)
        if type(node.operands[0]) in kinds and all(type(x) in kinds for x in node.operands):
            node.__class__ = _Data if any(type(x) is _Data for x in node.operands) else Value
    return node


def _get_data(node: Value) -> float:
    if trace := _active.get():
        if node in trace._varying:
            refuse(
                "it compares, tests or reads .data of a Value that depends on an input or a "
                "parameter; use where, maximum, pick or detach"
            )
        trace.read.update((x, x._data) for x in order(node))
    return node._data


def _set_data(node: Value, data: float) -> None:
    if _active.get():
        refuse("it assigns to .data")
    node._data = number(data)


def _detach(node: Value) -> Value:
    trace = _active.get()
    if not trace:
        return _plain_detach(node)
    trace.detached.append(Value._node(ops.same, (node,)))
    return trace.detached[-1]


_PATCHES = {
    "__init__": _init,
    "_node": staticmethod(_node),
    "data": property(_get_data, _set_data),
    "detach": _detach,
}
