"""The derivations that courses set, written out without the engine."""

import math

import numpy as np
import pytest

import autograd as ag
import nn
from autograd.testing import check_derivative


def logistic(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    e = np.exp(z - max(z))
    return e / e.sum()


@pytest.mark.parametrize(
    ("activation", "slope"),
    [
        (ag.sigmoid, lambda x: logistic(x) * (1 - logistic(x))),
        (ag.sigmoid, lambda x: math.exp(-x) / (1 + math.exp(-x)) ** 2),
        (ag.tanh, lambda x: 1 - math.tanh(x) ** 2),
        (ag.relu, lambda x: x > 0),
        (ag.leaky_relu, lambda x: 1 if x > 0 else 0.01),
        (ag.softplus, logistic),
        (lambda x: x * ag.sigmoid(x), lambda x: logistic(x) * (1 + x * (1 - logistic(x)))),
        (lambda x: x if x > 0 else ag.exp(x) - 1, lambda x: min(1, math.exp(x))),
    ],
)
def test_activations(mistake, activation, slope):
    assert check_derivative(activation, slope).points >= 24
    assert mistake(activation, lambda x: 1.5 * slope(x)).kind == "constant-factor"


NET = {"W1": (4, 3), "w2": 4, "x": 3}


def squared_error(W1, w2, x, y):
    return (w2 @ ag.sigmoid(W1 @ x) - y) ** 2 / 2


def log_loss(W1, w2, x, y):
    p = ag.sigmoid(w2 @ ag.sigmoid(W1 @ x))
    return -y * ag.log(p) - (1 - y) * ag.log(1 - p)


@pytest.mark.parametrize(
    ("loss", "output", "at"),
    [(squared_error, lambda z: z, None), (log_loss, logistic, [{"y": 0}, {"y": 1}])],
)
def test_a_net_with_one_hidden_layer(mistake, loss, output, at):
    def dw2(W1, w2, x, y):
        h = logistic(W1 @ x)
        return (output(w2 @ h) - y) * h

    def dW1(W1, w2, x, y):
        h = logistic(W1 @ x)
        return np.outer((output(w2 @ h) - y) * w2 * h * (1 - h), x)

    def without_sigmoid_slope(W1, w2, x, y):
        return np.outer((output(w2 @ logistic(W1 @ x)) - y) * w2, x)

    report = check_derivative(loss, {"W1": dW1, "w2": dw2}, shapes=NET, at=at)
    assert report.variables == ("W1", "w2")
    found = mistake(loss, {"W1": without_sigmoid_slope, "w2": dw2}, shapes=NET, at=at)
    assert (found.variable, found.kind) == ("W1", "missing-factor")
    assert "lacks the slope of ag.sigmoid(W1 @ x) in `" in str(found)


def test_the_jacobian_of_softmax():
    def jacobian(z):
        p = softmax(z)
        return [[p[i] * ((i == j) - p[j]) for j in range(3)] for i in range(3)]

    assert check_derivative(softmax, jacobian, shapes={"z": 3}).variables == ("z",)


def test_softmax_with_cross_entropy_gives_p_minus_y(mistake):
    def loss(z, y):
        return -(y * np.log(softmax(z))).sum()

    options = {"shapes": {"z": 3}, "at": [{"y": row} for row in np.eye(3)]}
    assert check_derivative(loss, lambda z, y: softmax(z) - y, **options).variables == ("z",)
    assert mistake(loss, lambda z, y: y - softmax(z), **options).kind == "sign"


@pytest.mark.parametrize(
    "loss", [lambda z, y: -ag.log(softmax(z)[y]), lambda z, y: nn.cross_entropy(z, y)]
)
def test_cross_entropy_with_a_class_index(loss):
    report = check_derivative(
        loss, lambda z, y: softmax(z) - np.eye(3)[y], shapes={"z": 3}, at={"y": 2}
    )
    assert report.variables == ("z",)


def test_weight_decay(mistake):
    def loss(w, x, y, lam):
        return (w @ x - y) ** 2 / 2 + lam / 2 * (w @ w)

    def check(decay, run):
        answer = {"w": lambda w, x, y, lam: (w @ x - y) * x + decay * lam * w}
        return run(loss, answer, shapes={"w": 3, "x": 3})

    assert check(1, check_derivative).variables == ("w",)
    assert check(0, mistake).kind == "missing-path"
    assert check(-1, mistake).kind == "sign"
    assert check(3, mistake).kind == "constant-factor"


def test_second_derivatives(mistake):
    def second(x):
        return logistic(x) * (1 - logistic(x)) * (1 - 2 * logistic(x))

    def f(a, b):
        return a * a * b

    assert "∂²sigmoid/∂x²" in str(check_derivative(ag.sigmoid, second, order=2))
    hessian = check_derivative(f, lambda a, b: [[2 * b, 2 * a], [2 * a, 0]], order=2)
    assert len(hessian.variables) == 4
    assert mistake(f, {"a": lambda b: 2 * b, ("a", "b"): lambda a: -2 * a}, order=2).kind == "sign"
    quadratic = check_derivative(
        lambda x, A: x @ A @ x, {"x": lambda A: A + A.T}, shapes={"x": 3, "A": (3, 3)}, order=2
    )
    assert quadratic.variables == ("x",)
