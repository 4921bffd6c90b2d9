"""`Value` and `backward`: what counts as a number, and what a pass does to `.grad`."""

import copy
import gc
import math
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import autograd
from autograd import Value
from autograd.support.floats import numbers


def test_leaves_accumulate_and_inner_nodes_start_from_zero():
    a = Value(1.0)
    y = (a + 2) * 1
    y.backward()
    y.backward()
    assert (a.grad, y.grad) == (2, 1)
    a.grad = 0
    y.backward()
    assert a.grad == 1


def test_a_shared_node_gets_the_sum():
    a = Value(1.0)
    b = a + a
    (b + b).backward()
    assert a.grad == 4


def test_a_power_has_a_slope_for_each_side():
    a, b, c = Value(2), Value(3), Value(3)
    (a**b + 2**c).backward()
    assert [a.grad, b.grad, c.grad] == pytest.approx([12, 8 * math.log(2), 8 * math.log(2)])


def test_backward_uses_the_numbers_of_the_forward_pass():
    a, b = Value(2.0), Value(3.0)
    y = (a * b).exp()
    a.data = y.data = 9
    y.backward()
    assert [a.grad, b.grad] == pytest.approx([3 * math.exp(6), 2 * math.exp(6)])


def test_a_graph_a_million_deep_is_built_differentiated_and_freed():
    def alive():
        return sum(type(x) is Value for x in gc.get_objects())

    x, before = Value(0.5), alive()
    y = sum([x] * 1_000_000)
    y.backward()
    assert (y.data, x.grad) == (500_000, 1_000_000)
    del y
    assert alive() <= before


def test_the_graph_is_what_was_written():
    a, b = Value(1.0), Value(2.0)
    assert (a - b).operands == (a, b)
    assert (a * a).operands == (a, a)
    assert [type(x) for x in (2 * a).operands] == [float, Value]


def test_detach_stops_the_gradient():
    x = Value(3.0)
    (x * x.detach()).backward()
    assert x.grad == 3


@pytest.mark.parametrize(
    "two", [2, np.uint8(2), np.float16(2), np.float64(2), np.array(2), Fraction(2), Decimal(2)]
)
def test_any_real_number_is_a_float(two):
    x = Value(two)
    y = (two * x + x * two - two) / two
    y.backward()
    assert type(x.data) is type(y.data) is type(x.grad) is float
    assert (y.data, x.grad) == (3, 2)


@pytest.mark.parametrize("given", ["2", None, [1, 2], 1j, np.ones(1), Value(1), np.ma.masked])
def test_anything_else_is_refused_by_name(given):
    with pytest.raises(TypeError, match=type(given).__name__):
        Value(given)
    with pytest.raises(TypeError, match=type(given).__name__):
        Value(1).data = given


def test_a_string_is_no_operand():
    for f in lambda x: x + "2", lambda x: "2" * x, lambda x: autograd.maximum(x, "2"):
        with pytest.raises(TypeError):
            f(Value(1))


@pytest.mark.parametrize("lose", [float, math.exp])
def test_the_graph_is_never_lost_silently(lose):
    with pytest.raises(TypeError, match=r"autograd\.exp.*\.data"):
        lose(Value(1))


def test_comparisons_read_the_data_but_two_values_are_equal_only_if_one():
    a, b = Value(1.0), Value(2.0)
    assert max(a, b) is b and a < 2 and a <= a and b > a and b >= 2 and a == 1
    assert not Value(0) and a != Value(1.0) and len({a, a, Value(1.0)}) == 2


def test_numpy_keeps_the_graph():
    W, x = np.array([[1.0, 2.0], [3.0, 4.0]]), np.array([Value(0.1), Value(-0.2)])
    y = np.float64(2) * np.exp(np.tanh(W @ x).sum())
    y.backward()
    h = np.tanh(W @ [0.1, -0.2])
    np.testing.assert_allclose([v.grad for v in x], 2 * np.exp(h.sum()) * (1 - h**2) @ W)


def test_numpys_statistics_keep_the_graph():
    xs = np.array([Value(1.0), Value(2.0), Value(6.0)])
    np.var(xs).backward()
    assert [x.grad for x in xs] == pytest.approx([-4 / 3, -2 / 3, 2])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_graph_of_its_own(clone):
    x = Value(3.0, label="x")
    with autograd.scope("part"):
        y = (x * x).relu()
    x2, y2 = clone((x, y))
    y2.backward()
    assert (x2.grad, x2.label, x.grad) == (6, "x", 0)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_deep_graph_is_copied_with_its_derivative(clone):
    w = h = Value(1.0)
    for _ in range(5000):
        with autograd.scope("time step"):
            h = h * w
    dw = autograd.grad(h, w)
    for _ in range(2):  # the second copy knows nothing of the first
        dw2, h2, w2 = clone((dw, h, w))
        h2.backward()
        assert (w2.grad, dw2.data, w.grad) == (5001, 5001, 0)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_pickle_of_every_node_grows_as_the_graph_does(direction):
    def size(depth):
        nodes = [Value(1.0)]
        for _ in range(depth):
            nodes.append(nodes[-1] + 1)
        return len(pickle.dumps(nodes[::direction]))

    assert size(4000) < 4.2 * size(1000)


def test_a_shallow_copy_shares_the_operands():
    y = Value(2.0) * 3
    y.note = "kept"
    twin = copy.copy(y)
    assert twin is not y and (twin.operands, twin.data, twin.note) == (y.operands, 6, "kept")


def test_storing_a_value_among_floats_says_what_to_write():
    with pytest.raises(TypeError, match=r"autograd\.array\(np\.zeros\(\.\.\.\)\)"):
        np.zeros((2, 2))[0, 0] = Value(1.0)


@pytest.mark.parametrize(
    "data", [[[1, True]], [(np.float32(1), Fraction(1))], np.ones((1, 2), "u1")]
)
def test_data_in_any_form_becomes_floats(data):
    assert numbers(data).dtype == float and numbers(data).tolist() == [[1, 1]]


def test_data_that_is_no_number_is_refused():
    hidden = np.ma.array([1.0, 2.0], mask=[False, True])
    for data in (
        [1, "2"],
        [1, None],
        [1j],
        np.ones(2, "M8[ns]"),
        hidden,
        [hidden],
        [[hidden]],
        list(hidden),
    ):
        with pytest.raises((TypeError, ValueError), match=r"real number|masked"):
            numbers(data)
    with pytest.raises(TypeError, match="masked"):
        autograd.dot([Value(1.0), Value(1.0)], list(hidden))
