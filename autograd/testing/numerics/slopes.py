"""The right slopes at one point, and how much rounding can move each of them.

A tolerance that is the same everywhere either fails 1 − tanh² at 20, where it is all rounding, or
passes a gradient of 1e-7 that is twice too large. So each slope gets a bound of its own, carried
through the graph beside it.
"""

from collections.abc import Sequence
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np

from autograd import ops
from autograd.graph import order
from autograd.op import Op, Variadic
from autograd.support.floats import ieee
from autograd.support.micrograd import HomeMade
from autograd.testing.inputs.arguments import Array
from autograd.testing.inputs.problem import Run
from autograd.value import Value

ROUNDING = 2.0**-47  # what one op may lose: 64 times float64's rounding, as formulas differ
_UNDERFLOW, _UNKNOWN = 1e-300, 1e100
_SATURATED = 18.0  # past this, tanh is 1 to the last digit or two
_EXTREME = 230.0  # and past this, exp is over 1e100
_SQUASHING = (ops.exp, ops.tanh, ops.sigmoid, ops.softplus, ops.logsumexp)
_LINEAR = frozenset([ops.add, ops.sub, ops.neg, ops.total, ops.same, ops.absolute])

# For each node, an entry per edge that carries something: position, operand, slope, its error.
Local = dict[Value, list[tuple[int, Value, float, float]]]


class Slopes:
    """The graph at one point. `jacobian[i, j]` is ∂output_i/∂leaf_j, give or take `noise[i, j]`."""

    def __init__(self, run: Run) -> None:
        self.run, self.nodes = run, order(*run.outputs)
        self.local, errors = local_slopes(self.nodes)
        self.value_noise = np.array([errors[out] for out in run.outputs])
        self.jacobian, self.noise, self.bulk = self._sweep(self.local)

    def _sweep(self, local: Local) -> list[Array]:
        """Backpropagate gradients, their errors, and their bulk: the sum of |path products|."""
        outputs = self.run.outputs
        seeds: Any = np.eye(len(outputs)) if len(outputs) > 1 else [1.0]
        zero = 0.0 * seeds[0]
        sums: dict[Value, Any] = dict.fromkeys((*self.nodes, *self.run.leaves), (zero, zero, zero))
        for out, seed in zip(outputs, seeds, strict=True):
            sums[out] = (sums[out][0] + seed, zero, sums[out][2] + seed)
        for node, edges in reversed(local.items()):
            upstream, noise, bulk = sums[node]
            for _, operand, slope, error in edges:
                a, b, c = sums[operand]
                size = abs(slope)
                b = b + noise * (size + error) + bulk * (error + ROUNDING * size)
                sums[operand] = (a + upstream * slope, b, c + bulk * size)
        table = np.array([sums[leaf] for leaf in self.run.leaves])
        return list(table.reshape(len(table), 3, -1).transpose(1, 2, 0))

    @cached_property
    def wide_noise(self) -> Array:
        """The noise of a right but careless formula, which gets a tiny σ(−x) as 1 − σ(x)."""
        return self._sweep(local_slopes(self.nodes, floor=ROUNDING)[0])[1]

    @cached_property
    def saturated(self) -> bool:
        """Whether a unit is so far out that right formulas overflow, or round to 0 or 1."""
        for node, edges in self.local.items():
            if any(error == _UNKNOWN for *_, error in edges):  # as in sqrt(relu(−1)): 0/0
                return True
            if node.op in _LINEAR and any(
                0 < abs(x) < 1e-12 * abs(node._out) for x in node._inputs
            ):
                return True
        return self._exponent > _SATURATED or self.extreme

    @cached_property
    def extreme(self) -> bool:
        """Whether a number is so large or small that its cube is beyond float64."""
        return self._exponent > _EXTREME or any(
            not 1e-100 < abs(node._out) < 1e100
            for node in self.nodes
            if node._out or (node.op is ops.power and node._inputs[0])  # 2⁻²⁰⁰⁰ is not truly 0
        )

    @cached_property
    def _exponent(self) -> float:
        """The largest size of an x for which a formula may work out eˣ."""
        sizes = (
            abs(x - node._out if node.op is ops.logsumexp else x)
            for node in self.local
            if node.op in _SQUASHING
            for x in node._inputs
        )
        return max(sizes, default=0.0)

    @cached_property
    def clear(self) -> Array:
        """Which slopes stand clear of rounding. An exact zero does: its noise is zero too."""
        clear = self.noise <= 1e-3 * abs(self.jacobian)
        if not clear.all() and not self.saturated:
            clear |= self.noise <= 1e-9 * self.bulk  # clear paths that cancel, as at a minimum
        return clear & np.isfinite(self.jacobian)


def local_slopes(nodes: list[Value], floor: float = 0.0) -> tuple[Local, dict[Value, float]]:
    """Find each edge's slope with its error, and the error of each node's value."""
    local: Local = {}
    errors: dict[Any, float] = {}
    for node in nodes:
        op = node.op
        if op is None:
            errors[node] = 0.0
            continue
        slopes = [1.0] * len(node.operands) if isinstance(op, HomeMade) else op._locals(node)
        incoming = [0.0 if type(x) is float else errors[x] for x in node.operands]
        least = max(floor, _UNDERFLOW) if op in _SQUASHING else 0.0
        error = ROUNDING * abs(node._out) + least
        for slope, e in zip(slopes, incoming, strict=True):
            if slope and e:
                error += abs(slope) * e
        if op is ops.absolute:  # its slope at 0 is 0, yet an error there passes on
            error = max(error, *incoming)
        errors[node] = error
        edges = local[node] = []
        steady = op in _LINEAR or (op.gate and op is not ops.gated) or isinstance(op, HomeMade)
        if floor and op in (ops.absolute, ops.relu):  # rounding may have chosen the side
            steady = False
        if steady:
            wobbles = [0.0] * len(slopes)
        elif op in (ops.mul, ops.sin, ops.cos):  # a slope moves no more than the operand in it
            wobbles = incoming[::-1]
        else:
            wobbles = _wobble(op, node, slopes, error, incoming)
        for i, operand in enumerate(node.operands):
            slope, wobble = slopes[i], wobbles[i] + least
            if type(operand) is not float:
                # inf would turn a closed gate's 0 into nan. A vast error has the right effect.
                known = isfinite(slope) and wobble < _UNKNOWN * max(1.0, abs(slope))
                edges.append((i, operand, slope, wobble) if known else (i, operand, 0.0, _UNKNOWN))
    return local, errors


def slope_at(op: Op, position: int, out: float, inputs: Sequence[float]) -> float:
    """Run one slope rule on numbers that no node holds."""
    try:
        return float(op.slopes[position](out, *inputs))
    except (ArithmeticError, TypeError, ValueError):
        return ieee(op.slopes[position], out, *inputs)


def _wobble(
    op: Op, node: Value, slopes: Sequence[float], error: float, incoming: list[float]
) -> list[float]:
    """See how far the slopes move when the result, and then the operands, are off by rounding."""
    wobbles = [0.0] * len(slopes)
    nudged = tuple(x + e for x, e in zip(node._inputs, incoming, strict=True))
    for out, inputs in (node._out + error, node._inputs), (node._out, nudged):
        every = op.slopes[0](out, *inputs) if isinstance(op, Variadic) else None
        for i, x in enumerate(node.operands):
            if type(x) is not float:
                moved = every[i] if every else slope_at(op, i, out, inputs)
                wobbles[i] += abs(moved - slopes[i])
    return wobbles
