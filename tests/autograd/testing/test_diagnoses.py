"""What the checker says about a wrong derivative."""

import math
import re

import numpy as np
import pytest

import viz
from autograd import cos, exp, log, relu, sigmoid, sin, tanh
from autograd.testing import DerivativeError, check_derivative


def logistic(z):
    return 1 / (1 + np.exp(-z))


def loss(w, b, x):
    return (sigmoid(w * x + b) - 1) ** 2


def loss_db(w, b, x):
    a = logistic(w * x + b)
    return 2 * (a - 1) * a * (1 - a)


def log_loss(y, p):
    return -(y * log(p) + (1 - y) * log(1 - p))


def softmax(z):
    return np.exp(z) / np.exp(z).sum()


# fmt: off
CASES = [
    (loss, "w", loss_db, "missing-factor", "∂loss/∂w lacks the factor x, the slope of w·x"),
    (lambda x: exp(sin(x)), "x", lambda x: math.exp(math.sin(x)), "missing-factor", "cos(x)"),
    (lambda y, a: (y - a) ** 2, "a", lambda y, a: 2 * (y - a), "sign", "the minus in y − a"),
    (log_loss, "p", lambda y, p: y / p - (1 - y) / (1 - p), "sign", "wrong sign"),
    (log_loss, "p", lambda y, p: -y / p - (1 - y) / (1 - p), "sign", "right term of 1 − p"),
    (lambda a: ((a - 1) ** 2 + (a - 2) ** 2 + (a - 6) ** 2) / 3, "a", lambda a: (6 * a - 18) / 9,
     "constant-factor", "⅓ times"),
    (lambda x: sin(x) + exp(x), "x", lambda x: math.cos(x) + 3 * math.exp(x),
     "constant-factor", "3 times what it should be on the path through exp(x)"),
    (lambda x: 2**x, "x", lambda x: 2**x, "constant-factor", "the slope of 2^x is not"),
    (lambda x: 2**x, "x", lambda x: 0.693 * 2**x, "constant-factor", "rounded"),
    (lambda x: x * sin(x), "x", lambda x: x * math.cos(x), "missing-path", "x as the left factor"),
    (lambda x: x**x, "x", lambda x: x * x ** (x - 1), "missing-path", "x as the exponent"),
    (lambda x: x / x + x, "x", lambda x: 1 + 2 / x, "sign", "x as the denominator"),
    (cos, "x", lambda x: 0, "missing-path", "always 0"),
    (exp, "x", lambda x: x, "wrong-rule", "the slope of exp(x)"),
    (lambda u, v: u / v, "v", lambda u, v: -u / v, "wrong-rule", "the slope of u/v"),
    (sigmoid, "x", lambda x: x * (1 - x), "wrong-rule", "is not x·(1 − x)"),
    (tanh, "x", lambda x: 1 - math.tanh(math.tanh(x)) ** 2, "wrong-rule", "at its own result"),
    (lambda x: sin(x**2), "x", lambda x: math.cos(x) * 2 * x, "wrong-rule", "at x, not at x²"),
    (lambda x: x**2 * sin(x), "x", lambda x: 2 * x * math.cos(x), "wrong-rule", "product rule"),
    (lambda x: sin(x) / x**2, "x", lambda x: math.cos(x) / (2 * x), "wrong-rule", "quotient rule"),
    (lambda z: -log(sigmoid(z)), "z", lambda z: -logistic(-z) ** 2 * logistic(z),
     "wrong-rule", "multiplies twice by the slope of σ(z)"),
    (lambda x: x * (e := exp(x)) + log(1 + e), "x", lambda x: (1 + x) * np.exp(x) + logistic(-x),
     "missing-factor", "the slope of exp(x), on the path through 1 + e alone"),
    (lambda w: logistic(3 * w) ** 2, "w", lambda w: 6 * logistic(3 * w),
     "missing-factor", "the slope of 1/(1 + exp(−3·w))"),
    (loss, "w", lambda w, b, x: loss_db(w, b, x) * w, "swapped", "∂loss/∂x"),
    (loss, "w", lambda w, b, x: -loss_db(w, b, x), "unknown", "no single usual mistake"),
    (sin, "x", lambda x: math.cos(x) + x**3, "unknown", "no single usual mistake"),
    (lambda x: max(0, 1 - x), "x", lambda x: -1, "unknown", "is a case missing?"),
    (sin, "x", lambda x: round(math.cos(x), 4), "unknown", "very close"),
]
# fmt: on


@pytest.mark.parametrize(("f", "variable", "answer", "kind", "words"), CASES)
def test_the_mistake_is_named(mistake, f, variable, answer, kind, words):
    found = mistake(f, {variable: answer})
    assert (found.variable, found.kind) == (variable, kind)
    assert words in str(found)


