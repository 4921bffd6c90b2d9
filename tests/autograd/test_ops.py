"""Each op's value and slopes, against PyTorch and finite differences."""

import math
import warnings
from math import inf, nan

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import autograd
from autograd import Op, Value, grad, ops, paths, steps


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)


def tensors(numbers):
    return [torch.tensor(float(x), dtype=torch.float64, requires_grad=True) for x in numbers]


def torch_grad(out, xs):
    if not out.requires_grad:
        return [torch.zeros(()) for _ in xs]
    return torch.autograd.grad(out, xs, create_graph=True, materialize_grads=True)


@pytest.mark.parametrize("name", ops.TABLE)
@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_value_and_two_derivatives_match_pytorch(name, data, programs):
    size, number = programs.size(ops.TABLE[name]), st.floats(0.05, 4) | st.floats(-4, -0.05)
    point = data.draw(st.lists(number, min_size=size, max_size=size, unique=True))
    if name in ("log", "sqrt", "pow", "log_base"):
        point[0] = abs(point[0])
    elif name == "pick":
        point[0] = float(data.draw(st.integers(0, size - 2)))
    ts = tensors(point)
    expected = programs.torch(name, *ts)
    assume(expected.isfinite())

    xs = [Value(x) for x in point]
    out = programs.ours(name, *xs)
    close([out.data, programs.ours(name, *point)], expected.item())
    out.backward()
    for x, first, theirs in zip(xs, grad(out, xs), torch_grad(expected, ts), strict=True):
        close([x.grad, first.data], theirs.item())
        close([d.data for d in grad(first, xs)], [d.item() for d in torch_grad(theirs, ts)])


@pytest.mark.parametrize("seed", range(30))
def test_random_graphs_match_pytorch(seed, programs):
    f, point = programs.random(seed), np.random.default_rng(seed).normal(size=4)
    xs, ts = [Value(x) for x in point], tensors(point)
    out, expected = f(programs.ours, xs), f(programs.torch, ts)
    out.backward()
    firsts, theirs = grad(out, xs), torch_grad(expected, ts)
    close(out.data, expected.item())
    close([x.grad for x in xs], [d.item() for d in theirs])
    close([d.data for d in firsts], [d.item() for d in theirs])
    close([d.data for d in grad(firsts[0], xs)], [d.item() for d in torch_grad(theirs[0], ts)])


# Each takes a module, autograd or torch, and then the variables.
EDGES = [
    (lambda m, x: m.relu(x), [0], 0, [0]),
    (lambda m, x: abs(x), [0], 0, [0]),
    (lambda m, x: m.leaky_relu(x), [0], 0, [0.01]),
    (lambda m, a, b: m.maximum(a, b), [1, 1], 1, [0.5, 0.5]),
    (lambda m, a, b: m.minimum(a, b), [1, 1], 1, [0.5, 0.5]),
    (lambda m, a, b: m.largest([a, b]), [1, 1], 1, [1, 0]),
    (lambda m, x: m.sqrt(x), [0], 0, [inf]),
    (lambda m, x: m.log(x), [0], -inf, [inf]),
    (lambda m, x: m.log(x), [-1], nan, [-1]),
    (lambda m, x: 1 / x, [0], inf, [-inf]),
    (lambda m, x: x / 0, [1], inf, [inf]),
    (lambda m, x: x**0, [0], 1, [0]),
    (lambda m, x, y: x**y, [0, 2], 0, [0, 0]),
    (lambda m, x: x ** (1 / 3), [-8], nan, [nan]),
    (lambda m, x: m.exp(x), [1000], inf, [inf]),
    (lambda m, x: m.tanh(x), [400], 1, [0]),
    (lambda m, x: m.sigmoid(x), [-1000], 0, [0]),
    (lambda m, x: m.softplus(x), [1000], 1000, [1]),
    (lambda m, x: m.sqrt(m.relu(x)), [-1], 0, [0]),
    (lambda m, x: m.sqrt(x) ** 2, [0], 0, [nan]),
    (lambda m, x: m.sqrt(x * x), [0], 0, [nan]),
    (lambda m, x: x * x, [0], 0, [0]),
    (lambda m, x: (x - 1) ** 2, [0], 1, [-2]),
]


class Torch:
    relu, sqrt, log, exp, tanh = torch.relu, torch.sqrt, torch.log, torch.exp, torch.tanh
    sigmoid, maximum, minimum = torch.sigmoid, torch.maximum, torch.minimum
    leaky_relu, softplus = torch.nn.functional.leaky_relu, torch.nn.functional.softplus

    def largest(xs):  # noqa: N805
        return torch.nn.functional.max_pool1d(torch.stack(xs)[None], 2).sum()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("f", "point", "value", "slopes"), EDGES)
