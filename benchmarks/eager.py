"""The eager engine against micrograd and plain object arrays: `python benchmarks/eager.py`."""

import gc
import math
import random
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import micrograd.engine
import micrograd.nn
import numpy as np
from nets import moons

import autograd
import nn

X, Y = (array.tolist() for array in moons())


def moons_steps(Value: Any, MLP: Any) -> tuple[float, float]:
    """Train as micrograd's demo does: a hinge loss, an L2 penalty and plain gradient descent."""
    random.seed(0)
    model = MLP(2, [16, 16, 1])
    start = time.perf_counter()
    for _ in range(3):
        scores = [model([Value(x) for x in row]) for row in X]
        margins = [(1 + -y * score).relu() for y, score in zip(Y, scores, strict=True)]
        penalty = 1e-4 * sum(p * p for p in model.parameters())
        loss = sum(margins) * (1 / len(margins)) + penalty
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= p.grad
    return (time.perf_counter() - start) / 3, loss.data


def chain(Value: Any, nodes: int = 9000) -> Any:
    x, w, b = Value(1.0), Value(0.999), Value(0.002)
    for _ in range(nodes // 3):
        x = (x * w + b).relu()
    x.backward()
    return x, w


def chain_time(Value: Any) -> tuple[float, float]:
    start = time.perf_counter()
    _, w = chain(Value)
    return (time.perf_counter() - start) / 9000, w.grad


def bytes_a_node(Value: Any) -> float:
    tracemalloc.start()
    kept = chain(Value)
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del kept
    return size / 9000


def two_layers(make: Callable[[np.ndarray], Any], width: int = 48) -> tuple[float, float]:
    """Make a two-layer net in NumPy, and run it forward and backward on as many rows."""
    rows, targets, *weights = np.random.default_rng(0).normal(size=(4, width, width)) / 4
    start = time.perf_counter()
    W1, W2 = map(make, weights)
    hidden = np.tanh(rows @ W1)
    loss = ((hidden @ W2 - targets) ** 2).mean()
    loss.backward()
    return time.perf_counter() - start, W1[0, 0].grad


def compare(
    title: str,
    ours: Callable[[], Any],
    theirs: Callable[[], Any],
    rounds: int,
    peer: str = "micrograd",
) -> None:
    times: tuple[list[float], list[float]] = [], []
    for _ in range(rounds):
        results = []
        for run, taken in zip((ours, theirs), times, strict=True):
            gc.collect()
            seconds, result = run()
            taken.append(seconds)
            results.append(result)
        assert math.isclose(*results, rel_tol=1e-9), results
    a, b = map(median, times)
    print(f"{title}: stepgrad {a * 1e6:,.2f} µs, {peer} {b * 1e6:,.2f} µs, {b / a:.2f}×")
    print(f"  both give {results[0]:.8f}")


if __name__ == "__main__":
    sys.setrecursionlimit(20_000)  # micrograd recurses
    Ours, Theirs = autograd.Value, micrograd.engine.Value
    our_steps = partial(moons_steps, Ours, partial(nn.MLP, init="micrograd"))
    compare("moons, a step", our_steps, partial(moons_steps, Theirs, micrograd.nn.MLP), 7)
    compare("chain, a node", partial(chain_time, Ours), partial(chain_time, Theirs), 101)
    print(f"bytes a node: stepgrad {bytes_a_node(Ours):.0f}, micrograd {bytes_a_node(Theirs):.0f}")
    arrays = partial(two_layers, autograd.array)
    objects = partial(two_layers, np.frompyfunc(autograd.Value, 1, 1))
    compare("two layers of 48 in NumPy", arrays, objects, 7, peer="plain object arrays")
