"""`gradcheck`: the engine's own slopes against finite differences."""

import math
import random

import pytest

import nn
from autograd import Op, Value, relu, sin, tanh
from autograd.testing import DerivativeError, gradcheck

cube = Op("cube", lambda x: x**3, lambda out, x: 3 * x**2)
bad_cube = Op("cube", lambda x: x**3, lambda out, x: 2 * x**2)


@pytest.mark.parametrize("order", [1, 2])
def test_a_right_op_and_a_function_pass(order):
    assert gradcheck(cube, order=order).variables == ("x",)
    assert gradcheck(lambda a, b: cube(a) / sin(b), order=order).variables == ("a", "b")


def test_a_wrong_op_is_found_inside_a_function(mistake):
    found = mistake(lambda x: sin(bad_cube(x)) + x, check=gradcheck)
    assert found.kind == "wrong-rule" and "the Op 'cube'" in str(found)
    assert [node.op for node, _ in found._edges] == [bad_cube]


def test_the_operand_with_the_wrong_rule_is_named(mistake):
    hypot = Op("hypot", math.hypot, lambda out, a, b: a / out, lambda out, a, b: a / out)
    assert "operand 2" in str(mistake(hypot, check=gradcheck))


def test_a_rule_that_is_right_to_first_order_only(mistake):
    square = Op("square", lambda x: x * x, lambda out, x: 2 * getattr(x, "data", x))
    assert gradcheck(square).points > 8
    assert "∂²square/∂x²" in str(mistake(square, check=gradcheck, order=2))


def test_a_micrograd_op_that_forgets_to_accumulate(mistake):
    def double(x):
        out = Value(2 * x.data, (x,), "double")
        out._backward = lambda: setattr(x, "grad", 2 * out.grad)
        return out

    assert gradcheck(double).points > 8
    assert "+=" in str(mistake(lambda x: double(x) + x, check=gradcheck))


def test_a_kink_is_reported():
    [kink] = gradcheck(relu, at={"x": 0}).kinks
    assert "0 from the left and 1 from the right" in kink


def test_a_saturated_unit_is_inconclusive():
    with pytest.raises(ValueError, match="inconclusive"):
        gradcheck(tanh, at={"x": 25})


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_module_by_its_inputs_and_parameters(activation, order):
    random.seed(0)
    model = nn.MLP(2, [2, 1], activation=activation)
    report = gradcheck(model, shapes={"x": 2}, order=order)
    assert set(report.variables) == {"x", *dict(model.named_parameters())}


@pytest.mark.parametrize("op", [cube, bad_cube])
def test_parameters_keep_their_data_and_grad(op):
    random.seed(0)
    model = nn.MLP(2, [2, 1], activation="tanh")
    model([1.0, 2.0]).backward()
    before = [(p.data, p.grad) for p in model.parameters()]
    try:
        passed = bool(gradcheck(lambda: op(model([0.3, -1.0])), model))
    except DerivativeError:
        passed = False
    assert passed == (op is cube)
    assert [(p.data, p.grad) for p in model.parameters()] == before


def test_parameters_that_f_ignores_are_remarked_on():
    assert "every slope was 0" in str(gradcheck(lambda: Value(2.0) * 3, [Value(1.0)]))


def test_bad_parameters():
    w = Value(1.0)
    with pytest.raises(ValueError, match="must be a leaf"):
        gradcheck(lambda: w * 2, [w + 1])
    with pytest.raises(TypeError, match="must be a Value"):
        gradcheck(lambda: w * 2, [1.0])


def test_a_rule_that_differs_between_backward_and_grad(mistake):
    two_faced = Op("double", lambda x: 2 * x, lambda out, x: 2.0 * isinstance(x, float))
    assert "gives 2 on floats, in backward, but 0 on Values" in str(
        mistake(two_faced, check=gradcheck)
    )
    assert gradcheck(Op("sine", math.sin, lambda out, x: math.cos(x))).points > 8
