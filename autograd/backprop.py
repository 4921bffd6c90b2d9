"""Backpropagation: `backward` does it, and `steps` tells it edge by edge."""

from __future__ import annotations

from dataclasses import dataclass
from math import isfinite
from typing import TYPE_CHECKING

from autograd.graph import edges, order, require_value
from autograd.support.floats import quiet, show, show_call, warn
from autograd.support.micrograd import HomeMade
from autograd.text.notation import name_of, partial, signed

if TYPE_CHECKING:
    from autograd.value import Value


def backward(root: Value) -> None:
    """Fill in `.grad` for every node behind `root`."""
    nodes = order(root)
    leaves = []
    for node in nodes:
        if node.op is None:
            leaves.append(node)
        else:
            node.grad = 0.0
    root.grad += 1.0

    # In reverse order, a node has heard from all its users before it passes its gradient on.
    with quiet():
        for node in reversed(nodes):
            op, upstream = node.op, node.grad
            if type(op) is HomeMade:
                op.backward()
            elif op is not None:
                gate, slopes = op.gate, iter(op._locals(node))
                for operand in node.operands:
                    local = next(slopes)
                    if type(operand) is not float and not (gate and local == 0):
                        operand.grad += upstream * local  # the chain rule

    if not all(isfinite(leaf.grad) for leaf in leaves) and (fault := gradient_fault(root)):
        warn(fault)


@dataclass(frozen=True, slots=True)
class Step:
    """One use of the chain rule, on the edge from `node` to its `operand`.

    `upstream` × `local` = `contribution`, which takes the operand's gradient from `before` to
    `after`. `position` is the operand's place in `node.operands`.
    """

    root: Value
    node: Value
    operand: Value
    position: int
    upstream: float
    local: float
    contribution: float
    before: float
    after: float

    def __repr__(self) -> str:
        root = str(self.root.label or "out")
        node, operand = name_of(self.node, {self.root: root}), name_of(self.operand)
        return (
            f"{partial(root, operand)} += {partial(root, node)} × {partial(node, operand)}"
            f" = {show(self.upstream)} × {signed(self.local)} = {show(self.contribution)}"
            f"   ({show(self.before)} → {show(self.after)})"
        )


def steps(root: Value) -> list[Step]:
    """List the steps that `root.backward()` takes from zeroed gradients. `.grad` is untouched."""
    require_value(root, "the root")
    grads = {root: 1.0}
    taken = []
    for node in reversed(order(root)):
        if node.op is None:
            continue
        upstream = grads[node]
        for i, operand, local in edges(node):
            contribution = node.op._chain(upstream, local)
            before = grads.get(operand, 0.0)
            after = grads[operand] = before + contribution
            taken.append(Step(root, node, operand, i, upstream, local, contribution, before, after))
    return taken


def gradient_fault(root: Value) -> str | None:
    """Say at which op a gradient turned inf or nan, if the forward pass was finite there."""
    if any(isinstance(node.op, HomeMade) for node in order(root)):
        return None
    for step in steps(root):
        node = step.node
        sound = (step.upstream, step.before, node._out, *node._inputs)
        if node.op and not isfinite(step.after) and all(map(isfinite, sound)):
            call, slope = show_call(node.op.name, node._inputs), show(step.local)
            return f"the gradient became {show(step.after)} at {call}, whose slope is {slope}"
    return None