def test_kinks_and_edges_are_the_same_for_every_reader(f, point, value, slopes):
    ts = tensors(point)
    close(
        [f(Torch, *ts).item(), *(d.item() for d in torch_grad(f(Torch, *ts), ts))], [value, *slopes]
    )

    xs = [Value(x) for x in point]
    out = f(autograd, *xs)
    close(out.data, value)
    close([d.data for d in grad(out, xs)], slopes)
    close([sum(path.product for path in paths(out, x)) for x in xs], slopes)
    close([[s.after for s in steps(out) if s.operand is x][-1] for x in xs], slopes)
    out.backward()
    close([x.grad for x in xs], slopes)

    xs = [Value(x) for x in point]
    close(autograd.compile(lambda _: f(autograd, *xs), xs)([0.0] * 3), value)
    close([x.grad for x in xs], slopes)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda: Value(0).log(), r"log\(0\) gave -inf"),
        (lambda: Value(1) / 0, r"div\(1, 0\) gave inf"),
        (lambda: Value(-8) ** (1 / 3), r"pow\(-8, 0.3333\) gave nan"),
        (lambda: Value(inf) - inf, r"sub\(inf, inf\) gave nan"),
        (lambda: Value(0).sqrt().backward(), r"gradient became inf at sqrt\(0\)"),
    ],
)
def test_a_warning_names_the_op_and_points_at_the_caller(f, message):
    with pytest.warns(RuntimeWarning, match=message) as caught:
        f()
    assert [warning.filename for warning in caught] == [__file__]


def test_no_warning_where_nothing_is_born():
    x = Value(0.0)
    with warnings.catch_warnings(action="error"):
        assert grad(grad((x - 1) ** 2, x), x).data == 2
        assert grad(grad(x * x, x), x).data == 2
        assert math.isnan((Value(nan) + 1).data)
        assert Value(-1000).sigmoid().data == 0


def test_functions_give_floats_for_numbers_and_arrays_for_arrays():
    assert type(autograd.sigmoid(np.float32(0))) is float
    assert autograd.dot([1, 2], np.array([3, 4]), 5) == 16
    close(autograd.tanh(np.eye(2)), np.tanh(np.eye(2)))


@pytest.mark.parametrize("index", [-1, 2, 0.5, nan])
def test_pick_checks_its_range(index):
    with pytest.raises(IndexError, match="from 0 to 1"):
        autograd.pick([Value(1), Value(2)], index)


def test_lists_of_the_wrong_length_are_refused():
    with pytest.raises(ValueError, match="2 and 1"):
        autograd.dot([Value(1), 2], [3])
    with pytest.raises(ValueError, match="largest needs at least one"):
        autograd.largest([])


def test_a_custom_op_works_to_any_order():
    cube = Op("cube", lambda x: x**3, lambda out, x: 3 * x**2)
    x = Value(2.0)
    y = cube(x)
    y.backward()
    assert (y.data, x.grad, cube(2)) == (8, 12, 8)
    assert grad(grad(grad(y, x), x), x).data == 6
    with pytest.raises(TypeError, match="1 operand"):
        cube(x, x)


def test_a_constant_operands_slope_is_never_computed():
    scaled = Op("scaled", lambda x, k: x * k, lambda out, x, k: k, lambda *_: pytest.fail("called"))
    x = Value(2.0)
    scaled(x, 3).backward()
    assert x.grad == grad(scaled(x, 3), x).data == 3


@pytest.mark.parametrize("is_first", [lambda out, a: out == a, lambda out, a: 1 - (out != a)])
@pytest.mark.parametrize("point", [(2.0, 1.0), (1.0, 2.0)])
def test_a_rule_that_compares_means_the_numbers(is_first, point):
    greater = Op(
        "greater",
        lambda a, b: (a + b + abs(a - b)) / 2,
        lambda out, a, b: 1.0 * is_first(out, a),
        lambda out, a, b: 1.0 - is_first(out, a),
    )
    a, b = map(Value, point)
    greater(a, b).backward()
    assert a.grad == grad(greater(a, b), a).data == (point[0] > point[1])
    with pytest.raises(autograd.TraceError):
        autograd.compile(lambda x: greater(a, x), [a])([0.0, 3.0, 1.5])


@pytest.mark.parametrize(
    "error",
    [ValueError("expected a positive number"), ValueError("math domain error"), OverflowError("!")],
)
def test_a_rules_own_error_gets_out(error):
    def refuse(*_):
        raise error

    with pytest.raises(type(error), match=str(error)):
        Op("strict", refuse, lambda out, x: 1.0)(Value(-1.0))
    with pytest.raises(type(error), match=str(error)):
        Op("strict", abs, refuse)(Value(-1.0)).backward()


def test_math_with_no_answer_gives_nan_in_a_custom_op():
    with pytest.warns(RuntimeWarning, match=r"half_log\(-1\) gave nan"):
        y = Op("half_log", lambda x: math.log(x) / 2, lambda out, x: 0.5 / x)(Value(-1.0))
    assert math.isnan(y.data)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("xs", [[-inf, -inf], [inf, 1000], [inf, nan], [nan, 1], [1, -inf]])
def test_logsumexp_at_the_extremes(xs):
    close(autograd.logsumexp(xs), torch.tensor(xs, dtype=torch.float64).logsumexp(0).item())
