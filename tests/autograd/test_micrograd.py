"""Programs written for micrograd run with only their imports changed."""

import copy
import math

import micrograd.engine
import pytest

from autograd import Value, grad, steps


def program(Value):
    p, q = Value(1.5), Value(-0.75)
    r = p * q - q**2
    r += (r + 3).relu() / p
    r = 2 - r * r + 1 / (q - 4) - (-p).relu()
    r.backward()
    return r.data, p.grad, q.grad


def test_results_are_micrograds():
    assert program(Value) == pytest.approx(program(micrograd.engine.Value), rel=1e-12)


def test_the_private_attributes_can_be_read():
    for f in lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a**2, lambda a, b: a.relu():
        ours, theirs = (f(V(1.0), V(2.0)) for V in (Value, micrograd.engine.Value))
        assert ours._op == theirs._op
        assert {x.data for x in ours._prev} == {x.data for x in theirs._prev}


def test_backprop_can_be_done_node_by_node():
    a, b = Value(2.0), Value(3.0)
    c = a * b
    d = c.tanh()
    d.grad = 1.0
    for node in d, c, a:
        node._backward()
    assert a.grad == pytest.approx(3 / math.cosh(6) ** 2)


def test_a_value_takes_attributes_of_ones_own():
    p = Value(1.0)
    p.velocity = 0.5
    assert copy.deepcopy(p).velocity == 0.5


def arctan(x):
    out = Value(math.atan(x.data), (x,), "arctan", label="angle")

    def backward():
        x.grad += out.grad / (1 + x.data**2)

    out._backward = backward
    return out


def test_a_home_made_op_works_in_backward():
    x = Value(1.0)
    (3 * arctan(2 * x)).backward()
    assert x.grad == pytest.approx(6 / 5)


def test_tools_that_need_a_rule_name_op():
    x = Value(1.0)
    for tool in steps, lambda y: grad(y, x):
        with pytest.raises(TypeError, match=r"Op\('arctan'"):
            tool(arctan(x))


def test_a_label_in_the_place_of_the_children_is_refused():
    with pytest.raises(TypeError, match="label="):
        Value(1.0, "x")
