"""Opening each `dot` into its products and their sum, in a copy of the graph."""

from autograd import Value, ops
from autograd.graph import dot_parts, inputs, is_constant, output, rewired


def open_all(nodes: list[Value]) -> dict[Value, Value]:
    """Map each of the ordered `nodes` to its twin in a graph with no `dot`. Leaves are shared."""
    twins: dict[Value, Value] = {}
    for node in nodes:
        operands = [twins.get(x, x) for x in node.operands]
        if node.op is ops.dot:
            twins[node] = _open(node, operands)
        else:
            twins[node] = rewired(node, node.op, operands, inputs(node)) if node.op else node
    return twins


def _open(dot: Value, operands: list[Value | float]) -> Value:
    weights, factors, bias = dot_parts(list(zip(operands, inputs(dot), strict=True)))
    terms: list[tuple[Value | float, float]] = []  # each with its number
    for (w, w_number), (x, x_number) in zip(weights, factors, strict=True):
        product = rewired(dot, ops.mul, (w, x), (w_number, x_number))
        product.label, number = "", output(product)
        terms.append((number if is_constant(w) and is_constant(x) else product, number))
    if not is_constant(bias[0]) or bias[0] != 0:
        terms.append(bias)
    return rewired(dot, ops.total, [x for x, _ in terms], [number for _, number in terms])
