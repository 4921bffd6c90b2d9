"""Bundles: nodes that apply one op at one depth, such as a layer's ReLUs, taken together.

Later passes pay Python's overhead once for a bundle, and the kernel reads one instruction for it.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import NamedTuple

from autograd import ops
from autograd.compiled.lower.simplify import Fused, Node, Operand, Vector, simplify
from autograd.compiled.padded import present
from autograd.compiled.trace.refusal import refuse
from autograd.compiled.trace.tracer import Trace
from autograd.graph import is_built_in, is_constant
from autograd.op import Op

_DEPTH_OF_A_TIME_STEP = 1 << 32  # so that a time step is finished while its numbers are in cache


class Bundle(NamedTuple):
    """`results[j]` is `op` of `columns[0][j]`, `columns[1][j]` and so on.

    It runs for the rows that have time step `time`, which is 0 unless rows differ in length.
    """

    op: Op | Fused
    time: int
    results: Sequence[Operand]
    columns: list[tuple[Operand, ...]]


class Bundles:
    """The bundles of a trace, in topological order."""

    def __init__(self, trace: Trace) -> None:
        self.times: dict[Operand, int] = dict(trace.times.items())
        self.parameters: set[Operand] = set(trace.parameters)
        self.trained = self.parameters.copy()  # with all that depends on them
        self._depths = {x: time * _DEPTH_OF_A_TIME_STEP for x, time in self.times.items()}

        detached = set(trace.detached)
        groups: dict[tuple[int, int, Hashable], list[Node]] = defaultdict(list)
        for node in simplify(trace):
            result, op, operands = node
            if result not in detached and not self.trained.isdisjoint(operands):
                self.trained.add(result)
            if isinstance(result, Vector) and result.is_scalar:
                continue
            depth = self._depths[result] = 1 + max(map(self._depths.get, operands, repeat(0)))
            time = self._time(node) if trace.times else 0
            if op is not Fused.VECTOR:
                groups[depth, time, (op, result in self.trained, _likeness(node))].append(node)

        self.ordered: list[Bundle] = []
        for key in sorted(groups, key=lambda key: key[0]):
            results, (op, *_), rows = zip(*groups[key], strict=True)
            self.ordered.append(Bundle(op, key[1], results, list(zip(*rows, strict=True))))

    def _time(self, node: Node) -> int:
        """A node exists in the rows in which all its operands do."""
        time = self.times[node.result] = max(map(self.times.get, node.operands, repeat(0)))
        if node.op is not present:
            return time
        own = node.operands[1]
        assert is_constant(own)
        if time > own:
            refuse("the result for one time step depends on a later one")
        self.times[node.result] = 0
        return int(own)


def is_custom(op: Op | Fused) -> bool:
    """Tell whether an op is a user's own."""
    return isinstance(op, Op) and op is not present and not is_built_in(op)


def _likeness(node: Node) -> Hashable:
    """Return what nodes of one op must share to be lowered together."""
    op, operands = node.op, node.operands
    if op is Fused.WEIGHTED:
        return operands[1]  # the inputs
    if op is Fused.GATHER:
        return operands[0], operands[3]  # the table
    if op is ops.power and is_constant(operands[1]):
        return ("exponent", operands[1])
    return node.result if is_custom(op) else len(operands)
