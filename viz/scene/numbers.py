"""The numbers that a drawing shows: what the forward pass saw, the slopes and the gradients."""

from collections.abc import Sequence
from math import isfinite, isnan

from autograd import Value, ops
from autograd.graph import order
from autograd.support.floats import quiet, show
from autograd.support.micrograd import HomeMade

MAX_VALUES, MAX_EDGES = 120_000, 400_000


def bounded_order(roots: Sequence[Value]) -> list[Value]:
    """Return `order(*roots)`, but give up early on a graph that is too large to read."""
    seen, pending, edges = set(roots), list(roots), 0
    while pending:
        operands = pending.pop().operands
        edges += len(operands)
        if edges > MAX_EDGES or len(seen) > MAX_VALUES:
            raise ValueError(
                f"this graph has more than {MAX_VALUES:,} values or {MAX_EDGES:,} edges, too many "
                "to draw. Draw one sample's loss, or detach() the inputs of the part to look at"
            )
        for x in operands:
            if type(x) is not float and x not in seen:
                seen.add(x)
                pending.append(x)
    return order(*roots)


class Numbers:
    """The numbers of the graph behind `roots`. With several, gradients are those of their sum.

    `slopes` and `grads` are empty where `grads` asks for none.
    """

    def __init__(self, roots: Sequence[Value], nodes: list[Value], grads: str | None) -> None:
        self.roots, self.nodes = roots, nodes
        self.inner = [node for node in nodes if node.op]
        self._seen: dict[Value, float] = {}
        self._unsteady: set[Value] = set()
        for node in self.inner:
            for x, seen in zip(node.operands, node._inputs, strict=True):
                if type(x) is not float and self._seen.setdefault(x, seen) != seen == seen:
                    self._unsteady.add(x)
        self.slopes: dict[Value, Sequence[float]] = {}
        self.grads: dict[Value, float] = {}
        self._spoilt: dict[Value, float] = {}  # the nodes at which a gradient stops being finite
        with quiet():
            for node in self.inner if grads else ():
                if node.op and (grads == "computed" or not isinstance(node.op, HomeMade)):
                    self.slopes[node] = node.op._locals(node)
        if grads == "stored":
            self.grads = {node: node.grad for node in nodes}
        elif grads:
            self._backpropagate()

    def _backpropagate(self) -> None:
        grads = self.grads = dict.fromkeys(self.nodes, 0.0) | dict.fromkeys(self.roots, 1.0)
        for node in reversed(self.inner):
            assert node.op
            upstream, chain = grads[node], node.op._chain
            for x, local in zip(node.operands, self.slopes[node], strict=True):
                if type(x) is not float:
                    part = chain(upstream, local)
                    grads[x] += part
                    if not isfinite(part) and isfinite(upstream) and isfinite(node._out):
                        self._spoilt[node] = part

    def value(self, node: Value) -> float:
        """Return the number that the forward pass saw, though `.data` may have changed since."""
        return node._out if node.op else self._seen.get(node, node._data)

    def changed(self, leaf: Value) -> bool:
        """Tell whether the forward pass saw two different numbers in this leaf."""
        return leaf in self._unsteady

    def fault(self, node: Value) -> str:
        """Say so if an inf or a nan was born at this node, in its value or in a gradient."""
        out, inputs = self.value(node), node._inputs
        if not isfinite(out) and (
            all(map(isfinite, inputs)) or (isnan(out) and not any(map(isnan, inputs)))
        ):
            return f"{show(out)} born here"
        return f"∇ {show(self._spoilt[node])} born here" if node in self._spoilt else ""

    def closed(self, node: Value, position: int) -> bool:
        """Tell whether a gate lets no gradient through this edge."""
        if node in self.slopes:
            return bool(node.op and node.op.gate and self.slopes[node][position] == 0)
        return closed_relu(node)


def closed_relu(node: Value) -> bool:
    """Tell whether this is a ReLU whose input was not positive."""
    return node.op is ops.relu and node._out == 0
