"""Backpropagation: the chain rule, applied from the root back to the leaves."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autograd.graph import order
from autograd.support.faults import watch_gradients

if TYPE_CHECKING:
    from autograd.value import Value


def backward(root: Value) -> None:
    """Fill in `.grad`, which is ∂root/∂node, for every node behind `root`."""
    nodes = order(root)
    for node in nodes:
        if node.op:  # leaves keep what they hold, so that a batch's gradients add up
            node.grad = 0.0
    root.grad += 1.0

    with watch_gradients(nodes):
        # In reverse order, a node has heard from all its users before it passes its gradient on.
        for node in reversed(nodes):
            if node.op:
                upstream = node.grad
                for operand, slope in node.op._open_edges(node):
                    operand.grad += upstream * slope  # the chain rule
