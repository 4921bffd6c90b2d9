"""How long drawings take and how large steppers are. Run: python benchmarks/drawing.py"""

import platform
import random
import statistics
import time
from collections.abc import Callable
from xml.etree.ElementTree import fromstring

import numpy as np
from numpy_nets import NETS

import nn
import viz
from autograd import Value, dot, grad, total

RUNS = 5


def chain(size: int) -> Value:
    """Make a recurrence of `size` values, in which each step has a weight of its own."""
    h = Value(0.5, label="h")
    for k in range((size - 1) // 3):
        h = (h * Value(1.1, label=f"w{k}")).tanh()
    for _ in range((size - 1) % 3):
        h = h.sin()
    return h


def reused(steps: int) -> Value:
    """Use one weight at every step. Drawn in full, its long arrows would be slow to lay out."""
    h, w = Value(0.5, label="h"), Value(1.01, label="w")
    for _ in range(steps):
        h = h * w
    return h


def tangle(size: int, reach: int, fan_in: int) -> Value:
    """Make each value from the last and from others, picked at random among the last `reach`."""
    nodes = [Value(0.1)]
    for _ in range(size - 1):
        nodes.append(total([nodes[-1], *random.choices(nodes[-reach:], k=fan_in - 1)]))
    return nodes[-1]


def doubled(times: int) -> tuple[Value, Value]:
    """Return a root with 2 ** `times` paths to a leaf, and the leaf."""
    y = x = Value(1.0, label="x")
    for _ in range(times):
        y = dot([0.5, 0.5], [y, y])
    return y, x


def loss_of(model: nn.MLP, inputs: int, samples: int) -> Value:
    rows = [[random.uniform(-1, 1) for _ in range(inputs)] for _ in range(samples)]
    outputs = [model(row) for row in rows]
    return sum(nn.cross_entropy(y, 0) if isinstance(y, list) else (y - 1) ** 2 for y in outputs)


def measure(name: str, make: Callable[[], str]) -> None:
    """Print the median time of the whole call, the start of Graphviz's process included."""
    times = []
    for _ in range(RUNS):
        start = time.perf_counter()
        try:
            result = f"{len(make().encode()) / 1000:,.0f} kB"
        except ValueError:
            result = "refused"
        times.append(time.perf_counter() - start)
    print(f"| {name} | {statistics.median(times):.2f} s | {result} |", flush=True)


def main() -> None:
    random.seed(0)
    print(f"{platform.machine()}, Python {platform.python_version()}, median of {RUNS} runs\n")
    print("| Case | Time | Size |\n|---|---|---|")

    def drawing(name: str, root: Value, **options: object) -> None:
        measure(name, lambda: viz.draw(root, **options).svg)

    for net in NETS:
        loss, names = net(np.random.default_rng(0))
        width, height = fromstring(viz.draw(loss, names=names).svg).get("viewBox").split()[2:]
        drawing(f"arrays: {net.__doc__}; {width}×{height} px", loss, names=names)
    drawing("50 boxes", chain(50))
    lecture = loss_of(nn.MLP(3, [4, 4, 1]), 3, 4)
    drawing("`MLP(3, [4, 4, 1])`, loss on 4 samples", lecture)
    drawing("the same with `fold=False`", lecture, fold=False)
    root, x = doubled(50)
    drawing("`wrt=` over 2⁵⁰ paths", root, wrt=x)
    drawing("300 boxes in a chain", chain(300))
    drawing("one weight used in 298 steps", reused(298))
    drawing("300 boxes, 900 arrows at random", tangle(300, 20, 3))
    drawing("140 boxes, 420 long arrows at random", tangle(140, 100, 3))
    drawing("50 boxes, 700 arrows at random", tangle(50, 15, 14))
    dense = loss_of(nn.MLP(2, [30, 30, 1]), 2, 1)
    drawing('`MLP(2, [30, 30, 1])` with `fold="neuron"`', dense, fold="neuron")
    digits = nn.MLP(64, [32, 10])
    batch = loss_of(digits, 64, 32)
    drawing("`MLP(64, [32, 10])`, loss on 32 samples", batch)
    drawing("the graph of one of its derivatives", grad(batch, digits.parameters()[0]))
    drawing("`MLP(784, [128, 10])`, loss on 1 sample", loss_of(nn.MLP(784, [128, 10]), 784, 1))
    cell = nn.LSTMCell(8, 32)
    lstm = total(list(nn.Recurrent(cell)([[0.1] * 8] * 30)))
    drawing("`LSTMCell(8, 32)` over 30 steps", lstm)
    drawing("the same with `wrt=`", lstm, wrt=cell.parameters()[0])
    root, x = doubled(24_000)
    drawing("paths through 24,000 values, `depth=5`", root, wrt=x, depth=5)
    drawing("119,000 values, `depth=5`", chain(119_000), depth=5)
    del batch, lstm, root
    drawing("2,000 boxes", chain(2000))
    drawing("a million values", chain(1_000_000))
    for size in 50, 100, 200:
        root = chain(size)
        measure(f"stepper, {size} boxes", lambda root=root: viz.step(root).html)


if __name__ == "__main__":
    main()
