"""What one sample's graph cannot stand for is refused, and never gives a wrong number."""

import itertools
import math
import random

import numpy as np
import pytest

from autograd import Op, TraceError, Value, compile, scope, total
from autograd.compiled import as_column
from autograd.compiled.trace import tracer as trace

w = Value(2.0)
stale = w * w
counter = itertools.count()
arctan = Op("arctan", math.atan, lambda out, x: 1 / (1 + x**2))
branching = Op("branching", abs, lambda out, x: 1.0 if x > 0 else -1.0)


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: w if x > 0 else -w, "compares"),
        (lambda x: max(w * x, 0), "compares"),
        (lambda x: w if w else x, "tests"),
        (lambda x: w * (w * x).data, r"\.data"),
        (lambda x: w * (x == 1), "=="),
        (lambda x: w * (x + 1 == x), "=="),
        (lambda x: w * {1.0: 5}.get(x, 0), "dict"),
        (lambda x: w * math.exp(x), "not on Values"),
        (lambda x: [w, -w][int(x)], "not on Values"),
        (lambda x: w * random.random(), "random"),
        (lambda x: w * np.random.rand(), "random"),
        (lambda x: w * next(counter), "another result"),
        (lambda x: stale * x, "computed from a parameter before"),
        (lambda x: setattr(w, "data", 2.0), "assigns"),
        (lambda x: w * Value(1.0, (Value(1.0),), "mine"), "home-made"),
        (lambda x: arctan(w * x), "forward rule of Op..arctan"),
        (lambda x: branching(w * x), "compares"),
    ],
)
def test_the_cause_and_the_way_out_are_named(f, cause):
    with pytest.raises(TraceError, match=f"{cause}.*test_trace.py.*compiled=False"):
        compile(f, [w])([1.0, 0.0])
    assert (w.data, w.grad) == (2, 0) and w > 1  # `Value` works as before


@pytest.mark.parametrize("make", [random.Random, np.random.default_rng, np.random.RandomState])
def test_dropout_is_refused_even_if_two_masks_agree(make):
    rng = make(0)
    with pytest.raises(TraceError, match="random"):
        compile(lambda x: w * x * (rng.random() < 0.999) / 0.999, [w])([1.0])


@pytest.mark.parametrize("limit", ["MAX_NODES", "MAX_EDGES"])
def test_a_graph_past_the_limit_is_refused_while_it_grows(limit, monkeypatch):
    monkeypatch.setattr(trace, limit, 1000)
    with pytest.raises(TraceError, match="1,000"):
        compile(lambda x: total(w * x for _ in itertools.count()), [w])([1.0])


@pytest.mark.parametrize("limit", ["MAX_NODES", "MAX_EDGES"])
def test_the_large_part_is_named(limit, monkeypatch):
    def f(x):
        with scope("net"):
            for name, size in ("small", 100), ("large", 5000):
                with scope(name):
                    x = total(w * x for _ in range(size))
        return x

    monkeypatch.setattr(trace, limit, 1000)
    with pytest.raises(TraceError, match=r"\d\d% of it is in net → large, .* of .*test_trace\.py"):
        compile(f, [w])([1.0])


@pytest.mark.parametrize("pack", [lambda X: X, list, lambda X: [list(row) for row in X]])
def test_a_masked_number_is_not_read(pack):
    X = np.ma.array([[1.0, 2.0], [3.0, 4.0]], mask=[[0, 0], [0, 1]])
    np.testing.assert_equal(as_column(pack(X), "X"), [[1, 2], [3, np.nan]])


def test_weights_and_inputs_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(trace, "MAX_NODES", 1000)
    many = [Value(1.0) for _ in range(1001)]
    cases = (lambda x: w, many, 1), (lambda x: total(many), [w], 1), (lambda x: w, [w], [1] * 1001)
    for f, weights, row in cases:
        with pytest.raises(TraceError, match="1,000 nodes"):
            compile(f, weights)([row])


def test_the_functions_own_error_comes_through():
    with pytest.raises(KeyError, match="missing"):
        compile(lambda x: {}["missing"], [w])([1.0])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: compile(lambda x: [w, w], [w])([1.0]), ValueError, r"one number.*\(2,\)"),
        (lambda: compile(lambda x: w, [stale]), TypeError, "leaf Value"),
        (lambda: compile(lambda x, y: w, [w])([1, 2], [1]), ValueError, "has 2 and .* has 1"),
        (lambda: compile(lambda x: w, [w])([]), ValueError, "no rows"),
        (lambda: compile(lambda x: w, [w])([1, "2"]), TypeError, "row 1.*str"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
