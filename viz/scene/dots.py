"""Opening each `dot` into its products and their sum, in a copy of the graph."""

from copy import copy

from autograd import Value, ops
from autograd.support.floats import quiet


def open_all(nodes: list[Value]) -> dict[Value, Value]:
    """Map each of the ordered `nodes` to its twin in a graph with no `dot`. Leaves are shared."""
    twins: dict[Value, Value] = {}
    for node in nodes:
        twin = twins[node] = copy(node) if node.op else node
        if node.op:
            twin.operands = tuple(twins.get(x, x) for x in node.operands)
        if node.op is ops.dot:
            _open(twin)
    return twins


def _open(dot: Value) -> None:
    n = len(dot.operands) // 2
    terms: list[tuple[Value | float, float]] = []  # each with its number
    for i in range(n):
        product = copy(dot)  # for its scope and its gradient, which are the sum's
        product.op, product.label = ops.mul, ""
        product.operands, product._inputs = dot.operands[i:-1:n], dot._inputs[i:-1:n]
        with quiet():
            out = product._data = product._out = ops.mul._result(product._inputs)
        constant = all(type(x) is float for x in product.operands)
        terms.append((out if constant else product, out))
    if not ops.is_constant(dot.operands[-1], 0):
        terms.append((dot.operands[-1], dot._inputs[-1]))
    dot.op = ops.total
    dot.operands, dot._inputs = tuple(x for x, _ in terms), tuple(x for _, x in terms)
