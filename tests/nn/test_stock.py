"""Only a model and a loss that run none of the user's code go without the check of their trace."""

import random
from functools import partial, wraps

import numpy as np
import pytest

import autograd
import nn
from autograd.compiled.trace import check
from nn.training.stock import is_stock

X, Y = np.random.default_rng(0).normal(size=(2, 8, 3))


def noisy(z, *_):
    return z * random.random()


class Noisy(nn.Linear):
    def forward(self, x):
        return noisy(super().forward(x))


def with_attribute(name, value, layer):
    setattr(layer, name, value)
    return nn.Sequential(nn.Tanh(), layer)


def with_one_odd_neuron():
    model = nn.MLP(3, [300, 3], activation="tanh")
    model.layers[0].neurons[150].activation = noisy
    return model


def with_a_computed_weight():
    layer = nn.Linear(3, 3)
    layer.weight[0, 1] = 2 * layer.weight[0, 0]
    return layer


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.MLP(3, [4, 3], activation=noisy),
        lambda: nn.Sequential(nn.Linear(3, 3), noisy),
        lambda: nn.Sequential(nn.Linear(3, 3), wraps(nn.softmax)(lambda z: noisy(z))),
        lambda: nn.Ensemble([nn.Linear(3, 3), Noisy(3, 3)]),
        lambda: nn.Sequential(nn.Linear(3, 3), with_attribute("forward", noisy, nn.ReLU())),
        with_one_odd_neuron,
        with_a_computed_weight,
    ],
)
def test_the_users_code_is_checked_wherever_it_hides(build):
    with pytest.raises(autograd.TraceError):
        nn.fit(build(), X, Y, epochs=1, progress=False)


def test_a_loss_of_the_users_is_checked():
    with pytest.raises(autograd.TraceError):
        nn.fit(nn.Linear(3, 3), X, Y, loss=lambda z, y: noisy(nn.mse(z, y)), progress=False)


@pytest.mark.parametrize(
    "method", [lambda self, x: noisy(x), staticmethod(noisy), partial(noisy), Noisy(3, 3)]
)
def test_a_replaced_method_is_checked(method, monkeypatch):
    monkeypatch.setattr(nn.Flatten, "forward", method)
    with pytest.raises(autograd.TraceError):
        nn.fit(nn.Sequential(nn.Linear(3, 3), nn.Flatten()), X, Y, progress=False)


def test_an_activation_that_was_added_by_name_is_checked(monkeypatch):
    monkeypatch.setitem(nn.activations.BY_NAME, "noisy", noisy)
    with pytest.raises(autograd.TraceError):
        nn.fit(nn.MLP(3, [4, 3], activation="noisy"), X, Y, progress=False)


def test_the_users_code_gets_plain_values_from_a_layer():
    kinds = set()
    model = nn.Sequential(nn.Linear(3, 3), lambda h: (kinds.update(map(type, h)), h)[1])
    nn.fit(model, X, Y, progress=False)
    assert kinds == {autograd.Value}


def test_code_that_a_hook_puts_in_is_checked():
    model = nn.Sequential(nn.Linear(3, 3))
    with pytest.raises(autograd.TraceError):
        nn.fit(model, X, Y, on_epoch=lambda *_: model.layers.append(noisy), progress=False)


def stock_models():
    cells = nn.RNNCell(2, 3), nn.LSTMCell(2, 3), nn.GRUCell(2, 3)
    pools = (nn.MaxPool1d, nn.MaxPool2d), (nn.AvgPool1d, nn.AvgPool2d)
    for g in "linear", "step", "sigmoid", "tanh", "relu", "leaky_relu", "gaussian", "softmax":
        yield nn.MLP(3, [4, 3], activation=g), (3,)
    for g in nn.ReLU(), nn.Tanh(), nn.Sigmoid(), nn.Dropout(0.5), nn.softmax:
        yield nn.Sequential(nn.Linear(3, 3), g, nn.Linear(3, 3)), (3,)
    for cell in cells:
        yield nn.Sequential(nn.Embedding(3, 2), nn.Recurrent(cell)), (4,)
    for pool_1d, pool_2d in pools:
        yield nn.Sequential(nn.Conv1d(1, 3, 3, padding=1), pool_1d(4), nn.Flatten()), (1, 4)
        yield nn.Sequential(nn.Conv2d(1, 3, 2), nn.ReLU(), pool_2d(2), nn.Flatten()), (3, 3)
    yield nn.Sequential(nn.Neuron(3), nn.Layer(1, 3)), (3,)
    yield nn.Ensemble([nn.Linear(3, 3), nn.MLP(3, [3])]), (3,)


def stock_jobs():
    for model, shape in stock_models():
        yield model, shape, nn.mse, Y
    for loss in nn.sse, nn.cosine_loss:
        yield nn.Linear(3, 3), (3,), loss, Y
    for y in np.arange(8) % 3, np.eye(3)[np.arange(8) % 3]:
        yield nn.Linear(3, 3), (3,), nn.cross_entropy, y
        yield nn.MLP(3, [3], output="softmax"), (3,), nn.nll, y
    for loss in nn.hinge, nn.binary_cross_entropy, nn.binary_cross_entropy_with_logits:
        yield nn.MLP(3, [1], output="sigmoid"), (3,), loss, np.arange(8) % 2


@pytest.mark.parametrize(("model", "shape", "loss", "y"), list(stock_jobs()))
def test_our_own_layers_pass_the_check_that_fit_spares_them(model, shape, loss, y, monkeypatch):
    rows = np.random.default_rng(0).integers(3, size=(8, *shape))
    checks, original = [], check._check
    monkeypatch.setattr(check, "_check", lambda *given: checks.append(original(*given)))
    assert is_stock(model, loss)
    nn.fit(model, rows, y, loss=loss, epochs=1, progress=False)
    assert not checks
    nn.fit(model, rows, y, loss=lambda z, y: loss(z, y), epochs=1, progress=False)
    assert checks