def test_a_tiny_gradient_is_diagnosed_and_both_numbers_are_given(mistake):
    found = mistake(loss, {"w": loss_db}, at={"w": 4, "b": 0, "x": 2})
    assert "lacks the factor x" in str(found)
    yours = loss_db(4, 0, 2)
    assert f"It is {yours:.4g} but should be {2 * yours:.4g}, at w = 4, b = 0, x = 2" in str(found)


def test_one_number_is_no_evidence_of_a_factor(mistake):
    at = {"x": 2, "y": -4}
    for guess in 17, lambda x, y: 17:
        assert mistake(lambda x, y: x * y, {"x": guess}, at=at).kind == "unknown"


def test_a_rounded_number_is_shown_apart_with_a_pointer_to_rtol(mistake):
    found = mistake(lambda w: -0.21151 * w, {"w": -0.2115}, at={"w": 1})
    assert "-0.2115 but should be -0.21151," in str(found) and "rtol=" in str(found)


def test_the_drawing_is_of_the_entry_that_is_quoted(mistake):
    found = mistake(softmax, lambda z: np.diag(softmax(z) * (1 - softmax(z))), shapes={"z": 3})
    row, column = re.search(r"Entry \[(\d),(\d)\]", str(found)).groups()
    assert (found._root.label, found._wrt.label) == (f"softmax[{row}]", f"z[{column}]")
    second = mistake(lambda x: x * x / 2, lambda x: x + 7, order=2)
    assert "∂out" not in viz.draw(second).svg


def test_exchanged_partials():
    with pytest.raises(DerivativeError) as caught:
        check_derivative(lambda a, b: a * a * b, lambda a, b: (a * a, 2 * a * b))
    found = [(m.variable, m.kind) for m in caught.value.mistakes]
    assert found == [("a", "swapped"), ("b", "swapped")]


def test_only_the_wrong_variable_is_blamed(mistake):
    assert mistake(loss, {"w": loss_db, "b": loss_db}).variable == "w"


def test_the_diagonal_of_softmax_names_the_other_entries(mistake):
    found = mistake(softmax, lambda z: np.diag(softmax(z) * (1 - softmax(z))), shapes={"z": 3})
    assert "[0,1], [0,2], [1,0], [1,2], [2,0] and [2,1]" in str(found)


def test_a_constant_gap_in_some_entries_is_not_taken_for_a_factor(mistake):
    def f(z, y):
        return -log(softmax(z)[y])

    assert mistake(f, lambda z, y: softmax(z) - y, shapes={"z": 3}, at={"y": 1}).kind == "unknown"


@pytest.mark.parametrize("rows", [3, 2])
def test_a_transposed_jacobian_or_gradient(mistake, rows):
    shapes = {"W": (rows, 3), "x": 3}
    jacobian = mistake(lambda W, x: W @ x, {"x": lambda W, x: W.T}, shapes=shapes)
    gradient = mistake(
        lambda W, x: sin(W @ x).sum(), {"W": lambda W, x: np.outer(x, np.cos(W @ x))}, shapes=shapes
    )
    for found in jacobian, gradient:
        assert found.kind == "swapped" and "transposed" in str(found)


def test_the_edge_at_fault_is_kept_for_drawing(mistake):
    found = mistake(loss, {"w": loss_db})
    [(node, position)] = found._edges
    assert node.op.name == "mul" and node.operands[position] is found._wrt
    assert found._wrt.label == "w" and found._root.op.name == "pow"


def test_reveal_adds_the_right_formula(mistake):
    f, answer = (lambda x: sin(x**2)), (lambda x: x + 7)
    assert "cos" not in str(mistake(f, answer))
    assert "∂f/∂x = cos(x²)·2·x" in str(mistake(f, answer, reveal=True))


@pytest.mark.parametrize(
    ("f", "constant", "secret"),
    [(tanh, 1, "1 − "), (lambda x: 3 * sin(x), 3, "cos"), (lambda x: sin(relu(x)), 1, "cos")],
)
def test_a_constant_answer_does_not_draw_out_the_formula(mistake, f, constant, secret):
    assert secret not in str(mistake(f, lambda x: constant))


def test_a_second_derivative_does_not_give_the_first_away(mistake):
    def answer(x):
        return logistic(x) * (1 - logistic(x)) ** 2

    found = mistake(sigmoid, answer, order=2)
    assert found.kind == "missing-path" and "σ" not in str(found)
    assert "path through 1 − σ(x)" in str(mistake(sigmoid, answer, order=2, reveal=True))


def test_differentiating_only_once(mistake):
    assert "what was given is ∂sin/∂x" in str(mistake(sin, math.cos, order=2))
