"""Bundles: nodes that apply one op at one depth, such as a layer's ReLUs, taken together.

Later passes pay Python's overhead once for a bundle, and the kernel reads one instruction for it.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from autograd import ops
from autograd.compiled.lower.simplify import (
    GATHER,
    WEIGHTED,
    Node,
    Operand,
    Operation,
    simplify,
)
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

    op: Operation
    time: int
    results: Sequence[Any]
    columns: list[tuple[Any, ...]]


class Bundles:
    """The bundles of a trace, in topological order."""

    def __init__(self, trace: Trace) -> None:
        self.times: dict[Operand, int] = dict(trace.times.items())
        self._depths = {x: time * _DEPTH_OF_A_TIME_STEP for x, time in self.times.items()}
        groups: dict[tuple[int, int, Operation, Hashable], list[Node]] = defaultdict(list)
        for node in simplify(trace):
            result, op, operands = node
            likeness: Hashable = len(operands)  # what else the nodes of a bundle must share
            if op is WEIGHTED:
                likeness = operands[1]  # the inputs
                if likeness not in self._depths:
                    self._place(likeness, operands[1].items)
            elif op is GATHER:
                likeness = operands[0], operands[3]  # the table
            elif op is ops.power and is_constant(operands[1]):
                likeness = "exponent", operands[1]
            depth, time = self._place(result, operands)
            if op is present:
                time = self._end(result, operands[1])
            groups[depth, time, op, likeness].append(node)

        self.ordered: list[Bundle] = []
        for (_, time, op, _), nodes in sorted(groups.items(), key=lambda group: group[0][0]):
            # The rules of a user's op may hold anything, so they are run for each node.
            for part in [[node] for node in nodes] if is_custom(op) else [nodes]:
                results, _, rows = zip(*part, strict=True)
                self.ordered.append(Bundle(op, time, results, list(zip(*rows, strict=True))))

    def _place(self, result: Operand, operands: Sequence[Operand]) -> tuple[int, int]:
        """Find a node's depth, and its time step: it exists in the rows where its operands do."""
        depths, depth, time = self._depths, 0, 0
        for x in operands:
            if x in depths and depths[x] > depth:
                depth = depths[x]
        depths[result] = depth + 1
        if self.times:
            time = self.times[result] = max(map(self.times.get, operands, repeat(0)))
        return depth, time

    def _end(self, result: Operand, time: float) -> int:
        """Note that a `present` runs at `time`, and gives a number to all rows."""
        if self.times.pop(result, 0) > time:
            refuse("the result for one time step depends on a later one")
        return int(time)


def is_custom(op: Operation) -> bool:
    """Tell whether an op is a user's own."""
    return isinstance(op, Op) and op is not present and not is_built_in(op)
