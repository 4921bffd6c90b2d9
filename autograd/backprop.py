"""Backpropagation: the chain rule, applied from the root back to the leaves."""

from __future__ import annotations

from math import isfinite
from typing import TYPE_CHECKING

from autograd.graph import order
from autograd.support.faults import gradient_fault
from autograd.support.floats import quiet, warn
from autograd.support.micrograd import HomeMade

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
